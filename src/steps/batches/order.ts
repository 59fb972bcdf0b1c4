import { refusal } from '../../errors/problems.js';
import { link, type Node } from '../../graph/node.js';
import { orderByNeeds } from '../../graph/order.js';
import type { Step } from '../../graph/step.js';
import type { Server } from '../../settings/infra.js';
import { viewOf } from '../cluster-view.js';
import type { Run } from '../run.js';

/** The servers of the batched steps, as the settings list them, but each after those that its steps wait for. */
export function rolloutOrder(run: Run, steps: Step[], serverOf: Map<string, Server>): Server[] {
  const waits = waitsAmongServers(steps, serverOf);
  const views = [...run.infra.clusters.values()].map((cluster) => viewOf(run, cluster));
  // Until its newcomers have joined, a cluster can spare no other member.
  const isAwaited = ({ hostname }: Server): boolean => views.some(({ rollout }) => rollout.awaited.has(hostname));
  const listed = [...new Set([...run.infra.servers.values(), ...waits.keys()])].filter((server) => waits.has(server));
  const ordering = orderByNeeds([...listed.filter(isAwaited), ...listed], (server) => waits.get(server) ?? []);
  if ('order' in ordering) return ordering.order;
  const path = ordering.cycle.map(({ hostname }) => hostname).join(' → ');
  throw refusal('cycle', `these servers wait for each other, so they cannot go in batches: ${path}`, {
    hint: 'Name one package or service at a time.',
  });
}

function waitsAmongServers(steps: Step[], serverOf: Map<string, Server>): Map<Server, Set<Server>> {
  const waits = new Map([...serverOf.values()].map((server) => [server, new Set<Server>()]));
  const ordering = orderByNeeds(link(steps).values(), ({ waitsFor }) => waitsFor);
  // A step that is in no batch passes on what it waits for.
  const standsFor = new Map<Node, Server[]>();
  for (const node of 'order' in ordering ? ordering.order : []) {
    const earlier = new Set(node.waitsFor.flatMap((each) => standsFor.get(each) ?? []));
    const server = serverOf.get(node.id);
    standsFor.set(node, server ? [server] : [...earlier]);
    if (server) for (const other of earlier) if (other !== server) waits.get(server)?.add(other);
  }
  return waits;
}
