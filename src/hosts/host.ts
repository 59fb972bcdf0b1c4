import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ProvisioningError, toProvisioningError } from '../errors/error.js';
import { firstErrorOf } from '../errors/problems.js';
import { isJobPlace } from '../runner/place.js';
import type { InstallRecord, Stored } from '../runner/record.js';
import type { Session } from '../runner/session.js';
import type { Server } from '../settings/infra.js';
import { durationOr, formatDuration } from '../text/duration.js';
import type { Pool, Tenant } from './pool.js';

const DEFAULT_RUNNING_TIMEOUT_MS = 5 * 60_000;
const LOCK_POLL_MS = 250;
const QUICK_ATTEMPTS = 3;

export const runningTimeoutOf = (server: Server): number =>
  durationOr(server.settings.running_timeout as string | undefined, DEFAULT_RUNNING_TIMEOUT_MS);

export interface HostOptions {
  pool: Pool;
  signal: AbortSignal;
  lockTimeoutMs: number;
  /** One attempt at a logged-in session. */
  open(lock: boolean, signal: AbortSignal): Promise<Session>;
  /** A server that was made a moment ago may still refuse a key that is right. */
  isYoung(): boolean;
  /** Limits how many servers are worked on at once. */
  inTurn<Result>(work: () => Promise<Result> | Result): Promise<Result>;
  /** The run's servers that come after this one in the order of locking. */
  later(): Host[];
  /** Shared by all servers of a run. Once it is set, the run changes nothing more. */
  stop: { cause?: ProvisioningError };
}

export interface Need {
  lock?: boolean;
  /** Waits for the server until its deadline. Otherwise the last failure to reach it stands. */
  patient?: boolean;
  progress?: (message: string) => void;
  /** Called now and then while a script of an earlier connection is waited for. */
  whileReattached?: (session: Session) => Promise<void>;
}

/** A server across connections: it waits until the server is ready, reconnects, and takes the lock. */
export class Host implements Tenant {
  isPrecious = false;
  /** Places in which an earlier run's script was still going when this run got the lock. */
  readonly reattached = new Set<string>();
  private session: Session | undefined;
  private opening: Promise<Session> | undefined;
  private locking: Promise<void> | undefined;
  private closing: Promise<void> | undefined;
  private failure: ProvisioningError | undefined;
  private isBooting = false;
  private users = 0;
  private working = 0;
  /** The last session that had the lock. Its records are what this run has decided on. */
  private lastLocked: Session | undefined;
  /** By place: the attempt that this run has set out to write, or undefined for a removal. */
  private readonly expected = new Map<string, string | undefined>();
  /** By place: the attempts that must still be there once this run has the lock again. */
  private reliedOn: { attempts: Map<string, string>; isWhole: boolean } | undefined;
  /** True once a reviewed plan was checked against this server's records. */
  isReviewed = false;

  constructor(
    readonly server: Server,
    private readonly options: HostOptions,
  ) {}

  get isIdle(): boolean {
    return this.users === 0 && !this.opening && !this.closing;
  }

  /** As last seen, by place. Undefined if the server has not been reached. */
  get records(): Map<string, Stored<InstallRecord>> | undefined {
    return this.session?.observation.stored as Map<string, Stored<InstallRecord>> | undefined;
  }

