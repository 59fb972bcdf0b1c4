import type { ClassFile, Patch } from '../../../schemas/source/class.js';
import type { ServerSettings } from '../../../schemas/source/server.js';
import { ProvisioningError } from '../../base/errors/error.js';
import {
  childOf,
  entriesOf,
  isTree,
  mapChildren,
  merge,
  originOf,
  positionOf,
  put,
  valueAt,
  type Tree,
} from '../yaml/tree.js';
import { Deferred, referencesIn } from '../references/deferred.js';
import { conformed, type Findings } from './conformed.js';
import { fill, givenAt, keyOrigin, lookUp, paired, type ClassScope } from './fill.js';
import { applyPatches } from './patch.js';
import { prefixOf, scopeOf, type Pool } from './pool.js';

const PACKAGE_LISTS = ['taskservs', 'clusters'];

/** A pool's server as if it were written in the settings: template, patches, the user's keys, then defaults. */
export function expandServer(pool: Pool, index: number, inherited: Tree, findings: Findings): ServerSettings {
  const { topology } = pool;
  const { definition } = topology.class;
  const hostname = `${prefixOf(pool)}${index}`;
  const scopeWith = (server: Tree): ClassScope => scopeOf(topology, pool, { pool: { name: pool.name, index }, server });
  const scope = scopeWith({ hostname });

  const template = fill(pool.class.server ?? {}, scope);
  const patched = applyPatches(template, patchesOf(pool), scope);
  const own = [topology.settings.server, pool.settings.server].reduce<Tree>(overridden, patched);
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

/** A default gives way to `defaults_servers`, unless it is made from a variable that the topology gives. */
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

/** As with `defaults_servers`, the packages of both are kept, and the same name merges. */
function overridden(server: Tree, keys: Tree | undefined): Tree {
  const merged = merge(server, keys);
  for (const key of PACKAGE_LISTS) {
    const lists = [server[key], keys?.[key]];
    if (!lists.every((list) => Array.isArray(list))) continue;
    const [under = [], over = []] = lists.map((list) => entriesOf(list).map(([index]) => entryAt(list, Number(index))));
    const named = (entries: Tree[], { name }: Tree): Tree | undefined => entries.find((each) => each.name === name);
    const entries = [
      ...under.map((entry) => merge(entry, named(over, entry))),
      ...over.filter((entry) => !named(under, entry) || named(over, entry) !== entry),
    ];
    const list: Tree[] = [];
    for (const entry of entries) put(list, list.length, entry, originOf(entry, 'name'));
    merged[key] = list;
  }
  return merged;
}

function entryAt(list: unknown[], index: number): Tree {
  const written = list[index];
  if (isTree(written)) return written;
  const entry: Tree = {};
  put(entry, 'name', written, originOf(list, index));
  return entry;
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
