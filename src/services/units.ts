import { junction, maintenanceUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import type { Workspace } from '../hosts/workspace.js';
import { allEdgesOf, dependenciesOf, reversed } from '../packages/dependencies.js';
import type { Infra, Install, Server } from '../config/settings/infra.js';
import { declaredBy, type ServiceGroup } from './registry.js';
import { serviceUnit, type Verb } from './service-unit.js';

/** One unit per install, in the order of their installs. Stopping goes the other way round. */
export function serviceUnits(workspace: Workspace, verb: Verb, groups: ServiceGroup[]): Unit[] {
  const { infra } = workspace;
  const selected = new Map(groups.map((group) => [group.install.id, group]));
  const stops = (member: Install): boolean =>
    selected.has(member.id) || member.server.maintenance || declaredBy(member).length === 0;
  const whole = [...infra.clusters.values()]
    .filter(({ members }) => verb === 'stop' && members.every(stops))
    .map(({ name }) => name);
  const idOf = (id: string): string => {
    const install = selected.get(id)?.install;
    if (!install) return `order/${id}`;
    const { kind, name, server } = install;
    const hasNamesake = server.installs.some((other) => other.name === name && other.kind !== kind);
    return `service/${hasNamesake ? `${kind}.` : ''}${name}/${server.hostname}`;
  };
  const edges = verb === 'stop' ? [...reversed(installOrder(infra))].reverse() : [...installOrder(infra)];
  return edges.map(([id, earlier]) => {
    const group = selected.get(id);
    // What is not selected stays in the graph unseen, so that an order through it holds.
    if (!group) return junction({ id: idOf(id), needs: earlier.map(idOf) });
    const { name, server } = group.install;
    const links = { id: idOf(id), needs: earlier.map(idOf), info: { kind: 'service', name, server: server.hostname } };
    return server.maintenance ? maintenanceUnit(links) : serviceUnit(workspace, verb, group, links, whole);
  });
}

/** By step id: the steps that come before it in an apply, with the install before it on its server. */
function installOrder(infra: Infra): Map<string, string[]> {
  const order = new Map<string, string[]>();
  const lastOn = new Map<Server | undefined, string[]>();
  for (const [id, edges] of dependenciesOf(infra, new Map())) {
    const server = infra.installs.get(id)?.server;
    order.set(id, [...allEdgesOf(infra, id, edges), ...(lastOn.get(server) ?? [])]);
    if (server) lastOn.set(server, [id]);
  }
  return order;
}
