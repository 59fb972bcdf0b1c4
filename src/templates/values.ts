// The values that a template computes with. They follow Python: a bigint is a whole number, and a number is a float.
import type { Context } from './context.js';
import type { Span } from './syntax/tree.js';

export type Value = string | bigint | number | boolean | null | Unset | Value[] | Dict | Callable;
export type Dict = Map<Value, Value>;

export interface Args {
  positional: Value[];
  named: Map<string, Value>;
}

/** A function, macro, filter, test or method. The last three get their input as the first argument. */
export type Callable = (context: Context, args: Args) => Value;

/**
 * A value that is not there. One that is `undefined` has a name that nothing has set. One that is `empty` was written
 * with no value in the settings. One that is `omitted` comes from an `if` with no `else`, and prints nothing.
 */
export class Unset {
  constructor(
    readonly kind: 'undefined' | 'empty' | 'omitted',
    /** The expression that gave it. */
    readonly span?: Span,
    private readonly givenName?: string,
  ) {}

  get name(): string {
    return this.givenName ?? this.span?.source.text.slice(this.span.start, this.span.end).slice(0, 200) ?? 'a value';
  }
}

/** The only map whose keys `set` can assign to. */
export class Namespace extends Map<Value, Value> {}

const tuples = new WeakSet<Value[]>();

/** A list that Python spells with round brackets. */
export function tuple(items: Value[]): Value[] {
  tuples.add(items);
  return items;
}

export const isTuple = (value: Value): value is Value[] => Array.isArray(value) && tuples.has(value);

export const isDict = (value: Value): value is Dict => value instanceof Map;

export const isNone = (value: Value): boolean => value === null || (value instanceof Unset && value.kind === 'empty');

/** As in Python, true and false count as 1 and 0. */
export const isNumeric = (value: Value): value is bigint | number | boolean =>
  typeof value === 'bigint' || typeof value === 'number' || typeof value === 'boolean';

export function isTruthy(value: Value): boolean {
  if (Array.isArray(value)) return value.length > 0;
  if (isDict(value)) return value.size > 0 || value instanceof Namespace;
  return !(value instanceof Unset) && Boolean(value);
}

export const pairsOf = (dict: Dict): Value[] => [...dict].map(tuple);

/** For messages, which never show a value, since it may be a secret. */
export function kindOf(value: Value): string {
  if (typeof value === 'string') return 'a text';
  if (typeof value === 'boolean') return 'true or false';
  if (isNumeric(value)) return 'a number';
  if (Array.isArray(value)) return 'a list';
  if (isDict(value)) return 'a map';
  return typeof value === 'function' ? 'a function' : 'none';
}
