import type { ClassFile, Patch } from '../../../schemas/source/class.js';
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { checkDeclared } from '../yaml/check.js';
import { childOf, entriesOf, formatPath, isTree, positionOf, type Key } from '../yaml/tree.js';
import { Deferred, referencesIn, type Reference } from '../references/deferred.js';
import { poolIn } from './pool.js';
import { INFRA_ROOTS } from '../settings/target.js';

/** Where a class may hold references. `*` is any key, and a final `*` leaves the map itself out. */
const TEMPLATES = [
  'pools/*/server/*',
  'clusters/*/*',
  ...['services', 'when', 'public'].map((key) => `load_balancers/*/${key}`),
  'dns/*/names',
  'defaults/*',
  'providers/*/defaults/*',
  'patches/*/when',
  'patches/*/in/*',
  ...['path', 'from', 'value'].map((key) => `patches/*/patch/*/${key}`),
  'variables/*/default',
  'providers/*/variables/*/default',
].map((pattern) => pattern.split('/'));

/** Checks a class by itself, so that mistakes are also found in the patches that no topology switches on. */
export function checkClass(definition: ClassFile, problems: Problems): void {
  const before = problems.size;
  checkReferences(definition, definition, [], problems);
  if (problems.size > before) return;
  const { variables = {}, providers = {}, patches = [], pools, init = {} } = definition;
  if (pools && Object.keys(pools).length === 0)
    problems.add('invalid_value', 'a class needs a pool', { position: positionOf(definition, 'pools') });
  for (const [name, schema] of Object.entries(variables)) {
    if (schema.secret !== true || schema.immutable !== true) continue;
    problems.add('invalid_value', `the variable ${name} cannot be both secret and immutable`, {
      position: positionOf(schema, 'immutable', 'key'),
      hint: "A digest of an immutable value is kept in the servers' labels, where a secret could be guessed from it.",
    });
  }
  const refinements = Object.values(providers).map((provider) => provider.variables ?? {});
  for (const refined of [...refinements, ...Object.values(init.variables ?? {}), init.short ?? {}]) {
    checkDeclared(refined, { owner: 'the class', kind: 'variable', names: Object.keys(variables) }, problems);
  }
  checkDeclared(init.public ?? {}, { owner: 'the class', kind: 'pool', names: Object.keys(pools ?? {}) }, problems);
  for (const patch of patches) checkPatch(definition, patch, problems);
  checkTraffic(definition, problems);
}

function checkTraffic({ pools = {}, load_balancers: balancers = {}, dns = [] }: ClassFile, problems: Problems): void {
  const requireIn = (known: object, kind: string, container: object, key: Key): void => {
    const name = childOf(container, key);
    if (typeof name !== 'string' || Object.hasOwn(known, name)) return;
    const options = { position: positionOf(container, key), hint: suggest(name, Object.keys(known)) };
    problems.add('invalid_value', `the class has no ${kind} "${name}"`, options);
  };
  for (const { pools: named = [] } of [...Object.values(balancers), ...dns])
    for (const index of named.keys()) requireIn(pools, 'pool', named, index);
  for (const names of dns) requireIn(balancers, 'load balancer', names, 'load_balancer');
}

function checkReferences(definition: ClassFile, value: unknown, path: Key[], problems: Problems): void {
  const matches = (pattern: string[]): boolean =>
    pattern.length === path.length && pattern.every((part, index) => part === '*' || part === path[index]);
  if (TEMPLATES.some(matches)) return checkTemplate(definition, value, path, problems);
  if (value instanceof Deferred)
    problems.add('invalid_reference', `${formatPath(path)} cannot hold a reference`, { position: value.locate() });
  for (const [key, child] of entriesOf(value)) checkReferences(definition, child, [...path, key], problems);
}

function checkTemplate(definition: ClassFile, template: unknown, path: Key[], problems: Problems): void {
  const names = namesAt(definition, path);
  for (const reference of referencesIn(template)) {
    const [root = '', name = ''] = reference.path.map(String);
    const known = names.get(root);
    if (known && root === 'topology' && name === 'servers') checkOwnServer(definition, reference, problems);
    if (INFRA_ROOTS.includes(root) || known === 'any' || known?.includes(name)) continue;
    problems.add('invalid_reference', `there is no ${formatPath(reference.path)} here`, {
      position: reference.locate(),
      hint: known ? suggest(name, known) : suggest(root, [...names.keys(), ...INFRA_ROOTS]),
    });
  }
}

function checkOwnServer({ pools = {} }: ClassFile, { path, locate }: Reference, problems: Problems): void {
  const server = String(path[2] ?? '');
  if (Object.hasOwn(pools, poolIn(server) ?? '')) return;
  const firsts = Object.keys(pools).map((pool) => `${pool}-1`);
  problems.add('invalid_reference', `${formatPath(path.slice(0, 3))} names no server of the class, as POOL-N`, {
    position: locate(),
    hint: suggest(server, firsts),
  });
}

/** What a template at this path can refer to, besides what the settings can. */
function namesAt(definition: ClassFile, [section, key, below]: Key[]): Map<string, string[] | 'any'> {
  const names = new Map<string, string[] | 'any'>();
  if (section === 'variables' || (section === 'providers' && below === 'variables')) return names;
  names.set('vars', Object.keys(definition.variables ?? {})).set('topology', ['name', 'servers']);
  const patch = section === 'patches' ? childOf(definition.patches, key ?? 0) : undefined;
  if (['clusters', 'load_balancers', 'dns'].includes(String(section)) || childOf(patch, 'clusters')) return names;
  const isDefault = section === 'defaults' || section === 'providers';
  return names.set('pool', ['name', 'index']).set('server', isDefault ? 'any' : ['hostname']);
}

function checkPatch(definition: ClassFile, patch: Patch, problems: Problems): void {
  const refuse = (container: object, key: Key, message: string, hint?: string): void =>
    problems.add('invalid_patch', message, { position: positionOf(container, key), hint });
  if (patch.pools && patch.clusters) refuse(patch, 'clusters', 'a patch changes pools or clusters, not both');
  if (patch.in && !('when' in patch)) refuse(patch, 'in', '`in` needs a `when` to compare with');
  const isLone = patch.when instanceof Deferred && patch.when.parts.length === 1;
  if ('when' in patch && !isLone && typeof patch.when !== 'boolean') {
    const hint = 'There are no expressions. To compare, add `in: [VALUE, …]`.';
    refuse(patch, 'when', '`when` must be one reference, such as ${{ vars.NAME }}', hint);
  }
  for (const kind of ['pools', 'clusters'] as const) {
    const listed = patch[kind] ?? [];
    const known = Object.keys(definition[kind] ?? {});
    for (const [index, name] of listed.entries()) {
      if (known.includes(name)) continue;
      refuse(listed, index, `the class has no ${kind.slice(0, -1)} "${name}"`, suggest(name, known));
    }
  }
  for (const [, operation] of entriesOf(patch.patch)) {
    if (!isTree(operation) || typeof operation.op !== 'string') continue;
    const needed = { remove: 'path', move: 'from', copy: 'from' }[operation.op] ?? 'value';
    if (needed !== 'path' && !(needed in operation)) refuse(operation, 'op', `${operation.op} needs a \`${needed}\``);
    for (const key of ['path', 'from']) {
      const pointer = operation[key];
      if (typeof pointer !== 'string' || pointer.startsWith('/')) continue;
      refuse(operation, key, `"${pointer}" is not a path to a key`, 'Write it as in /labels/tier.');
    }
  }
}
