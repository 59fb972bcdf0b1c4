import { ProvisioningError } from '../../base/errors/error.js';
import { poll } from '../../base/retry.js';
import type { Connection } from '../ssh/types.js';
import { connectionLost, LOCK_HELD, RunnerChannel, type Reply } from './channel.js';
import { Cursor } from './download.js';
import { elevate, type Elevation } from './elevate.js';
import { JobQueue } from './job-queue.js';
import { parseObservation, type Observation } from './observation.js';
import { pathIn } from './place.js';
import type { InstallRecord, JobRecord, Roster, Stored } from './record.js';
import * as requests from './requests.js';
import { requireWritten } from './transfer.js';

export interface SessionOptions extends requests.StateLocation {
  elevation: Elevation | undefined;
  lease: Lease;
  /** By place: that of its former name, for the packages that have `renamed_from`. */
  formerPlaces?: ReadonlyMap<string, string>;
}

export interface Lease {
  /** The same for all of a run's connections, so that a run can take over from its own broken one. */
  runId: string;
  holder: string;
  milliseconds: number;
}

const WORKER_POLL = { firstMs: 50, longestMs: 1000 };
const BEATS_PER_LEASE = 6;
const MOST_READS = 20;

/** One connection to a server, with its runner, its view of the records, and perhaps the lock. */
export class Session {
  readonly queue: JobQueue;
  boot = '';
  folders = { home: '', runs: '' };
  /** From os-release. `like` are the systems that it derives from. */
  os = { id: '', version: '', like: [] as string[] };
  observation: Observation = { stored: new Map(), workers: [] };
  isLocked = false;
  /** Who had the lock when it was last asked for. */
  blockedBy: string | undefined;
  /** For each `observe` under way, the jobs that have finished since it began. Its reply may be too old to show them. */
  private readonly finishedWhileObserving = new Set<Map<string, Stored<JobRecord>>>();
  /** By place: where its folder still lies, for a renamed package. Its record is shown under the new name already. */
  private readonly unmoved = new Map<string, string>();
  private formerPlaces: SessionOptions['formerPlaces'];

  private constructor(
    readonly channel: RunnerChannel,
    private readonly lease: Lease,
    /** What made it root: `sudo`, `doas`, or nothing. */
    readonly elevatedBy: string | undefined,
  ) {
    this.queue = new JobQueue(channel);
  }

  /** With `lock`, asks for the lock in the same round trip. Being refused it is no error here. */
  static async open(connection: Connection, options: SessionOptions, lock: boolean): Promise<Session> {
    const shell = await connection.exec('sh');
    const elevated = options.elevation && (await elevate(shell, connection.user, options.elevation));
    const session = new Session(new RunnerChannel(shell), options.lease, elevated?.program);
    session.formerPlaces = options.formerPlaces;
    session.startHeartbeat();
    void session.channel.closed.then(() => connection.close());
    const isRoot = (elevated !== undefined || connection.user === 'root') && !options.onOperatorMachine;
    const opened = session.channel.request(requests.open(options, isRoot, elevated?.loginHome));
    const [facts, locked, observed] = await Promise.all([
      opened,
      lock ? session.requestLock() : undefined,
      session.channel.request(requests.observe()),
    ]);
    session.readFacts(facts);
    if (locked) session.readLock(locked);
    if (!session.readObservation(observed, undefined)) await session.observe();
    return session;
  }

  get isOpen(): boolean {
    return this.channel.isOpen;
  }

  stored<Kind extends JobRecord = InstallRecord>(place: string): Stored<Kind> | undefined {
    return this.observation.stored.get(place) as Stored<Kind> | undefined;
  }

  /** The name of a place's folder. It is another only for a renamed package that has not been moved. */
  folderOf(place: string): string {
    return this.unmoved.get(place) ?? place;
  }

  /** Gives the folder of a renamed package its new name. */
  async move(place: string): Promise<void> {
    if (!this.unmoved.has(place)) return;
    await this.change(requests.movePlace(this.folderOf(place), place));
    this.unmoved.delete(place);
  }

