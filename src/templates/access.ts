// Reads the parts of a value: a[key], a.b.c and a[1:2].
import type { Context } from './context.js';
import { isDict, isTuple, tuple, Unset, type Value } from './values.js';

/** The names of the two halves of what `groupby` returns. */
const GROUP_PARTS = new Map<Value, bigint>([
  ['grouper', 0n],
  ['list', 1n],
]);

/** A part of what is undefined is undefined too, so that `default` also covers a missing parent. */
export function itemOf(context: Context, object: Value, key: Value): Value {
  if (object instanceof Unset && object.kind === 'undefined') return object;
  context.tolerate(key);
  let item: Value | undefined;
  const index = isTuple(object) ? (GROUP_PARTS.get(key) ?? key) : key;
  if (isDict(object)) item = object.get(key);
  else if (typeof index === 'bigint' && (Array.isArray(object) || typeof object === 'string'))
    item = context.items(object).at(Number(index));
  if (item instanceof Unset && item.kind === 'empty') return new Unset('empty', context.span);
  return item === undefined ? context.unset() : item;
}

/** Follows a filter's `attribute`, such as "labels.role" or 0. */
export function pathIn(context: Context, object: Value, path: Value): Value {
  if (typeof path !== 'string') return path === null ? object : itemOf(context, object, path);
  let value = object;
  for (const key of path.split('.')) {
    // Outside Ansible, only the last part may be missing.
    if (!context.isAnsible) context.require(value);
    value = itemOf(context, value, /^\d+$/.test(key) ? BigInt(key) : key);
  }
  return value instanceof Unset && value.kind === 'undefined' ? context.unset(`the attribute "${path}"`) : value;
}

export function sliceOf(context: Context, object: Value, [from = null, to = null, by = null]: Value[]): Value {
  if (isDict(object)) throw context.mismatch(object, 'a list or a text');
  const items = context.items(object);
  const step = by === null ? 1 : context.integer(by);
  if (step === 0) throw context.error('the step of a slice cannot be 0');
  const [lowest, highest] = step > 0 ? [0, items.length] : [-1, items.length - 1];
  const bound = (value: Value, usual: number): number => {
    if (value === null) return usual;
    const index = context.integer(value);
    return Math.min(Math.max(index < 0 ? index + items.length : index, lowest), highest);
  };
  const end = bound(to, step > 0 ? highest : lowest);
  const picked: Value[] = [];
  for (let at = bound(from, step > 0 ? lowest : highest); step > 0 ? at < end : at > end; at += step)
    picked.push(items[at] ?? null);
  if (typeof object === 'string') return (picked as string[]).join('');
  return isTuple(object) ? tuple(picked) : picked;
}