  async use<Result>(need: Need, work: (session: Session) => Promise<Result> | Result): Promise<Result> {
    this.users++;
    try {
      const session = await this.prepare(need);
      this.working++;
      return await this.options.inTurn(() => work(session)).finally(() => this.working--);
    } finally {
      if (--this.users === 0) this.options.pool.wake();
    }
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

  /** Connects, and says why not where that fails. Being refused the lock still throws. */
  async reach(need: Need = {}): Promise<ProvisioningError | undefined> {
    try {
      return await this.use(need, () => undefined);
    } catch (error) {
      if (hasCode(error, 'lock_held', 'overtaken') || this.options.signal.aborted) throw error;
      return toProvisioningError(error);
    }
  }

  /** For a server that is about to boot: drops the connection and what was known. */
  async expectBoot(): Promise<void> {
    await this.disconnect();
    [this.session, this.failure, this.isBooting] = [undefined, undefined, true];
  }

  /** Tidies up if the connection is still there, also after an interruption. */
  async discard(command: string): Promise<void> {
    await this.session?.channel.request(command).catch(() => undefined);
  }

  /** Gives up the lock if nothing is at work under it. Returns whether it did. */
  private async yieldLock(): Promise<boolean> {
    if (!this.session?.isLocked || this.working > 0) return false;
    const attempts = attemptsIn(this.lastLocked ?? this.session);
    // Another run may now have its turn here. That matters only for what this run has written or had reviewed.
    for (const place of attempts.keys()) if (!this.isReviewed && !this.expected.has(place)) attempts.delete(place);
    if (this.lastLocked) this.reliedOn = { attempts, isWhole: this.isReviewed };
    this.lastLocked = undefined;
    await this.session.unlock().catch(() => undefined);
    return true;
  }

  disconnect(): Promise<void> {
    return (this.closing ??= Promise.resolve(this.session?.close()).then(() => {
      this.closing = undefined;
      if (!this.opening) this.options.pool.leave(this);
    }));
  }

  private async prepare(need: Need): Promise<Session> {
    const { signal } = this.options;
    const timeoutMs = runningTimeoutOf(this.server);
    const startedAt = Date.now();
    for (let attempt = 1, pause = 100; ; attempt++, pause = Math.min(pause * 1.5, 2000)) {
      signal.throwIfAborted();
      try {
        if (this.failure && !need.patient) throw this.failure;
        await this.closing;
        const session = this.session?.isOpen ? this.session : await this.open(need, timeoutMs);
        if (need.lock) await this.lock(session, need);
        return session;
      } catch (caught) {
        signal.throwIfAborted();
        const error = firstErrorOf(caught);
        const wasCut = error.code === 'connection_lost' && attempt < QUICK_ATTEMPTS;
        const mayPass =
          error.transient || (error.code === 'ssh_login_refused' && (this.isBooting || this.options.isYoung()));
        if (!wasCut && !this.session?.isOpen) this.failure = error;
        if (!wasCut && !(need.patient && mayPass)) throw error;
        const left = startedAt + timeoutMs - Date.now();
        if (left <= 0 && !wasCut) throw (this.failure = notReady(error, timeoutMs));
        need.progress?.(`waiting: ${error.message}`);
        await sleep(Math.min(left, pause * (0.75 + Math.random() / 2)), undefined, { signal });
      }
    }
  }

  private open(need: Need, timeoutMs: number): Promise<Session> {
    const { pool, signal } = this.options;
    const attempt = async (): Promise<Session> => {
      await pool.enter(this);
      const deadline = new AbortController();
      const abort = (): void => deadline.abort(signal.reason);
      const silence = new ProvisioningError('not_ready', 'the server did not answer', { transient: true });
      let timer: NodeJS.Timeout | undefined;
      signal.addEventListener('abort', abort);
      try {
        signal.throwIfAborted();
        const session = await this.options.inTurn(() => {
          timer = setTimeout(() => deadline.abort(silence), Math.max(timeoutMs, 5000));
          return this.options.open(need.lock ?? false, deadline.signal);
        });
        [this.session, this.failure] = [session, undefined];
        void session.channel.closed.then(() => this.session === session && !this.opening && pool.leave(this));
        return session;
      } catch (error) {
        pool.leave(this);
        throw error;
      } finally {
        clearTimeout(timer);
        signal.removeEventListener('abort', abort);
      }
    };
    return (this.opening ??= attempt().finally(() => (this.opening = undefined)));
  }

  private async lock(session: Session, need: Need): Promise<void> {
    const { stop } = this.options;
    if (stop.cause) throw stop.cause;
    while (!session.isLocked || session.observation.workers.length > 0) {
      await (this.locking ??= this.takeLock(session, need).finally(() => (this.locking = undefined)));
    }
    if (this.lastLocked === session) return;
    const changed = this.changedByOthers(session);
    if (changed !== undefined) throw this.overtakenAt(changed);
    this.lastLocked = session;
    this.reliedOn = undefined;
  }

  /** Stops the run, because another one has changed this place. */
  overtakenAt(place: string): ProvisioningError {
    const what = `the ${place.replace('.', ' ')} on ${this.server.hostname}`;
    const hint = 'This run has stopped. "provisioning plan" shows what differs now.';
    const message = `another run changed ${what} while this one was without the lock`;
    return (this.options.stop.cause = new ProvisioningError('overtaken', message, { hint }));
  }

  /** The first place whose record another run has changed while this one was without the lock. */
  private changedByOthers(session: Session): string | undefined {
    const before = this.lastLocked ? { attempts: attemptsIn(this.lastLocked), isWhole: true } : this.reliedOn;
    if (!before) return undefined;
    const now = attemptsIn(session);
    const places = [...before.attempts.keys(), ...(before.isWhole ? now.keys() : [])];
    const isOwn = (place: string): boolean => this.expected.has(place) && this.expected.get(place) === now.get(place);
    return places.find((place) => before.attempts.get(place) !== now.get(place) && !isOwn(place));
  }

  private async takeLock(session: Session, need: Need): Promise<void> {
    const { signal, lockTimeoutMs } = this.options;
    const deadline = Date.now() + lockTimeoutMs;
    const yielded = new Set<Host>();
    if (!session.isLocked) await session.lock();
    while (!session.isLocked) {
      if (Date.now() >= deadline) throw lockHeld(this.server, session.blockedBy, lockTimeoutMs);
      need.progress?.(`waiting for the lock of ${session.blockedBy}`);
      // A run never waits for a lock while it holds a later one, so two runs cannot wait for each other.
      for (const host of this.options.later()) if (await host.yieldLock()) yielded.add(host);
      await sleep(LOCK_POLL_MS, undefined, { signal });
      await session.lock();
    }
    for (const { place } of session.observation.workers) {
      if (session.stored(place)?.record.state !== 'started') continue;
      this.reattached.add(place);
      need.progress?.(`reattached to ${place.replace('.', ' ')}, which is still running`);
    }
    await session.awaitWorkers(signal, need.whileReattached);
    await Promise.all([...yielded].map((host) => host.reach({ lock: true, progress: need.progress })));
  }
}

function attemptsIn({ observation }: Session): Map<string, string> {
  const installs = [...observation.stored].filter(([place]) => !isJobPlace(place));
  return new Map(installs.map(([place, { record }]) => [place, record.attempt]));
}

function notReady(last: ProvisioningError, timeoutMs: number): ProvisioningError {
  const message = `not ready after ${formatDuration(timeoutMs)}: ${last.message}`;
  return last.with({
    code: 'not_ready',
    message,
    hint: last.hint ?? 'running_timeout sets this deadline.',
    transient: false,
  });
}

function lockHeld({ hostname }: Server, holder: string | undefined, waitedMs: number): ProvisioningError {
  return new ProvisioningError('lock_held', `${hostname} is locked by ${holder}`, {
    hint:
      waitedMs > 0
        ? `It was not freed within ${formatDuration(waitedMs)}.`
        : 'The lock ends with that run. --lock-timeout 10m waits for it.',
  });
}
