import { entriesOf, isTree } from '../config/yaml/tree.js';
import { byKey } from './context.js';
import type { Dialect } from './syntax/options.js';
import { Unset, type Value } from './values.js';

const EMPTY = new Unset('empty');

/** Converts plain data to a template's values. With `isShared` they are frozen, so that no template can change them. */
export function toValue(data: unknown, dialect: Dialect, isShared = false): Value {
  if (typeof data === 'string' || typeof data === 'boolean') return data;
  if (typeof data === 'number') return Number.isSafeInteger(data) ? BigInt(data) : data;
  if (!Array.isArray(data) && !isTree(data)) return dialect === 'default' ? EMPTY : null;
  const entries = entriesOf(data).map(([key, child]): [Value, Value] => [key, toValue(child, dialect, isShared)]);
  const value = Array.isArray(data)
    ? entries.map(([, child]) => child)
    : new Map(dialect === 'sorted' ? entries.sort(byKey) : entries);
  if (isShared) Object.freeze(value);
  return value;
}
