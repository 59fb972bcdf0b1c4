import { setTimeout as sleep } from 'node:timers/promises';
import { ProvisioningError } from '../errors/error.js';
import { formatDuration } from '../text/duration.js';
import type { Machine, MachineSpec, Marks, Provider } from './provider.js';

const FIRST_POLL_MS = 50;
const LONGEST_POLL_MS = 2000;

/** The middleware around one provider account: one list for all servers, and waiting under a deadline. */
export class Account {
  private machines = new Map<string, Machine>();
  private nextList: Promise<void> | undefined;
  private lastList: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly provider: Provider,
    private readonly signal: AbortSignal,
  ) {}

  /** As of the last `refresh`. */
  machine(hostname: string): Machine | undefined {
    return this.machines.get(hostname);
  }

  all(): Machine[] {
    return [...this.machines.values()];
  }

  /** Callers that come while a list is under way share the next one, so that none sees an answer older than its call. */
  refresh(): Promise<void> {
    this.nextList ??= this.lastList.then(async () => {
      this.nextList = undefined;
      this.machines = new Map((await this.provider.list()).map((machine) => [machine.hostname, machine]));
    });
    this.lastList = this.nextList.catch(() => undefined);
    return this.nextList;
  }

  /** Makes a missing server or finishes a half-made one, and waits until it runs. */
  async create(spec: MachineSpec, timeoutMs: number): Promise<void> {
    await this.provider.create(spec, this.machine(spec.hostname));
    await this.waitFor(spec.hostname, 'running', timeoutMs);
  }

  async start(machine: Machine, timeoutMs: number): Promise<void> {
    await this.provider.start(machine);
    await this.waitFor(machine.hostname, 'running', timeoutMs);
  }

  async stop(machine: Machine, timeoutMs: number): Promise<void> {
    await this.provider.stop(machine);
    await this.waitFor(machine.hostname, 'stopped', timeoutMs);
  }

  async delete(machine: Machine, timeoutMs: number): Promise<void> {
    await this.provider.delete(machine);
    await this.waitFor(machine.hostname, 'missing', timeoutMs);
  }

  async mark(machine: Machine, changes: Marks): Promise<void> {
    const current = this.machine(machine.hostname) ?? machine;
    const marks = { ...current.marks, ...changes };
    await this.provider.mark(current, marks);
    current.marks = marks;
  }

  /** Removes what the servers shared, if none is left. */
  async release(): Promise<void> {
    if (this.machines.size === 0) await this.provider.release?.();
  }

  private async waitFor(hostname: string, wanted: Machine['state'] | 'missing', timeoutMs: number): Promise<void> {
    const deadline = Date.now() + timeoutMs;
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 2, LONGEST_POLL_MS)) {
      await this.refresh();
      const state = this.machine(hostname)?.state ?? 'missing';
      if (state === wanted) return;
      if (Date.now() >= deadline) {
        const message = `${hostname} is still ${state}, not ${wanted}, after ${formatDuration(timeoutMs)}`;
        throw new ProvisioningError('not_ready', message, { hint: 'running_timeout sets this deadline.' });
      }
      await sleep(pause, undefined, { signal: this.signal });
    }
  }
}
