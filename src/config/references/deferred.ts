import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { formatBytes, LIMITS } from '../../base/limits.js';
import { entriesOf, formatPath, mapChildren, type Key } from '../yaml/tree.js';

export type Path = Key[];

/** A value that holds `${{ references }}`. Text around them is literal, so nothing is ever expanded twice. */
export class Deferred {
  constructor(
    readonly parts: (string | Path)[],
    readonly locate: () => Position | undefined,
  ) {}

  get paths(): Path[] {
    return this.parts.filter((part) => typeof part !== 'string');
  }

  toString(): string {
    return this.parts.map((part) => (typeof part === 'string' ? part : `\${{ ${formatPath(part)} }}`)).join('');
  }

  toJSON(): string {
    return this.toString();
  }
}

export interface Reference {
  path: Path;
  /** Where it was written. */
  locate: () => Position | undefined;
}

/** The value at a path, or undefined to leave the reference for later. */
export type Lookup = (reference: Reference) => unknown;

export function referencesIn(value: unknown, found: Reference[] = []): Reference[] {
  if (value instanceof Deferred) for (const path of value.paths) found.push({ path, locate: value.locate });
  else for (const [, child] of entriesOf(value)) referencesIn(child, found);
  return found;
}

export function isResolved(value: unknown): boolean {
  return !(value instanceof Deferred) && entriesOf(value).every(([, child]) => isResolved(child));
}

/** Replaces each reference that `lookup` resolves. One that stands alone keeps its type; one in text becomes text. */
export function substitute(value: unknown, lookup: Lookup): unknown {
  let values = 0;
  let characters = 0;
  // Limit how much references may copy into one value, since a chain of references can double it at each link.
  const count = (copied: unknown, reference: Reference, depth: number): void => {
    values++;
    if (typeof copied === 'string') characters += copied.length;
    if (depth > LIMITS.yamlDepth) throw overLimit(reference, `${LIMITS.yamlDepth} levels`);
    if (values > LIMITS.yamlValues) throw overLimit(reference, `${LIMITS.yamlValues} parts`);
    if (characters > LIMITS.yamlTextBytes) throw overLimit(reference, formatBytes(LIMITS.yamlTextBytes));
    for (const [key, child] of entriesOf(copied instanceof Deferred ? copied.parts : copied)) {
      characters += String(key).length;
      count(child, reference, depth + 1);
    }
  };
  return replace(value, (reference) => {
    const found = lookup(reference);
    if (found !== undefined) count(found, reference, 0);
    return found;
  });
}

const overLimit = ({ locate }: Reference, limit: string): ProvisioningError =>
  new ProvisioningError('over_limit', `this value grows to over ${limit}`, { position: locate() });

function replace(value: unknown, lookup: Lookup): unknown {
  if (!(value instanceof Deferred)) {
    return isResolved(value) ? value : mapChildren(value, (child) => replace(child, lookup));
  }
  const { locate } = value;
  const [only] = value.parts;
  if (value.parts.length === 1 && Array.isArray(only)) {
    const found = lookup({ path: only, locate });
    return found === undefined ? value : found;
  }
  const parts = value.parts.flatMap((part): (string | Path)[] => {
    const found = typeof part === 'string' ? part : lookup({ path: part, locate });
    if (found === undefined) return [part];
    return found instanceof Deferred ? found.parts : [asText(found)];
  });
  return parts.every((part) => typeof part === 'string') ? parts.join('') : new Deferred(parts, locate);
}

/** How a value reads in text and in a script's environment. */
export function asText(value: unknown): string {
  if (value === null) return '';
  if (typeof value === 'string') return value;
  return value instanceof Deferred ? value.toString() : JSON.stringify(value);
}
