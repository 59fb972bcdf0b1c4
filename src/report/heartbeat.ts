import { formatDuration } from '../base/text/duration.js';
import { list } from '../base/text/words.js';
import type { Event } from '../engine/events/event.js';

const SILENCE_MS = 60_000;

/** Names the steps that are at work whenever a log has been silent for a while, since CI systems kill silent jobs. */
export class Heartbeat {
  /** Step id → when it was first heard of. */
  private readonly active = new Map<string, number>();
  private timer: NodeJS.Timeout | undefined;

  constructor(private readonly write: (text: string) => void) {}

  handle(event: Event): void {
    if (event.type === 'graph') this.timer ??= setInterval(() => this.beat(), SILENCE_MS).unref();
    if (event.type === 'result') this.active.delete(event.result.id);
    if (event.type === 'graph-end') this.active.clear();
    if ('id' in event && !this.active.has(event.id)) this.active.set(event.id, performance.now());
  }

  /** Call it when something else was printed. */
  postpone(): void {
    this.timer?.refresh();
  }

  private beat(): void {
    if (this.active.size === 0) return;
    const steps = [...this.active].map(([id, since]) => `${id} (${formatDuration(performance.now() - since)})`);
    this.write(`still at work: ${list(steps, 3)}\n`);
  }
}
