import { waitsOf, type Links } from '../engine/unit.js';
import { reachableFrom } from '../engine/graph/order.js';
import { isInService } from '../hosts/workspace.js';
import { templatesListServers } from '../packages/dependencies.js';
import type { Infra, Install, Server } from '../config/settings/infra.js';
import type { ClusterState } from './cluster-state.js';
import { departuresOf } from './departures.js';
import { firstRoleEntries } from './leader.js';

/** The taskservs that make other servers known to this one, as a firewall or /etc/hosts does. */
export const introductionsOn = (infra: Infra, server: Server): Install[] =>
  server.installs.filter((each) => each.kind === 'taskserv' && !each.absent && templatesListServers(infra, each));

/**
 * Tells a running cluster's budget which newcomers its updates wait for, and which units the newcomers wait for.
 * `replaced` is a member that is about to be made anew.
 */
export function expectNewcomers(state: ClusterState, units: Links[], replaced?: Server): void {
  const { workspace, cluster, budget } = state;
  const edges = new Map(units.map((unit) => [unit.id, waitsOf(unit)]));
  const isNew = ({ server }: Install): boolean => !state.isMember(server) || server === replaced;
  const atHand = cluster.members.filter(({ server }) => !server.maintenance && !state.unreached.has(server));
  const newcomers = atHand.filter((member) => edges.has(member.id) && isNew(member));
  if (newcomers.length === 0) return;

  const firstRole = new Set(firstRoleEntries(state));
  const leaders = atHand.filter(
    (member) => firstRole.has(member) && !isNew(member) && isInService(workspace, member.server),
  );
  const introductions = leaders
    .flatMap(({ server }) => introductionsOn(workspace.infra, server).map(({ id }) => id))
    .filter((id) => edges.has(id));
  for (const id of introductions) budget.introductions.add(id);

  for (const { id, server } of newcomers.filter((member) => firstRole.has(member))) {
    // A cluster that only grows can spare a member for what the newcomer needs. One that fills a gap cannot.
    const fillsGap = state.rosterEntry(server.hostname) !== undefined || departuresOf(state).length > 0;
    const earlier = (unit: string): string[] => [...(edges.get(unit) ?? []), ...(unit === id ? introductions : [])];
    budget.awaited.set(server.hostname, fillsGap ? new Set() : reachableFrom(id, earlier));
  }
}
