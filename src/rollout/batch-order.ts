import { waitsOf, type Links } from '../engine/unit.js';
import { refusal } from '../base/errors/problems.js';
import { orderByNeeds } from '../engine/graph/order.js';
import type { Server } from '../config/settings/infra.js';
import { hostnamesOf } from '../base/text/words.js';

/** The servers in `serverOf`, as `listed` has them, but each after those that its units wait for. */
export function orderServers(listed: Server[], units: Links[], serverOf: Map<string, Server>): Server[] {
  const waits = waitsAmongServers(units, serverOf);
  const servers = [...listed, ...waits.keys()].filter((server) => waits.has(server));
  const ordering = orderByNeeds(servers, (server) => waits.get(server) ?? []);
  if ('order' in ordering) return ordering.order;
  const path = hostnamesOf(ordering.cycle).join(' → ');
  throw refusal('cycle', `these servers wait for each other, so they cannot go in batches: ${path}`, {
    hint: 'Name one package or service at a time.',
  });
}

function waitsAmongServers(units: Links[], serverOf: Map<string, Server>): Map<Server, Set<Server>> {
  const byId = new Map(units.flatMap((unit) => [unit.id, ...(unit.milestones ?? [])].map((id) => [id, unit])));
  const earlier = (unit: Links): Links[] => waitsOf(unit).flatMap((id) => byId.get(id) ?? []);
  const waits = new Map([...serverOf.values()].map((server) => [server, new Set<Server>()]));
  const ordering = orderByNeeds(units, earlier);
  // The scheduler reports a cycle among the units.
  if ('cycle' in ordering) return waits;

  // A unit that is in no batch stands for the servers that it waits for.
  const standsFor = new Map<Links, Server[]>();
  for (const unit of ordering.order) {
    const awaited = new Set(earlier(unit).flatMap((other) => standsFor.get(other) ?? []));
    const server = serverOf.get(unit.id);
    standsFor.set(unit, server ? [server] : [...awaited]);
    if (!server) continue;
    awaited.delete(server);
    for (const other of awaited) waits.get(server)?.add(other);
  }
  return waits;
}
