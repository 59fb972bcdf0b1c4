import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../base/retry.js';

const BACKOFF = { firstMs: 50, factor: 1.5, longestMs: 1000 };

/** Yields at once, then after growing pauses, until the deadline. `isLast` is true for the attempt at the deadline. */
export async function* attemptsUntil(deadline: number, signal: AbortSignal): AsyncGenerator<{ isLast: boolean }> {
  for (let attempt = 1; ; attempt++) {
    const isLast = Date.now() >= deadline;
    yield { isLast };
    if (isLast) return;
    await sleep(Math.max(0, Math.min(backoffMs(attempt, BACKOFF), deadline - Date.now())), undefined, { signal });
  }
}
