import { setTimeout as sleep } from 'node:timers/promises';

/** How the pauses between attempts grow. */
export interface Backoff {
  firstMs: number;
  /** Each pause is this many times the one before. Default: 2. With 1, all pauses are equal. */
  factor?: number;
  longestMs?: number;
  /** Moves each pause at random by up to this share of it, either way, so that many callers do not retry in step. */
  jitter?: number;
}

/** Where time comes from. Simulations pass a clock that skips the pauses. */
interface Clock {
  now(): number;
  sleep(milliseconds: number, signal: AbortSignal): Promise<void>;
}

interface WaitOptions extends Backoff {
  /** Ends a pause early, and the call then rejects. */
  signal?: AbortSignal;
  clock?: Clock;
}

const realClock: Clock = {
  now: () => performance.now(),
  sleep: (milliseconds, signal) => sleep(milliseconds, undefined, { signal }),
};

/** The pause that follows an attempt. The first attempt is number 1. */
export function backoffMs(attempt: number, { firstMs, factor = 2, longestMs = Infinity, jitter = 0 }: Backoff): number {
  const pause = Math.min(firstMs * factor ** (attempt - 1), longestMs);
  return pause * (1 + jitter * (2 * Math.random() - 1));
}

/** Calls `work` until it succeeds. Throws its error once `shouldRetry` returns false. */
export async function retry<Result>(
  work: (attempt: number) => Promise<Result>,
  options: WaitOptions & { shouldRetry(error: unknown, attempt: number): boolean },
): Promise<Result> {
  const { clock = realClock, signal = new AbortController().signal } = options;
  for (let attempt = 1; ; attempt++) {
    try {
      return await work(attempt);
    } catch (error) {
      if (!options.shouldRetry(error, attempt)) throw error;
    }
    await clock.sleep(backoffMs(attempt, options), signal);
  }
}

/**
 * Calls `check` until it returns something other than undefined or false, and returns that.
 * The last call is made when `timeoutMs` is up. If that finds nothing either, the result is undefined.
 */
export async function poll<Result>(
  check: (attempt: number) => Promise<Result | undefined | false> | Result | undefined | false,
  options: WaitOptions & { timeoutMs?: number },
): Promise<Result | undefined> {
  const { clock = realClock, signal = new AbortController().signal, timeoutMs = Infinity } = options;
  const deadline = clock.now() + timeoutMs;
  for (let attempt = 1; ; attempt++) {
    const result = await check(attempt);
    if (result !== undefined && result !== false) return result;
    const leftMs = deadline - clock.now();
    if (leftMs <= 0) return undefined;
    await clock.sleep(Math.min(backoffMs(attempt, options), leftMs), signal);
  }
}
