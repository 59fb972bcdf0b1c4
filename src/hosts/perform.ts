import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ProvisioningError } from '../base/errors/error.js';
import type { StepContext } from '../engine/graph/step.js';
import { backoffMs } from '../base/retry.js';
import { Cursor } from '../remote/runner/download.js';
import { QueuedJob, type JobEnd } from '../remote/runner/job-queue.js';
import { isJobPlace, pathIn } from '../remote/runner/place.js';
import type { JobRecord, Script, Stored } from '../remote/runner/record.js';
import * as requests from '../remote/runner/requests.js';
import type { Session } from '../remote/runner/session.js';
import { deliver, fitsOneRequest, type Delivery } from '../remote/runner/staging.js';
import { diskFullIn, requireWritten } from '../remote/runner/transfer.js';
import type { Host, Need } from './host.js';
import {
  checkCalls,
  failureOf,
  labelOf,
  needsPipe,
  scriptCalls,
  scriptKey,
  UNDECLARED_REBOOT,
  type Task,
} from './task.js';

/** How often the connection or the worker may be lost in a row, with no script starting in between. */
const MOST_INTERRUPTIONS = 20;
const LOG_POLL = { firstMs: 150, longestMs: 1000 };
const SCRIPT_RETRY = { firstMs: 500, longestMs: 15_000 };

export type Watcher = Pick<StepContext, 'signal' | 'progress' | 'output'>;

export interface PerformOptions {
  host: Host;
  watcher: Watcher;
  /** With this, the job can go to the server in one chain with those of the steps before and after it. */
  lane?: Pick<StepContext, 'behind' | 'handOff' | 'caughtUp'>;
  /** Reboots the server, and returns once it is up again. */
  reboot?: (boot: string) => Promise<void>;
}

/**
 * Carries a task through to `done`. After every interruption it reads the record on the server and goes on from there,
 * so a script whose end was missed is never started again.
 */
export function perform<Kind extends JobRecord>(task: Task<Kind>, options: PerformOptions): Promise<Stored<Kind>> {
  return new Execution(task, options).run() as Promise<Stored<Kind>>;
}

/** The finished job, or what to do before going on. `catch-up` waits for the step before this one to end. */
type Next = Stored<JobRecord> | 'again' | 'catch-up' | { reboot: string };

class Execution {
  private readonly log: Cursor;
  private retriesLeft: number;
  private interruptions = 0;
  private hasPaused = false;
  private hasBegun = false;
  private rebooted: string | undefined;

  constructor(
    private readonly task: Task,
    private readonly options: PerformOptions,
  ) {
    this.log = new Cursor(pathIn(task.place, 'log'), (bytes) => options.watcher.output(bytes));
    this.retriesLeft = task.retries ?? 0;
  }

  async run(): Promise<Stored<JobRecord>> {
    const { host, watcher, lane } = this.options;
    const need: Need = {
      lock: this.task.locked,
      waits: true,
      progress: (message) => watcher.progress(message),
      whileReattached: async (session) => {
        if (this.isOnServer(session) && !this.task.maskOutputs) await this.log.drain(session.channel, watcher.signal);
      },
    };
    for (;;) {
      const next = await host
        .use(need, (session) => this.advance(session))
        .catch((error: unknown): Next => {
          if (!hasCode(error, 'connection_lost') || ++this.interruptions > MOST_INTERRUPTIONS) throw error;
          watcher.progress('the connection was lost; reconnecting');
          return 'again';
        });
      if (typeof next === 'object' && 'record' in next) return next;
      watcher.signal.throwIfAborted();
      if (next === 'catch-up') await lane?.caughtUp();
      else if (next !== 'again') await this.reboot(next.reboot);
    }
  }

  private isOnServer(session: Session): boolean {
    return session.stored(this.task.place)?.record.attempt === this.task.initial.attempt;
  }

