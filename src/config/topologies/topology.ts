import satisfies from 'semver/functions/satisfies.js';
import type { PoolSettings, TopologySettings } from '../../../schemas/source/topology.js';
import { ProvisioningError } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { LIMITS } from '../../base/limits.js';
import { checkRange } from '../library/versions.js';
import { check } from '../yaml/check.js';
import type { Validator } from '../yaml/schema.js';
import {
  childOf,
  merge,
  originOf,
  positionAt,
  positionOf,
  positionsOf,
  put,
  valueAt,
  type Origin,
} from '../yaml/tree.js';
import type { SchemaCompiler } from '../yaml/user-schema.js';
import { Deferred, referencesIn } from '../references/deferred.js';
import { DEFAULT_PROVIDER } from '../settings/accounts.js';
import type { Infra } from '../settings/infra.js';
import { unsetVariable } from '../settings/read.js';
import { classNames, loadClass, type ClusterClass } from './class.js';
import { conformed, type Findings } from './conformed.js';
import { fill, fillValue, keyOrigin } from './fill.js';
import { applyPatches } from './patch.js';
import { clusterNameIn, scopeOf, type Pool, type PoolClass, type Topology } from './pool.js';
import { defaultsOf, patchesOf } from './server.js';
import { resolveVariables, schemasAt, withDefaults, writtenVariables } from './variables.js';

interface Reading extends Findings {
  infra: Infra;
  compile: SchemaCompiler;
  /** Gathers the values of secret variables. */
  secrets: unknown[];
  /** Gathers a mistake of each pool that has one, by the start of its hostnames. */
  mistakes: Map<string, ProvisioningError>;
}

type PoolDraft = Omit<Pool, 'account' | 'providerType' | 'vars' | 'replicas'>;

/** One entry of `topologies`, checked against its class. A pool with a mistake is noted and left out. */
export function readTopology(name: string, settings: TopologySettings, reading: Reading): Topology {
  const { infra, problems, compile } = reading;
  const topology: Topology = { name, settings, class: classOf(name, settings, reading), clusters: {}, pools: [] };
  const usedAt = keyOrigin(infra.settings.topologies, name);
  const { pools: listed = {} } = settings;
  // Gather the secrets first, since the message for any mistake may quote a line that holds one.
  for (const [key, { secret, default: fallback }] of Object.entries(topology.class.definition.variables ?? {})) {
    const values = [settings, ...Object.values(listed)].map(({ variables }) => childOf(variables, key));
    if (secret) reading.secrets.push(fallback, ...values);
  }
  const used = Object.entries(listed).map(([key, pool]) => pool.class ?? key);
  // Add the class's pools that the settings leave out, but that may not be empty.
  const implied: string[] = [];
  for (const [key, pool] of Object.entries(topology.class.definition.pools)) {
    const isListed = used.includes(key) || Object.hasOwn(listed, key);
    if (!isListed && !replicasValidator(pool, compile).validate(0)) implied.push(key);
  }
  for (const key of [...implied, ...Object.keys(listed)]) {
    const own = new Problems();
    const pool = own.attempt(() => readPool(topology, key, usedAt, { ...reading, problems: own }));
    if (pool) topology.pools.push(pool);
    for (const mistake of own.errors()) {
      problems.include(mistake);
      reading.mistakes.set(`${name}-${key}-`, mistake);
    }
  }
  // Skip the clusters if every pool has a mistake, since they depend on the first pool's provider.
  if (topology.pools.length > 0 || used.length + implied.length === 0) addClusters(topology, usedAt, reading);
  return topology;
}

function classOf(name: string, settings: TopologySettings, { infra, problems }: Reading): ClusterClass {
  const { class: className } = settings;
  if (typeof className !== 'string') {
    throw new ProvisioningError('invalid_value', `the topology ${name} needs a "class"`, {
      position: positionOf(infra.settings.topologies, name, 'key'),
      hint: '"provisioning class list" shows them.',
    });
  }
  const found = loadClass(infra.library, className);
  if (!found) {
    throw new ProvisioningError('unknown_class', `there is no class "${className}"`, {
      position: positionOf(settings, 'class'),
      hint: suggest(className, classNames(infra.library)),
    });
  }
  const range = checkRange(settings, 'version', problems);
  const { version } = found.definition;
  if (range === undefined || satisfies(version, range)) return found;
  const message = `the class ${found.name} ${range} is wanted, but the library "${found.library}" has ${version}`;
  throw new ProvisioningError('version_mismatch', message, {
    position: positionOf(settings, 'version'),
    related: positionsOf(found.definition, 'version'),
  });
}

function readPool(topology: Topology, name: string, topologyAt: Origin | undefined, reading: Reading): Pool {
  const { infra, problems, compile } = reading;
  const { definition } = topology.class;
  const settings = (childOf(topology.settings.pools, name) ?? {}) as PoolSettings;
  const usedAt = keyOrigin(topology.settings.pools, name) ?? topologyAt;
  const className = settings.class ?? name;
  const poolClass = childOf(definition.pools, className) as PoolClass | undefined;
  if (!poolClass) {
    const near = suggest(className, Object.keys(definition.pools)) ?? '';
    throw new ProvisioningError('unknown_pool', `the class ${topology.class.name} has no pool "${className}"`, {
      position: 'class' in settings ? positionOf(settings, 'class') : positionAt(usedAt),
      related: positionsOf(definition, 'pools', 'key'),
      hint: 'class' in settings ? near : `${near} A pool of another name needs "class: POOL".`,
    });
  }
  const given = merge(writtenVariables(topology.settings), writtenVariables(settings));
  const draft = { topology, name, settings, className, class: poolClass, usedAt, given };
  const account = accountOf(draft, infra);
  const providerType = (valueAt(infra.settings.providers, account, 'type') as string | undefined) ?? account;
  const replicas = problems.attempt(() => replicasOf(draft, reading)) ?? 0;
  const position = positionOf(infra.settings.topologies, topology.name, 'key');
  const vars = resolveVariables(topology.class, { given, providerType, isNeeded: () => true, position }, compile);
  const pool: Pool = { ...draft, replicas, account, providerType, vars };
  checkEarlyVariables(pool, reading);
  checkOverrides(pool, reading);
  return pool;
}

