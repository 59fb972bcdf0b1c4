// Filters that take maps apart and put them together.
import { itemOf, pathIn } from '../access.js';
import type { Context } from '../context.js';
import { contains, isEqual } from '../operators.js';
import { define, onList } from '../parameters.js';
import { isDict, isTruthy, pairsOf, tuple, Unset, type Callable, type Dict, type Value } from '../values.js';

/** By `list_merge`: what becomes of a list that both maps have. `left` is the older one without the newer's items. */
const LIST_MERGES = new Map<string, (older: Value[], newer: Value[], left: Value[]) => Value[]>([
  ['replace', (_, newer) => newer],
  ['keep', (older) => older],
  ['append', (older, newer) => [...older, ...newer]],
  ['prepend', (older, newer) => [...newer, ...older]],
  ['append_rp', (_, newer, left) => [...left, ...newer]],
  ['prepend_rp', (_, newer, left) => [...newer, ...left]],
]);

function merge(context: Context, older: Dict, newer: Dict, isRecursive: boolean, listMerge: Value): Dict {
  const mergeLists = LIST_MERGES.get(context.text(listMerge));
  if (!mergeLists) throw context.error('unknown list_merge', `Known: ${[...LIST_MERGES.keys()].join(', ')}.`);
  if (isEqual(context, older, newer)) return new Map(newer);
  const merged = new Map(older);
  for (const [key, value] of newer) {
    const under = older.get(key) ?? null;
    if (isRecursive && isDict(under) && isDict(value)) {
      merged.set(key, merge(context, under, value, isRecursive, listMerge));
    } else if (Array.isArray(under) && Array.isArray(value)) {
      const left = under.filter((item) => !contains(context, value, item));
      merged.set(key, mergeLists(under, value, left));
    } else {
      merged.set(key, value);
    }
  }
  return merged;
}

export const MAP_FILTERS: Record<string, Callable> = {
  items: define('value', (context, value) => pairsOf(context.dict(value))),
  attr: define('value name', (context, value, name) => {
    if (context.isAnsible) throw context.unsupported('the filter attr', 'Write value[name].');
    return itemOf(context, value, name);
  }),
  extract: define('value container morekeys?', (context, key, container, more = []) =>
    [key, more].flat().reduce((value, each) => itemOf(context, value, each), container),
  ),
  dict2items: define('value key_name? value_name?', (context, dict, keyName = 'key', valueName = 'value') =>
    [...context.dict(dict)].map(([key, value]) => new Map<Value, Value>().set(keyName, key).set(valueName, value)),
  ),
  items2dict: onList('key_name? value_name?', (context, items, keyName = 'key', valueName = 'value') => {
    const part = (item: Value, name: Value): Value => context.require(itemOf(context, item, name));
    return context.newDict(items.map((item) => [part(item, keyName), part(item, valueName)]));
  }),
  subelements: define('value subelements skip_missing?', (context, value, path, skipsMissing = false) =>
    (isDict(value) ? [...value.values()] : context.items(value)).flatMap((item) => {
      const parts = pathIn(
        context,
        item,
        context
          .items([path].flat())
          .map((key) => context.text(key))
          .join('.'),
      );
      if (parts instanceof Unset && isTruthy(skipsMissing)) return [];
      return context.items(parts).map((part) => tuple([item, part]));
    }),
  ),
  combine: (context, { positional, named }) =>
    define('recursive? list_merge?', (_, isRecursive = false, listMerge = 'replace') => {
      const dicts = positional.flat().flatMap((each) => (each === null ? [] : [context.dict(each)]));
      if (dicts.length === 0) return new Map<Value, Value>();
      return dicts.reduceRight((newer, older) => merge(context, older, newer, isTruthy(isRecursive), listMerge));
    })(context, { positional: [], named }),
};
