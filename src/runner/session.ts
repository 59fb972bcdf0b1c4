import { setTimeout as sleep } from 'node:timers/promises';
import { ProvisioningError } from '../errors/error.js';
import type { Connection } from '../ssh/types.js';
import { quote } from '../text/shell.js';
import { connectionLost, LOCK_HELD, RunnerChannel, type Reply } from './channel.js';
import { elevate, type Elevation } from './elevate.js';
import { parseObservation, type Observation } from './observation.js';
import { pathIn } from './place.js';
import { JobQueue } from './queue.js';
import type { InstallRecord, Journal, Roster, Stored } from './record.js';
import { requireWritten } from './staging.js';

export interface SessionOptions {
  infraName: string;
  hostname: string;
  stateDir: string | undefined;
  elevation: Elevation | undefined;
  /** A server that is the operator's own machine has no cloud-init of its own, and keeps its records at home. */
  onOperatorMachine: boolean;
  lease: Lease;
}

export interface Lease {
  /** The same for all of a run's connections, so that a run can take over from its own broken one. */
  runId: string;
  holder: string;
  milliseconds: number;
}

const ROOT_STATE = '/var/lib/provisioning';
const USER_STATE = '.local/state/provisioning';
const BEATS_PER_LEASE = 6;
const MOST_READS = 20;

/** One connection to a server, with its runner, its view of the records, and perhaps the lock. */
export class Session {
  readonly queue: JobQueue;
  boot = '';
  folders = { home: '', runs: '' };
  observation: Observation = { stored: new Map(), workers: [] };
  isLocked = false;
  /** Who had the lock when it was last asked for. */
  blockedBy: string | undefined;
  /** Events and replies travel apart, so a reply can be older than an event that came before it. */
  private readonly finishedWhileObserving = new Set<Map<string, Stored<Journal>>>();

  private constructor(
    readonly connection: Connection,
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
    const session = new Session(connection, new RunnerChannel(shell), options.lease, elevated?.program);
    session.beat();
    const isRoot = (elevated !== undefined || connection.user === 'root') && !options.onOperatorMachine;
    const opened = session.channel.request(openCommand(options, isRoot, elevated?.loginHome));
    const [facts, locked, observed] = await Promise.all([
      opened,
      lock ? session.requestLock() : undefined,
      session.channel.request('p_observe'),
    ]);
    session.readFacts(facts);
    if (locked) session.readLock(locked);
    if (!session.readObservation(observed, undefined)) await session.observe();
    return session;
  }

  get isOpen(): boolean {
    return this.channel.isOpen;
  }

  stored<Kind extends Journal = InstallRecord>(place: string): Stored<Kind> | undefined {
    return this.observation.stored.get(place) as Stored<Kind> | undefined;
  }

  /** Reads the records again: all of them, or only those of one place. */
  async observe(place?: string): Promise<void> {
    const command = place === undefined ? 'p_observe' : `p_observe ${pathIn(place)}`;
    const newer = new Map<string, Stored<Journal>>();
    this.finishedWhileObserving.add(newer);
    try {
      for (let attempt = 1; !this.readObservation(await this.channel.request(command), place); attempt++) {
        if (attempt === MOST_READS) throw this.unreadable();
      }
      for (const [finished, stored] of newer) this.observation.stored.set(finished, stored);
    } finally {
      this.finishedWhileObserving.delete(newer);
    }
  }

  /** Notes what a finished job has left, which saves asking the server. */
  remember(place: string, stored: Stored<Journal>): void {
    for (const view of [this.observation.stored, ...this.finishedWhileObserving]) view.set(place, stored);
  }

  /** Asks once, and observes again. */
  async lock(): Promise<void> {
    const [locked] = await Promise.all([this.requestLock(), this.observe()]);
    this.readLock(locked);
  }

  async unlock(): Promise<void> {
    if (!this.isLocked) return;
    this.isLocked = false;
    await this.channel.request('p_unlock');
  }

