import pLimit, { type LimitFunction } from 'p-limit';
import { ProvisioningError } from '../base/errors/error.js';
import { Memo } from '../base/memo.js';
import { poll } from '../base/retry.js';
import { formatDuration } from '../base/text/duration.js';
import { BalancerAccount } from './balancer-account.js';
import { tolerate } from './cloud/api-error.js';
import { systemClock, type Clock } from './clock.js';
import type {
  Difference,
  KeptVolume,
  Machine,
  MachineSpec,
  Marks,
  Price,
  Provider,
  Removal,
  ServerObjection,
} from './provider.js';

type State = Machine['state'] | 'missing';

const POLL_PAUSES = { firstMs: 50, longestMs: 2000 };

/** The middleware around one provider account: one list for all servers, and waiting under a deadline. */
export class Account {
  readonly balancers: BalancerAccount | undefined;
  readonly zones: Provider['zones'];
  private machines = new Map<string, Machine>();
  private nextList: Promise<void> | undefined;
  private readonly lists = pLimit(1);
  private readonly marking = new Memo<LimitFunction>();

  constructor(
    private readonly provider: Provider,
    private readonly signal: AbortSignal,
    private readonly clock: Clock = systemClock,
  ) {
    this.balancers = provider.balancers && new BalancerAccount(provider.balancers);
    this.zones = provider.zones;
  }

  /** As of the last `refresh`. */
  machine(hostname: string): Machine | undefined {
    return this.machines.get(hostname);
  }

  all(): Machine[] {
    return [...this.machines.values()];
  }

  /** Lists the machines. Calls made during a list share the next one, so that none gets an answer older than itself. */
  refresh(): Promise<void> {
    this.nextList ??= this.lists(async () => {
      this.nextList = undefined;
      this.machines = new Map((await this.provider.list()).map((machine) => [machine.hostname, machine]));
    });

    return this.nextList;
  }

  /** Makes a missing server, finishes a half-made one or sees one through a start or stop, and waits until it runs. */
  async create(spec: MachineSpec, timeoutMs: number): Promise<void> {
    if (this.machine(spec.hostname)?.unfinished === false) {
      await this.waitFor(spec.hostname, ['running', 'stopped', 'missing'], timeoutMs);
    }
    const found = this.machine(spec.hostname);
    if (found?.unfinished !== false) await this.provider.create(spec, found, timeoutMs);
    else if (found.state === 'stopped') await this.provider.start(found, timeoutMs);
    await this.waitFor(spec.hostname, ['running'], timeoutMs);
  }

  async start(machine: Machine, timeoutMs: number): Promise<void> {
    await this.provider.start(machine, timeoutMs);
    await this.waitFor(machine.hostname, ['running'], timeoutMs);
  }

  async stop(machine: Machine, timeoutMs: number): Promise<void> {
    await this.provider.stop(machine, timeoutMs);
    await this.waitFor(machine.hostname, ['stopped'], timeoutMs);
  }

  async delete(machine: Machine, timeoutMs: number, removal: Removal = {}): Promise<void> {
    await this.provider.delete(machine, timeoutMs, removal);
    await this.waitFor(machine.hostname, ['missing'], timeoutMs);
  }

  /** One at a time for each server, since each call replaces all of its marks. */
  mark(machine: Machine, changes: Marks): Promise<void> {
    const { hostname } = machine;
    const write = async (): Promise<void> => {
      // Another run may have replaced that key since the last list. Writing it back would lock everyone out.
      if (this.machine(hostname)?.marks.firstHostKey) await this.refresh();
      const current = this.machine(hostname) ?? machine;
      const marks = { ...current.marks, ...changes };
      await this.provider.mark(current, marks);
      current.marks = marks;
      // A refresh may have replaced the machine meanwhile.
      const latest = this.machine(hostname);
      if (latest) latest.marks = marks;
    };
    return this.marking.get(hostname, () => pLimit(1))(write);
  }

  /** Removes what the servers shared, if none is left, nor a balancer. */
  async release(removal: Removal = {}): Promise<void> {
    if (this.machines.size > 0) return;
    const balancers = await tolerate(this.balancers?.refresh() ?? Promise.resolve([]), 'denied');
    if (!balancers?.length) await this.provider.release?.(removal);
  }

  async checkCatalogue(specs: MachineSpec[]): Promise<ServerObjection[]> {
    return specs.length === 0 ? [] : ((await this.provider.checkCatalogue?.(specs)) ?? []);
  }

  async differences(spec: MachineSpec, machine: Machine): Promise<Difference[]> {
    return (await this.provider.differences?.(spec, machine)) ?? [];
  }

  /** Removes those of the differences that need no replacement. */
  async update(spec: MachineSpec, machine: Machine, differences: Difference[], timeoutMs: number): Promise<void> {
    const inPlace = differences.filter(({ needs }) => needs !== 'replacement');
    if (inPlace.length === 0) return;
    if (!this.provider.update) throw notSupported(`change ${inPlace.map(({ key }) => key).join(', ')} of`, spec);
    await this.provider.update(spec, machine, inPlace, timeoutMs);
    await this.waitFor(spec.hostname, ['running', 'stopped'], timeoutMs);
  }

  async price(spec: MachineSpec): Promise<Price | undefined> {
    return this.provider.price?.(spec);
  }

  async adopt(spec: MachineSpec, id: string): Promise<void> {
    if (!this.provider.adopt) throw notSupported('adopt', spec);
    await this.provider.adopt(spec, id);
    await this.refresh();
  }

  async rename(spec: MachineSpec, machine: Machine, timeoutMs: number): Promise<void> {
    if (!this.provider.rename) throw notSupported('rename a server to', spec);
    await this.provider.rename(spec, machine, timeoutMs);
    // A half-made server stays pending, until `create` finishes it under its new hostname.
    await this.waitFor(spec.hostname, ['running', 'stopped', machine.state], timeoutMs);
  }

  /** The volumes of this infra that no server uses. They are still paid for. */
  async keptVolumes(): Promise<KeptVolume[]> {
    return (await this.provider.keptVolumes?.()) ?? [];
  }

  async console(machine: Machine): Promise<string | undefined> {
    return this.provider.console?.(machine);
  }

  private async waitFor(hostname: string, wanted: State[], timeoutMs: number): Promise<void> {
    const state = (): State => this.machine(hostname)?.state ?? 'missing';
    const hasArrived = async (): Promise<boolean> => {
      await this.refresh();
      return wanted.includes(state());
    };
    if (await poll(hasArrived, { ...POLL_PAUSES, timeoutMs, clock: this.clock, signal: this.signal })) return;
    const message = `${hostname} is still ${state()}, not ${wanted[0]}, after ${formatDuration(timeoutMs)}`;
    throw new ProvisioningError('not_ready', message, { hint: 'running_timeout sets this deadline.' });
  }
}

function notSupported(verb: string, { hostname }: MachineSpec): ProvisioningError {
  return new ProvisioningError('not_supported', `The provider cannot ${verb} ${hostname}`);
}
