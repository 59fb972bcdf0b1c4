import type { Change, Links } from './unit.js';

/**
 * What the other units of a graph have decided so far. A plan makes no change, so its changes stay pending, and a
 * unit that depends on one must not trust what it reads. In an apply nothing is ever pending.
 */
export class Upstream {
  private readonly ids = new Set<string>();
  private readonly decisions = new Map<string, Change>();
  private readonly applied = new Set<string>();
  private readonly planned = new Map<string, Change>();
  private readonly plannedServers = new Set<string | undefined>();

  /** Whether the graph has a unit with this id. */
  includes(id: string): boolean {
    return this.ids.has(id);
  }

  /** What that unit has decided, whether or not it has been done yet. */
  decided(id: string): Change | undefined {
    return this.decisions.get(id);
  }

  /** The change that the unit would have made by now. */
  pending<Decided extends Change>(id: string): Decided | undefined {
    return this.planned.get(id) as Decided | undefined;
  }

  /** Whether any change is pending: on this server, or anywhere. */
  hasPending(hostname?: string): boolean {
    return hostname === undefined ? this.planned.size > 0 : this.plannedServers.has(hostname);
  }

  /** Whether any change has been made. */
  hasChanged(): boolean {
    return this.applied.size > 0;
  }

  wasChanged(id: string): boolean {
    return this.applied.has(id);
  }

  // The rest is for the driver.

  noteUnits(units: Links[]): void {
    for (const { id } of units) this.ids.add(id);
  }

  noteDecided(id: string, change: Change): void {
    this.decisions.set(id, change);
  }

  notePending({ id, info }: Links, change: Change): void {
    this.planned.set(id, change);
    this.plannedServers.add(info?.server);
  }

  noteChanged(id: string): void {
    this.applied.add(id);
  }
}