  /** Reads from the record how far the job has come, and takes the next action. */
  private async advance(session: Session): Promise<Next> {
    const { task } = this;
    const stored = session.stored<JobRecord>(task.place);
    if (stored?.record.attempt !== task.initial.attempt) {
      if (this.hasBegun || stored?.record.attempt !== task.replaces)
        throw this.options.host.lock.overtakenAt(task.place);
      this.options.host.lock.expect(task.place, task.initial.attempt);
      return this.begin(session);
    }
    const { record } = stored;
    this.hasBegun = true;
    task.maskOutputs?.(stored.outputs);
    await this.log.drain(session.channel, this.options.watcher.signal);
    this.options.watcher.signal.throwIfAborted();
    if (record.state === 'done') return stored;
    if (record.running) {
      const message = `${labelOf(task, record.running)} ended without an exit status: the server rebooted, or it was killed`;
      throw new ProvisioningError('script_vanished', message, { hint: UNDECLARED_REBOOT });
    }
    if (record.failed) await this.beforeRetry(session, record.failed);
    if (record.reboot === session.boot && this.rebooted !== session.boot) return { reboot: session.boot };
    const scripts = this.remaining(record);
    const patch: Partial<JobRecord> = { failed: null, reboot: null };
    if (scripts.length === 0 && !this.hasPaused) {
      Object.assign(patch, await task.afterScripts?.(session, stored));
      this.hasPaused = true;
    }
    const calls = [...requests.resume(patch), ...this.callsFor(scripts)];
    return this.submit(session, calls, { before: { ...stored, record: { ...record, ...patch } } });
  }

  private async begin(session: Session): Promise<Next> {
    const { task } = this;
    const { lane, watcher } = this.options;
    const delivery = { ...task.home, files: task.files ?? [], uploads: task.uploads };
    const isInline = fitsOneRequest(delivery);
    if (!isInline) {
      if (lane?.behind()) return 'catch-up';
      watcher.progress('sending files');
      await deliver(session.channel, delivery, watcher.signal, task.locked);
    }
    if (!task.files) {
      const makeFolder = requests.makeFolder(pathIn(task.place, 'fetch'));
      requireWritten(await session.channel.request(requests.orExplainFailure(makeFolder)));
    }
    const rest = this.inheritsState() ? [requests.pause()] : this.callsFor(task.scripts);
    const calls = [requests.begin(task.initial, task.continues), ...rest];
    return this.submit(session, calls, { inlineFiles: task.files && isInline ? delivery : undefined });
  }

  /** Such a job pauses before its first script, so that `advance` sees what it inherits, such as a reboot that is due. */
  private inheritsState(): boolean {
    return Boolean(this.task.continues || this.task.initial.reboot);
  }

  private remaining(record: JobRecord): Script[] {
    return this.task.scripts.filter((script) => !record[`ran:${scriptKey(script)}`]);
  }

  /** The calls that run these scripts and finish the job. It pauses once before the checks, for `afterScripts`. */
  private callsFor(scripts: Script[]): string[] {
    const { task } = this;
    const calls = scriptCalls(task, scripts);
    if (!this.hasPaused) {
      if (task.alwaysPauses) calls.push(requests.pause());
      else if (task.scripts.length > 0) calls.push(requests.pauseIfOutputs());
    }
    return [...calls, ...checkCalls(task), requests.finish()];
  }

  /** Queues the calls, and waits for their end. `before` is the place's state, for a job that has begun already. */
  private async submit(
    session: Session,
    calls: string[],
    { before, inlineFiles }: { before?: Stored<JobRecord>; inlineFiles?: Delivery },
  ): Promise<Next> {
    const { task } = this;
    const { lane, watcher } = this.options;
    const isNew = before === undefined;
    let stopFollowing: (() => void) | undefined;
    const onRun = (key: string): void => {
      this.interruptions = 0;
      this.rebooted = undefined;
      watcher.progress(`running ${labelOf(task, key)}`);
      // A log that may hold secret outputs is shown only once those are known.
      if (!task.maskOutputs) stopFollowing ??= this.followLog(session);
    };
    const { place, exports = '', locked } = task;
    const home = { ...task.home, place: session.folderOf(task.home.place) };
    const ownsHome = isNew && task.files !== undefined;
    const behind = isNew ? lane?.behind() : undefined;
    const job = session.queue.add(
      { place, home, exports, isPiped: needsPipe(task), calls, ownsHome, inlineFiles, locked, onRun },
      behind instanceof QueuedJob ? behind : undefined,
      watcher.signal,
    );
    // Let the next step queue its job behind this one, unless this one is expected to pause.
    const willPause = this.inheritsState() || task.alwaysPauses || task.maskOutputs !== undefined;
    if (isNew && !job.end && !willPause) lane?.handOff(job);
    const end = await job.ended.finally(() => stopFollowing?.());
    return this.conclude(session, end, before);
  }

