import { refusal, type Problems } from '../errors/problems.js';
import type { Outcome } from '../graph/step.js';
import { machineSpecOf } from '../steps/machine-spec.js';
import type { Run } from '../steps/run.js';
import { aboutServer, UNCHANGED } from '../steps/trivial.js';
import { withServers } from './converge.js';
import type { Report } from './execute.js';
import { requireServers } from './select.js';

/** Puts the infra's labels on the server that has this id at its provider. */
export async function adoptServer(run: Run, hostname: string, id: string, problems: Problems): Promise<Report> {
  const [server, second] = requireServers(run, { servers: [hostname], labels: [] }, problems);
  if (!server || second) throw refusal('usage', 'name one server to adopt');
  await run.fleet.observe([server]);
  const adopt = async (): Promise<Outcome> => {
    const before = run.fleet.machineOf(server);
    const spec = await machineSpecOf(run, server, { ...run.fleet.facts, lenient: true });
    await run.fleet.change(server, (account) => account.adopt(spec, id));
    return before?.id === id ? UNCHANGED : { action: 'update', status: 'changed', reason: `adopted ${id}` };
  };
  return withServers(run, [server], await run.events.run([{ ...aboutServer(server), run: adopt }], run.signal, true));
}
