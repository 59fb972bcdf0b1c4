import type { ProvisioningError } from '../../base/errors/error.js';

export type Action = 'create' | 'update' | 'replace' | 'delete' | 'none' | 'unknown';
export type Status = 'changed' | 'unchanged' | 'failed' | 'skipped' | 'planned';

/** How a step appears in reports. */
export interface StepInfo {
  kind: string;
  name: string;
  server?: string;
  /** Reported only if it fails, or is an update. */
  quiet?: boolean;
}

export interface Step {
  id: string;
  /** Missing for a step that only joins others, and is never shown. */
  info?: StepInfo;
  /** These must succeed first. */
  needs?: string[];
  /** These must end first, in whatever way. */
  after?: string[];
  /** As `needs`, but the step starts and waits for these itself, so that it can go first where that is urgent. */
  yieldsTo?: string[];
  /** A need that may also be met by its `handOff`, so that this step can queue its work behind that one's. */
  follows?: string;
  /** Ids that others can wait for, which this step reaches on its way. One that it misses ends as the step does. */
  milestones?: string[];
  run(context: StepContext): Promise<Outcome> | Outcome;
}

export interface Outcome {
  action: Action;
  status: Exclude<Status, 'failed'>;
  reason?: string;
  /** The library that supplied its package. */
  library?: string;
  /** Differences in rendered text, for `plan --diff`. */
  diff?: string;
}

export interface StepResult extends Omit<Outcome, 'status'> {
  id: string;
  info: StepInfo | undefined;
  status: Status;
  durationMs: number;
  error?: ProvisioningError;
  /** For a skipped step: the step whose failure is at the root. */
  cause?: string;
  batch?: number;
}

export interface StepContext {
  readonly id: string;
  readonly signal: AbortSignal;
  /** What `follows` handed off, while that is under way. If it has failed by now, this step is skipped. */
  behind(): unknown;
  /** Lets the step that follows this one start now. */
  handOff(token: unknown): void;
  /** Waits until `follows` has ended. If it did not succeed, this step is skipped. */
  caughtUp(): Promise<void>;
  /** Waits until all the claims admit this step at once. They are released when it ends. */
  hold(claims: Claim[]): Promise<void>;
  reach(milestone: string): void;
  /** True also for a step that is not in the graph. */
  hasEnded(id: string): boolean;
  /** The failure at the root of a step that has ended without success. */
  failureOf(id: string): string | undefined;
  /** Says what it is about to do, so that a failure is reported with its action. */
  intend(action: Action): void;
  progress: (message: string) => void;
  /** Bytes that a script printed. */
  output(bytes: Buffer): void;
}

/** A step's share of a limit. */
export interface Claim {
  /** May throw, to turn the step away for good. */
  admits(): boolean;
  take?(): void;
  release?(succeeded: boolean): void;
  /** Why it cannot be admitted, once nothing that still runs could change that. */
  refusal?(): Error;
  /** True for a claim that is then given up instead, before any step is refused. */
  isPreference?: boolean;
  /** True for a claim that only waits for other steps to end. Those are refused before it. */
  awaitsSteps?: boolean;
}

/** Thrown by a step that cannot run because of another's failure. */
export class Skip extends Error {
  constructor(readonly failedStep: string) {
    super(`${failedStep} failed`);
  }
}
