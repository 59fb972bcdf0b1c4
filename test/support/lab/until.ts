import { setTimeout as sleep } from 'node:timers/promises';

/** The first truthy result of `attempt`, which may throw meanwhile. */
export async function until(what, attempt, timeoutMs = 180_000) {
  const deadline = Date.now() + timeoutMs;
  for (let cause; ; await sleep(200)) {
    try {
      const result = await attempt();
      if (result) return result;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}`, { cause });
  }
}
