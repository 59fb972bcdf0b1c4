import { ProvisioningError } from '../errors/error.js';
import { Skip, type Claim } from '../graph/step.js';
import { list } from '../text/words.js';

/** Who is unavailable in a group of servers, and so who may change now. It does no I/O. */
export class Rollout {
  /** Hostname → why it is unavailable. */
  readonly down = new Map<string, string>();
  /**
   * Newcomers of the first role that this run is still to admit, each with the steps that may go before it. For all
   * other steps, the cluster is short of it.
   */
  readonly awaited = new Map<string, Set<string>>();
  /** Steps still to end that make the newcomers known to the leaders' servers. */
  readonly introductions = new Set<string>();
  private readonly changing = new Set<string>();
  private isMembershipChanging = false;
  private failedStep: string | undefined;

  constructor(private readonly name: string) {}

  isChanging(hostname: string): boolean {
    return this.changing.has(hostname);
  }

  /** Stops the rollout. */
  fail(stepId: string): void {
    this.failedStep ??= stepId;
  }

  downExcept(excused: string[]): string[] {
    return [...this.down.keys()].filter((hostname) => !excused.includes(hostname));
  }

  /** For a change to an installed member. One that is unavailable anyway goes first. */
  change(stepId: string, hostname: string, capacity: number, excused: string[] = []): Claim {
    const awaited = (): string[] =>
      [...this.awaited].flatMap(([other, before]) => (before.has(stepId) || excused.includes(other) ? [] : other));
    const unavailable = (): Set<string> => new Set([...this.downExcept(excused), ...awaited(), ...this.changing]);
    return {
      admits: () => {
        this.stopAtFailure();
        const isFree = !this.isMembershipChanging && this.changing.size < capacity && !this.changing.has(hostname);
        return isFree && (this.down.has(hostname) || unavailable().size < capacity);
      },
      take: () => this.changing.add(hostname),
      release: (succeeded) => {
        this.changing.delete(hostname);
        if (!succeeded) this.failedStep ??= stepId;
      },
      refusal: () => this.overBudget(hostname, capacity, awaited()),
    };
  }

  /** For an eviction, which happens alone. */
  eviction(stepId: string, hostname: string, capacity: number): Claim {
    const fits = (): boolean => this.down.has(hostname) || this.down.size < capacity;
    return { ...this.alone(stepId, fits), refusal: () => this.overBudget(hostname, capacity, []) };
  }

  /** For a newcomer, before its admission. It may not need what it waits for here, so it tries without if it must. */
  introduction(): Claim {
    return {
      admits: () => this.introductions.size === 0,
      take: () => undefined,
      release: () => undefined,
      isPreference: true,
    };
  }

  /** For a newcomer. Those of the first role join one at a time, while nothing else changes. */
  admission(stepId: string, isFirstRole: boolean, hasLeader: () => boolean, refusal: () => Error): Claim {
    const claim: Claim = isFirstRole
      ? this.alone(stepId, hasLeader)
      : { admits: () => !this.isMembershipChanging && hasLeader(), take: () => undefined, release: () => undefined };
    return { ...claim, refusal };
  }

  private alone(stepId: string, condition: () => boolean): Claim {
    return {
      admits: () => {
        this.stopAtFailure();
        return !this.isMembershipChanging && this.changing.size === 0 && condition();
      },
      take: () => (this.isMembershipChanging = true),
      release: (succeeded) => {
        this.isMembershipChanging = false;
        if (!succeeded) this.failedStep ??= stepId;
      },
    };
  }

  private stopAtFailure(): void {
    if (this.failedStep !== undefined) throw new Skip(this.failedStep);
  }

  overBudget(hostname: string, capacity: number, awaited: string[]): ProvisioningError {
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
