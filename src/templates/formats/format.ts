// Python's two ways to fill in a text: '%5d' % 1 and '{:>5}'.format(1).
import type { Context } from '../context.js';
import { isDict, isNumeric, isTuple, type Args, type Value } from '../values.js';
import { spell } from './spelling.js';

interface Field {
  fill: string;
  /** <, >, ^, or = for padding after the sign. */
  align?: string;
  sign: string;
  width: number;
  precision?: number;
  type: string;
}

const BASES: Record<string, number> = { d: 10, i: 10, x: 16, X: 16, o: 8, b: 2 };
const PERCENT_FIELD = /%(?:\(([^)]*)\))?([-+ 0]*)(\d*)(?:\.(\d+))?(.?)/g;
const BRACE_SPEC = /^(?:(.)?([<>^]))?([+ ]?)(0?)(\d*)(?:\.(\d+))?([a-zX]?)$/u;

export function formatWithPercent(context: Context, pattern: string, given: Value): string {
  const left = isTuple(given) ? [...given] : [given];
  const text = pattern.replace(PERCENT_FIELD, (...parts: (string | undefined)[]) => {
    const [whole, key, flags = '', width, precision, type = ''] = parts;
    if (whole === '%%') return '%';
    const value = key === undefined ? left.shift() : context.dict(given).get(key);
    if (value === undefined) throw context.error('the format has a field for which there is no value');
    const hasZeros = flags.includes('0') && !flags.includes('-') && type !== 's';
    const align = flags.includes('-') ? '<' : '>';
    const sign = /\+/.exec(flags)?.[0] ?? / /.exec(flags)?.[0] ?? '';
    const field = { sign, width: Number(width), precision: optionalNumber(precision), type: type || '%' };
    return writeField(context, value, { ...field, fill: hasZeros ? '0' : ' ', align: hasZeros ? '=' : align });
  });
  if (left.length > 0 && !isDict(given)) throw context.error('the format has fewer fields than there are values');
  return text;
}

export function formatWithBraces(context: Context, pattern: string, { positional, named }: Args): string {
  let next = 0;
  return pattern.replace(/\{\{|\}\}|\{([^{}:]*):?([^{}]*)\}|[{}]/g, (whole, name?: string, spec?: string) => {
    if (whole === '{{' || whole === '}}') return whole.charAt(0);
    const [isKnown, fill, align, sign = '', zero, width, precision, type = ''] = BRACE_SPEC.exec(spec ?? '') ?? [];
    if (name === undefined || isKnown === undefined || /\W/.test(name))
      throw context.unsupported('this kind of format');
    const value = /^\d*$/.test(name) ? positional[name === '' ? next++ : Number(name)] : named.get(name);
    if (value === undefined) throw context.error('the format has a field for which there is no value');
    const isNumber = isNumeric(value) && spec !== '';
    if (isNumber && type === '' && (precision !== undefined || typeof value !== 'bigint'))
      throw context.unsupported('a format for a float with no type, such as f,');
    const usual = zero ? '=' : '>';
    return writeField(context, value, {
      fill: fill ?? (zero || ' '),
      align: align ?? (isNumber ? usual : '<'),
      sign,
      width: Number(width),
      precision: optionalNumber(precision),
      type: type || (isNumber ? 'd' : 's'),
    });
  });
}

const optionalNumber = (digits: string | undefined): number | undefined => (digits ? Number(digits) : undefined);

function writeField(context: Context, value: Value, field: Field): string {
  const { type, precision } = field;
  if (type === 's' || type === 'r') {
    const text = type === 's' ? context.text(value) : spell(context, value);
    return pad(context, text.slice(0, precision), field);
  }
  const base = BASES[type];
  if (base === undefined && type !== 'f') throw context.unsupported(`the format "${type}"`);
  if (!isNumeric(value)) throw context.mismatch(value, 'a number');
  let digits = toFixed(Number(value), precision ?? 6);
  if (base !== undefined) digits = BigInt(typeof value === 'number' ? Math.trunc(value) : value).toString(base);
  const sign = digits.startsWith('-') ? '-' : field.sign;
  digits = digits.replace('-', '').padStart(base === undefined ? 0 : (precision ?? 0), '0');
  if (type === 'X') digits = digits.toUpperCase();
  if (field.align !== '=') return pad(context, sign + digits, field);
  return sign + pad(context, digits, { ...field, width: field.width - sign.length });
}

export function pad(context: Context, text: string, field: Pick<Field, 'fill' | 'align' | 'width'>): string {
  const room = Math.max(0, field.width - [...text].length);
  context.reserve(room, 'text');
  let before = room;
  if (field.align === '<') before = 0;
  if (field.align === '^') before = Math.floor(room / 2);
  return field.fill.repeat(before) + text + field.fill.repeat(room - before);
}

/** Rounds as Python does: a value exactly between two goes to the even one. */
export function toFixed(value: number, decimals: number): string {
  const exact = value.toFixed(100);
  const end = exact.indexOf('.') + 1 + decimals;
  const kept = exact.slice(0, end).replace(/\.$/, '');
  const staysDown = /^50*$/.test(exact.slice(end)) && /[02468]$/.test(kept);
  return staysDown ? kept : value.toFixed(Math.min(decimals, 100));
}
