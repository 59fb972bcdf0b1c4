import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { firstErrorOf } from '../base/errors/problems.js';
import { backoffMs } from '../base/retry.js';
import { isInstallPlace, pathIn } from '../remote/runner/place.js';
import type { InstallRecord, Stored } from '../remote/runner/record.js';
import * as requests from '../remote/runner/requests.js';
import type { Session } from '../remote/runner/session.js';
import type { Server } from '../config/settings/infra.js';
import { durationOr, formatDuration } from '../base/text/duration.js';
import type { Machine } from '../providers/provider.js';
import { bootFailure, lastLines } from './console.js';
import { HostLock, type LockListener, type LockOptions } from './lock.js';
import type { ConnectionPool, PoolMember } from './pool.js';

const DEFAULT_RUNNING_TIMEOUT_MS = 5 * 60_000;
/** A server counts as new for this long, or for its running_timeout if that is longer. */
const NEW_SERVER_MS = 10 * 60_000;
const SHORTEST_OPEN_TIMEOUT_MS = 5000;
/** A connection that is lost while it opens is tried this often, even by a caller that does not wait. */
const ATTEMPTS_AFTER_LOSS = 3;
const BACKOFF = { firstMs: 100, factor: 1.5, longestMs: 2000, jitter: 0.25 };

export function runningTimeoutOf({ settings, account }: Server): number {
  const usual = account.type.traits.runningTimeoutMs ?? DEFAULT_RUNNING_TIMEOUT_MS;
  return durationOr(settings.running_timeout as string | undefined, usual);
}

export interface HostOptions extends LockOptions {
  pool: ConnectionPool;
  /** One attempt at a logged-in session. `isFresh` is true for a server that was made or started a moment ago. */
  open(options: { lock: boolean; isFresh: boolean }, signal: AbortSignal): Promise<Session>;
  /** As its provider last listed it. */
  machine(): Machine | undefined;
  /** The end of its console, where the provider has one. */
  console(): Promise<string | undefined>;
  /** Limits how many servers are worked on at once. */
  inTurn<Result>(work: () => Promise<Result> | Result): Promise<Result>;
}

export interface Need extends LockListener {
  lock?: boolean;
  /** Keeps trying until the server's running_timeout. Without it, an earlier failure to connect is thrown again. */
  waits?: boolean;
}

/** A server across connections: it waits until the server is ready, and reconnects. */
export class Host implements PoolMember {
  closesLast = false;
  /** True once a reviewed plan was checked against this server's records. */
  isReviewed = false;
  readonly lock: HostLock;
  /** The places that this run has drained, and not undrained. */
  readonly drained = new Set<string>();
  /** While this run has taken it out of traffic: the places that were healthy then. */
  servedWith: string[] | undefined;
  /** True once this run has sent traffic to it. */
  hasJoined = false;
  /** True if this run has seen the records, and then closed the connection only to make room for another. */
  isSetAside = false;
  private session: Session | undefined;
  private opening: Promise<Session> | undefined;
  private closing: Promise<void> | undefined;
  private failure: ProvisioningError | undefined;
  private isBooting = false;
  /** Calls of `use` that are under way. */
  private users = 0;
  /** Those of them that have their session. */
  private working = 0;

  constructor(
    readonly server: Server,
    private readonly options: HostOptions,
  ) {
    this.lock = new HostLock(server.hostname, options);
  }

  get isIdle(): boolean {
    return this.users === 0 && !this.opening && !this.closing;
  }

  /** True if the last try to connect has failed. */
  get isUnreachable(): boolean {
    return this.failure !== undefined;
  }

  /** As last seen, by place. Undefined if the server has not been reached. */
  get records(): Map<string, Stored<InstallRecord>> | undefined {
    return this.session?.observation.stored as Map<string, Stored<InstallRecord>> | undefined;
  }

  /** The places that hold an install, in the order in which they were first installed. */
  get installs(): [string, Stored<InstallRecord>][] {
    const installs = [...(this.records ?? [])].filter(([place]) => isInstallPlace(place));
    return installs.sort(([, a], [, b]) => a.record.since - b.record.since);
  }

  /** Undefined if the server has not been reached. */
  get os(): Session['os'] | undefined {
    return this.session?.os;
  }

  record(place: string): InstallRecord | undefined {
    return this.records?.get(place)?.record;
  }

  /** The name of a place's folder, which changes when a renamed package is moved. */
  folderOf(place: string): string {
    return this.session?.folderOf(place) ?? place;
  }

  /** Runs `work` with an open session, and with the lock if `need` asks for it. */
  async use<Result>(need: Need, work: (session: Session) => Promise<Result> | Result): Promise<Result> {
    this.users++;
    try {
      const session = await this.prepare(need);
      this.working++;
      return await this.options.inTurn(() => work(session)).finally(() => this.working--);
    } finally {
      this.users--;
      if (this.users === 0) this.options.pool.wake();
    }
  }

  /** Waits for what `need` asks for, and does nothing else. */
  connect(need: Need = {}): Promise<undefined> {
    return this.use(need, () => undefined);
  }