  /** Reads the records again: all of them, or only those of one place. */
  async observe(place?: string): Promise<void> {
    const newer = new Map<string, Stored<JobRecord>>();
    this.finishedWhileObserving.add(newer);
    try {
      for (let attempt = 1; ; attempt++) {
        const reply = await this.channel.request(requests.observe(place && this.folderOf(place)));
        if (this.readObservation(reply, place)) break;
        if (attempt === MOST_READS) throw this.unreadable();
      }
      for (const [finished, stored] of newer) this.observation.stored.set(finished, stored);
    } finally {
      this.finishedWhileObserving.delete(newer);
    }
  }

  /** Notes what a finished job has left, which saves asking the server. */
  remember(place: string, stored: Stored<JobRecord>): void {
    for (const view of [this.observation.stored, ...this.finishedWhileObserving]) view.set(place, stored);
  }

  /** Tries once to take the lock, and reads the records again. */
  async lock(): Promise<void> {
    const [locked] = await Promise.all([this.requestLock(), this.observe()]);
    this.readLock(locked);
  }

  async unlock(): Promise<void> {
    if (!this.isLocked) return;
    this.isLocked = false;
    await this.channel.request(requests.unlock());
  }

  /** Waits for the scripts that an earlier session left running. An interruption stops them. */
  async awaitWorkers(signal: AbortSignal, meanwhile?: (session: Session) => Promise<void>): Promise<void> {
    if (this.observation.workers.length === 0) return;
    const haveEnded = async (): Promise<boolean> => {
      await this.observe();
      await meanwhile?.(this);
      return this.observation.workers.length === 0;
    };
    try {
      await poll(haveEnded, { ...WORKER_POLL, signal });
    } catch (error) {
      if (!signal.aborted) throw error;
      await this.channel.request(requests.stopEarlierWorkers());
      await poll(haveEnded, WORKER_POLL);
    }
    await this.channel.request(requests.removeLeftoverJobs());
    signal.throwIfAborted();
  }

  /** Runs any shell command as the runner's user. The reply has its standard output and error together. */
  run(command: string): Promise<Reply> {
    return this.channel.request(command);
  }

  /** A small file below a place. Undefined if it cannot be read. */
  async readFile(place: string, ...path: string[]): Promise<Buffer | undefined> {
    const { status, bytes } = await this.channel.request(requests.readFile(pathIn(this.folderOf(place), ...path)));
    return status === 0 ? bytes : undefined;
  }

  /** Streams the whole log of a place, unmasked. */
  readLog(place: string, sink: (bytes: Buffer) => void, signal: AbortSignal): Promise<void> {
    return new Cursor(pathIn(this.folderOf(place), 'log'), sink).drain(this.channel, signal);
  }

  /** Runs a command that changes the state folder, if the lock is still ours. */
  async change(command: string): Promise<void> {
    requireWritten(await this.channel.requestLocked(requests.orExplainFailure(command)));
  }

  async amend(place: string, patch: Partial<InstallRecord>): Promise<void> {
    await this.change(requests.amendRecord(this.folderOf(place), patch));
    Object.assign(this.stored(place)?.record ?? {}, patch);
  }

  async saveRoster(place: string, roster: Roster): Promise<void> {
    await this.change(requests.saveRoster(this.folderOf(place), roster));
    Object.assign(this.stored(place) ?? {}, { roster });
  }

  /** Removes an install's place, with its record. */
  async forget(place: string): Promise<void> {
    await this.change(requests.removeInstall(this.folderOf(place)));
    this.observation.stored.delete(place);
  }

  /** Releases the lock and waits for that before it closes, so that the next command finds the lock free. */
  async close(): Promise<void> {
    await this.unlock().catch(() => undefined);
    this.channel.fail(connectionLost());
  }

