import { setTimeout as sleep } from 'node:timers/promises';

/** All the time that the middleware spends passes here, so that a simulation can skip it. */
export interface Clock {
  now(): number;
  sleep(milliseconds: number, signal: AbortSignal): Promise<void>;
  /** Runs a request, whose signal fires when the time is up or `signal` does. */
  within<Result>(
    milliseconds: number,
    signal: AbortSignal,
    request: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result>;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep: (milliseconds, signal) => sleep(milliseconds, undefined, { signal }),
  async within(milliseconds, signal, request) {
    const timeUp = new AbortController();
    const timer = setTimeout(() => timeUp.abort(new Error('no answer in time')), milliseconds);
    try {
      return await request(AbortSignal.any([signal, timeUp.signal]));
    } finally {
      clearTimeout(timer);
    }
  },
};
