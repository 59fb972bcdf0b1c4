import { refusal } from '../base/errors/problems.js';
import type { Workspace } from '../hosts/workspace.js';
import { askProviders } from '../planner/context.js';
import { isOwned } from '../planner/removal.js';
import type { Server } from '../config/settings/infra.js';
import { matcherOf, selectsAll, selectServers, type Selectors } from '../config/settings/select.js';
import type { Call } from './call.js';
import { suggest } from '../base/errors/suggest.js';

/** Asks the providers, and selects among the servers of the settings and those that only the providers still know. */
export async function selectKnown(workspace: Workspace, { selectors, problems }: Call): Promise<Server[]> {
  await askProviders(workspace, problems);
  return selectServers(workspace.fleet.all(), selectors);
}

/** One server. Other accounts are asked only if the settings do not have it. */
export async function selectOne({ infra, fleet }: Workspace, hostname: string, { problems }: Call): Promise<Server> {
  problems.throwIfAny();
  if (!infra.servers.has(hostname)) await fleet.observe();
  const [server, other] = selectServers(fleet.all(), { servers: [hostname], labels: [] });
  if (server && !other) return server;
  throw refusal('usage', `"${hostname}" matches several servers`, { hint: '"server exec" runs a command on many.' });
}

/** A static server that was named is an error. One that --all swept up is passed over. */
export function ownedAmong({ events }: Workspace, servers: Server[], selectors: Selectors, verb: string): Server[] {
  const owned = servers.filter(isOwned);
  const others = servers.filter((server) => !isOwned(server));
  if (others[0] && (!selectsAll(selectors) || owned.length === 0)) {
    const hint = verb === 'delete' ? 'To take it out of the infra, give it "state: absent" and apply.' : undefined;
    throw refusal('not_supported', `${others[0].hostname} is a static server, which provisioning cannot ${verb}`, {
      hint,
    });
  }
  for (const { hostname } of others) events.warn(`${hostname} is a static server, and is left alone`);
  return owned;
}

/** Refuses a pattern that matches none of `known`. */
export function requireMatches(patterns: string[], known: string[], complaint: string): void {
  const unknown = patterns.find((pattern) => !known.some(matcherOf(pattern)));
  if (unknown !== undefined) throw refusal('no_match', `${complaint} "${unknown}"`, { hint: suggest(unknown, known) });
}

/** For a command that takes something away: it works on everything only if --all says so. */
export function requireNamed({ args, selectors, flags }: Call, what: string): void {
  if (args.length === 0 && selectsAll(selectors) && !flags.all) throw refusal('usage', `name ${what}, or pass --all`);
}
