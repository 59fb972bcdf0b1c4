import type { Position } from '../../base/errors/error.js';
import type { Source } from './source.js';

export type Key = string | number;
export type Tree = Record<string, unknown>;

export interface Origin {
  source: Source;
  keyOffset: number;
  valueOffset: number;
  /** `plain` is a text with no quotes. `data` comes from a reference, or is marked !unsafe. */
  style?: 'plain' | 'data';
  /** Where the other part was written, for a value that two files made together. */
  seeAlso?: Origin;
}

// Where each value was written. This is kept beside the values, so that they stay plain data.
const origins = new WeakMap<object, Map<Key, Origin>>();

export function isTree(value: unknown): value is Tree {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}

/** In the order in which they were written. */
export function entriesOf(value: unknown): [Key, unknown][] {
  if (Array.isArray(value)) return [...(value as unknown[]).entries()];
  return isTree(value) ? writtenEntries(value) : [];
}

/** JavaScript lists the keys that are numbers first, so for those the order comes from the origins. */
function writtenEntries(tree: object): [string, unknown][] {
  const entries = Object.entries(tree);
  const written = /^\d/.test(entries[0]?.[0] ?? '') && origins.get(tree);
  if (!written) return entries;
  const ranks = new Map([...written.keys()].map((key, rank) => [key, rank]));
  return entries.sort(([a], [b]) => (ranks.get(a) ?? ranks.size) - (ranks.get(b) ?? ranks.size));
}

export function childOf(value: unknown, key: Key): unknown {
  return (Array.isArray(value) || isTree(value)) && Object.hasOwn(value, key) ? (value as Tree)[key] : undefined;
}

export const valueAt = (value: unknown, ...path: Key[]): unknown => path.reduce(childOf, value);

export function originOf(container: object, key: Key): Origin | undefined {
  return origins.get(container)?.get(key);
}

/** Sets a value together with where it was written. Returns the container. */
export function put(container: object, key: Key, value: unknown, origin: Origin | undefined): Tree {
  (container as Tree)[key] = value;
  if (origin) origins.set(container, (origins.get(container) ?? new Map<Key, Origin>()).set(key, origin));
  return container as Tree;
}

/** Where `container[key]` was written. Without a key, or for one that is missing, where the container starts. */
export function positionOf(container: unknown, key?: Key, part: 'key' | 'value' = 'value'): Position | undefined {
  const known = typeof container === 'object' && container !== null ? origins.get(container) : undefined;
  const own = key === undefined ? undefined : known?.get(key);
  return own ? positionAt(own, part) : positionAt(known?.values().next().value, 'key');
}

/** As `positionOf`, but as a list for an error's `related`. It is empty if the position is not known. */
export function positionsOf(container: unknown, key: Key, part?: 'key' | 'value'): Position[] {
  const position = positionOf(container, key, part);
  return position ? [position] : [];
}

export function positionAt(origin: Origin | undefined, part: 'key' | 'value' = 'value'): Position | undefined {
  if (!origin) return undefined;
  const position = origin.source.positionAt(part === 'key' ? origin.keyOffset : origin.valueOffset);
  return origin.seeAlso ? { ...position, seeAlso: positionAt(origin.seeAlso) } : position;
}

/** A copy of a map or list with each child passed through `change`, which drops one by returning undefined. */
export function mapChildren(value: unknown, change: (child: unknown, key: Key) => unknown): unknown {
  if (!Array.isArray(value) && !isTree(value)) return value;
  const copy: unknown[] | Tree = Array.isArray(value) ? [] : {};
  for (const [key, child] of entriesOf(value)) {
    const changed = change(child, key);
    if (changed !== undefined) put(copy, Array.isArray(copy) ? copy.length : key, changed, originOf(value, key));
  }
  return copy;
}

/** Maps merge, and other values are replaced. Later trees win. Unmerged parts are shared, not copied. */
export function merge(...trees: (object | undefined)[]): Tree {
  const merged: Tree = {};
  for (const tree of trees) {
    if (!tree) continue;
    for (const [key, value] of writtenEntries(tree)) {
      const under = childOf(merged, key);
      put(merged, key, isTree(under) && isTree(value) ? merge(under, value) : value, originOf(tree, key));
    }
  }
  return merged;
}

/** Each text and number in a value, as text. Empty texts and references are left out. */
export function textsIn(value: unknown): string[] {
  if (typeof value === 'number') return [JSON.stringify(value)];
  if (typeof value === 'string') return value === '' ? [] : [value];
  return entriesOf(value).flatMap(([, child]) => textsIn(child));
}

/** JSON with the keys in the order in which they were written. */
export function orderedJson(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(orderedJson).join()}]`;
  if (!isTree(value)) return JSON.stringify(value ?? null);
  const members = writtenEntries(value).map(([key, child]) => `${JSON.stringify(key)}:${orderedJson(child)}`);
  return `{${members.join()}}`;
}

/** JSON with sorted keys, so that equal values give equal text. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, (_, each: unknown) =>
    isTree(each) ? Object.fromEntries(Object.entries(each).sort(([a], [b]) => (a < b ? -1 : 1))) : each,
  );
}

export function formatPath(path: Key[]): string {
  const part = (key: Key, index: number): string =>
    typeof key === 'string' && /^[\w-]+$/.test(key) ? `${index > 0 ? '.' : ''}${key}` : `[${JSON.stringify(key)}]`;
  return path.map(part).join('');
}
