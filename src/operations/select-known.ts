import { refusal, type Problems } from '../errors/problems.js';
import type { Server } from '../settings/infra.js';
import type { Run } from '../steps/run.js';
import { observeProviders } from './converge.js';
import { selectsAll, selectServers, type Selectors } from './select.js';

/** Among the servers of the settings, and those that only their providers still know. */
export async function selectKnown(run: Run, selectors: Selectors, problems: Problems): Promise<Server[]> {
  await observeProviders(run, problems, []);
  return selectServers([...run.infra.servers.values(), ...run.fleet.orphans()], selectors);
}

/** A static server that was named is an error; one that --all swept up is passed over. */
export function ownedAmong(run: Run, servers: Server[], selectors: Selectors, verb: string): Server[] {
  const owned = servers.filter(({ account }) => account.type.traits.ownsServers);
  const others = servers.filter(({ account }) => !account.type.traits.ownsServers);
  const [other] = others;
  if (other && (!selectsAll(selectors) || owned.length === 0)) {
    const hint = verb === 'delete' ? 'To take it out of the infra, give it "state: absent" and apply.' : undefined;
    throw refusal('not_supported', `${other.hostname} is a static server, which provisioning cannot ${verb}`, { hint });
  }
  for (const { hostname } of others) run.events.warn(`${hostname} is a static server, and is left alone`);
  return owned;
}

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
