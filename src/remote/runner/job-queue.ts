import { hasCode } from '../../base/errors/error.js';
import { onAbort } from '../ssh/waiting.js';
import type { RunnerChannel } from './channel.js';
import * as requests from './requests.js';
import { stagingCommand, type Delivery } from './staging.js';
import { requireWritten } from './transfer.js';

export interface Submission extends requests.JobRequest {
  /** Files to send in the same request. */
  inlineFiles?: Delivery;
  /** False for a job that only reads, and needs no lock. */
  locked: boolean;
  /** Called as each script or check starts. */
  onRun(key: string): void;
}

/**
 * `stopped`: it ended early, and its record says why. `dropped`: it never started, since the job before it did
 * not finish. `lost`: the connection or the worker went away.
 */
export interface JobEnd {
  outcome: 'finished' | 'stopped' | 'unwritable' | 'dropped' | 'lost';
  /** Whether its log has any text. */
  logged?: boolean;
}

export class QueuedJob {
  end: JobEnd | undefined;
  readonly ended: Promise<JobEnd>;
  reject: (error: unknown) => void = () => undefined;
  private resolve: (end: JobEnd) => void = () => undefined;

  constructor(
    readonly submission: Submission,
    readonly chain: Chain | undefined,
  ) {
    this.ended = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
  }

  /** Only the first end counts. */
  settle(end: JobEnd): void {
    this.end ??= end;
    this.resolve(this.end);
  }
}

/** Jobs that go to the server in one request, where one worker runs them in order. */
interface Chain {
  id: number;
  jobs: QueuedJob[];
  sent: boolean;
  cancelled: boolean;
  stopListening: (() => void)[];
  workerPid?: string;
}

/** Sends jobs that follow each other as one chain, which saves a round trip for each. */
export class JobQueue {
  private readonly chains = new Map<number, Chain>();
  private lastId = 0;

  constructor(private readonly channel: RunnerChannel) {
    channel.onEvent = (words) => this.onEvent(words);
    void channel.closed.then(() => {
      for (const chain of this.chains.values()) this.close(chain, 'lost');
    });
  }

  /** With `behind`, the job starts only if that one finishes. It is dropped if it is too late to join that one's chain. */
  add(submission: Submission, behind: QueuedJob | undefined, signal: AbortSignal): QueuedJob {
    const mustFollow = behind !== undefined && behind.end?.outcome !== 'finished';
    const chain = mustFollow ? this.chainToExtend(behind) : this.open();
    const job = new QueuedJob(submission, chain);
    if (!chain) {
      job.settle({ outcome: 'dropped' });
      return job;
    }
    chain.jobs.push(job);
    chain.stopListening.push(onAbort(signal, () => this.cancel(chain)));
    return job;
  }

  runningWorkers(): { chain: number; pid: string }[] {
    return [...this.chains.values()].flatMap(({ id, workerPid }) => (workerPid ? { chain: id, pid: workerPid } : []));
  }

  /** The job's chain, if that belongs to this connection, has not been sent, and ends with this job. */
  private chainToExtend(job: QueuedJob): Chain | undefined {
    const { chain } = job;
    if (!chain || chain.sent || this.chains.get(chain.id) !== chain) return undefined;
    return chain.jobs.at(-1) === job ? chain : undefined;
  }

  /** Starts a chain. It is sent on the next turn of the event loop, so that more jobs can join it first. */
  private open(): Chain {
    const chain: Chain = { id: ++this.lastId, jobs: [], sent: false, cancelled: false, stopListening: [] };
    this.chains.set(chain.id, chain);
    setImmediate(() => {
      void this.send(chain);
    });
    return chain;
  }

  private async send(chain: Chain): Promise<void> {
    chain.sent = true;
    if (chain.cancelled) return this.close(chain, 'dropped');
    try {
      const jobs = chain.jobs.map((job) => job.submission);
      const deliveries = jobs.flatMap((job) => job.inlineFiles ?? []);
      const writeFiles = deliveries.length > 0 ? stagingCommand(deliveries) : undefined;
      const isLocked = jobs[0]?.locked ?? false;
      const command = requests.startWorker(chain.id, jobs, isLocked, writeFiles);
      const reply = await (isLocked ? this.channel.requestLocked(command) : this.channel.request(command));
      requireWritten(reply);
      chain.workerPid = /\d+$/.exec(reply.bytes.toString())?.[0];
      if (chain.cancelled) this.cancel(chain);
    } catch (error) {
      if (!hasCode(error, 'connection_lost')) chain.jobs[0]?.reject(error);
      this.close(chain, this.channel.isOpen ? 'dropped' : 'lost');
    }
  }

  private cancel(chain: Chain): void {
    chain.cancelled = true;
    if (!chain.workerPid || !this.chains.has(chain.id)) return;
    this.channel.request(requests.cancelWorker(chain.id, chain.workerPid)).catch(() => undefined);
    chain.workerPid = undefined;
  }

  /** The events are `run CHAIN.INDEX KEY`, `end CHAIN.INDEX OUTCOME [logged]` and `over CHAIN`. */
  private onEvent([type, number = '', detail = '', logged]: string[]): void {
    const [id = 0, index = 0] = number.split('.').map(Number);
    const chain = this.chains.get(id);
    if (!chain) return;
    if (type === 'run') {
      chain.jobs[index]?.submission.onRun(detail);
    } else if (type === 'end') {
      chain.jobs[index]?.settle({ outcome: detail as JobEnd['outcome'], logged: logged === 'logged' });
    } else if (type === 'over') {
      // If the first unfinished job has reported no end, the worker died while running it.
      chain.jobs.find((job) => job.end?.outcome !== 'finished')?.settle({ outcome: 'lost' });
      this.close(chain, 'dropped');
    }
  }

  /** Gives `outcome` to each job that has none yet. */
  private close(chain: Chain, outcome: JobEnd['outcome']): void {
    this.chains.delete(chain.id);
    for (const stop of chain.stopListening) stop();
    for (const job of chain.jobs) job.settle({ outcome });
  }
}
