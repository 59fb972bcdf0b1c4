import { setTimeout as sleep } from 'node:timers/promises';
import { ProvisioningError } from '../base/errors/error.js';
import { describePlace, isInstallPlace } from '../remote/runner/place.js';
import type { Session } from '../remote/runner/session.js';
import { formatDuration } from '../base/text/duration.js';

const POLL_MS = 250;

export interface LockListener {
  progress?: (message: string) => void;
  /** Called now and then while a script of an earlier connection is waited for. */
  whileReattached?: (session: Session) => Promise<void>;
}

interface OtherHost {
  yieldLock(): Promise<boolean>;
  reach(need: LockListener & { lock: true }): Promise<unknown>;
}

export interface LockOptions {
  signal: AbortSignal;
  lockTimeoutMs: number;
  /** The run's servers that come after this one in the order of locking. */
  later(): OtherHost[];
  /** Shared by all servers of a run. Once it is set, the run changes nothing more. */
  stop: { cause?: ProvisioningError };
}

/** The attempt of each install's record, by place. With `isComplete`, a record in any other place is a change too. */
interface Snapshot {
  attempts: Map<string, string>;
  isComplete: boolean;
}

/** Takes one server's lock. If the lock was lost for a while, it notices what another run changed meanwhile. */
export class HostLock {
  /** Places in which an earlier run's script was still going when this run got the lock. */
  readonly reattached = new Set<string>();
  private locking: Promise<void> | undefined;
  /** The last session that had the lock. This run's decisions rest on its records. */
  private lastLocked: Session | undefined;
  /** Set while this run has given the lock up: the records that must be unchanged when it has the lock again. */
  private reliedOn: Snapshot | undefined;
  /** By place: the attempt that this run has set out to write, or undefined for a removal. */
  private readonly expected = new Map<string, string | undefined>();

  constructor(
    private readonly hostname: string,
    private readonly options: LockOptions,
  ) {}

  /** Returns once the session has the lock, and no script of an earlier connection is running. */
  async acquire(session: Session, listener: LockListener): Promise<void> {
    const { stop } = this.options;
    if (stop.cause) throw stop.cause;
    while (!session.isLocked || session.observation.workers.length > 0) {
      this.locking ??= this.take(session, listener).finally(() => (this.locking = undefined));
      await this.locking;
    }
    if (this.lastLocked === session) return;
    const changed = this.findChangeByOthers(session);
    if (changed !== undefined) throw this.overtakenAt(changed);
    this.lastLocked = session;
    this.reliedOn = undefined;
  }

  /**
   * Gives up the lock, so that another run can go first. Later, that run's changes count as a conflict only where
   * this run has written, or anywhere if a reviewed plan was checked against these records.
   */
  async release(session: Session, isReviewed: boolean): Promise<void> {
    if (this.lastLocked) {
      const relevant = [...attemptsIn(this.lastLocked)].filter(([place]) => isReviewed || this.expected.has(place));
      this.reliedOn = { attempts: new Map(relevant), isComplete: isReviewed };
    }
    this.lastLocked = undefined;
    await session.unlock().catch(() => undefined);
  }

  /** Notes a change to a record before it is sent, so that it is not taken for another run's. */
  expect(place: string, attempt: string | undefined): void {
    this.expected.set(place, attempt);
  }

  /** For a server that was deleted, and so has lost its records. */
  forgetRecords(): void {
    this.lastLocked = undefined;
    this.reliedOn = undefined;
  }

  /** Stops the run, because another one has changed this place. Returns the error to throw. */
  overtakenAt(place: string): ProvisioningError {
    const what = `the ${describePlace(place)} on ${this.hostname}`;
    const hint = 'This run has stopped. "provisioning plan" shows what differs now.';
    const message = `another run changed ${what} while this one was without the lock`;
    const error = new ProvisioningError('overtaken', message, { hint });
    this.options.stop.cause = error;
    return error;
  }

  /** The first place whose record another run has changed while this one was without the lock. */
  private findChangeByOthers(session: Session): string | undefined {
    const before = this.lastLocked ? { attempts: attemptsIn(this.lastLocked), isComplete: true } : this.reliedOn;
    if (!before) return undefined;
    const now = attemptsIn(session);
    const places = [...before.attempts.keys()];
    if (before.isComplete) places.push(...now.keys());
    const isOwn = (place: string): boolean => this.expected.has(place) && this.expected.get(place) === now.get(place);
    return places.find((place) => before.attempts.get(place) !== now.get(place) && !isOwn(place));
  }

  private async take(session: Session, { progress, whileReattached }: LockListener): Promise<void> {
    const { signal, lockTimeoutMs } = this.options;
    const deadline = Date.now() + lockTimeoutMs;
    const yielded = new Set<OtherHost>();
    if (!session.isLocked) await session.lock();
    while (!session.isLocked) {
      if (Date.now() >= deadline) throw lockHeld(this.hostname, session.blockedBy, lockTimeoutMs);
      progress?.(`waiting for the lock of ${session.blockedBy}`);
      // Give up the locks of later servers while waiting, so that two runs can never wait for each other.
      for (const host of this.options.later()) {
        if (await host.yieldLock()) yielded.add(host);
      }
      await sleep(POLL_MS, undefined, { signal });
      await session.lock();
    }
    for (const { place } of session.observation.workers) {
      if (session.stored(place)?.record.state !== 'started') continue;
      this.reattached.add(place);
      progress?.(`reattached to ${describePlace(place)}, which is still running`);
    }
    await session.awaitWorkers(signal, whileReattached);
    await Promise.all([...yielded].map((host) => host.reach({ lock: true, progress })));
  }
}

function attemptsIn({ observation }: Session): Map<string, string> {
  const installs = [...observation.stored].filter(([place]) => isInstallPlace(place));
  return new Map(installs.map(([place, { record }]) => [place, record.attempt]));
}

function lockHeld(hostname: string, holder: string | undefined, waitedMs: number): ProvisioningError {
  return new ProvisioningError('lock_held', `${hostname} is locked by ${holder}`, {
    hint:
      waitedMs > 0
        ? `It was not freed within ${formatDuration(waitedMs)}.`
        : 'The lock ends with that run. --lock-timeout 10m waits for it.',
  });
}
