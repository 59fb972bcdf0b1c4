import { readFileSync } from 'node:fs';
import { unlessThrows } from '../base/errors/error.js';

/** File descriptors kept free for the program itself, its logs, and the files that it sends. */
const RESERVED_DESCRIPTORS = 48;
/** A connection at work takes about 150 kB, so a larger fleet takes turns. */
const USUAL_CAPACITY = 1000;

export interface PoolMember {
  readonly isIdle: boolean;
  /** True for a connection to close last, because its lock keeps other runs out of a whole cluster. */
  readonly closesLast: boolean;
  /** Closes its connection. */
  makeRoom(): Promise<void>;
}

/** Keeps the connections within a limit, by closing idle ones when another needs room. */
export class ConnectionPool {
  private readonly members = new Set<PoolMember>();
  private readonly waiting: (() => void)[] = [];
  private readonly most = Math.max(2, descriptorLimit() - RESERVED_DESCRIPTORS);
  private capacity = Math.min(this.most, USUAL_CAPACITY);

  /** Allows this many connections, if there are file descriptors for them. */
  growTo(connections: number): void {
    this.capacity = Math.max(this.capacity, Math.min(this.most, connections));
    this.wake();
  }

  async enter(member: PoolMember): Promise<void> {
    while (this.members.size >= this.capacity && !this.members.has(member)) {
      const all = [...this.members];
      const ordinary = all.filter((each) => !each.closesLast);
      const idle = (ordinary.length > 0 ? ordinary : all).find((each) => each.isIdle);
      if (idle) await idle.makeRoom();
      else await new Promise<void>((resolve) => this.waiting.push(resolve));
    }
    this.members.add(member);
    if (this.members.size < this.capacity) this.wake();
  }

  leave(member: PoolMember): void {
    this.members.delete(member);
    this.wake();
  }

  /** Lets one waiter try again on the next turn of the event loop. By then a server's next step has claimed its connection. */
  wake(): void {
    if (this.waiting.length > 0) setImmediate(() => this.waiting.shift()?.());
  }
}

function descriptorLimit(): number {
  const limits = unlessThrows(() => readFileSync('/proc/self/limits', 'latin1'));
  // There is no /proc outside Linux. Node.js raises the limit to about this there.
  if (limits === undefined) return 10_000;
  return Number(/^Max open files +(\d+)/m.exec(limits)?.[1] ?? Infinity);
}