  /** Connects, and returns the error if that fails. A conflict with another run, or an interruption, is thrown. */
  async reach(need: Need = {}): Promise<ProvisioningError | undefined> {
    try {
      return await this.connect(need);
    } catch (error) {
      if (hasCode(error, 'lock_held', 'overtaken') || this.options.signal.aborted) throw error;
      return toProvisioningError(error);
    }
  }

  /** For a server that is about to boot: drops the connection and what was known. */
  async expectBoot(): Promise<void> {
    await this.disconnect();
    this.session = undefined;
    this.isSetAside = false;
    this.failure = undefined;
    this.isBooting = true;
  }

  /** Removes a place, or only these paths below it, if the connection is still open. It never fails. */
  async removeFiles(place: string, paths?: string[]): Promise<void> {
    const command = requests.remove(paths?.map((path) => pathIn(place, path)) ?? [pathIn(place)]);
    await this.session?.channel.request(command).catch(() => undefined);
  }

  /** Gives up the lock if no work is using it. Returns whether it did. */
  async yieldLock(): Promise<boolean> {
    if (!this.session?.isLocked || this.working > 0) return false;
    await this.lock.release(this.session, this.isReviewed);
    return true;
  }

  makeRoom(): Promise<void> {
    this.isSetAside = this.session?.isOpen === true;
    return this.disconnect();
  }

  disconnect(): Promise<void> {
    this.closing ??= Promise.resolve(this.session?.close()).then(() => {
      this.closing = undefined;
      if (!this.opening) this.options.pool.leave(this);
    });
    return this.closing;
  }

  private async prepare(need: Need): Promise<Session> {
    const { signal } = this.options;
    const timeoutMs = runningTimeoutOf(this.server);
    const deadline = Date.now() + timeoutMs;
    for (let attempt = 1; ; attempt++) {
      signal.throwIfAborted();
      try {
        if (this.failure && !need.waits) throw this.failure;
        await this.closing;
        const session = this.session?.isOpen ? this.session : await this.open(need, timeoutMs);
        if (need.lock) await this.lock.acquire(session, need);
        return session;
      } catch (caught) {
        signal.throwIfAborted();
        const error = firstErrorOf(caught);
        const leftMs = deadline - Date.now();
        const reconnectsAnyway = error.code === 'connection_lost' && attempt < ATTEMPTS_AFTER_LOSS;
        if (!reconnectsAnyway) {
          if (!this.session?.isOpen) this.failure = error;
          if (!need.waits || !this.isTemporary(error)) throw error;
          await this.giveUpIfHopeless(error, leftMs <= 0 ? timeoutMs : undefined);
        }
        need.progress?.(`waiting: ${error.message}`);
        await sleep(Math.min(leftMs, backoffMs(attempt, BACKOFF)), undefined, { signal });
      }
    }
  }

  private isTemporary(error: ProvisioningError): boolean {
    if (error.transient) return true;
    // Until cloud-init is through, a new server may lack the operator's key, or show a host key of its image.
    if (error.code === 'ssh_login_refused') return this.isFresh;
    return error.code === 'host_key_changed' && this.isFresh && !!this.options.machine()?.marks.firstHostKey;
  }

  private get isFresh(): boolean {
    const ageMs = Date.now() - (this.options.machine()?.createdAt ?? 0);
    return this.isBooting || ageMs < Math.max(NEW_SERVER_MS, runningTimeoutOf(this.server));
  }

  /** Throws once the time is up, or earlier if the console shows that the boot has failed. */
  private async giveUpIfHopeless(last: ProvisioningError, waitedMs: number | undefined): Promise<void> {
    const console = (await this.options.console()) ?? '';
    let failure: ProvisioningError | undefined;
    if (last.code === 'ssh_unreachable') failure = bootFailure(console, this.options.machine()?.state === 'stopped');
    if (waitedMs !== undefined) failure ??= notReady(last, waitedMs);
    if (!failure) return;
    this.failure = failure.with({ details: [...failure.details, ...lastLines(console)] });
    throw this.failure;
  }

  /** Concurrent callers share one attempt. */
  private open(need: Need, timeoutMs: number): Promise<Session> {
    this.opening ??= this.openOnce(need, timeoutMs).finally(() => (this.opening = undefined));
    return this.opening;
  }

  private async openOnce(need: Need, timeoutMs: number): Promise<Session> {
    const { pool, signal } = this.options;
    this.isSetAside = false;
    await pool.enter(this);
    const deadline = new AbortController();
    const abort = (): void => deadline.abort(signal.reason);
    const silence = new ProvisioningError('not_ready', 'the server did not answer', { transient: true });
    let timer: NodeJS.Timeout | undefined;
    signal.addEventListener('abort', abort);
    try {
      signal.throwIfAborted();
      const session = await this.options.inTurn(() => {
        timer = setTimeout(() => deadline.abort(silence), Math.max(timeoutMs, SHORTEST_OPEN_TIMEOUT_MS));
        return this.options.open({ lock: need.lock ?? false, isFresh: this.isFresh }, deadline.signal);
      });
      this.session = session;
      this.failure = undefined;
      void session.channel.closed.then(() => {
        if (this.session === session && !this.opening) pool.leave(this);
      });
      return session;
    } catch (error) {
      pool.leave(this);
      throw error;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }
  }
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
