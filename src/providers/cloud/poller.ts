import pLimit from 'p-limit';
import type { Waiter } from './waiter.js';

/** So many requests go out at once before the spacing applies, so that a small infra never waits. */
const BURST = 30;

/** Repeats one request at a limited rate. All callers who are waiting share the next reply. */
export class Poller<Item> {
  private upcoming: Promise<Item[]> | undefined;
  private readonly polls = pLimit(1);
  private paidUntil = 0;

  constructor(
    private readonly waiter: Waiter,
    private readonly ask: () => Promise<Item[]>,
    /** In the long run, one page is asked for in each `spacingMs`. */
    private readonly pace: { spacingMs: number; pageSize: number },
  ) {}

  /** The reply to a request that is sent after this call. */
  next(): Promise<Item[]> {
    return (this.upcoming ??= this.polls(() => this.poll()));
  }

  private async poll(): Promise<Item[]> {
    const { spacingMs, pageSize } = this.pace;
    try {
      await this.waiter.sleep(this.paidUntil - BURST * spacingMs - this.waiter.now());
    } finally {
      this.upcoming = undefined;
    }
    const items = await this.ask();
    const pages = Math.max(1, Math.ceil(items.length / pageSize));
    this.paidUntil = Math.max(this.paidUntil, this.waiter.now()) + pages * spacingMs;
    return items;
  }
}
