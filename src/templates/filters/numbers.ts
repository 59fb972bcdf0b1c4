// Filters that convert a value to a number or to true or false, and that compute.
import type { Context } from '../context.js';
import { toFixed } from '../formats/format.js';
import { define } from '../parameters.js';
import { isNumeric, isTruthy, Unset, type Callable, type Value } from '../values.js';

const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const PREFIXES: Record<number, string> = { 2: '0b', 8: '0o', 10: '', 16: '0x' };
const SIZE_UNITS = 'BKMGTPEZY';

const withoutSpacing = (text: string): string => text.trim().replace(/(?<=\w)_(?=\w)/g, '');

function floatOf(value: Value): number | undefined {
  if (isNumeric(value)) return Number(value);
  return typeof value === 'string' && DECIMAL.test(withoutSpacing(value)) ? Number(withoutSpacing(value)) : undefined;
}

function integerOf(context: Context, value: Value, base: number): bigint | undefined {
  const prefix = PREFIXES[base];
  if (prefix === undefined) throw context.unsupported(`the base ${base}`);
  if (typeof value === 'bigint') return value;
  const written = typeof value === 'string' ? withoutSpacing(value) : '';
  const [, sign, digits] = new RegExp(`^([-+]?)(?:${prefix})?([\\da-f]+)$`, 'i').exec(written) ?? [];
  if (digits && [...digits].every((digit) => parseInt(digit, 16) < base))
    return BigInt(prefix + digits) * (sign === '-' ? -1n : 1n);
  const float = floatOf(value);
  return float !== undefined && Number.isFinite(float) ? BigInt(Math.trunc(float)) : undefined;
}

/** Ansible reads what is no number as zero. The default dialect does so only for none. */
function notANumber(context: Context, value: Value, zero: Value): Value {
  if (value instanceof Unset && value.kind === 'empty') throw context.unsetError(value);
  if (context.isAnsible || value === null || value instanceof Unset) return zero;
  throw context.error('this is not a number', 'The argument "default" says what to use in that case.');
}

function numberOf(context: Context, value: Value): number {
  if (!isNumeric(value)) throw context.mismatch(value, 'a number');
  return Number(value);
}

const round = define('value precision? method?', (context, value, precision = 0n, method = 'common') => {
  const [number, decimals] = [numberOf(context, value), context.integer(precision)];
  const scale = 10 ** decimals;
  if (method === 'ceil' || method === 'floor') return (Math[method](number * scale) || 0) / scale;
  if (method !== 'common') throw context.error('the method must be common, ceil or floor');
  if (context.isAnsible && decimals < 0) throw context.unsupported('a negative precision');
  if (typeof value !== 'number') return BigInt(number);
  if (context.isAnsible) return Number(toFixed(number, decimals));
  return (Math.sign(number) * Math.round(Math.abs(number) * scale)) / scale;
});

const bool = define('value', (context, value) => {
  if (context.isAnsible) return typeof value === 'string' ? /^(yes|on|true|1)$/i.test(value) : floatOf(value) === 1;
  if (typeof value !== 'string' || context.dialect === 'sorted') return isTruthy(value);
  if (/^(yes|on|true|1)$/i.test(value.trim())) return true;
  if (/^(no|off|false|0|)$/i.test(value.trim())) return false;
  throw context.error('this text is neither yes nor no', 'To ask whether a text is empty, write != "".');
});

export const NUMBER_FILTERS: Record<string, Callable> = {
  bool,
  round,
  int: define(
    'value default? base?',
    (context, value, fallback?: Value, base = 10n) =>
      integerOf(context, value, context.integer(base)) ??
      (fallback === undefined ? notANumber(context, value, 0n) : fallback),
  ),
  float: define(
    'value default?',
    (context, value, fallback?: Value) =>
      floatOf(value) ?? (fallback === undefined ? notANumber(context, value, 0) : fallback),
  ),
  abs: define('value', (context, value) => {
    if (typeof value === 'bigint') return value < 0n ? -value : value;
    if (typeof value === 'boolean') return BigInt(value);
    return Math.abs(numberOf(context, value));
  }),
  pow: define('value y', (context, value, exponent) => numberOf(context, value) ** numberOf(context, exponent)),
  log: define('value base?', (context, value, base = Math.E) => {
    const number = numberOf(context, value);
    return numberOf(context, base) === 10 ? Math.log10(number) : Math.log(number) / Math.log(numberOf(context, base));
  }),
  human_readable: define('value', (context, value) => {
    const bytes = numberOf(context, value);
    const power = Math.max(
      0,
      [...SIZE_UNITS].findLastIndex((_, at) => bytes >= 1024 ** at),
    );
    return `${toFixed(bytes / 1024 ** power, 2)} ${power === 0 ? 'Bytes' : `${SIZE_UNITS[power]}B`}`;
  }),
  human_to_bytes: define('value', (context, value) => {
    const [, amount, unit = 'B'] =
      /^\s*(\d*\.?\d+)\s*(?:([KMGTPEZYkmgtpezy])B?|B)?\s*$/.exec(context.text(value)) ?? [];
    if (amount === undefined) throw context.error('this is not a size such as 10M or 1.5 GB');
    return BigInt(toFixed(Number(amount) * 1024 ** SIZE_UNITS.indexOf(unit.toUpperCase()), 0));
  }),
};
