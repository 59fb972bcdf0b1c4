import { hasCode } from '../errors/error.js';
import type { RunnerChannel } from './channel.js';
import { pathIn } from './place.js';
import { requireWritten, stagingCommand, type Delivery } from './staging.js';

export interface Job {
  /** The arguments of `p_job` after its number, then the runner calls that make up the job. */
  opening: string;
  calls: string[];
  /** Its files. They are removed again if the job never begins. */
  delivery?: Delivery;
  /** True once they are on the server. Otherwise they travel with the batch. */
  delivered?: boolean;
  /** False for a job that only looks, and needs no lock. */
  locked: boolean;
  /** Called as each script or check starts. */
  onRun(key: string): void;
}

/**
 * `stopped`: it ended early, and its journal says why. `dropped`: it never started, since the job before it did
 * not finish. `lost`: the connection or the worker went away.
 */
export interface JobEnd {
  outcome: 'finished' | 'stopped' | 'unwritable' | 'dropped' | 'lost';
  logged?: boolean;
}

/** A job in the queue. Another can be put behind it. */
export class Ticket {
  end: JobEnd | undefined;
  readonly ended: Promise<JobEnd>;
  settle: (end: JobEnd) => void = () => undefined;
  reject: (error: unknown) => void = () => undefined;

  constructor(
    readonly job: Job,
    readonly batch: Batch | undefined,
  ) {
    this.ended = new Promise((resolve, reject) => {
      this.settle = (end) => resolve((this.end ??= end));
      this.reject = reject;
    });
  }
}

interface Batch {
  id: number;
  tickets: Ticket[];
  sent: boolean;
  cancelled: boolean;
  listeners: Map<AbortSignal, () => void>;
  worker?: string;
}

/** Sends the jobs that are ready together as one batch, which the server runs without hearing from us again. */
export class JobQueue {
  private readonly batches = new Map<number, Batch>();
  private lastId = 0;

  constructor(private readonly channel: RunnerChannel) {
    channel.onEvent = (words) => this.onEvent(words);
    void channel.closed.then(() => {
      for (const batch of this.batches.values()) this.close(batch, () => 'lost');
    });
  }

  get isBusy(): boolean {
    return this.batches.size > 0;
  }

  /** With `behind`, the job starts only if that one finishes. */
  add(job: Job, behind: Ticket | undefined, signal: AbortSignal): Ticket {
    const mustFollow = behind && behind.end?.outcome !== 'finished';
    const batch = mustFollow ? behind.batch : this.open();
    const canJoin =
      batch &&
      !batch.sent &&
      this.batches.get(batch.id) === batch &&
      batch.tickets.at(-1) === (mustFollow ? behind : undefined);
    const ticket = new Ticket(job, canJoin ? batch : undefined);
    if (!canJoin) {
      ticket.settle({ outcome: 'dropped' });
      return ticket;
    }
    batch.tickets.push(ticket);
    if (signal.aborted) this.cancel(batch);
    // Once per batch: adding a listener takes time in proportion to those that the signal has.
    if (!batch.listeners.has(signal)) {
      const cancel = (): void => this.cancel(batch);
      batch.listeners.set(signal, cancel);
      signal.addEventListener('abort', cancel);
    }
    return ticket;
  }

  /** Requests that notice a worker which was killed. */
  watchCommands(): string[] {
    return [...this.batches.values()].flatMap(({ id, worker }) => (worker ? [`p_watch ${id} ${worker}`] : []));
  }

  private open(): Batch {
    const batch: Batch = { id: ++this.lastId, tickets: [], sent: false, cancelled: false, listeners: new Map() };
    this.batches.set(batch.id, batch);
    setImmediate(() => void this.send(batch));
    return batch;
  }

  private async send(batch: Batch): Promise<void> {
    batch.sent = true;
    if (batch.cancelled) return this.close(batch, () => 'dropped');
    try {
      const command = batchCommand(batch);
      const isLocked = batch.tickets[0]?.job.locked;
      const reply = await (isLocked ? this.channel.requestLocked(command) : this.channel.request(command));
      requireWritten(reply);
      batch.worker = /\d+$/.exec(reply.bytes.toString())?.[0];
      if (batch.cancelled) this.cancel(batch);
    } catch (error) {
      if (!hasCode(error, 'connection_lost')) batch.tickets[0]?.reject(error);
      this.close(batch, () => (this.channel.isOpen ? 'dropped' : 'lost'));
    }
  }

  private cancel(batch: Batch): void {
    batch.cancelled = true;
    if (!batch.worker || !this.batches.has(batch.id)) return;
    this.channel.request(`p_cancel ${batch.id} ${batch.worker}`).catch(() => undefined);
    batch.worker = undefined;
  }

  private onEvent([type, number = '', detail = '', logged]: string[]): void {
    const [id, index] = number.split('.').map(Number);
    const batch = this.batches.get(id ?? 0);
    const ticket = batch?.tickets[index ?? 0];
    if (type === 'run') ticket?.job.onRun(detail);
    if (type === 'end') ticket?.settle({ outcome: detail as JobEnd['outcome'], logged: logged === 'logged' });
    if (type !== 'over' || !batch) return;
    // If no job ended early, the worker died in the middle of the first one that has no end.
    const current = batch.tickets.find((each) => each.end?.outcome !== 'finished');
    this.close(batch, (each) => (each === current ? 'lost' : 'dropped'));
  }

  private close(batch: Batch, outcomeOf: (ticket: Ticket) => JobEnd['outcome']): void {
    this.batches.delete(batch.id);
    for (const [signal, listener] of batch.listeners) signal.removeEventListener('abort', listener);
    for (const ticket of batch.tickets) ticket.settle({ outcome: outcomeOf(ticket) });
  }
}

function batchCommand({ id, tickets }: Batch): string {
  const jobs = tickets.map((ticket) => ticket.job);
  const deliveries = jobs.flatMap(({ delivery, delivered }) => (delivery && !delivered ? [delivery] : []));
  const calls = jobs.flatMap((job, index) => [`p_job ${id}.${index} ${job.opening}`, ...job.calls]);
  const folders = jobs.map(({ delivery }) => (delivery ? pathIn(delivery.place, delivery.folder) : "''"));
  const work = `p_work ${id} '${jobs[0]?.locked ? 'locked' : ''}'; ${calls.join(' &&\n')}; p_over ${folders.join(' ')}`;
  const start = `{ { ${work}; } </dev/null >/dev/null 2>&1 & printf %s $!; }`;
  return deliveries.length === 0 ? start : `{ ${stagingCommand(deliveries)}; } && ${start}`;
}
