import { shareOf } from '../../graph/limit.js';

export interface Batching {
  /** Counts or percentages. The last one repeats. */
  sizes: (string | number)[];
  pauseMs?: number;
  /** How many servers may fail before the rest are left alone: a count or a percentage. */
  maxFailures?: string | number;
  /** Leaves out the health checks of the installed packages. */
  skipHealth?: boolean;
  /** A further check, with the shell text that sets its variables. */
  health?: { command: string; timeoutMs?: number; intervalMs?: number; exports?: string };
}

export function splitIntoBatches<Item>(items: Item[], sizes: Batching['sizes']): Item[][] {
  const batches: Item[][] = [];
  for (let start = 0; start < items.length;) {
    const size = shareOf(sizes[batches.length] ?? sizes.at(-1) ?? '100%', items.length);
    batches.push(items.slice(start, (start += size)));
  }
  return batches;
}

export function budgetOf(amount: Batching['maxFailures'] = 0, total: number): number {
  const text = String(amount);
  return text.endsWith('%') ? Math.floor((total * parseInt(text)) / 100) : Number(text);
}
