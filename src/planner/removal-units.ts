// Turns a removal into units, in the reverse of the order in which it all was made.
import { departureId, evictUnits } from '../clusters/evict-unit.js';
import { junction, maintenanceUnit, readingUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { orderByNeeds } from '../engine/graph/order.js';
import { groupBy } from '../base/group.js';
import { allEdgesOf, bastionOf, dependenciesOf, reversed } from '../packages/dependencies.js';
import { uninstallUnit, type Installed } from '../packages/uninstall-unit.js';
import type { InstallRecord } from '../remote/runner/record.js';
import { deleteUnit } from '../servers/delete-unit.js';
import { serverLinks } from '../servers/server-unit.js';
import { installId, serverStepId, type Install, type Server } from '../config/settings/infra.js';
import type { Context } from './context.js';
import { isOwned, type RemovalPlan } from './removal.js';

/** An orphan may share its hostname with a server that has moved to another account. */
function nameOf({ fleet }: Context, server: Server): string {
  return server.orphan && fleet.server(server.hostname) ? `${server.hostname}@${server.account.name}` : server.hostname;
}

export const uninstallId = (context: Context, { kind, name, server }: Installed): string =>
  installId(kind, name, nameOf(context, server));

export const deletionId = (context: Context, server: Server): string => serverStepId(nameOf(context, server));

export function removalUnits(context: Context, plan: RemovalPlan): Unit[] {
  const { departures, packages, servers } = plan;
  const whole = wholeClusters(context, plan);
  const evictionsOf = ({ hostname }: Server, cluster?: string): string[] => {
    const own = departures.filter((departure) => departure.hostname === hostname);
    return own.filter(({ state }) => cluster === undefined || cluster === state.cluster.name).map(departureId);
  };
  const leaving = groupBy(packages, ({ server }) => server);
  // The uninstalls on one server form a chain.
  const lastOn = new Map<Server, string[]>();
  const lastOf = (server: Server): string[] => lastOn.get(server) ?? [];
  const uninstalls = inReverse(context, packages).map(({ id, needs, target }) => {
    if (!target) return junction({ id, needs });
    const { server, kind, name, reason } = target;
    const links = {
      id,
      info: { kind, name, server: server.hostname },
      needs: [...needs, ...lastOf(server), ...evictionsOf(server, kind === 'cluster' ? name : undefined)],
    };
    lastOn.set(server, [id]);
    const options = {
      leaving: leaving.get(server) ?? [],
      reason,
      whole: plan.leaving.includes(server) ? whole : undefined,
    };
    return uninstallUnit(context.packages, target, links, options);
  });

  // A bastion goes after all work that may pass through it.
  const allWork = [...[...lastOn.values()].flat(), ...departures.map(departureId)];
  const deleted = new Set(servers.map(({ server }) => server));
  const behind = groupBy(new Set([...context.fleet.servers(), ...deleted]), bastionOf);
  const deletions = servers.map(({ server, reason }) => {
    const hidden = (behind.get(server.hostname) ?? []).filter((other) => other !== server);
    const needs = [...lastOf(server), ...evictionsOf(server)];
    if (hidden.length > 0) needs.push(...allWork);
    for (const other of hidden) if (deleted.has(other)) needs.push(deletionId(context, other));
    const links = { ...serverLinks(server), id: deletionId(context, server), needs };
    return deleteUnit(context, server, links, { deleteVolumes: context.options.deleteVolumes, reason, whole });
  });
  return [...evictUnits(departures), ...uninstalls, ...deletions];
}

/** The clusters that lose all of their members. One that this run is about to create stays. */
export function wholeClusters({ clusters, fleet, packages }: Context, { servers, leaving }: RemovalPlan): string[] {
  const going = new Set([...leaving, ...servers.map(({ server }) => server)]);
  const goes = (member: Install): boolean =>
    going.has(member.server) || (fleet.isMissing(member.server) && !packages.selected.has(member));
  return [...clusters].filter(([, { cluster }]) => cluster.members.every(goes)).map(([name]) => name);
}

export function inMaintenance(servers: Server[]): Unit[] {
  return servers.filter(({ maintenance }) => maintenance).map((server) => maintenanceUnit(serverLinks(server)));
}

/** A static server that did not answer may still hold packages. If it lists none, no other unit would fail for it. */
export function unreachedStatic({ hosts }: Context, servers: Server[]): Unit[] {
  const silent = servers.filter(
    (server) => !isOwned(server) && server.installs.length === 0 && hosts.of(server).isUnreachable,
  );
  return silent.map((server) => readingUnit(serverLinks(server), () => hosts.of(server).connect()));
}

/** The ids of the installs that conflict with this package, and so cannot be made while it is there. */
export function rivalsOf({ server, kind, install }: Installed): string[] {
  const names = kind === 'taskserv' && install ? [install.name, ...(install.package?.manifest.provides ?? [])] : [];
  const excluded = install?.package?.manifest.conflicts ?? [];
  const rivals = server.installs.filter(({ absent, name, package: found }) => {
    const { conflicts = [], provides = [] } = found?.manifest ?? {};
    if (absent) return false;
    return (
      conflicts.some((each) => names.includes(each)) || [name, ...provides].some((each) => excluded.includes(each))
    );
  });
  return rivals.map(({ id }) => id);
}

/** The packages, each after those that depended on it, with the junctions between them. */
function inReverse<Target extends Installed>(
  context: Context,
  packages: Target[],
): { id: string; needs: string[]; target: Target | undefined }[] {
  const { infra, hosts } = context;
  const recordOf = ({ server, place }: Installed): InstallRecord | undefined => hosts.of(server).record(place);
  // A package that makes room for a rival goes first, since the removals behind it may wait for that rival's install.
  const makesRoom = new Set(packages.filter((target) => rivalsOf(target).length > 0));
  const newestFirst = packages
    .toReversed()
    .sort(
      (a, b) =>
        Number(makesRoom.has(b)) - Number(makesRoom.has(a)) ||
        Number(b.kind === 'cluster') - Number(a.kind === 'cluster') ||
        (recordOf(b)?.since ?? 0) - (recordOf(a)?.since ?? 0),
    );
  const targets = new Map(newestFirst.map((target) => [uninstallId(context, target), target]));

  const edges = new Map<string, string[]>([...targets.keys()].map((id) => [id, []]));
  const dependencies = packages.length > 1 ? dependenciesOf(infra, new Map()) : new Map<string, never>();
  // The junctions get ids of their own, since the installs of the same graph use the usual ones.
  const idOf = (id: string): string => (dependencies.get(id)?.isJunction ? `removed/${id}` : id);
  for (const [id, own] of dependencies) {
    if (own.isJunction || targets.has(id)) edges.set(idOf(id), allEdgesOf(infra, id, own).map(idOf));
  }
  const dependents = reversed(edges);
  const bySettings = (id: string): string[] => dependents.get(id) ?? [];
  // The records know what was required when the settings no longer do.
  const byRecords = (id: string): string[] => {
    const target = targets.get(id);
    if (target?.kind !== 'taskserv' || target.install?.absent === false) return [];
    const needers = newestFirst.filter(
      (other) => other.server === target.server && recordOf(other)?.requires.includes(target.name),
    );
    return needers.map((other) => uninstallId(context, other));
  };
  let ordering = orderByNeeds(edges.keys(), (id) => [...bySettings(id), ...byRecords(id)]);
  if ('cycle' in ordering) ordering = orderByNeeds(edges.keys(), bySettings);
  if ('cycle' in ordering) return [];
  return ordering.order.map((id) => ({ id, needs: bySettings(id), target: targets.get(id) }));
}
