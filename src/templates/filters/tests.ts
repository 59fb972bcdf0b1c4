// What can follow `is`.
import type { Context } from '../context.js';
import { TEXT_METHODS } from '../methods.js';
import { calculate, compare, COMPARISONS, contains } from '../operators.js';
import { define, onList } from '../parameters.js';
import { isDict, isNone, isNumeric, isTruthy, Unset, type Callable, type Value } from '../values.js';
import { REGEX_TESTS } from './regex.js';

const OPERATORS = new Map(
  Object.entries({
    eq: '==',
    equalto: '==',
    '=': '==',
    ne: '!=',
    '<>': '!=',
    lt: '<',
    lessthan: '<',
    le: '<=',
    gt: '>',
    greaterthan: '>',
    ge: '>=',
  }),
);

const is = (test: (value: Value, context: Context) => boolean): Callable =>
  define('value', (context, value) => test(value, context));

const hasItems = (value: Value): boolean => Array.isArray(value) || isDict(value) || typeof value === 'string';

function leavesRest(context: Context, value: Value, divisor: Value, rest: number): boolean {
  if (!isNumeric(value) && !context.isAnsible) return false;
  return Number(calculate(context, '%', value, divisor)) === rest;
}

/** Splits a version into numbers and words, as Ansible's usual, loose comparison does. */
function versionParts(context: Context, value: Value): Value[] {
  if (!isTruthy(value)) throw context.error('the version is empty');
  const parts = context.text(value).match(/\d+|[a-z]+|[^\da-z.]+/g) ?? [];
  return parts.map((part) => (/^\d/.test(part) ? BigInt(part) : part));
}

const version = define(
  'value version operator? strict? version_type?',
  (context, value, other, operator = 'eq', strict = false, type = 'loose') => {
    const comparison = COMPARISONS[OPERATORS.get(context.text(operator)) ?? context.text(operator)];
    if (!comparison || context.text(operator).endsWith('in')) throw context.error('unknown operator for a version');
    const versions = [value, other].map((each) => versionParts(context, each));
    if (isTruthy(strict) || type !== 'loose') {
      // The other kinds differ from the loose one in what they make of words, and in counting 1.0 as 1.0.0.
      if (versions.flat().some((part) => typeof part === 'string'))
        throw context.unsupported('a strict comparison of versions that hold more than numbers');
      for (const parts of versions) while (parts.at(-1) === 0n) parts.pop();
    }
    return comparison(context, compare(context, versions[0] ?? [], versions[1] ?? []), 0);
  },
);

const comparisonTests = Object.entries(COMPARISONS).flatMap(([operator, comparison]) => {
  const names = [...OPERATORS].filter(([, each]) => each === operator).map(([name]) => name);
  return [operator, ...names].map((name) => [name, define('value other', comparison)] as const);
});

export const TESTS: Record<string, Callable> = {
  ...Object.fromEntries(comparisonTests),
  ...REGEX_TESTS,
  defined: is((value) => !(value instanceof Unset)),
  undefined: is((value) => value instanceof Unset),
  none: is(isNone),
  true: is((value) => value === true),
  false: is((value) => value === false),
  truthy: is(isTruthy),
  falsy: is((value) => !isTruthy(value)),
  boolean: is((value) => typeof value === 'boolean'),
  integer: is((value) => typeof value === 'bigint'),
  float: is((value) => typeof value === 'number'),
  number: is((value, { isAnsible }) => isNumeric(value) && (isAnsible || typeof value !== 'boolean')),
  string: is((value) => typeof value === 'string'),
  mapping: is(isDict),
  callable: is((value) => typeof value === 'function'),
  sequence: is((value, { isAnsible }) => (isAnsible ? hasItems(value) : Array.isArray(value))),
  iterable: is((value, { isAnsible }) => hasItems(value) || value instanceof Unset || (value === null && !isAnsible)),
  odd: is((value, context) => leavesRest(context, value, 2n, 1)),
  even: is((value, context) => leavesRest(context, value, 2n, 0)),
  divisibleby: define('value num', (context, value, divisor) => leavesRest(context, value, divisor, 0)),
  sameas: define('value other', (_, value, other) => value === other || (isNone(value) && isNone(other))),
  lower: TEXT_METHODS.islower,
  upper: TEXT_METHODS.isupper,
  startingwith: TEXT_METHODS.startswith,
  endingwith: TEXT_METHODS.endswith,
  contains: define('value item', contains),
  subset: onList('b', (context, items, other) => items.every((item) => contains(context, other, item))),
  superset: onList('b', (context, items, other) =>
    context.items(other).every((item) => contains(context, items, item)),
  ),
  any: onList('', (context, items) => items.some((item) => context.isTrue(item))),
  all: onList('', (context, items) => items.every((item) => context.isTrue(item))),
  version,
};
