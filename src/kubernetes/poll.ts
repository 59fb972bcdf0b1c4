import { setTimeout as sleep } from 'node:timers/promises';

/** Yields at once, then after growing pauses, until the deadline. `isLast` is true for the turn at the deadline. */
export async function* turnsUntil(deadline: number, signal: AbortSignal): AsyncGenerator<{ isLast: boolean }> {
  for (let pause = 50; ; pause = Math.min(pause * 1.5, 1000)) {
    const isLast = Date.now() >= deadline;
    yield { isLast };
    if (isLast) return;
    await sleep(Math.max(0, Math.min(pause, deadline - Date.now())), undefined, { signal });
  }
}
