import { oncePerObject } from '../../base/memo.js';

const TICKS = 20;

/**
 * A timeout that does not count the time when this process is busy. It counts the ticks of a timer, and a blocked
 * event loop skips ticks. So a reply that has arrived, but has not been read yet, never causes a timeout.
 */
export class Watchdog {
  private ticks = 0;
  private timer: NodeJS.Timeout | undefined;

  start(limitMs: number, expire: () => void): void {
    this.stop();
    this.feed();
    this.timer = setInterval(() => {
      if (++this.ticks <= TICKS) return;
      this.stop();
      expire();
    }, limitMs / TICKS);
  }

  feed(): void {
    this.ticks = 0;
  }

  stop(): void {
    clearInterval(this.timer);
  }
}

/** All handlers of a signal share one listener, since adding a listener takes time in proportion to those that it has. */
const handlersOf = oncePerObject((signal: AbortSignal) => {
  const handlers = new Set<() => void>();
  signal.addEventListener('abort', () => handlers.forEach((each) => each()), { once: true });
  return handlers;
});

/** Calls `handler` on abort, and returns a function that cancels that. */
export function onAbort(signal: AbortSignal, handler: () => void): () => void {
  const handlers = handlersOf(signal);
  if (signal.aborted) queueMicrotask(handler);
  else handlers.add(handler);
  return () => handlers.delete(handler);
}

/** Stops waiting when the signal fires. `discard` gets a result that comes after that. */
export function unlessAborted<Result>(
  work: Promise<Result>,
  signal: AbortSignal,
  discard?: (result: Result) => void,
): Promise<Result> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason as Error));
    work
      .then((result) => {
        if (signal.aborted) discard?.(result);
        else resolve(result);
      }, reject)
      .finally(stopListening)
      .catch(reject);
  });
}
