import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ProvisioningError } from '../errors/error.js';
import type { StepContext } from '../graph/step.js';
import { Cursor } from '../runner/download.js';
import { isJobPlace, pathIn } from '../runner/place.js';
import { Ticket, type Job, type JobEnd } from '../runner/queue.js';
import type { Journal, Script, Stored } from '../runner/record.js';
import type { Session } from '../runner/session.js';
import { deliver, diskFullIn, fitsOneRequest, requireWritten } from '../runner/staging.js';
import { quote } from '../text/shell.js';
import type { Host, Need } from './host.js';
import {
  checkCalls,
  failureOf,
  jobOpening,
  labelOf,
  scriptCalls,
  scriptKey,
  UNDECLARED_REBOOT,
  type Task,
} from './task.js';

/** Connections that may be lost in a row with no script starting. */
const MOST_SETBACKS = 20;
const LOG_POLL_MS = [150, 1000] as const;

export type Watcher = Pick<StepContext, 'signal' | 'progress' | 'output'>;

export interface Performance {
  host: Host;
  watcher: Watcher;
  /** Given for a task that may be queued behind the step before it, and have the next queued behind it. */
  lane?: Pick<StepContext, 'behind' | 'handOff' | 'caughtUp'>;
  /** Reboots the server, and returns once it is up again. */
  reboot?: (boot: string) => Promise<void>;
}

/**
 * Carries a task through to `done`. After every setback it reads the journal on the server and goes on from there,
 * so a script whose end was missed is never started again.
 */
export function perform<Kind extends Journal>(task: Task<Kind>, performance: Performance): Promise<Stored<Kind>> {
  return new Performer(task, performance).run() as Promise<Stored<Kind>>;
}

type Next = Stored<Journal> | 'again' | 'catch-up' | { reboot: string };

class Performer {
  private readonly log: Cursor;
  private retriesLeft: number;
  private setbacks = 0;
  private hasPaused = false;
  private hasBegun = false;
  private rebooted: string | undefined;

  constructor(
    private readonly task: Task,
    private readonly performance: Performance,
  ) {
    this.log = new Cursor(pathIn(task.place, 'log'), (bytes) => performance.watcher.output(bytes));
    this.retriesLeft = task.retries ?? 0;
  }

