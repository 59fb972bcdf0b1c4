// Filters that go through the items of a list.
import { pathIn } from '../access.js';
import type { Context } from '../context.js';
import { spell } from '../formats/spelling.js';
import { joined, reversed } from '../methods.js';
import { calculate, compare, contains } from '../operators.js';
import { define, onList } from '../parameters.js';
import { isDict, isNone, isTruthy, tuple, Unset, type Callable, type Value } from '../values.js';

type KeyOf = (item: Value) => Value;

/** What an item is sorted or compared by. */
function keyBy(context: Context, attribute: Value, isCaseSensitive: Value, fallback: Value = null): KeyOf {
  return (item) => {
    let key = pathIn(context, item, attribute);
    if (key instanceof Unset && fallback !== null) key = fallback;
    return typeof key === 'string' && !isTruthy(isCaseSensitive) ? key.toLowerCase() : key;
  };
}

function sorted(context: Context, items: Value[], keyOf: KeyOf, reverse: Value = false): Value[] {
  const keyed = items.map((item) => ({ item, key: keyOf(item) }));
  // In reverse, Ansible keeps equal items in their order, and the default dialect turns them round too.
  if (isTruthy(reverse) && context.isAnsible) keyed.reverse();
  keyed.sort((a, b) => compare(context, a.key, b.key));
  if (isTruthy(reverse)) keyed.reverse();
  return keyed.map(({ item }) => item);
}

function distinct(context: Context, items: Value[], keyOf: KeyOf = (item) => item): Value[] {
  const byText = (entries: [Value, Value][]): [Value, Value][] =>
    entries.sort(([a], [b]) => (spell(context, a) < spell(context, b) ? -1 : 1));
  const seen = new Set<string>();
  return items.filter((item) => seen.size < seen.add(spell(context, keyOf(item), { sort: byText })).size);
}

const extreme = (sign: number): Callable =>
  onList('case_sensitive? attribute?', (context, items, isCaseSensitive = !context.isAnsible, attribute = null) => {
    const keyOf = keyBy(context, attribute, isCaseSensitive);
    if (items.length === 0) return context.unset('the best item of an empty list');
    return items.reduce((best, item) => (sign * compare(context, keyOf(item), keyOf(best)) > 0 ? item : best));
  });

const end = (index: number): Callable =>
  onList('', (context, items) =>
    items.length > 0 ? (items.at(index) ?? null) : context.unset('an item of an empty list'),
  );

/** A filter that treats two lists as sets. The result keeps their order, where Ansible's differs from run to run. */
const onSets = (pick: (a: Value[], b: Value[], isIn: (list: Value[], item: Value) => boolean) => Value[]): Callable =>
  onList('b', (context, a, b) =>
    distinct(
      context,
      pick(a, context.items(b), (list, item) => contains(context, list, item)),
    ),
  );

function flatten(context: Context, items: Value[], levels: number, skipsNulls: boolean): Value[] {
  const flat = items.flatMap((item) => {
    if (skipsNulls && (isNone(item) || item === 'None' || item === 'null')) return [];
    return Array.isArray(item) && levels > 0 ? flatten(context, item, levels - 1, skipsNulls) : [context.require(item)];
  });
  return context.made(flat);
}

function positive(context: Context, value: Value): number {
  if (context.integer(value) < 1) throw context.error('the count must be at least 1');
  context.reserve(context.integer(value), 'list');
  return context.integer(value);
}

const groupby = onList(
  'attribute default? case_sensitive?',
  (context, items, attribute, fallback = null, isCaseSensitive = false) => {
    const keyOf = keyBy(context, attribute, isCaseSensitive, fallback);
    const groups: Value[][] = [];
    for (const item of sorted(context, items, keyOf)) {
      const group = groups.at(-1);
      if (group && compare(context, keyOf(group[0] ?? null), keyOf(item)) === 0) group.push(item);
      else groups.push([item]);
    }
    return groups.map((group) => tuple([keyBy(context, attribute, true, fallback)(group[0] ?? null), group]));
  },
);

