import { refusal, type Problems } from '../errors/problems.js';
import type { Server } from '../settings/infra.js';
import type { Run } from '../steps/run.js';
import { selectServers } from './select.js';

/** One server. Other accounts are asked only if the settings do not have it. */
export async function selectKnownByName({ infra, fleet }: Run, hostname: string, problems: Problems): Promise<Server> {
  problems.throwIfAny();
  if (!infra.servers.has(hostname)) await fleet.observe();
  const [server, other] = selectServers([...infra.servers.values(), ...fleet.orphans()], {
    servers: [hostname],
    labels: [],
  });
  if (!server || other)
    throw refusal('usage', `"${hostname}" matches several servers`, { hint: '"server exec" runs a command on many.' });
  return server;
}
