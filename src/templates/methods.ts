// Python's methods of texts, lists and maps, as in "a,b".split(",").
import type { Context } from './context.js';
import { formatWithBraces, pad } from './formats/format.js';
import { isEqual } from './operators.js';
import { define, onList, onText } from './parameters.js';
import { isDict, isTruthy, pairsOf, tuple, type Callable, type Dict, type Value } from './values.js';

const capitalize = (text: string): string => text.toLowerCase().replace(/^./su, (first) => first.toUpperCase());

export function titleCase(context: Context, text: string, ansibleWord: RegExp): string {
  return text.replace(context.isAnsible ? ansibleWord : /[^\s!-/:-@[-`{-~]+/g, capitalize);
}

function strip(side: 'start' | 'end' | 'both'): Callable {
  return onText('chars?', (context, text, chars = null) => {
    const isStripped = (character = ''): boolean =>
      chars === null ? /\s/.test(character) : context.text(chars).includes(character);
    let [start, end] = [0, text.length];
    while (side !== 'end' && start < end && isStripped(text[start])) start++;
    while (side !== 'start' && start < end && isStripped(text[end - 1])) end--;
    return text.slice(start, end);
  });
}

function split(context: Context, text: string, separator: string | null, maxsplit: Value): string[] {
  const most = maxsplit === null || context.integer(maxsplit) < 0 ? Infinity : context.integer(maxsplit);
  if (separator === '') throw context.error('the separator is empty');
  if (separator !== null) {
    const parts = text.split(separator);
    return parts.length > most ? [...parts.slice(0, most), parts.slice(most).join(separator)] : parts;
  }
  const words = [...text.matchAll(/\S+/g)];
  const rest = words[most];
  return [...words.slice(0, most).map(([word]) => word), ...(rest ? [text.slice(rest.index)] : [])];
}

export const reversed = (text: string): string => [...text].reverse().join('');

const affixTest = (test: 'startsWith' | 'endsWith'): Callable =>
  onText('part', (context, text, part) => [part].flat().some((each) => text[test](context.text(each))));

const matches = (pattern: RegExp): Callable => onText('', (_, text) => pattern.test(text));

const padded = (align: string): Callable =>
  onText('width fillchar?', (context, text, width, fill = ' ') =>
    pad(context, text, { align, width: context.integer(width), fill: context.text(fill) }),
  );

/** Counts characters, not the units of UTF-16. */
const indexIn = (text: string, offset: number): bigint => BigInt(offset < 0 ? -1 : [...text.slice(0, offset)].length);

export const TEXT_METHODS = {
  upper: onText('', (_, text) => text.toUpperCase()),
  lower: onText('', (_, text) => text.toLowerCase()),
  capitalize: onText('', (_, text) => capitalize(text)),
  title: onText('', (context, text) => titleCase(context, text, /\p{L}+/gu)),
  strip: strip('both'),
  lstrip: strip('start'),
  rstrip: strip('end'),
  ljust: padded('<'),
  rjust: padded('>'),
  center: onText('width? fillchar?', (context, text, width = 80n, fill = ' ') => {
    const field = { width: context.integer(width), fill: context.text(fill), align: '^' };
    // Python puts the odd character on the left if the width is odd.
    const isShifted = field.width % 2 === 1 && field.width > text.length && text.length % 2 === 0;
    return pad(context, isShifted ? field.fill + text : text, field);
  }),
  zfill: onText('width', (context, text, width) => {
    const sign = /^[-+]?/.exec(text)?.[0] ?? '';
    return sign + pad(context, text.slice(sign.length), { width: context.integer(width) - sign.length, fill: '0' });
  }),
  replace: onText('old new count?', (context, text, old, fresh, count = null) => {
    let left = count === null || context.integer(count) < 0 ? Infinity : context.integer(count);
    const replacement = context.text(fresh);
    return text.replaceAll(context.text(old), (found) => (left-- > 0 ? replacement : found));
  }),
  split: onText('sep? maxsplit?', (context, text, sep = null, maxsplit = null) =>
    split(context, text, sep === null ? null : context.text(sep), maxsplit),
  ),
  rsplit: onText('sep? maxsplit?', (context, text, sep = null, maxsplit = null) => {
    const separator = sep === null ? null : reversed(context.text(sep));
    return split(context, reversed(text), separator, maxsplit).map(reversed).reverse();
  }),
  splitlines: onText('keepends?', (_, text, keepends = false) => {
    const lines = text.match(/[^\r\n]*(\r\n?|\n)|[^\r\n]+/g) ?? [];
    return lines.map((line) => (isTruthy(keepends) ? line : line.replace(/\r?\n?$/, '')));
  }),
  partition: onText('sep', (context, text, sep) => {
    const [before = '', after] = split(context, text, context.text(sep), 1n);
    return tuple([before, after === undefined ? '' : sep, after ?? '']);
  }),
  removeprefix: onText('prefix', (context, text, prefix) =>
    text.startsWith(context.text(prefix)) ? text.slice(context.text(prefix).length) : text,
  ),
  removesuffix: onText('suffix', (context, text, suffix) =>
    text.endsWith(context.text(suffix)) ? text.slice(0, text.length - context.text(suffix).length) : text,
  ),
  join: onText('items', (context, text, items) => joined(context, context.items(items), text)),
  startswith: affixTest('startsWith'),
  endswith: affixTest('endsWith'),
  find: onText('sub', (context, text, sub) => indexIn(text, text.indexOf(context.text(sub)))),
  rfind: onText('sub', (context, text, sub) => indexIn(text, text.lastIndexOf(context.text(sub)))),
  count: onText('sub', (context, text, sub) => BigInt(split(context, text, context.text(sub), null).length - 1)),
  isdigit: matches(/^\p{Nd}+$/u),
  isnumeric: matches(/^\p{N}+$/u),
  isalpha: matches(/^\p{L}+$/u),
  isalnum: matches(/^[\p{L}\p{N}]+$/u),
  isspace: matches(/^\s+$/),
  isascii: matches(/^\p{ASCII}*$/u),
  islower: matches(/^(?=.*\p{Ll})\P{Lu}*$/su),
  isupper: matches(/^(?=.*\p{Lu})\P{Ll}*$/su),
  format: (context, { positional: [pattern = '', ...positional], named }) =>
    formatWithBraces(context, context.text(pattern), { positional, named }),
} satisfies Record<string, Callable>;

export const joined = (context: Context, items: Value[], separator: string): string =>
  items.map((item) => context.text(item)).join(separator);

/** What many renders share, such as `servers`, is frozen. */
function changeable<Collection extends Value[] | Dict>(context: Context, collection: Collection): Collection {
  if (!Object.isFrozen(collection)) return collection;
  throw context.error('this value cannot be changed', 'Change a copy: "| list" and "dict(…)" make one.');
}

/** A method that changes its list, and returns none. */
function listChange(
  signature: string,
  change: (context: Context, list: Value[], ...values: Value[]) => unknown,
): Callable {
  return onList(signature, (context, list, ...values) => {
    change(context, changeable(context, list), ...values);
    return null;
  });
}

function positionIn(context: Context, list: Value[], item: Value): number {
  const index = list.findIndex((each) => isEqual(context, each, item));
  if (index < 0) throw context.error('the item is not in the list');
  return index;
}

const LIST_METHODS: Record<string, Callable> = {
  count: onList('item', (context, list, item) => BigInt(list.filter((each) => isEqual(context, each, item)).length)),
  index: onList('item', (context, list, item) => BigInt(positionIn(context, list, item))),
  copy: onList('', (_, list) => [...list]),
  append: listChange('item', (context, list, item) => list.push(context.require(item))),
  insert: listChange('index item', (context, list, index, item) => list.splice(context.integer(index), 0, item)),
  remove: listChange('item', (context, list, item) => list.splice(positionIn(context, list, item), 1)),
  reverse: listChange('', (_, list) => list.reverse()),
  extend: listChange('items', (context, list, items) => {
    context.reserve(list.length + context.items(items).length, 'list');
    for (const item of [...context.items(items)]) list.push(item);
  }),
  pop: onList('index?', (context, list, index = -1n) => {
    if (list.at(context.integer(index)) === undefined) throw context.error('the list has no such item');
    return changeable(context, list).splice(context.integer(index), 1)[0] ?? null;
  }),
};

/** What `dict(…)` makes of its arguments: a map or a list of pairs, and named values. */
export const makeDict: Callable = (context, { positional: [given = []], named }) => {
  const pairs = isDict(given) ? [...given] : context.items(given).map((pair) => context.items(pair));
  if (pairs.some((pair) => pair.length !== 2)) throw context.error('expected a map, or a list of pairs');
  return context.newDict([...(pairs as [Value, Value][]), ...named]);
};

function onDict(signature: string, run: (context: Context, dict: Dict, ...values: Value[]) => Value): Callable {
  return define(`value ${signature}`, (context, value, ...rest) => run(context, context.dict(value), ...rest));
}

const valueOr = (dict: Dict, key: Value, fallback: Value): Value => {
  const value = dict.get(key);
  return value === undefined ? fallback : value;
};

const DICT_METHODS: Record<string, Callable> = {
  items: onDict('', (_, dict) => pairsOf(dict)),
  keys: onDict('', (_, dict) => [...dict.keys()]),
  values: onDict('', (_, dict) => [...dict.values()]),
  copy: onDict('', (_, dict) => new Map(dict)),
  get: onDict('key default?', (_, dict, key, fallback = null) => valueOr(dict, key, fallback)),
  setdefault: onDict('key default?', (context, dict, key, fallback = null) => {
    changeable(context, dict).set(key, valueOr(dict, key, fallback));
    return valueOr(dict, key, null);
  }),
  pop: onDict('key default?', (context, dict, key, fallback = context.unset('the key')) => {
    const value = context.require(valueOr(dict, key, fallback));
    changeable(context, dict).delete(key);
    return value;
  }),
  update: (context, { positional: [dict = null, ...positional], named }) => {
    const target = changeable(context, context.dict(dict));
    for (const [key, value] of context.dict(makeDict(context, { positional, named }))) target.set(key, value);
    return null;
  },
};

/** The method of that name, bound to the value. */
export function methodOf(value: Value, name: string): Callable | undefined {
  let methods: Record<string, Callable> = {};
  if (typeof value === 'string') methods = TEXT_METHODS;
  else if (Array.isArray(value)) methods = LIST_METHODS;
  else if (isDict(value)) methods = DICT_METHODS;
  const method = Object.hasOwn(methods, name) ? methods[name] : undefined;
  return method && ((context, { positional, named }) => method(context, { positional: [value, ...positional], named }));
}
