// Arithmetic and comparisons.
import type { Context } from './context.js';
import { isDict, isNone, isNumeric, isTuple, kindOf, tuple, Unset, type Value } from './values.js';

const MOST_BITS = 4096n;
const NUMBER_AS_TEXT = /^-?\d+(\.\d+)?$/;

const ON_INTEGERS: Record<string, (a: bigint, b: bigint) => bigint> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '%': (a, b) => ((a % b) + b) % b,
  '//': (a, b) => (a - (((a % b) + b) % b)) / b,
  '**': (a, b) => a ** b,
};

const ON_FLOATS: Record<string, (a: number, b: number) => number> = {
  '+': (a, b) => a + b,
  '-': (a, b) => a - b,
  '*': (a, b) => a * b,
  '/': (a, b) => a / b,
  '%': floatRemainder,
  '//': (a, b) => Math.round((a - floatRemainder(a, b)) / b),
  '**': (a, b) => a ** b,
};

/** It has the sign of `b`, as in Python. */
function floatRemainder(a: number, b: number): number {
  const rest = a % b;
  if (rest === 0) return 0 * b;
  return rest < 0 === b < 0 ? rest : rest + b;
}

export function calculate(context: Context, operator: string, a: Value, b: Value): Value {
  if (isNumeric(a) && isNumeric(b)) return onNumbers(context, operator, a, b);
  if (operator === '+' && typeof a === 'string' && typeof b === 'string') return context.made(a + b);
  if (operator === '+' && Array.isArray(a) && Array.isArray(b)) {
    const joined = context.made(a.concat(b));
    return isTuple(a) ? tuple(joined) : joined;
  }
  const [repeated, times] = isNumeric(a) ? [b, a] : [a, b];
  if (operator === '*' && isNumeric(times) && (typeof repeated === 'string' || Array.isArray(repeated)))
    return repeat(context, repeated, Math.max(0, context.integer(times)));
  for (const value of [a, b]) if (value instanceof Unset) throw context.unsetError(value);
  const hint = isNumeric(a) || isNumeric(b) ? '"| int" makes a number of a text, and ~ joins texts.' : undefined;
  throw context.error(`${operator} cannot take ${kindOf(a)} and ${kindOf(b)}`, hint);
}

function onNumbers(context: Context, operator: string, a: bigint | number | boolean, b: typeof a): Value {
  if (['/', '//', '%'].includes(operator) && Number(b) === 0) throw context.error('division by zero');
  const onIntegers = ON_INTEGERS[operator];
  if (typeof a === 'number' || typeof b === 'number' || !onIntegers || (operator === '**' && Number(b) < 0))
    return ON_FLOATS[operator]?.(Number(a), Number(b)) ?? null;
  const result = operator === '**' && BigInt(b) > MOST_BITS ? undefined : onIntegers(BigInt(a), BigInt(b));
  if (result === undefined || ![0n, -1n].includes(result >> MOST_BITS)) throw context.error('the number is too large');
  return result;
}

function repeat(context: Context, value: string | Value[], times: number): Value {
  context.reserve(value.length * times, typeof value === 'string' ? 'text' : 'list');
  if (Array.isArray(value))
    return Array.from({ length: value.length * times }, (_, at) => value[at % value.length] ?? null);
  if (!context.isAnsible && value.length > 1 && NUMBER_AS_TEXT.test(value))
    context.warn('this repeats a text that looks like a number. To multiply, add "| float" or "| int"');
  return value.repeat(times);
}

function warnOfTextAndNumber(context: Context, a: Value, b: Value): void {
  const [text, other] = typeof a === 'string' ? [a, b] : [b, a];
  if (context.isAnsible || typeof text !== 'string') return;
  if (typeof other === 'boolean' && /^(yes|no|on|off|true|false)$/i.test(text))
    context.warn('this compares a text with true or false, which it never equals. Add "| bool"');
  else if (typeof other !== 'boolean' && isNumeric(other) && NUMBER_AS_TEXT.test(text))
    context.warn('this compares a number with a text that only looks like one. Add "| int" or "| float"');
}

export function isEqual(context: Context, a: Value, b: Value): boolean {
  context.tolerate(a);
  context.tolerate(b);
  if (a === b || (isNone(a) && isNone(b))) return true;
  if (isNumeric(a) && isNumeric(b)) return a >= b && a <= b;
  if (a instanceof Unset && b instanceof Unset) return a.kind === b.kind;
  if (Array.isArray(a) && Array.isArray(b)) {
    if (context.isAnsible && isTuple(a) !== isTuple(b)) return false;
    return a.length === b.length && a.every((item, at) => isEqual(context, item, b[at] ?? null));
  }
  if (isDict(a) && isDict(b))
    return a.size === b.size && [...a].every(([key, item]) => b.has(key) && isEqual(context, item, b.get(key) ?? null));
  warnOfTextAndNumber(context, a, b);
  return false;
}

/** Outside Ansible, values of different kinds sort by their kind. */
const KIND_ORDER = ['none', 'true or false', 'a number', 'a text', 'a list', 'a map'];

/** Negative if `a` comes first. */
export function compare(context: Context, a: Value, b: Value): number {
  context.tolerate(a);
  context.tolerate(b);
  if ((isNumeric(a) && isNumeric(b)) || (typeof a === 'string' && typeof b === 'string'))
    return Number(a > b) - Number(a < b);
  if (Array.isArray(a) && Array.isArray(b)) {
    const at = a.findIndex((item, index) => index < b.length && !isEqual(context, item, b[index] ?? null));
    return at < 0 ? a.length - b.length : compare(context, a[at] ?? null, b[at] ?? null);
  }
  if (context.isAnsible) throw context.error(`${kindOf(a)} cannot be compared with ${kindOf(b)}`);
  if (isDict(a) && isDict(b)) return compare(context, [...a], [...b]);
  warnOfTextAndNumber(context, a, b);
  return KIND_ORDER.indexOf(kindOf(a)) - KIND_ORDER.indexOf(kindOf(b));
}

export function contains(context: Context, container: Value, item: Value): boolean {
  context.tolerate(item);
  if (isDict(container)) return container.has(item);
  if (typeof container !== 'string') return context.items(container).some((each) => isEqual(context, each, item));
  if (context.isAnsible && typeof item !== 'string') throw context.mismatch(item, 'a text');
  return container.includes(context.text(item));
}

export const COMPARISONS: Record<string, (context: Context, a: Value, b: Value) => boolean> = {
  '==': isEqual,
  '!=': (context, a, b) => !isEqual(context, a, b),
  '<': (context, a, b) => compare(context, a, b) < 0,
  '<=': (context, a, b) => compare(context, a, b) <= 0,
  '>': (context, a, b) => compare(context, a, b) > 0,
  '>=': (context, a, b) => compare(context, a, b) >= 0,
  in: (context, a, b) => contains(context, b, a),
  'not in': (context, a, b) => !contains(context, b, a),
};