  private requestLock(): Promise<Reply> {
    const { milliseconds, runId, holder } = this.lease;
    return this.channel.request(requests.lock(milliseconds, runId, holder));
  }

  private readLock(reply: Reply): void {
    this.blockedBy = reply.status === LOCK_HELD ? reply.bytes.toString() : undefined;
    if (this.blockedBy === undefined) requireWritten(reply);
    this.isLocked = reply.status === 0;
  }

  private readFacts({ status, bytes }: Reply): void {
    const text = bytes.toString();
    if (status !== 0)
      throw new ProvisioningError('state_unreadable', text.trim(), { hint: 'Check sudo and state_dir.' });
    const fact = (name: string): string | undefined => new RegExp(`^${name} (.*)$`, 'm').exec(text)?.[1];
    this.boot = fact('boot') ?? '';
    this.folders = { home: fact('home') ?? '', runs: fact('runs') ?? '' };
    const os = (key: string): string => new RegExp(`^os ${key}=["']?([\\w. -]*)`, 'm').exec(text)?.[1]?.trim() ?? '';
    this.os = { id: os('ID') || 'linux', version: os('VERSION_ID'), like: os('ID_LIKE').match(/\S+/g) ?? [] };
    if (fact('booting')) throw new ProvisioningError('not_ready', 'cloud-init is still running', { transient: true });
    const lacking = fact('lacks');
    if (lacking) {
      const hint = 'Its system has not set up the private network. Look at it with `provisioning server ssh`.';
      throw new ProvisioningError('not_ready', `its private address ${lacking} is not up`, { transient: true, hint });
    }
    const elsewhere = fact('elsewhere');
    if (elsewhere === undefined) return;
    throw new ProvisioningError('records_elsewhere', `its records are in ${elsewhere}, not in ${this.folders.home}`, {
      hint: 'They were written with another user or sudo setting. Go back to that, move the folder, or set state_dir.',
    });
  }

  /** Returns false if the files changed while they were read. */
  private readObservation({ status, bytes }: Reply, place: string | undefined): boolean {
    if (status !== 0) throw this.unreadable();
    const seen = parseObservation(bytes.toString(), this.folders.home);
    if (!seen) return false;
    if (place === undefined) this.unmoved.clear();
    for (const [current, former] of this.formerPlaces ?? []) {
      const stored = seen.stored.get(former);
      if (!stored || seen.stored.has(current) || (place ?? current) !== current) continue;
      seen.stored.delete(former);
      seen.stored.set(current, stored);
      this.unmoved.set(current, former);
    }
    if (place === undefined) {
      this.observation = seen;
      return true;
    }
    const stored = seen.stored.get(place);
    if (stored) this.observation.stored.set(place, stored);
    else this.observation.stored.delete(place);
    return true;
  }

  private unreadable(): ProvisioningError {
    return new ProvisioningError('state_unreadable', `cannot read the records in ${this.folders.home}`);
  }

  /** Renews the lease, and gives the connection up once it has been silent for as long as a lease lasts. */
  private startHeartbeat(): void {
    let chunksAtLastBeat = 0;
    let silentBeats = 0;
    let isWaiting = false;
    const onReply = ({ status }: Reply): void => {
      isWaiting = false;
      if (status !== 0) this.channel.loseLease();
    };
    const timer = setInterval(() => {
      const wasSilent = isWaiting && chunksAtLastBeat === this.channel.chunksReceived;
      silentBeats = wasSilent ? silentBeats + 1 : 0;
      chunksAtLastBeat = this.channel.chunksReceived;
      if (silentBeats >= BEATS_PER_LEASE) return this.channel.fail(connectionLost('the server went silent'));
      if (isWaiting) return;
      isWaiting = true;
      this.channel.request(requests.heartbeat(this.queue.runningWorkers())).then(onReply, () => undefined);
    }, this.lease.milliseconds / BEATS_PER_LEASE);
    void this.channel.closed.then(() => {
      clearInterval(timer);
      this.isLocked = false;
    });
  }
}
