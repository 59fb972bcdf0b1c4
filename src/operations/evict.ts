import { refusal, type Problems } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import type { Step } from '../graph/step.js';
import { departuresOf, type Departure } from '../steps/membership/departures.js';
import { removalSteps } from '../steps/removal.js';
import type { Run } from '../steps/run.js';
import { observeProviders } from './converge.js';
import { execute, type Confirm, type Report } from './execute.js';
import { matcherOf } from './select.js';
import { lookAtClusters } from './survey.js';

/** Takes members out of the roster, dead or alive, and leaves their servers as they are. */
export async function evictMembers(
  run: Run,
  name: string,
  hostnames: string[],
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  if (!run.infra.clusters.has(name))
    problems.add('no_match', `there is no cluster "${name}"`, { hint: suggest(name, run.infra.clusters.keys()) });
  await observeProviders(run, problems, []);
  if (run.phase === 'check') {
    const planned = hostnames.map((server): Step => ({
      id: `evict/${name}/${server}`,
      info: { kind: 'evict', name, server },
      run: () => ({ action: 'delete', status: 'planned' }),
    }));
    return { phase: run.phase, steps: await execute(run, planned, confirm, []) };
  }
  const [view] = await lookAtClusters(run, ({ cluster }) => cluster.name === name);
  if (!view) throw refusal('not_supported', `the cluster ${name} has no admit.sh, and so no roster to evict from`);
  const { members } = view.roster();
  const [silence] = view.unreached.values();
  if (members.length === 0 && silence) throw silence;
  const known = [
    ...members.map(({ hostname }) => hostname),
    ...view.cluster.entries.map(({ server }) => server.hostname),
  ];
  const unknown = hostnames.find((pattern) => !known.some(matcherOf(pattern)));
  if (unknown !== undefined)
    throw refusal('no_match', `the cluster ${name} has no member "${unknown}"`, { hint: suggest(unknown, known) });
  const due = departuresOf(run, view);
  const departures = members
    .filter(({ hostname }) => hostnames.some((pattern) => matcherOf(pattern)(hostname)))
    .map(
      (entry): Departure =>
        due.find((each) => each.entry.hostname === entry.hostname) ?? {
          view,
          entry,
          kind: 'asked',
          reason: 'asked for',
        },
    );
  if (departures.length === 0) run.events.warn(`the roster of ${name} does not list ${hostnames.join(' or ')}`);
  const steps = removalSteps(run, { departures, packages: [], servers: [] });
  return { phase: run.phase, steps: await execute(run, steps, confirm, view.servers()) };
}
