import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Position } from '../errors/error.js';
import { Problems, refusal } from '../errors/problems.js';
import { orderByNeeds } from '../graph/order.js';
import { isFolder } from '../library/folder.js';
import type { Source } from '../load/source.js';
import { positionOf } from '../load/tree.js';
import { referencesIn, type Reference } from '../load/references/deferred.js';
import { listsMembers, listsServers } from '../render/templates.js';
import { firstRoleOf, serverStepId, type Cluster, type Infra, type Install } from '../settings/infra.js';
import { ownFolderOf } from '../settings/installs.js';
import { targetOf } from '../settings/target.js';
import { serverReferences, variablesOf } from '../settings/variables.js';

/** What one step waits for, whatever is selected. */
export interface Edges {
  needs: string[];
  after: string[];
  /** True for a point that only joins other steps. */
  isJoin?: boolean;
  locate?: () => Position | undefined;
}

/** Reached once a server has its addresses, well before it is ready. */
export const addressMilestone = (hostname: string): string => `address/${hostname}`;

export function admits(infra: Infra, cluster: Cluster): boolean {
  const first = cluster.members[0] ?? cluster.entries[0];
  if (!first) return false;
  const hasOwn = ['admit.sh', 'admit.sh.j2'].some((name) => existsSync(join(ownFolderOf(infra, first), name)));
  return hasOwn || (first.package !== undefined && infra.library.hasScript(first.package, first.profile, 'admit'));
}

/**
 * The edges of every server and install, by step id, in an order that respects them and otherwise is as listed.
 * `founders` names the member that starts each cluster which has not started yet. Throws at a cycle.
 */
export function dependenciesOf(infra: Infra, founders: Map<Cluster, Install>): Map<string, Edges> {
  const edges = new Map<string, Edges>();
  const joint = (id: string, make: () => Partial<Edges>): string => {
    if (!edges.has(id)) edges.set(id, { needs: [], after: [], isJoin: true, ...make() });
    return id;
  };
  const referenced = (references: Reference[]): string[] =>
    references.flatMap((reference) => {
      const target = new Problems().attempt(() => targetOf(infra, reference));
      if (target?.kind === 'address') return addressMilestone(target.server.hostname);
      if (target?.kind === 'taskserv-output') return target.install.id;
      if (target?.kind !== 'cluster-output') return [];
      // Any member can answer, so it is for the reader to say whether a failed one matters.
      return joint(`outputs/${target.cluster.name}`, () => ({
        after: firstRoleOf(target.cluster).map(({ id }) => id),
      }));
    });
  const addresses = (id: string, hostnames: () => string[]): string =>
    joint(id, () => ({ after: hostnames().map(addressMilestone) }));

  const servers = [...infra.servers.values()].filter((server) => !server.absent);
  for (const server of servers) {
    const [id, own] = [serverStepId(server.hostname), addressMilestone(server.hostname)];
    const bastion = (server.settings.ssh as { bastion?: unknown } | undefined)?.bastion;
    const viaOwn = typeof bastion === 'string' && bastion !== server.hostname && infra.servers.has(bastion);
    const needs = referenced(serverReferences(server)).filter((need) => need !== own);
    edges.set(id, {
      needs,
      after: viaOwn ? [addressMilestone(bastion)] : [],
      locate: () => positionOf(server.settings, 'hostname'),
    });
    edges.set(own, { needs: [id], after: [] });
  }
  for (const install of servers.flatMap((server) => server.installs).filter((each) => !each.absent)) {
    const cluster = install.kind === 'cluster' ? infra.clusters.get(install.name) : undefined;
    const templates = templatesOf(infra, install);
    const needs = [
      serverStepId(install.server.hostname),
      ...(install.entry.needs ?? []),
      ...referenced(referencesIn(variablesOf(install))),
    ];
    const after: string[] = [];
    if (templates.some(listsServers)) after.push(addresses('addresses', () => servers.map(({ hostname }) => hostname)));
    if (cluster && templates.some(listsMembers)) {
      after.push(addresses(`addresses/${cluster.name}`, () => cluster.members.map(({ server }) => server.hostname)));
    }
    const founder = cluster && founders.get(cluster);
    if (cluster && founder === install)
      after.push(...cluster.entries.map(({ server }) => serverStepId(server.hostname)));
    else if (founder) needs.push(founder.id);
    if (cluster && install.role !== cluster.members[0]?.role) {
      const earlierRoles = (): Partial<Edges> => {
        const rank = cluster.roles.indexOf(install.role);
        const earlier = cluster.members.filter(({ role }) => cluster.roles.indexOf(role) < rank).map(({ id }) => id);
        // Where members are admitted, any healthy leader will do.
        return admits(infra, cluster) ? { after: earlier } : { needs: earlier };
      };
      needs.push(joint(`roles/${cluster.name}/${install.role}`, earlierRoles));
    }
    edges.set(install.id, { needs, after, locate: () => install.locate() });
  }
  return inOrder(infra, edges);
}

