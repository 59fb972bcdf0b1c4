const TICKS = 20;

/**
 * A time limit that leaves out the time when this process is busy. It counts the ticks of a timer, and a blocked
 * event loop makes one tick of many, so a reply that only waits to be read never looks late.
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

/** Lets a number of holders in at once, in order of arrival. */
export class Gate {
  holders = 0;
  private readonly waiting = new Set<() => void>();

  constructor(private readonly width: number) {}

  /** Returns the way out, which may be called more than once. */
  async enter(): Promise<() => void> {
    if (this.holders < this.width) this.holders++;
    else await new Promise<void>((resolve) => this.waiting.add(resolve));
    let inside = true;
    return () => {
      if (!inside) return;
      inside = false;
      const [next] = this.waiting;
      if (next === undefined) this.holders--;
      else this.waiting.delete(next);
      next?.();
    };
  }

  async run<Result>(work: () => Promise<Result>): Promise<Result> {
    const leave = await this.enter();
    return work().finally(leave);
  }
}

const abortHandlers = new WeakMap<AbortSignal, Set<() => void>>();

/** Returns the way to stop listening. A signal gets one listener however many wait, as each costs a linear search. */
export function onAbort(signal: AbortSignal, handler: () => void): () => void {
  const handlers = abortHandlers.get(signal) ?? new Set();
  if (!abortHandlers.has(signal)) {
    abortHandlers.set(signal, handlers);
    signal.addEventListener('abort', () => handlers.forEach((each) => each()), { once: true });
  }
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
      .then((result) => (signal.aborted ? discard?.(result) : resolve(result)), reject)
      .finally(stopListening)
      .catch(reject);
  });
}
