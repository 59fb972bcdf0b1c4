import { setTimeout as sleep } from 'node:timers/promises';

/** The first truthy result of `attempt`, which may throw meanwhile. */
export async function until(what, attempt, timeoutMs = 180_000) {
  const deadline = Date.now() + timeoutMs;
  // The pauses grow, since an attempt can take a tenth of a second of processor time from what it is waiting for.
  for (let cause, pauseMs = 200; ; await sleep(pauseMs), pauseMs = Math.min(pauseMs * 1.2, 1000)) {
    try {
      const result = await attempt();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`, { cause });
  }
}