  async run(): Promise<Stored<Journal>> {
    const { host, watcher, lane } = this.performance;
    const need: Need = {
      lock: this.task.locked,
      patient: true,
      progress: (message) => watcher.progress(message),
      whileReattached: async (session) => {
        if (this.isOnServer(session) && !this.task.maskOutputs) await this.log.drain(session.channel, watcher.signal);
      },
    };
    for (;;) {
      const next = await host
        .use(need, (session) => this.advance(session))
        .catch((error: unknown): Next => {
          if (!hasCode(error, 'connection_lost') || ++this.setbacks > MOST_SETBACKS) throw error;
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
    return session.stored(this.task.place)?.record.attempt === this.task.journal.attempt;
  }

  private async advance(session: Session): Promise<Next> {
    const { task } = this;
    const stored = session.stored<Journal>(task.place);
    if (stored?.record.attempt !== task.journal.attempt) {
      if (this.hasBegun || stored?.record.attempt !== task.replaces)
        throw this.performance.host.overtakenAt(task.place);
      this.performance.host.expect(task.place, task.journal.attempt);
      return this.begin(session);
    }
    const { record } = stored;
    this.hasBegun = true;
    task.maskOutputs?.(stored.outputs);
    await this.log.drain(session.channel, this.performance.watcher.signal);
    this.performance.watcher.signal.throwIfAborted();
    if (record.state === 'done') return stored;
    if (record.running) {
      const message = `${labelOf(task, record.running)} ended without an exit status: the server rebooted, or it was killed`;
      throw new ProvisioningError('script_vanished', message, { hint: UNDECLARED_REBOOT });
    }
    if (record.failed) await this.beforeRetry(session, record.failed);
    if (record.reboot === session.boot && this.rebooted !== session.boot) return { reboot: session.boot };
    const scripts = this.remaining(record);
    const patch: Partial<Journal> = { failed: null, reboot: null };
    if (scripts.length === 0 && !this.hasPaused) {
      Object.assign(patch, await task.afterScripts?.(session, stored));
      this.hasPaused = true;
    }
    const calls = ['p_resume', `p_note ${quote(JSON.stringify(patch))}`, ...this.rest(scripts)];
    return this.submit(session, { calls }, { ...stored, record: { ...record, ...patch } });
  }

  private async begin(session: Session): Promise<Next> {
    const { task } = this;
    const { lane, watcher } = this.performance;
    const delivery = { ...task.home, files: task.files ?? [] };
    const delivered = !fitsOneRequest(delivery);
    if (delivered) {
      if (lane?.behind()) return 'catch-up';
      watcher.progress('sending files');
      await deliver(session.channel, delivery, watcher.signal, task.locked);
    }
    const begin = `p_begin ${quote(JSON.stringify(task.journal))} '${task.continues ? 'keep' : ''}'`;
    // What an attempt inherits, such as a reboot that is still due, is looked at before anything runs.
    const calls = [begin, ...(task.continues || task.journal.reboot ? ['p_end stopped'] : this.rest(task.scripts))];
    if (task.files) return this.submit(session, { calls, delivery, delivered }, undefined);
    requireWritten(await session.channel.request(`mkdir -p ${pathIn(task.place, 'fetch')} || p_space`));
    return this.submit(session, { calls }, undefined);
  }

  private remaining(record: Journal): Script[] {
    return this.task.scripts.filter((script) => !record[`ran:${scriptKey(script)}`]);
  }

  private rest(scripts: Script[]): string[] {
    const { task } = this;
    const pause = task.alwaysPauses ? ['p_end stopped'] : task.scripts.length > 0 ? ['p_pause_for_outputs'] : [];
    return [...scriptCalls(task, scripts), ...(this.hasPaused ? [] : pause), ...checkCalls(task), 'p_done'];
  }

  private async submit(
    session: Session,
    work: Pick<Job, 'calls' | 'delivery' | 'delivered'>,
    before: Stored<Journal> | undefined,
  ): Promise<Next> {
    const { task } = this;
    const { lane, watcher } = this.performance;
    let poll: NodeJS.Timeout | undefined;
    const follow = (pause: number): void => {
      poll = setTimeout(() => {
        const { offset } = this.log;
        const again = (): unknown =>
          !ticket.end && follow(offset < this.log.offset ? LOG_POLL_MS[0] : Math.min(pause * 2, LOG_POLL_MS[1]));
        this.log.drain(session.channel, watcher.signal).then(again, () => undefined);
      }, pause);
    };
    const onRun = (key: string): void => {
      [this.setbacks, this.rebooted] = [0, undefined];
      watcher.progress(`running ${labelOf(task, key)}`);
      if (!poll && !task.maskOutputs) follow(LOG_POLL_MS[0] * 2);
    };
    const behind = before ? undefined : lane?.behind();
    const ticket = session.queue.add(
      { ...work, opening: jobOpening(task), locked: task.locked, onRun },
      behind instanceof Ticket ? behind : undefined,
      watcher.signal,
    );
    if (!ticket.end && !before && !task.continues && !task.journal.reboot && !task.alwaysPauses && !task.maskOutputs)
      lane?.handOff(ticket);
    const end = await ticket.ended.finally(() => clearTimeout(poll));
    return this.conclude(session, end, before);
  }

  private async conclude(session: Session, end: JobEnd, before: Stored<Journal> | undefined): Promise<Next> {
    const { task } = this;
    if (end.outcome === 'dropped') return 'catch-up';
    if (end.outcome === 'finished') {
      const stored = before ?? { record: task.journal, outputs: '', roster: session.stored(task.place)?.roster };
      const done = { ...stored, record: { ...stored.record, state: 'done' as const, failed: null } };
      session.remember(task.place, done);
      if (end.logged) await this.log.drain(session.channel, this.performance.watcher.signal);
      return done;
    }
    if (end.outcome === 'unwritable') {
      const [space] = await Promise.all([session.channel.request('p_space'), session.observe(task.place)]);
      if (this.isOnServer(session)) {
        task.maskOutputs?.(session.stored(task.place)?.outputs ?? '');
        await this.log.drain(session.channel);
      }
      requireWritten(space);
    }
    if (++this.setbacks > MOST_SETBACKS)
      throw new ProvisioningError('runner_failed', 'the runner keeps stopping before its work');
    // A renewal first, in case it was a lease that had just run out which stopped the worker.
    await Promise.all([task.locked && session.change('true'), session.observe(task.place)]);
    // Also after an interruption, the rest of its log is worth having.
    return this.isOnServer(session) ? this.advance(session) : 'again';
  }

  private async beforeRetry(session: Session, failed: NonNullable<Journal['failed']>): Promise<void> {
    const failure = failureOf(this.task, failed);
    // A script that has filled the disk cannot even log that.
    const mayBeFull = failure.code === 'script_failed' && !isJobPlace(this.task.place);
    const full = mayBeFull && diskFullIn(await session.channel.request('p_space'));
    if (full) throw full.with({ message: `${failure.message}, and ${full.message}` });
    if (!hasCode(failure, 'script_failed', 'script_timeout') || this.retriesLeft-- <= 0) throw failure;
    const { watcher } = this.performance;
    const retry = (this.task.retries ?? 0) - this.retriesLeft;
    watcher.progress(`${failure.message}; retry ${retry} of ${this.task.retries}`);
    await sleep(Math.min(500 * 2 ** (retry - 1), 15_000), undefined, { signal: watcher.signal });
  }

  private async reboot(boot: string): Promise<void> {
    const { reboot, watcher } = this.performance;
    if (!reboot) throw new ProvisioningError('reboot_failed', 'this script cannot ask for a reboot');
    watcher.progress('rebooting');
    await reboot(boot);
    this.rebooted = boot;
  }
}
