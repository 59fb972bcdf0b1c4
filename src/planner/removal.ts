// The one planner of removals. Every command that takes something away says what, and gets the rest from here.
import type { ClusterState } from '../clusters/cluster-state.js';
import { departureOf, departuresOf, kindOf, type Departure } from '../clusters/departures.js';
import { refusal } from '../base/errors/problems.js';
import { isInService, readRecords } from '../hosts/workspace.js';
import { installedOn, type Installed } from '../packages/uninstall-unit.js';
import { refuseProtected } from '../servers/delete-unit.js';
import type { Server } from '../config/settings/infra.js';
import { readClusters, type Context } from './context.js';
import { hostnamesOf } from '../base/text/words.js';

export interface RemovalRequest {
  /** These lose all of their packages, and are then deleted if the infra owns them. */
  servers?: Server[];
  /** True deletes the servers as they are, with nothing uninstalled. */
  keepsPackages?: boolean;
  /** Packages to take off servers that stay. */
  packages?: { on: Server[]; where: (installed: Installed) => boolean };
  reason?: string;
  /** Evictions that the graph has already. */
  evicted?: Departure[];
  /** True for a removal that is only listed, which nothing refuses. */
  isListing?: boolean;
}

/** What goes. Members are evicted first, then packages are uninstalled, then servers are deleted. */
export interface RemovalPlan {
  departures: Departure[];
  packages: (Installed & { reason?: string })[];
  servers: { server: Server; reason?: string }[];
  /** The servers that leave the infra, and still hold something. They drain first. */
  leaving: Server[];
}

export const NO_REMOVAL: RemovalPlan = { departures: [], packages: [], servers: [], leaving: [] };

export async function planRemoval(context: Context, request: RemovalRequest): Promise<RemovalPlan> {
  const { servers = [], keepsPackages, evicted = [], isListing } = request;
  const { on: staying = [], where = () => false } = request.packages ?? {};
  const reasonFor = (server: Server): string | undefined =>
    server.surplus ? 'its pool has fewer replicas now' : request.reason;
  await readRecords(context, keepsPackages ? staying : [...servers, ...staying]);

  const present = servers.filter((server) => isInService(context, server));
  const deleted = present.filter(isOwned);
  // A server that can be deleted is, even if it does not answer. A static one must answer, or its packages fail.
  const emptied = present.filter(
    (server) => !keepsPackages && !(isOwned(server) && context.hosts.of(server).isUnreachable),
  );
  const packages = [
    ...emptied.flatMap((server) => installedOn(context, server)),
    ...staying.flatMap((server) => installedOn(context, server)).filter(where),
  ];
  const losingPackages = emptied.filter((server) => packages.some((each) => each.server === server));
  if (!isListing) refuseProtected(context, [...deleted, ...losingPackages]);

  // A server that is to be deleted, and is gone already, may still be in a roster.
  const gone = new Set(keepsPackages ? servers.filter(({ maintenance }) => !maintenance) : deleted);
  const losingIn = ({ place }: ClusterState): Server[] =>
    packages.filter((each) => each.place === place).map(({ server }) => server);
  const states = await readClusters(context, (state) => gone.size > 0 || losingIn(state).length > 0);
  const departures = states.flatMap((state) => {
    const going = new Set([...gone, ...losingIn(state)]);
    if (!isListing) refuseIfRosterUnknown(state, going);
    const isEvicted = ({ hostname }: Departure): boolean =>
      evicted.some((each) => each.state === state && each.hostname === hostname);
    const drainsOf = ({ entry }: Departure): Server | undefined =>
      servers.find((each) => each === state.serverOf(entry));
    return departuresFrom(state, going)
      .filter((departure) => !isEvicted(departure))
      .map((departure) => ({ ...departure, drains: drainsOf(departure) }));
  });
  return {
    departures,
    packages: packages.map((each) => ({ ...each, reason: reasonFor(each.server) })),
    servers: deleted.map((server) => ({ server, reason: reasonFor(server) })),
    leaving: losingPackages,
  };
}

export const isOwned = ({ account }: Server): boolean => account.type.traits.ownsServers;

/** The members that must be evicted before these servers leave. A cluster that goes as a whole evicts nobody. */
function departuresFrom(state: ClusterState, going: Set<Server | undefined>): Departure[] {
  const { members } = state.roster();
  const dead = new Set(hostnamesOf(departuresOf(state).filter((departure) => kindOf(departure) === 'dead')));
  const allGo = members.every((entry) => going.has(state.serverOf(entry)) || dead.has(entry.hostname));
  const hasSuccessors = state.cluster.members.some(
    (member) => state.packages.selected.has(member) && !going.has(member.server),
  );
  if (allGo && !hasSuccessors) return [];
  return members
    .filter((entry) => going.has(state.serverOf(entry)))
    .map((entry) => departureOf(state, entry, 'removed'));
}

/** If no member answers, one that goes may still be listed by one that stays. */
function refuseIfRosterUnknown(state: ClusterState, going: Set<Server>): void {
  const { fleet, hosts } = state.workspace;
  const servers = state.entries.map(({ server }) => server);
  const silent = servers.find((server) => !going.has(server) && (state.unreached.has(server) || server.maintenance));
  if (!silent || state.options.skipEvict || !servers.some((server) => going.has(server))) return;
  if (servers.some((server) => !fleet.isMissing(server) && hosts.of(server).records)) return;
  const message = `cannot evict from the cluster ${state.cluster.name}: ${silent.hostname} cannot be asked, nor any other member`;
  throw refusal('no_leader', message, { hint: 'Bring a member back, or pass --skip-evict.' });
}
