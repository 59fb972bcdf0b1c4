import { readFileSync } from 'node:fs';

/** For the program itself, its logs, and the files that it sends. */
const RESERVED_DESCRIPTORS = 48;

export interface Tenant {
  readonly isIdle: boolean;
  /** Its lock stands for a whole cluster, so it goes last. */
  readonly isPrecious: boolean;
  disconnect(): Promise<void>;
}

/** Keeps the connections within the limit on file descriptors, by closing idle ones when another needs room. */
export class Pool {
  private readonly tenants = new Set<Tenant>();
  private readonly waiting: (() => void)[] = [];
  private readonly capacity = Math.max(2, descriptorLimit() - RESERVED_DESCRIPTORS);

  async enter(tenant: Tenant): Promise<void> {
    while (this.tenants.size >= this.capacity && !this.tenants.has(tenant)) {
      const all = [...this.tenants];
      const candidates = all.some((each) => !each.isPrecious) ? all.filter((each) => !each.isPrecious) : all;
      const idle = candidates.find((each) => each.isIdle);
      await (idle?.disconnect() ?? new Promise<void>((resolve) => this.waiting.push(resolve)));
    }
    this.tenants.add(tenant);
    if (this.tenants.size < this.capacity) this.wake();
  }

  leave(tenant: Tenant): void {
    this.tenants.delete(tenant);
    this.wake();
  }

  /** Later, since a server's next step usually follows at once, and should find the connection still there. */
  wake(): void {
    if (this.waiting.length > 0) setImmediate(() => this.waiting.shift()?.());
  }
}

function descriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1] ?? Infinity);
  } catch {
    // Elsewhere Node raises the limit to about this.
    return 10_000;
  }
}