/** What a pool's class allows as its number of servers. */
function replicasValidator(pool: PoolClass, compile: SchemaCompiler): Validator {
  const schema = merge({ minimum: 0, default: 1 }, pool.replicas, { type: 'integer' });
  return compile(schema, 'replicas', positionOf(pool, 'replicas'));
}

/** The number of servers that the settings ask for. It is undefined if the class does not allow it. */
function replicasOf(pool: PoolDraft, { compile, problems }: Reading): number | undefined {
  if (pool.topology.settings.state === 'absent') return 0;
  const position = positionAt(originOf(pool.settings, 'replicas') ?? pool.usedAt);
  const validator = replicasValidator(pool.class, compile);
  const replicas = check(validator, pool.settings.replicas ?? validator.schema.default, problems, {
    path: ['pools', pool.name, 'replicas'],
    locate: () => position,
    seeAlso: positionOf(pool.class, 'replicas'),
  });
  if (replicas === undefined) return undefined;
  if (typeof replicas !== 'number')
    throw new ProvisioningError('invalid_reference', 'replicas can refer only to a variable that is set', { position });
  if (replicas <= LIMITS.servers) return replicas;
  throw new ProvisioningError('over_limit', `an infra can have at most ${LIMITS.servers} servers`, { position });
}

/** Finds the pool's account from unchecked variables, since the variables' schemas depend on the provider. */
function accountOf(pool: PoolDraft, { settings }: Infra): string {
  const { topology, given } = pool;
  const vars = withDefaults(schemasAt(topology.class.definition, undefined), given);
  const scope = scopeOf(topology, { ...pool, vars }, { pool: { name: pool.name } });
  const provider =
    pool.settings.server?.provider ??
    topology.settings.server?.provider ??
    fillValue(pool.class.server?.provider, scope) ??
    settings.defaults_servers?.provider ??
    DEFAULT_PROVIDER;
  if (!(provider instanceof Deferred)) return typeof provider === 'string' ? provider : JSON.stringify(provider);
  const [path = []] = provider.paths;
  if (path[0] === 'env') throw unsetVariable({ path, locate: provider.locate });
  throw new ProvisioningError('invalid_reference', 'provider can refer only to env.NAME', {
    position: provider.locate(),
  });
}

/** Conditions and immutable variables must be known before any server is asked. */
function checkEarlyVariables(pool: Pool, { problems, unset }: Reading): void {
  const { definition } = pool.topology.class;
  const conditions = [...(definition.patches ?? []), ...Object.values(definition.load_balancers ?? {})].map(
    ({ when }) => when,
  );
  unset.push(...referencesIn(fill(conditions, scopeOf(pool.topology, pool))).filter(({ path }) => path[0] === 'env'));
  for (const [name, { immutable }] of Object.entries(schemasAt(definition, pool.providerType))) {
    if (!immutable) continue;
    const message = `the immutable variable ${name} can refer only to env.NAME`;
    for (const reference of referencesIn(pool.vars[name])) {
      if (reference.path[0] === 'env') unset.push(reference);
      else problems.add('invalid_reference', message, { position: reference.locate() });
    }
  }
}

const variablesIn = (template: unknown): unknown[] =>
  referencesIn(template).flatMap(({ path: [root, name] }) => (root === 'vars' ? [name] : []));

/** Refuses a pool's value for a variable that only the clusters use, since it would have no effect. */
function checkOverrides(pool: Pool, { problems }: Reading): void {
  const { definition } = pool.topology.class;
  const used = variablesIn([pool.class.server, patchesOf(pool), defaultsOf(definition, pool.providerType)]);
  const shared = variablesIn([definition.clusters, definition.patches?.filter(({ clusters }) => clusters)]);
  const own = writtenVariables(pool.settings);
  for (const name of Object.keys(own).filter((each) => shared.includes(each) && !used.includes(each))) {
    problems.add('invalid_value', `the variable ${name} is for a whole cluster, so a pool cannot set it`, {
      position: positionOf(own, name, 'key'),
      related: positionsOf(definition.variables, name, 'key'),
      hint: "Move it to the topology's variables.",
    });
  }
}

function addClusters(topology: Topology, usedAt: Origin | undefined, reading: Reading): void {
  const providerType = topology.pools[0]?.providerType;
  const { clusters = {}, patches = [] } = topology.class.definition;
  const needed = variablesIn([clusters, patches.filter((patch) => patch.clusters)]);
  const given = writtenVariables(topology.settings);
  const use = { given, providerType, isNeeded: (name: string) => needed.includes(name), position: positionAt(usedAt) };
  const scope = scopeOf(topology, { vars: resolveVariables(topology.class, use, reading.compile), given, usedAt });
  for (const [name, template] of Object.entries(clusters)) {
    const own = patches.filter(
      (patch) => patch.clusters?.includes(name) && (patch.providers?.includes(providerType ?? '') ?? true),
    );
    const shared = put({}, 'package', name, keyOrigin(clusters, name));
    const patched = applyPatches(fill(merge(shared, template), scope), own, scope);
    topology.clusters[clusterNameIn(topology, name)] = conformed('cluster', patched, reading);
  }
}
