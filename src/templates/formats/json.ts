import type { Context } from '../context.js';
import { compare } from '../operators.js';
import { Unset, type Value } from '../values.js';
import { writeNested } from './nested.js';
import { hexOf, spellFloat } from './spelling.js';

export interface JsonOptions {
  indent?: string;
  comma: string;
  colon: string;
  sortsKeys?: boolean;
  /** Matches the characters to write as \u00ff. */
  escapes?: RegExp;
}

export function toJson(context: Context, value: Value, { sortsKeys, escapes, ...layout }: JsonOptions): string {
  const scalar = (each: Value): string => {
    if (typeof each === 'string') return JSON.stringify(each);
    if (typeof each === 'number') return spellFloat(each);
    if (typeof each === 'bigint' || typeof each === 'boolean') return String(each);
    if (each !== null && !(each instanceof Unset)) throw context.mismatch(each, 'data');
    context.tolerate(each);
    return 'null';
  };
  const text = writeNested(value, {
    ...layout,
    scalar,
    key: (key) => (typeof key === 'string' ? scalar(key) : `"${scalar(key)}"`),
    sort: sortsKeys ? (entries) => entries.sort(([a], [b]) => compare(context, a, b)) : undefined,
  });
  return escapes ? text.replace(escapes, (character) => `\\u${hexOf(character).padStart(4, '0')}`) : text;
}
