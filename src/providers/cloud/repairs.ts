// For clouds whose balancers have many parts: one comparison gives both the edits to show and the moves to make.
import { isDeepStrictEqual } from 'node:util';
import type { Move } from './converge.js';

export interface Repair extends Move {
  /** What is wrong, such as "port 80 has no listener". */
  edit: string;
}

export type Repairs = Generator<Repair, void, void>;

export function firstOf(repairs: Repairs): Repair | undefined {
  const [first] = repairs;
  return first;
}

export const editsOf = (repairs: Repairs): string[] => [...new Set([...repairs].map(({ edit }) => edit))];

export interface Part {
  /** Such as "the listener of port 80". */
  title: string;
  /** Tells it from a part of the same title that was made later. */
  id?: string;
  actual: object | null | undefined;
  wanted: object;
  patch: (fields: object) => Promise<void>;
}

/** One repair for each field of a part that differs. A field that a reply leaves out counts as off or empty. */
export function* fieldRepairs({ title, id, actual, wanted, patch }: Part): Repairs {
  const found = new Map<string, unknown>(Object.entries(actual ?? {}));
  for (const [key, value] of Object.entries(wanted as Record<string, unknown>)) {
    const current = found.get(key);
    if (isDeepStrictEqual(current, value) || (isEmpty(current) && isEmpty(value))) continue;
    yield {
      edit: `${title} has ${key} ${JSON.stringify(current ?? null)}`,
      title: `to set ${key} of ${title}`,
      on: id,
      run: () => patch({ [key]: value }),
    };
  }
}

const isEmpty = (value: unknown): boolean => !value || (Array.isArray(value) && value.length === 0);
