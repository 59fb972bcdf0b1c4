import type { Action, Outcome, Step, StepContext } from './graph/step.js';
import type { Disruption } from './disruption.js';

/** What a unit has decided. Each kind of unit adds keys of its own: plain data, with no secret and no wording. */
export interface Change {
  action: Action;
  /** True for a change that is reported, and not made. */
  isSkipped?: boolean;
}

/**
 * One thing that a command keeps as the settings say: a server, an install, a removal, a Kubernetes object.
 * The driver calls observe, decide, disrupts and vet. A plan then calls preview, and an apply calls prepare and apply.
 * Never copy a unit with a spread, which would drop the methods of a class.
 */
export interface Unit<Seen = unknown, Decided extends Change = Change> extends Links {
  /** What `--check` lists, with no network. Default: `intent`, or `unknown`. */
  check?(): Outcome | Promise<Outcome>;
  /** Reads the world, and changes nothing. It is called again after a wait for locks. */
  observe(io: Io): Seen | Promise<Seen>;
  /** A pure function. The plan's digest hashes what it returns. */
  decide(seen: Seen): Decided;
  /** What the change takes down. The rollout then says when it may go ahead. */
  disrupts?(change: Decided, seen: Seen): Disruption | undefined;
  /** A last look once it is this unit's turn. Throws if the change must not be made. */
  vet?(change: Decided, seen: Seen, io: Io): void | Promise<void>;
  /** Puts a change into words, for the report. */
  describe?(change: Decided, seen: Seen): string | undefined;
  /** A plan calls this in place of `apply`. */
  preview?(change: Decided, seen: Seen, io: Io): Preview<Decided> | Promise<Preview<Decided>>;
  /** Writes what must be done before the server drains. */
  prepare?(change: Decided, seen: Seen, io: Io): Promise<void> | undefined;
  /** Writes. It is called for the action `none` too. What it returns corrects the report. */
  apply(change: Decided, seen: Seen, io: Io): Partial<Outcome> | void | Promise<Partial<Outcome> | void>;
  /** Takes a failed change back, if it can. It then returns the error to report in place of this one. */
  revert?(error: unknown, seen: Seen, io: Io): Promise<Error | undefined>;
}

/** A unit's name and its place in the graph. */
export interface Links extends Omit<Step, 'run'> {
  /** The action that it is reported with by `--check`, and if it fails before it has decided. */
  intent?: Action;
  /** What it would destroy. The operator is asked before any unit has observed. */
  losses?: Loss[];
  /** For a removal: true if its failure stops the removals that come after it, such as those of the servers. */
  isRequired?: boolean;
  /** The library that supplied its package. */
  library?: string;
  /** For a removal that is left over: how to have it made. Default: with `apply --prune`. */
  pruneHint?: string;
  /** The number of its batch, from 1. */
  batch?: number;
  /** A graph may go in rounds, from 1. Each starts once the one before has succeeded, and may use the same ids again. */
  round?: number;
  /** For a second pass at the work of another unit: that one's id. The report has one line for both. */
  continues?: string;
  /**
   * Units that are known only once this one has run, such as the objects of a chart. They run next, and can wait only
   * for each other. What waits for this unit waits for them too.
   */
  parts?(): Unit[];
}

/** The ids that a unit waits for, in any way. */
export function waitsOf({ needs = [], after = [], yieldsTo = [], follows }: Links): string[] {
  return [...(follows === undefined ? [] : [follows]), ...needs, ...yieldsTo, ...after];
}

export interface Loss {
  /** What would be done, as in "delete the server web-1". */
  text: string;
  /** True for a server, a volume or a cluster's data. These are always listed, however many there are. */
  isData?: boolean;
  /** True for data that a restore overwrites. Any other loss is a removal. */
  isRestore?: boolean;
  /** For a server or a volume: whose backups to show with it. */
  hostname?: string;
}

/** What only a plan needs to know of a change. */
export interface Preview<Decided> {
  /** A more exact decision, where a dry run gives one. */
  change?: Decided;
  /** What would be written. The digest covers it, so it must reveal no secret. */
  content?: unknown;
  /** Added to the reason. */
  note?: string;
  diff?: string;
}

/** How to connect to a server. A plan takes no lock and does not wait for a server that is booting. */
export interface Access {
  lock: boolean;
  waits: boolean;
  progress?: (message: string) => void;
}

export interface Io extends Omit<StepContext, 'behind' | 'handOff'> {
  /** For `host.use`. */
  access: Access;
  /** The time until which to wait for something that is still to come. In a plan that time has passed already. */
  deadline(timeoutMs: number): number;
  /** Lets a job queue on its server behind that of the step before. Missing for a unit that must wait for its turn. */
  lane?: Pick<StepContext, 'behind' | 'handOff' | 'caughtUp'>;
}
