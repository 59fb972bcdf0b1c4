import pLimit, { type LimitFunction } from 'p-limit';
import type { Server } from '../config/settings/infra.js';

interface Turn {
  started: Promise<void>;
  end: () => void;
  users: number;
}

/** Lets at most `--parallel` servers be connected to or asked at once. All work on one server shares its turn. */
export class Turns {
  private readonly limit: LimitFunction;
  private readonly current = new Map<Server, Turn>();

  constructor(capacity: number) {
    this.limit = pLimit(capacity);
  }

  async take<Result>(server: Server, work: () => Promise<Result> | Result): Promise<Result> {
    if (this.limit.concurrency === Infinity) return work();
    const turn = this.current.get(server) ?? this.queue();
    this.current.set(server, turn);
    turn.users++;
    try {
      await turn.started;
      return await work();
    } finally {
      turn.users--;
      if (turn.users === 0) {
        this.current.delete(server);
        turn.end();
      }
    }
  }

  private queue(): Turn {
    let end = (): void => undefined;
    const ended = new Promise<void>((resolve) => (end = resolve));
    const started = new Promise<void>((resolve) => {
      void this.limit(() => {
        resolve();
        return ended;
      });
    });
    return { started, end, users: 0 };
  }
}