  /** Waits for the scripts that an earlier session left running. An interruption stops them. */
  async awaitWorkers(signal: AbortSignal, meanwhile?: (session: Session) => Promise<void>): Promise<void> {
    if (this.observation.workers.length === 0) return;
    let isStopping = false;
    for (let pause = 50; this.observation.workers.length > 0; pause = Math.min(pause * 2, 1000)) {
      await sleep(pause, undefined, { signal: isStopping ? undefined : signal }).catch(async () => {
        [isStopping, pause] = [true, 25];
        await this.channel.request('p_stop_workers');
      });
      await this.observe();
      await meanwhile?.(this);
    }
    await this.channel.request('p_owns && p_sweep');
    signal.throwIfAborted();
  }

  /** Runs a command that changes the state folder, if the lock is still ours. */
  async change(command: string): Promise<void> {
    requireWritten(await this.channel.requestLocked(`${command} || p_space`));
  }

  async amend(place: string, patch: Partial<InstallRecord>): Promise<void> {
    await this.change(`p_append ${pathIn(place)} ${quote(JSON.stringify(patch))}`);
    Object.assign(this.stored(place)?.record ?? {}, patch);
  }

  async saveRoster(place: string, roster: Roster): Promise<void> {
    const [draft, file] = [pathIn(place, 'roster.new'), pathIn(place, 'roster')];
    await this.change(`printf '%s\\n' ${quote(JSON.stringify(roster))} >${draft} && mv -f ${draft} ${file}`);
    Object.assign(this.stored(place) ?? {}, { roster });
  }

  /** The record goes first, so that a removal which is cut short leaves no half of one. */
  async forget(place: string): Promise<void> {
    await this.change(`rm -f ${pathIn(place, 'record')} && rm -rf ${pathIn(place)} && { rmdir "$p_home" || true; }`);
    this.observation.stored.delete(place);
  }

  /** Lets the runner release the lock before the connection goes, so that the next command finds it free. */
  async close(): Promise<void> {
    const mustWait = this.isLocked && this.isOpen;
    this.isLocked = false;
    if (mustWait) await this.channel.request('p_unlock').catch(() => undefined);
    this.abandon();
  }

  abandon(): void {
    this.channel.fail(connectionLost());
  }

  private requestLock(): Promise<Reply> {
    const { milliseconds, runId, holder } = this.lease;
    return this.channel.request(`p_lock ${Math.ceil(milliseconds / 1000)} ${runId} ${quote(holder)}`);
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
    if (fact('booting')) throw new ProvisioningError('not_ready', 'cloud-init is still running', { transient: true });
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
  private beat(): void {
    let [heard, silentBeats, waiting] = [0, 0, false];
    const timer = setInterval(() => {
      silentBeats = waiting && heard === this.channel.heard ? silentBeats + 1 : 0;
      heard = this.channel.heard;
      if (silentBeats >= BEATS_PER_LEASE) return this.channel.fail(connectionLost('the server went silent'));
      if (waiting) return;
      waiting = true;
      this.channel.request([...this.queue.watchCommands(), '[ -z "$p_mine" ] || p_renew'].join('; ')).then(
        ({ status }) => {
          waiting = false;
          if (status !== 0) this.channel.loseLease();
        },
        () => undefined,
      );
    }, this.lease.milliseconds / BEATS_PER_LEASE);
    void this.channel.closed.then(() => {
      clearInterval(timer);
      this.isLocked = false;
      this.connection.close();
    });
  }
}

function openCommand(options: SessionOptions, isRoot: boolean, loginHome: string | undefined): string {
  const { stateDir, infraName, hostname, onOperatorMachine } = options;
  const chosen = (stateDir ?? (isRoot ? ROOT_STATE : `~/${USER_STATE}`)).replace(/(.)\/+$/, '$1');
  const folder = chosen.startsWith('~') ? `"$HOME"${quote(chosen.slice(1) || '/.')}` : quote(chosen);
  const other = isRoot ? `${loginHome === undefined ? '"$HOME"' : quote(loginHome)}/${USER_STATE}` : ROOT_STATE;
  return [
    `p_open ${folder} ${infraName} ${hostname}`,
    ...(onOperatorMachine || stateDir !== undefined ? [] : [`p_elsewhere ${other}/${infraName}/${hostname}`]),
    ...(onOperatorMachine ? [] : ['p_cloud_init']),
  ].join(' && ');
}
