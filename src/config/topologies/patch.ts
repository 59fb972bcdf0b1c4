import { isDeepStrictEqual } from 'node:util';
import type { Operation, Patch } from '../../../schemas/source/class.js';
import { ProvisioningError } from '../../base/errors/error.js';
import { suggest } from '../../base/errors/suggest.js';
import {
  childOf,
  entriesOf,
  isTree,
  originOf,
  positionOf,
  positionsOf,
  put,
  valueAt,
  type Key,
  type Origin,
  type Tree,
} from '../yaml/tree.js';
import { asText, Deferred, isResolved } from '../references/deferred.js';
import { fill, fillValue, type ClassScope } from './fill.js';

interface Entry {
  value: unknown;
  origin: Origin | undefined;
}

/** Applies those of the patches whose condition holds, in order. The target itself stays as it is. */
export function applyPatches(target: Tree, patches: Patch[], scope: ClassScope): Tree {
  let result = target;
  for (const patch of patches.filter((each) => holds(each, scope))) {
    for (const operation of patch.patch) result = applyOperation(result, fill(operation, scope) as Operation);
  }
  return result;
}

export function holds(patch: Pick<Patch, 'when' | 'in'>, scope: ClassScope): boolean {
  if (!('when' in patch)) return true;
  const value = fillValue(patch.when, scope);
  if (value instanceof Deferred) {
    // Skip a patch that depends on an unset variable. `checkEarlyVariables` reports that variable.
    if (value.paths.every(([root]) => root === 'env')) return false;
    const message = `a patch depends on ${value.toString()}, which is known too late`;
    throw new ProvisioningError('invalid_reference', message, {
      position: value.locate(),
      related: positionsOf(patch, 'when'),
      hint: 'A condition shapes the infra, so its variable can refer only to env.NAME.',
    });
  }
  if (patch.in) return entriesOf(fill(patch.in, scope)).some(([, choice]) => asText(choice) === asText(value));
  return typeof value === 'object' ? entriesOf(value).length > 0 : Boolean(value);
}

/** One operation of JSON Patch (RFC 6902). Libraries for it would lose where each value was written. */
export function applyOperation(target: Tree, operation: Operation): Tree {
  const { op } = operation;
  const fail = (key: 'path' | 'from', reason: string, hint?: string): never => {
    const message = `cannot ${op} ${key === 'from' ? 'from ' : ''}${asText(operation[key] ?? 'a path')}: ${reason}`;
    throw new ProvisioningError('invalid_patch', message, { position: positionOf(operation, key), hint });
  };
  /** The keys of a pointer. All must exist, except the last one of a place to add at. */
  const resolve = (root: Tree, key: 'path' | 'from', isNew: boolean): Key[] => {
    const pointer: unknown = operation[key];
    if (typeof pointer !== 'string' || !pointer.startsWith('/')) return fail(key, 'it is not a path to a key');
    const segments = pointer.split('/').slice(1);
    let container: unknown = root;
    return segments.map((escaped, index) => {
      const segment = escaped.replaceAll('~1', '/').replaceAll('~0', '~');
      const above = ['', ...segments.slice(0, index)].join('/') || 'the target';
      const mayBeNew = isNew && index === segments.length - 1;
      let step: Key = segment;
      if (Array.isArray(container)) {
        step = segment === '-' ? container.length : Number(segment);
        const last = mayBeNew ? container.length : container.length - 1;
        if (!/^(-|0|[1-9]\d*)$/.test(segment) || step > last) fail(key, `the list ${above} has no item ${segment}`);
      } else if (!isTree(container)) {
        fail(key, isResolved(container) ? `${above} is neither a map nor a list` : `${above} is not known yet`);
      } else if (segment === '__proto__' || (!mayBeNew && !Object.hasOwn(container, segment))) {
        fail(key, `${above} has no "${segment}"`, suggest(segment, Object.keys(container)));
      }
      container = childOf(container, step);
      return step;
    });
  };
  const add = (root: Tree, entry: Entry): Tree => spliced(root, resolve(root, 'path', true), entry, true) as Tree;

  if (op === 'remove') return spliced(target, resolve(target, 'path', false), undefined, false) as Tree;
  if (op === 'move' || op === 'copy') {
    const from = resolve(target, 'from', false);
    if (op === 'copy') return add(target, entryAt(target, from));
    if (asText(operation.path).startsWith(`${operation.from}/`)) fail('path', 'it lies inside what is moved');
    return add(spliced(target, from, undefined, false) as Tree, entryAt(target, from));
  }
  if (op === 'test') {
    const { value } = entryAt(target, resolve(target, 'path', false));
    if (!isResolved([value, operation.value]) || isDeepStrictEqual(value, operation.value ?? null)) return target;
    return fail('path', `it is not ${JSON.stringify(operation.value ?? null)}`);
  }
  // Do nothing if `fill` has dropped the value, which it does for a variable that is not set.
  if (!('value' in operation)) return target;
  const entry = { value: operation.value, origin: originOf(operation, 'value') };
  return op === 'add' ? add(target, entry) : (spliced(target, resolve(target, 'path', false), entry, false) as Tree);
}

function entryAt(root: Tree, path: Key[]): Entry {
  const container = valueAt(root, ...path.slice(0, -1)) as object;
  const key = path.at(-1) ?? '';
  return { value: childOf(container, key), origin: originOf(container, key) };
}

/** A copy with `entry` at the path, or with nothing there. `inserts` moves the later items of a list along. */
function spliced(container: object, [key = '', ...rest]: Key[], entry: Entry | undefined, inserts: boolean): object {
  const entries = entriesOf(container).map(([name, value]) => ({ name, value, origin: originOf(container, name) }));
  const index = entries.findIndex(({ name }) => name === key);
  const there = entries[index];
  if (there && rest.length > 0) there.value = spliced(there.value as object, rest, entry, inserts);
  else if (!entry) entries.splice(index, 1);
  else if (!there) entries.push({ name: key, ...entry });
  else entries.splice(index, inserts && Array.isArray(container) ? 0 : 1, { name: key, ...entry });
  const copy = Array.isArray(container) ? [] : {};
  for (const { name, value, origin } of entries) put(copy, Array.isArray(copy) ? copy.length : name, value, origin);
  return copy;
}
