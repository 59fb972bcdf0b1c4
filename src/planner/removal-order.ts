// Where removals stand in the graph of an `apply`, among the units that install.
import { departureId } from '../clusters/evict-unit.js';
import { readingUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { orderByNeeds } from '../engine/graph/order.js';
import { groupBy } from '../base/group.js';
import { checkHealth, failOrWarn } from '../hosts/health.js';
import { installPlace } from '../remote/runner/place.js';
import { serverStepId, type Install } from '../config/settings/infra.js';
import type { Context } from './context.js';
import { leavingServerUnits } from './leaving-servers.js';
import { deletionId, removalUnits, rivalsOf, uninstallId } from './removal-units.js';
import type { RemovalPlan } from './removal.js';
import { hostnamesOf } from '../base/text/words.js';
import { presentServers } from '../config/settings/select.js';

const ALL_HEALTHY = 'health';

function addNeeds(unit: Unit, ids: string[]): void {
  unit.needs = [...(unit.needs ?? []), ...ids];
}

/**
 * The units of both removals. What is absent goes after the other work on its server and its cluster, unless it makes
 * room for that. What is pruned goes once everything else has succeeded and is healthy.
 */
export function removalsAmong(
  context: Context,
  wanted: Unit[],
  absent: RemovalPlan,
  pruned: RemovalPlan,
): { absent: Unit[]; pruned: Unit[] } {
  const rank = (hostname: string): number => context.fleet.server(hostname)?.surplus?.index ?? 0;
  const both: RemovalPlan = {
    departures: [...absent.departures, ...pruned.departures].sort((a, b) => rank(b.hostname) - rank(a.hostname)),
    packages: [...absent.packages, ...pruned.packages],
    servers: [...absent.servers, ...pruned.servers],
    leaving: [...absent.leaving, ...pruned.leaving],
  };
  const units = removalUnits(context, both);
  const prunedIds = new Set([
    ...pruned.departures.map(departureId),
    ...pruned.packages.map((target) => uninstallId(context, target)),
    ...pruned.servers.map(({ server }) => deletionId(context, server)),
  ]);

  // The removals on one server form a chain. If one must come before an install there, none can wait for one.
  const makingRoom = new Set<string | undefined>();
  for (const target of absent.packages) {
    const rivals = rivalsOf(target);
    if (rivals.length > 0) makingRoom.add(target.server.hostname);
    for (const unit of wanted) if (rivals.includes(unit.id)) addNeeds(unit, [uninstallId(context, target)]);
  }
  const leaving = new Set<string | undefined>(absent.servers.map(({ server }) => server.hostname));
  const coming = new Set<string | undefined>(hostnamesOf(context.fleet.missing(presentServers(context.infra))));
  const shown = wanted.filter(({ info }) => info);
  for (const unit of units) {
    if (!unit.info) continue;
    const { kind, name, server } = unit.info;
    const isRelated = ({ info }: Unit): boolean => {
      // Clients have their new servers before they lose an old one.
      if (info?.kind === 'traffic' && coming.has(info.server) && leaving.has(server)) return true;
      if (info?.server === server && (info?.kind === 'evict' || !makingRoom.has(server))) return true;
      return kind !== 'taskserv' && info?.kind === 'cluster' && info.name === name;
    };
    addNeeds(unit, prunedIds.has(unit.id) ? [ALL_HEALTHY] : shown.filter(isRelated).map(({ id }) => id));
  }
  units.push(...leavingServerUnits(context, both, wanted, units));
  highestFirst(units, absent);

  const gate = prunedIds.size > 0 ? [allHealthy(context, shown)] : [];
  return {
    absent: units.filter(({ id }) => !prunedIds.has(id)),
    pruned: [...gate, ...units.filter(({ id }) => prunedIds.has(id))],
  };
}

/** Each surplus server waits until the one above it is gone, so that a run which stops leaves no gap in a pool. */
function highestFirst(units: Unit[], { servers }: RemovalPlan): void {
  const surplus = servers.map(({ server }) => server).filter((server) => server.surplus);
  surplus.sort((a, b) => (b.surplus?.index ?? 0) - (a.surplus?.index ?? 0));
  const above = new Map<string | undefined, string[]>();
  for (const pool of groupBy(surplus, (server) => server.surplus?.pool).values()) {
    for (const [index, higher] of pool.slice(0, -1).entries())
      above.set(pool[index + 1]?.hostname, [serverStepId(higher.hostname)]);
  }
  const byId = new Map(units.map((unit) => [unit.id, unit]));
  const waitsFor = ({ info, needs = [] }: Unit): string[] => [...needs, ...(above.get(info?.server) ?? [])];
  const ordering = orderByNeeds(units, (unit) =>
    [...waitsFor(unit), ...(unit.after ?? [])].flatMap((id) => byId.get(id) ?? []),
  );
  // Where a lower one must leave its cluster first, such as a dead one, only the deletions keep this order.
  for (const unit of units) if ('order' in ordering || unit.info?.kind === 'server') unit.needs = waitsFor(unit);
}

function allHealthy(context: Context, wanted: Unit[]): Unit {
  const check = async (install: Install): Promise<void> => {
    const { server } = install;
    if (server.maintenance || context.driver.upstream.hasPending(server.hostname)) return;
    const place = installPlace(install);
    const record = context.hosts.of(server).record(place);
    const failure = record && (await checkHealth(context, server, place, record));
    const message = `nothing is pruned while ${install.id} is unhealthy: ${failure?.message}`;
    if (failure) failOrWarn(context, server, failure.with({ message }));
  };
  const links = {
    id: ALL_HEALTHY,
    info: { kind: 'health', name: 'all', quiet: true },
    needs: wanted.map(({ id }) => id),
  };
  return readingUnit(links, () => Promise.all([...context.packages.selected].map(check)));
}
