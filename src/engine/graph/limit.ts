import type { Claim } from './step.js';

/** At most `capacity` holders at once. Several steps may share one holder, and then count once. */
export class Limit {
  private readonly holders = new Map<string, number>();

  constructor(private readonly capacity: number) {}

  claim(holder: string): Claim {
    return {
      admits: () => this.holders.has(holder) || this.holders.size < this.capacity,
      take: () => this.holders.set(holder, (this.holders.get(holder) ?? 0) + 1),
      release: () => {
        const left = (this.holders.get(holder) ?? 0) - 1;
        if (left > 0) this.holders.set(holder, left);
        else this.holders.delete(holder);
      },
    };
  }
}
