import { setMaxListeners } from 'node:events';
import { backoffMs, poll } from '../../base/retry.js';
import { systemClock, type Clock } from '../clock.js';
import { failedAs, type ApiError, type ApiFailure } from './api-error.js';

const ATTEMPTS: Partial<Record<ApiFailure, number>> = {
  unreachable: 3,
  unsure: 7,
  busy: 10,
  throttled: 20,
  maintenance: 45,
};
/** @public The manual is generated from this. */
export const RETRY_PAUSES = { firstMs: 500, longestMs: 20_000 };
const POLL_PAUSES = { firstMs: 100, longestMs: 3000 };
const LONGEST_RETRY_AFTER_MS = 300_000;

/** @public The manual is generated from this. */
export const attemptsFor = (failure: ApiFailure): number => ATTEMPTS[failure] ?? 1;

/** How long to wait, and how often to try again. */
export class Waiter {
  constructor(
    readonly signal: AbortSignal,
    private readonly clock: Clock = systemClock,
  ) {
    // Every server that waits listens to it.
    setMaxListeners(0, signal);
  }

  now(): number {
    return this.clock.now();
  }

  async sleep(milliseconds: number): Promise<void> {
    this.signal.throwIfAborted();
    if (milliseconds > 0) await this.clock.sleep(milliseconds, this.signal);
  }

  within<Result>(milliseconds: number, request: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    this.signal.throwIfAborted();
    return this.clock.within(milliseconds, this.signal, request);
  }

  /** The pause after a number of looks that found no change. */
  pause(looks: number): Promise<void> {
    return this.sleep(backoffMs(looks + 1, POLL_PAUSES));
  }

  /** Looks until there is a result. Undefined once the time is up. */
  until<Result>(look: () => Promise<Result | undefined | false>, timeoutMs: number): Promise<Result | undefined> {
    return poll(look, { ...POLL_PAUSES, timeoutMs, clock: this });
  }

  /** Waits before the next attempt. False, at once, if there should be none. */
  async backOff(error: ApiError, attemptsMade: number): Promise<boolean> {
    const retryAfterMs = error.retryAfterMs ?? 0;
    error.spent ||= attemptsMade >= attemptsFor(error.failure) || retryAfterMs > LONGEST_RETRY_AFTER_MS;
    if (error.spent) return false;
    await this.sleep(retryAfterMs + backoffMs(attemptsMade, RETRY_PAUSES) * (0.5 + Math.random() / 2));
    return true;
  }

  async retry<Result>(failures: ApiFailure[], task: () => Promise<Result>): Promise<Result> {
    for (let attempts = 1; ; attempts++) {
      try {
        return await task();
      } catch (error) {
        if (!failedAs(error, ...failures) || !(await this.backOff(error, attempts))) throw error;
      }
    }
  }
}
