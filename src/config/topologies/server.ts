import type { ClassFile, Patch } from '../../../schemas/source/class.js';
import type { ServerSettings } from '../../../schemas/source/server.js';
import type { Settings } from '../../../schemas/source/settings.js';
import { ProvisioningError } from '../../base/errors/error.js';
import { asEntries } from '../settings/installs.js';
import { childOf, isTree, mapChildren, merge, originOf, positionOf, put, valueAt, type Tree } from '../yaml/tree.js';
import { Deferred, referencesIn } from '../references/deferred.js';
import { conformed, type Findings } from './conformed.js';
import { fill, givenAt, keyOrigin, lookUp, paired, type ClassScope } from './fill.js';
import { applyPatches } from './patch.js';
import { prefixOf, scopeOf, type Pool } from './pool.js';

/** A server of a pool. */
export interface Member {
  pool: Pool;
  settings: ServerSettings;
}

/** A pool's server as if it were written in the settings: template, patches, the user's keys, then defaults. */
export function expandServer(pool: Pool, index: number, inherited: Tree, findings: Findings): ServerSettings {
  const { topology } = pool;
  const { definition } = topology.class;
  const hostname = `${prefixOf(pool)}${index}`;
  const scopeWith = (server: Tree): ClassScope => scopeOf(topology, pool, { pool: { name: pool.name, index }, server });
  const scope = scopeWith({ hostname });

  const template = fill(pool.class.server ?? {}, scope);
  const patched = applyPatches(template, patchesOf(pool), scope);
  const own = overridden(overridden(patched, topology.settings.server), pool.settings.server);
  const defaults = defaultsOf(definition, pool.providerType);
  const server = merge(missingDefaults(defaults, inherited, scopeWith(merge(inherited, own, { hostname }))), own);

  refuseFixedKeys(pool, server);
  put(server, 'hostname', hostname, paired(pool.usedAt, keyOrigin(definition.pools, pool.className)));
  if (Array.isArray(server.clusters)) server.clusters = mapChildren(server.clusters, (each) => renamed(each, scope));
  return conformed('server', server, findings) as ServerSettings;
}

export function patchesOf({ topology, className, providerType }: Pool): Patch[] {
  return (topology.class.definition.patches ?? []).filter(
    ({ clusters, pools = [className], providers = [providerType] }) =>
      !clusters && pools.includes(className) && providers.includes(providerType),
  );
}

export function defaultsOf({ defaults, providers }: ClassFile, providerType: string): Tree {
  return merge(defaults, valueAt(providers, providerType, 'defaults') as Tree | undefined);
}

/** The class's defaults that apply. `defaults_servers` wins over one, unless the topology gives its variable. */
function missingDefaults(defaults: Tree, inherited: unknown, scope: ClassScope): Tree {
  const keep = (tree: Tree, under: unknown): Tree =>
    mapChildren(tree, (value, key) => {
      const other = childOf(under, key);
      if (isTree(value)) return keep(value, other);
      const isAskedFor = value instanceof Deferred && givenAt(value, scope) !== undefined;
      const isComplete = referencesIn(value).every((reference) => lookUp(reference, scope.names) !== null);
      return isComplete && (other === undefined || isAskedFor) ? value : undefined;
    }) as Tree;
  return fill(keep(defaults, inherited), scope);
}

/** Merges `keys` over the server. As with `defaults_servers`, the packages of both are kept, and merge by name. */
function overridden(server: Tree, keys: Tree = {}): Tree {
  const merged = merge(server, keys);
  const named = (entries: Tree[], { name }: Tree): Tree | undefined => entries.find((each) => each.name === name);
  for (const key of ['taskservs', 'clusters']) {
    if (!Array.isArray(server[key]) || !Array.isArray(keys[key])) continue;
    const under = asEntries(server[key]);
    const over = asEntries(keys[key]);
    const entries = [
      ...under.map((entry) => merge(entry, named(over, entry))),
      // Keep the second entry of a name too, so that it is reported as a duplicate.
      ...over.filter((entry) => !named(under, entry) || named(over, entry) !== entry),
    ];
    const list: Tree[] = [];
    for (const entry of entries) put(list, list.length, entry, originOf(entry, 'name'));
    merged[key] = list;
  }
  return merged;
}

function renamed(entry: unknown, { clusterName }: ClassScope): unknown {
  if (typeof entry === 'string') return clusterName(entry);
  return mapChildren(entry, (value, key) => (key === 'name' && typeof value === 'string' ? clusterName(value) : value));
}

function refuseFixedKeys({ account }: Pool, server: Tree): void {
  const refuse = (key: string, hint: string): never => {
    const position = positionOf(server, key, 'key');
    throw new ProvisioningError('invalid_value', `a pool's server cannot be given "${key}" here`, { position, hint });
  };
  if ('hostname' in server) refuse('hostname', 'It is named TOPOLOGY-POOL-N.');
  if ('state' in server) refuse('state', 'Lower `replicas`, or give the topology "state: absent".');
  if ((server.provider ?? account) !== account)
    refuse('provider', "Patches and defaults depend on the provider. Set it in the pool's `server`.");
}

/** Adds the class's clusters that this server is the first member of. What the settings say of a cluster wins. */
export function addClassClusters(into: Settings, { pool, settings }: Member, inUse: Set<string>): void {
  for (const entry of settings.clusters ?? []) {
    const name = typeof entry === 'string' ? entry : entry.name;
    const shared = childOf(pool.topology.clusters, name) as Tree | undefined;
    if (!shared || inUse.has(name)) continue;
    inUse.add(name);
    const clusters = (into.clusters ??= {});
    clusters[name] = merge(shared, childOf(clusters, name) as Tree | undefined);
  }
}
