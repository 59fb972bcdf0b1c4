import type { Value } from './values.js';

/** Looks up a name that a template has not set itself. */
export type Lookup = (name: string) => Value | undefined;

/** The names that a template, a loop or a macro has set. */
export class Scope {
  readonly own = new Map<string, Value>();

  constructor(private readonly outer: Scope | Lookup) {}

  get(name: string): Value | undefined {
    if (this.own.has(name)) return this.own.get(name);
    return this.outer instanceof Scope ? this.outer.get(name) : this.outer(name);
  }
}
