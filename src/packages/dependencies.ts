import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Position } from '../base/errors/error.js';
import { Problems, refusal } from '../base/errors/problems.js';
import { orderByNeeds } from '../engine/graph/order.js';
import type { PackageFile } from '../config/library/file.js';
import { withIncludes } from '../render/folders.js';
import { isFolder } from '../config/library/folder.js';
import { childOf, positionOf } from '../config/yaml/tree.js';
import { referencesIn, type Reference } from '../config/references/deferred.js';
import { readsIn, type Reads } from '../render/reads.js';
import {
  firstRoleOf,
  serverStepId,
  type Cluster,
  type Infra,
  type Install,
  type Server,
} from '../config/settings/infra.js';
import { balancerStepId } from '../config/settings/balancers.js';
import { recordStepId } from '../config/settings/dns.js';
import { ownFolderOf } from '../config/settings/installs.js';
import { targetOf, type Target } from '../config/settings/target.js';
import { serverReferences, variablesOf } from '../config/settings/variables.js';
import { hostnamesOf } from '../base/text/words.js';

/** What one step waits for, whatever is selected. */
export interface Edges {
  needs: string[];
  after: string[];
  /** For a member of a later role: that one of its `needs` which stands for the earlier roles. */
  earlierRoles?: string;
  /** True for a point that does nothing, and only gathers edges. */
  isJunction?: boolean;
  locate?: () => Position | undefined;
}

/** Reached once a server has its addresses, well before it is ready. */
export const addressMilestone = (hostname: string): string => `address/${hostname}`;

/** Reached once the members of all roles before this member's have ended. */
export const earlierRolesId = ({ name, role }: Install): string => `roles/${name}/${role}`;

export const bastionOf = ({ settings }: Server): unknown => childOf(settings.ssh, 'bastion');

/** What a step must wait for before it can read this value. */
export function edgesTo(target: Target): Pick<Edges, 'needs' | 'after'> {
  if (target.kind === 'address') return { needs: [addressMilestone(target.server.hostname)], after: [] };
  if (target.kind === 'taskserv-output') return { needs: [target.install.id], after: [] };
  if (target.kind === 'balancer') return { needs: [balancerStepId(target.balancer.name)], after: [] };
  if (target.kind === 'record')
    return {
      needs: target.records.filter(({ servers, balancer }) => servers ?? balancer).map(recordStepId),
      after: [],
    };
  // Any member can answer, so the reader waits for all to end, and then says whether a failed one matters.
  return { needs: [], after: target.kind === 'cluster-output' ? firstRoleOf(target.cluster).map(({ id }) => id) : [] };
}

/** True for a cluster with an admit.sh, whose members are admitted and evicted. */
export function hasRoster(infra: Infra, cluster: Cluster): boolean {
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
  const junction = (id: string, make: () => Partial<Edges>): string => {
    if (!edges.has(id)) edges.set(id, { needs: [], after: [], isJunction: true, ...make() });
    return id;
  };
  const referenced = (references: Reference[]): string[] =>
    references.flatMap((reference) => {
      const target = new Problems().attempt(() => targetOf(infra, reference));
      if (target?.kind === 'cluster-output') return junction(`outputs/${target.cluster.name}`, () => edgesTo(target));
      return target ? edgesTo(target).needs : [];
    });
  const addresses = (id: string, hostnames: () => string[]): string =>
    junction(id, () => ({ after: hostnames().map(addressMilestone) }));

  const servers = [...infra.servers.values()].filter((server) => !server.absent);
  for (const server of servers) {
    const id = serverStepId(server.hostname);
    const own = addressMilestone(server.hostname);
    const bastion = bastionOf(server);
    const viaOwn = typeof bastion === 'string' && bastion !== server.hostname && infra.servers.has(bastion);
    // A server does not wait for a name, which may be waiting for its address.
    const references = serverReferences(server).filter(({ path }) => path[0] !== 'dns');
    const needs = referenced(references).filter((need) => need !== own);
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
    if (templates.some(({ listsServers }) => listsServers))
      after.push(addresses('addresses', () => hostnamesOf(servers)));
    if (cluster && templates.some(({ listsMembers }) => listsMembers)) {
      after.push(addresses(`addresses/${cluster.name}`, () => cluster.members.map(({ server }) => server.hostname)));
    }
    const founder = cluster && founders.get(cluster);
    if (cluster && founder === install)
      after.push(...cluster.entries.map(({ server }) => serverStepId(server.hostname)));
    else if (founder) needs.push(founder.id);
    let earlierRoles: string | undefined;
    if (cluster && install.role !== cluster.members[0]?.role) {
      const earlierMembers = (): Partial<Edges> => {
        const rank = cluster.roles.indexOf(install.role);
        const earlier = cluster.members.filter(({ role }) => cluster.roles.indexOf(role) < rank).map(({ id }) => id);
        // Where members are admitted, any healthy leader will do.
        return hasRoster(infra, cluster) ? { after: earlier } : { needs: earlier };
      };
      earlierRoles = junction(earlierRolesId(install), earlierMembers);
      needs.push(earlierRoles);
    }
    edges.set(install.id, { needs, after, earlierRoles, locate: () => install.locate() });
  }
  return inOrder(infra, edges);
}

export const templatesListServers = (infra: Infra, install: Install): boolean =>
  templatesOf(infra, install).some(({ listsServers }) => listsServers);

/** What the templates of all its folders read. */
export function templatesOf(infra: Infra, install: Install): Reads[] {
  const { package: found, profile } = install;
  const own = ownFolderOf(infra, install);
  const folders = [
    ...(found?.profiles.includes(profile) ? [join(found.folder, profile)] : []),
    ...(isFolder(own) ? [own] : []),
  ];
  // A folder that cannot be read is reported where it is rendered.
  const read = (folder: string): PackageFile[] => withIncludes(infra, install, infra.library.folders.read(folder));
  return folders.flatMap((folder) => readsIn(install, new Problems().attempt(() => read(folder)) ?? []));
}

/** The same graph with every edge turned round: by id, the steps that wait for it. */
export function reversed(edges: Map<string, string[]>): Map<string, string[]> {
  const dependents = new Map<string, string[]>([...edges.keys()].map((id) => [id, []]));
  for (const [id, needs] of edges) for (const need of needs) dependents.get(need)?.push(id);
  return dependents;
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
function listedOrderWithin(infra: Infra, sorted: string[], earlier: (id: string) => string[]): string[] {
  const done = new Set<string>();
  const unmet = new Map(sorted.map((id) => [id, new Set(earlier(id))]));
  const dependents = reversed(new Map(sorted.map((id) => [id, earlier(id)])));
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
  for (const id of sorted) if (!infra.installs.has(id)) take(id);
  for (const id of sorted) take(id);
  return [...done];
}