export const templatesListServers = (infra: Infra, install: Install): boolean =>
  templatesOf(infra, install).some(listsServers);

function templatesOf(infra: Infra, install: Install): Source[] {
  const { package: found, profile } = install;
  const own = ownFolderOf(infra, install);
  const folders = [
    ...(found?.profiles.includes(profile) ? [join(found.folder, profile)] : []),
    ...(isFolder(own) ? [own] : []),
  ];
  // A folder that cannot be read is reported where it is rendered.
  const files = folders.flatMap((folder) => new Problems().attempt(() => infra.library.folders.read(folder)) ?? []);
  return files.flatMap((file) => file.template ?? []);
}

/** What a step waits for, with the taskservs on its own server that must come first. */
export function allEdgesOf(infra: Infra, id: string, { needs, after }: Edges): string[] {
  const install = infra.installs.get(id);
  return [...(install ? [...install.requires, ...install.after].map((other) => other.id) : []), ...needs, ...after];
}

function inOrder(infra: Infra, edges: Map<string, Edges>): Map<string, Edges> {
  const earlier = (id: string): string[] =>
    allEdgesOf(infra, id, edges.get(id) as Edges).filter((other) => edges.has(other));
  const hard = orderByNeeds(edges.keys(), earlier);
  if ('cycle' in hard) {
    const path = hard.cycle.filter(
      (id, index) => edges.get(id)?.locate ?? (index === 0 || index === hard.cycle.length - 1),
    );
    const [position, ...related] = path.slice(0, -1).flatMap((id) => edges.get(id)?.locate?.() ?? []);
    throw refusal('cycle', `these steps wait for each other: ${path.join(' → ')}`, {
      position,
      related,
      hint: 'Each arrow is a reference, a `needs`, a `requires` or an `after`.',
    });
  }
  return new Map(listedOrderWithin(infra, hard.order, earlier).map((id) => [id, edges.get(id) as Edges]));
}

/**
 * An order in which every server keeps its listed one, unless an edge forbids that. Steps are taken when they are free
 * and next on their server; only when none is does one jump its queue.
 */
function listedOrderWithin(infra: Infra, sound: string[], earlier: (id: string) => string[]): string[] {
  const done = new Set<string>();
  const unmet = new Map(sound.map((id) => [id, new Set(earlier(id))]));
  const dependents = new Map<string, string[]>(sound.map((id) => [id, []]));
  for (const [id, needs] of unmet) for (const need of needs) dependents.get(need)?.push(id);
  const nextOn = (id: string): string | undefined =>
    infra.installs.get(id)?.server.installs.find((install) => unmet.has(install.id) && !done.has(install.id))?.id;
  const take = (first: string): void => {
    const queue = [first];
    for (const id of queue) {
      const isFree = !done.has(id) && unmet.get(id)?.size === 0;
      if (!isFree || (id !== first && (nextOn(id) ?? id) !== id)) continue;
      done.add(id);
      for (const dependent of dependents.get(id) ?? []) if (unmet.get(dependent)?.delete(id)) queue.push(dependent);
      queue.push(nextOn(id) ?? id);
    }
  };
  for (const id of sound) if (!infra.installs.has(id)) take(id);
  for (const id of sound) take(id);
  return [...done];
}
