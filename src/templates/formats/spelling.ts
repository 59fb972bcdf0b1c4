// How a value reads when it is printed: True, None and ['a'] for Ansible, and true, none and ["a"] otherwise.
import type { Context } from '../context.js';
import { isNone, isTuple, Unset, type Value } from '../values.js';
import { writeNested, type Style } from './nested.js';

const SHORT_ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t', '\\': '\\\\' };
const NEEDS_ESCAPE = /[\\"']|(?! )[\p{C}\p{Z}]/gu;

/** Writes a value as it reads within a list. So a text gets quotes. */
export function spell(context: Context, value: Value, changes: Partial<Style> = {}): string {
  if (typeof value === 'number' && !context.isAnsible && /e/.test(spellFloat(value))) return withoutExponent(value);
  const scalar = (each: Value): string => spellScalar(context, each);
  const isRound = context.isAnsible ? isTuple : undefined;
  return writeNested(value, { scalar, key: scalar, comma: ', ', colon: ': ', isRound, ...changes });
}

function spellScalar(context: Context, value: Value): string {
  const { isAnsible } = context;
  if (typeof value === 'string') return isAnsible ? pythonString(value) : plainString(value);
  if (typeof value === 'bigint') return String(value);
  if (typeof value === 'number') return spellFloat(value);
  if (typeof value === 'boolean' && isAnsible) return value ? 'True' : 'False';
  if (typeof value === 'boolean') return String(value);
  if (isNone(value)) return isAnsible ? 'None' : 'none';
  if (value instanceof Unset && !isAnsible) {
    context.tolerate(value);
    return 'undefined';
  }
  if (value instanceof Unset) throw context.unsetError(value);
  throw context.error('a function or method cannot be printed', "Call it with (), or write ['name'] for a map's key.");
}

export function spellFloat(value: number): string {
  if (!Number.isFinite(value)) return String(value).toLowerCase().replace('infinity', 'inf');
  const size = Math.abs(value);
  if (size >= 1e16 || (size > 0 && size < 1e-4)) return value.toExponential().replace(/(?<=e[+-])\d$/, '0$&');
  if (Object.is(value, -0)) return '-0.0';
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

function withoutExponent(value: number): string {
  const digits = value.toLocaleString('en', { useGrouping: false, maximumSignificantDigits: 21 });
  return digits.includes('.') ? digits : `${digits}.0`;
}

export const hexOf = (character: string): string => (character.codePointAt(0) ?? 0).toString(16);

/** As \x0f, \u00ff or \U0001f600. */
export function hexEscape(digits: string): string {
  if (digits.length <= 2) return `\\x${digits.padStart(2, '0')}`;
  return digits.length <= 4 ? `\\u${digits.padStart(4, '0')}` : `\\U${digits.padStart(8, '0')}`;
}

function pythonString(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  return quoted(text, quote, hexEscape);
}

const plainString = (text: string): string => quoted(text, '"', (digits) => `\\u{${digits}}`);

function quoted(text: string, quote: string, escape: (digits: string) => string): string {
  const inner = text.replace(NEEDS_ESCAPE, (character) => {
    if (character === quote) return `\\${quote}`;
    return `"'`.includes(character) ? character : (SHORT_ESCAPES[character] ?? escape(hexOf(character)));
  });
  return quote + inner + quote;
}
