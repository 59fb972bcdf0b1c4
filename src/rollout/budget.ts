import { ProvisioningError } from '../base/errors/error.js';
import { Skip, type Claim } from '../engine/graph/step.js';
import { list } from '../base/text/words.js';

/** Who is unavailable among the servers of one cluster or taskserv, and so who may change now. It does no I/O. */
export class Budget {
  /**
   * Newcomers of the first role that are still to join. Each counts as unavailable, except for the steps in its set,
   * which it needs before it can join.
   */
  readonly awaited = new Map<string, Set<string>>();
  /** The steps, not ended yet, that make the newcomers known to the leaders' servers. */
  readonly introductions = new Set<string>();
  private readonly reasons = new Map<string, string>();
  private readonly changing = new Set<string>();
  private isMembershipChanging = false;
  private failedStep: string | undefined;

  constructor(private readonly name: string) {}

  /** Hostname → why it is unavailable. */
  get down(): ReadonlyMap<string, string> {
    return this.reasons;
  }

  markDown(hostname: string, why: string): void {
    this.reasons.set(hostname, why);
  }

  markUp(hostname: string): void {
    this.reasons.delete(hostname);
  }

  isChanging(hostname: string): boolean {
    return this.changing.has(hostname);
  }

  /** Stops the rollout: every later claim is skipped, with this step as the cause. */
  fail(stepId: string): void {
    this.failedStep ??= stepId;
  }

  /** Throws unless the servers that are down leave room for this one. */
  requireRoom(hostname: string, capacity: number, excused: string[]): void {
    const down = this.downExcept(excused);
    if (!down.includes(hostname) && down.length >= capacity) throw this.refusal(hostname, capacity, []);
  }

  /** For a change to an installed member. One that is down already takes nothing away, and so always fits. */
  change(stepId: string, hostname: string, capacity: number, excused = (): string[] => []): Claim {
    const awaited = (): string[] => {
      const blocking = [...this.awaited].filter(([other, needed]) => !needed.has(stepId) && !excused().includes(other));
      return blocking.map(([other]) => other);
    };
    return {
      admits: () => {
        this.skipAfterFailure();
        if (this.isMembershipChanging || this.changing.has(hostname) || this.changing.size >= capacity) return false;
        const unavailable = new Set([...this.downExcept(excused()), ...awaited(), ...this.changing]);
        return this.down.has(hostname) || unavailable.size < capacity;
      },
      take: () => this.changing.add(hostname),
      release: (succeeded) => {
        this.changing.delete(hostname);
        if (!succeeded) this.fail(stepId);
      },
      refusal: () => this.refusal(hostname, capacity, awaited()),
    };
  }

  /** For an eviction, which happens while nothing else changes. */
  eviction(stepId: string, hostname: string, capacity: number): Claim {
    const fits = (): boolean => this.down.has(hostname) || this.down.size < capacity;
    return { ...this.alone(stepId, fits), refusal: () => this.refusal(hostname, capacity, []) };
  }

  /** Has a newcomer wait for the introductions. If those wait for the newcomer in turn, it goes ahead without them. */
  afterIntroductions(): Claim {
    return { admits: () => this.introductions.size === 0, isPreference: true };
  }

  /** For a newcomer. Those of the first role join one at a time, while nothing else changes. */
  admission(stepId: string, isFirstRole: boolean, hasLeader: () => boolean): Claim {
    if (isFirstRole) return this.alone(stepId, hasLeader);
    return { admits: () => !this.isMembershipChanging && hasLeader() };
  }

  private alone(stepId: string, condition: () => boolean): Claim {
    return {
      admits: () => {
        this.skipAfterFailure();
        return !this.isMembershipChanging && this.changing.size === 0 && condition();
      },
      take: () => (this.isMembershipChanging = true),
      release: (succeeded) => {
        this.isMembershipChanging = false;
        if (!succeeded) this.fail(stepId);
      },
    };
  }

  private downExcept(excused: string[]): string[] {
    return [...this.down.keys()].filter((hostname) => !excused.includes(hostname));
  }

  private skipAfterFailure(): void {
    if (this.failedStep !== undefined) throw new Skip(this.failedStep);
  }

  private refusal(hostname: string, capacity: number, awaited: string[]): ProvisioningError {
    const reasons = [
      ...[...this.down].filter(([other]) => other !== hostname).map(([other, why]) => `${other} ${why}`),
      ...awaited.filter((other) => !this.down.has(other)).map((other) => `${other} has not joined`),
    ];
    const message = `${this.name} allows ${capacity} unavailable, and ${list(reasons, 3)}`;
    return new ProvisioningError('too_many_unavailable', message, {
      hint: `Repair, replace or evict what is down. --max-unavailable ${reasons.length + 1} goes on regardless.`,
    });
  }
}