export const LIST_FILTERS: Record<string, Callable> = {
  list: onList('', (_, items) => [...items]),
  first: end(0),
  last: end(-1),
  min: extreme(-1),
  max: extreme(1),
  groupby,
  length: define('value', (context, value) => {
    if (isNone(value)) throw context.mismatch(value, 'a list, a map or a text');
    // A character outside the basic plane takes two units of a string.
    if (typeof value === 'string') return BigInt(value.replace(/[\ud800-\udbff]/g, '').length);
    return BigInt(context.items(value).length);
  }),
  reverse: define('value', (context, value) =>
    typeof value === 'string' ? reversed(value) : context.items(value).toReversed(),
  ),
  join: define('value d? attribute?', (context, value, separator = '', attribute = null) => {
    const items = value instanceof Unset ? [] : context.items(value).map((item) => pathIn(context, item, attribute));
    return joined(context, items, separator === null ? '' : context.text(separator));
  }),
  sum: onList('attribute? start?', (context, items, attribute = null, start = 0n) =>
    items.reduce((sum, item) => calculate(context, '+', sum, pathIn(context, item, attribute)), start),
  ),
  sort: onList(
    'reverse? case_sensitive? attribute?',
    (context, items, reverse, isCaseSensitive = false, attribute = null) => {
      const paths = typeof attribute === 'string' ? attribute.split(',') : [attribute];
      const keys = paths.map((path) => keyBy(context, path, isCaseSensitive));
      return sorted(context, items, (item) => keys.map((keyOf) => keyOf(item)), reverse);
    },
  ),
  dictsort: define(
    'value case_sensitive? by? reverse?',
    (context, value, isCaseSensitive = false, by = 'key', reverse) =>
      sorted(
        context,
        [...context.dict(value)].map(tuple),
        keyBy(context, by === 'value' ? 1n : 0n, isCaseSensitive),
        reverse,
      ),
  ),
  unique: onList('case_sensitive? attribute?', (context, items, isCaseSensitive = false, attribute = null) =>
    distinct(context, items, keyBy(context, attribute, isCaseSensitive)),
  ),
  union: onSets((a, b) => [...a, ...b]),
  intersect: onSets((a, b, isIn) => a.filter((item) => isIn(b, item))),
  difference: onSets((a, b, isIn) => a.filter((item) => !isIn(b, item))),
  symmetric_difference: onSets((a, b, isIn) => [...a, ...b].filter((item) => isIn(a, item) !== isIn(b, item))),
  flatten: onList('levels? skip_nulls?', (context, items, levels = null, skipsNulls = true) =>
    flatten(context, items, levels === null ? Infinity : context.integer(levels), isTruthy(skipsNulls)),
  ),
  chain: define('*values', (context, ...values) => {
    if (values.every(isDict)) return context.newDict(values.flatMap((dict) => [...dict]));
    return values.flatMap((value) => context.items(value));
  }),
  zip: define('*values', (context, ...values) => {
    const lists = values.map((value) => context.items(value));
    const length = Math.min(...lists.map((list) => list.length));
    return Array.from({ length }, (_, at) => tuple(lists.map((list) => list[at] ?? null)));
  }),
  product: define('*values', (context, ...values) => {
    let rows: Value[][] = [[]];
    for (const items of values.map((value) => context.items(value))) {
      context.reserve(rows.length * items.length * values.length, 'list');
      rows = rows.flatMap((row) => items.map((item) => [...row, item]));
    }
    return rows.map(tuple);
  }),
  batch: onList('linecount fill_with?', (context, items, count, filler = null) => {
    const size = positive(context, count);
    return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => {
      const row = items.slice(at * size, (at + 1) * size);
      return filler === null ? row : row.concat(Array<Value>(size - row.length).fill(filler));
    });
  }),
  slice: onList('slices fill_with?', (context, items, count, filler = null) => {
    const length = positive(context, count);
    const [size, longer] = [Math.floor(items.length / length), items.length % length];
    const startOf = (at: number): number => at * size + Math.min(at, longer);
    return Array.from({ length }, (_, at) => {
      const column = items.slice(startOf(at), startOf(at + 1));
      return filler === null || at < longer ? column : [...column, filler];
    });
  }),
};