  /** Polls the log, less often while it is quiet. Returns a function that stops that. */
  private followLog(session: Session): () => void {
    let isStopped = false;
    let timer: NodeJS.Timeout;
    const schedule = (quietPolls: number): void => {
      const read = async (): Promise<void> => {
        const { offset } = this.log;
        await this.log.drain(session.channel, this.options.watcher.signal);
        if (!isStopped) schedule(this.log.offset > offset ? 0 : quietPolls + 1);
      };
      // A failed read ends the polling. The rest of the log is read when the job has ended.
      timer = setTimeout(() => void read().catch(() => undefined), backoffMs(quietPolls + 1, LOG_POLL));
    };
    // Start with a longer pause, since most scripts have ended by then.
    schedule(1);
    return () => {
      isStopped = true;
      clearTimeout(timer);
    };
  }

  private async conclude(session: Session, end: JobEnd, before: Stored<JobRecord> | undefined): Promise<Next> {
    const { task } = this;
    if (end.outcome === 'dropped') return 'catch-up';
    if (end.outcome === 'finished') {
      const stored = before ?? { record: task.initial, outputs: '', roster: session.stored(task.place)?.roster };
      const done = { ...stored, record: { ...stored.record, state: 'done' as const, failed: null } };
      session.remember(task.place, done);
      if (end.logged) await this.log.drain(session.channel, this.options.watcher.signal);
      return done;
    }
    if (end.outcome === 'unwritable') {
      const [space] = await Promise.all([session.channel.request(requests.checkSpace()), session.observe(task.place)]);
      if (this.isOnServer(session)) {
        task.maskOutputs?.(session.stored(task.place)?.outputs ?? '');
        await this.log.drain(session.channel);
      }
      requireWritten(space);
    }
    if (++this.interruptions > MOST_INTERRUPTIONS)
      throw new ProvisioningError('runner_failed', 'the runner keeps stopping before its work');
    // Renew the lease too, since the worker may have stopped because the lease had just run out.
    await Promise.all([task.locked && session.change('true'), session.observe(task.place)]);
    // Go on through `advance` even if the run was cancelled, since that shows the rest of the log.
    return this.isOnServer(session) ? this.advance(session) : 'again';
  }

  private async beforeRetry(session: Session, failed: NonNullable<JobRecord['failed']>): Promise<void> {
    const failure = failureOf(this.task, failed);
    // Check for a full disk, since a script that has filled it cannot log that.
    const mayBeFull = failure.code === 'script_failed' && !isJobPlace(this.task.place);
    const full = mayBeFull && diskFullIn(await session.channel.request(requests.checkSpace()));
    if (full) throw full.with({ message: `${failure.message}, and ${full.message}` });
    // Clearing the digest has the scripts run again next time, since only they can write a better list.
    if (failed.script.startsWith('watch/')) await session.amend(this.task.place, { digest: '' });
    if (!hasCode(failure, 'script_failed', 'script_timeout') || this.retriesLeft-- <= 0) throw failure;
    const { watcher } = this.options;
    const retry = (this.task.retries ?? 0) - this.retriesLeft;
    watcher.progress(`${failure.message}; retry ${retry} of ${this.task.retries}`);
    await sleep(backoffMs(retry, SCRIPT_RETRY), undefined, { signal: watcher.signal });
  }

  private async reboot(boot: string): Promise<void> {
    const { reboot, watcher } = this.options;
    if (!reboot) throw new ProvisioningError('reboot_failed', 'this script cannot ask for a reboot');
    await this.task.beforeReboot?.();
    watcher.progress('rebooting');
    await reboot(boot);
    this.rebooted = boot;
  }
}
