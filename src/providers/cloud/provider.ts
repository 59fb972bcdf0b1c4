import { messageOf, ProvisioningError } from '../../base/errors/error.js';
import type * as Api from '../provider.js';
import { ApiError, unlessMissing } from './api-error.js';
import { SharedBalancers } from './balancers.js';
import { Changes, nameOf, type CloudChange } from './changes.js';
import { isUnknown, withoutUnknown } from './check.js';
import type { CloudServer, Connect } from './cloud.js';
import { Creation } from './creation.js';
import { hostnameOf, Inventory, isHalfMade } from './inventory.js';
import { Job, type CloudPower, type Tools } from './job.js';
import { LABEL, marksOf, Owner, withMarks } from './labels.js';
import { Waiter } from './waiter.js';
import { Placement } from './placement.js';
import { Preflight } from './preflight.js';
import { Renaming } from './renaming.js';
import { SharedResources } from './shared.js';

const DEFAULT_TIMEOUT_MS = 300_000;

/** The provider that all clouds share. `connect` supplies the API calls of one cloud. */
export class CloudProvider implements Api.Provider {
  readonly balancers: Api.Provider['balancers'];
  readonly zones: Api.Provider['zones'];
  private readonly tools: Tools;
  private readonly preflight: Preflight;

  constructor(given: Api.ProviderContext, connect: Connect) {
    const owner = new Owner(given.infraName, given.accountName);
    const waiter = new Waiter(given.signal, given.clock);
    const context = { ...given, owner, waiter, shared: new SharedResources(owner, waiter, given.operator) };
    const cloud = connect(context);
    const inventory = new Inventory(cloud, context);
    const changes = new Changes(cloud, context, inventory);
    const placement = new Placement(cloud, context, inventory);
    this.tools = { cloud, context, inventory, changes, placement };
    this.balancers = cloud.balancers && new SharedBalancers(cloud.balancers, context);
    this.zones = cloud.zones;
    this.preflight = new Preflight(this.tools, connect);
  }

  list(): Promise<Api.Machine[]> {
    return this.tools.inventory.machines();
  }

  async create(spec: Api.MachineSpec, halfMade?: Api.Machine, timeoutMs?: number): Promise<void> {
    const job = this.job(spec, timeoutMs);
    const server = this.lastSeen(halfMade);
    if (server?.labels[LABEL.pending] === 'restart') return this.change(job, spec, server.id, 'running', () => true);
    const [objection] = await this.preflight.strandedVolumes(spec);
    if (objection) throw new ProvisioningError('volume_elsewhere', objection.message, { hint: objection.hint });
    const creation = new Creation(job, spec);
    await job.run(() => creation.next());
  }

  start(machine: Api.Machine, timeoutMs?: number): Promise<void> {
    return this.switch(machine, 'running', timeoutMs);
  }

  stop(machine: Api.Machine, timeoutMs?: number): Promise<void> {
    return this.switch(machine, 'stopped', timeoutMs);
  }

  async delete(machine: Api.Machine, timeoutMs?: number, { deleteVolumes }: Api.Removal = {}): Promise<void> {
    const { cloud, context, inventory } = this.tools;
    const job = this.job(machine, timeoutMs);
    await job.run(async () => {
      // Half-made twins go first, so that a killed run still finds the server that it was asked to delete.
      const twins = await inventory.named(machine.hostname);
      if (twins.length > 1) return job.removal(twins.findLast(({ id }) => id !== machine.id)!);
      // A list of several pages can skip a server while others are deleted.
      const server = twins[0] ?? (await cloud.findServer(machine.id));
      if (!server || !context.owner.owns(server.labels)) return undefined;
      if (server.id !== machine.id && !server.labels[LABEL.pending]) {
        throw new ProvisioningError('server_changed', `Another run has made ${machine.hostname} anew, so it stays`);
      }
      return job.removal(server, deleteVolumes);
    });
  }

  async mark(machine: Api.Machine, marks: Api.Marks): Promise<void> {
    const server = (await this.tools.inventory.recent()).find(({ id }) => id === machine.id);
    if (!server) throw new ProvisioningError('server_missing', `${machine.hostname} (${machine.id}) no longer exists`);
    await this.tools.inventory.setLabels(server, withMarks(server.labels, marks));
  }

  async release({ deleteVolumes }: Api.Removal = {}): Promise<void> {
    const { cloud, context, inventory } = this.tools;
    if ((await inventory.servers()).length > 0) return;
    context.shared.memo.clear();
    if (deleteVolumes) {
      for (const { id, serverId } of await inventory.volumes()) {
        if (serverId) context.operator.warn(`The volume ${id} is kept, because the server ${serverId} uses it`);
        else await unlessMissing(cloud.volumes.remove(id));
      }
    }
    const { groups } = cloud;
    if (groups) await context.shared.sweep('placement group', await groups.list(), (group) => groups.remove(group));
    await cloud.firewall?.release?.();
    await cloud.networks.release();
    await cloud.releaseKeys?.();
  }

  async checkCatalogue(specs: Api.MachineSpec[]): Promise<Api.ServerObjection[]> {
    const each = specs.map(async (spec) => {
      const objections = await this.preflight.objections(known(spec));
      return objections.map(({ key, message, hint }) => ({ hostname: spec.hostname, key, message, hint }));
    });
    return (await Promise.all(each)).flat();
  }

  async differences(spec: Api.MachineSpec, machine: Api.Machine): Promise<Api.Difference[]> {
    const server = this.lastSeen(machine);
    if (!server) return [];
    for (const notice of server.notices ?? []) this.tools.context.operator.warn(notice);
    const changes = await this.tools.changes.of(known(spec), server);
    // Check the new plan now, so that `plan` foresees a refusal and `apply` refuses before it changes anything.
    if (changes.some(isResize)) await this.preflight.expectResizable(known(spec), server);
    return changes.map(({ key, from, to, needs }) => ({ key, from, to, needs }));
  }

  async update(spec: Api.MachineSpec, machine: Api.Machine, asked: Api.Difference[], timeoutMs: number): Promise<void> {
    const mayRestart = asked.some(({ needs }) => needs === 'restart');
    const isAsked = ({ key, needs }: CloudChange): boolean =>
      asked.some((difference) => difference.key === key) && (mayRestart || needs === 'nothing');
    // Check the new plan again, since a server may have waited long for its turn to restart.
    const server = this.lastSeen(machine);
    if (server && asked.some(isResize)) await this.preflight.expectResizable(known(spec), server);
    const power = machine.state === 'stopped' ? 'stopped' : 'running';
    await this.change(this.job(machine, timeoutMs), spec, machine.id, power, isAsked);
  }

  async price(spec: Api.MachineSpec): Promise<Api.Price | undefined> {
    const keys = ['zone', 'plan', 'storages', 'root_size_gb', 'public_ip'];
    const price = keys.some((key) => isUnknown(spec.unknown, key))
      ? undefined
      : await this.tools.cloud.catalogue.price?.(spec);
    return price && { ...price, monthly: Math.round(price.monthly * 100) / 100 };
  }

  async adopt({ hostname, marks }: Api.MachineSpec, id: string): Promise<void> {
    const { cloud, context, inventory } = this.tools;
    const server = /^\w[\w.-]*$/.test(id) ? await cloud.findServer(id) : undefined;
    if (!server)
      throw new ProvisioningError('server_missing', `The account ${context.accountName} has no server ${id}`);
    const { [LABEL.infra]: infra = context.owner.infra, [LABEL.host]: host = hostname } = server.labels;
    if (infra !== context.owner.infra || host !== hostname) {
      throw new ProvisioningError('server_owned', `The server ${id} is ${host} of the infra ${infra}`, {
        hint: 'To take it over, first take its provisioning labels off at the provider.',
      });
    }
    const rival = (await inventory.named(hostname)).find((each) => each.id !== server.id);
    if (rival) throw new ProvisioningError('duplicate_server', `${hostname} exists already, as the server ${rival.id}`);
    const labels = { ...server.labels, ...context.owner.labels({ [LABEL.host]: hostname }) };
    const kept = marksOf(server.labels);
    await inventory.setLabels(server, withMarks(labels, { ...kept, ...marks, protect: marks.protect || kept.protect }));
  }

  async rename({ hostname }: Api.MachineSpec, machine: Api.Machine, timeoutMs: number): Promise<void> {
    const job = this.job(machine, timeoutMs);
    const renaming = new Renaming(job, machine.id, hostname);
    await job.run(() => renaming.next());
  }

  async keptVolumes(): Promise<Api.KeptVolume[]> {
    return (await this.tools.inventory.volumes())
      .filter(({ serverId }) => !serverId)
      .map((volume) => ({ name: nameOf(volume), hostname: hostnameOf(volume), sizeGb: volume.sizeGb, id: volume.id }));
  }

  async console(machine: Api.Machine): Promise<string | undefined> {
    const server = this.lastSeen(machine);
    return server && this.tools.cloud.console?.(server);
  }

  private lastSeen(machine: Api.Machine | undefined): CloudServer | undefined {
    return this.tools.inventory.known().find(({ id }) => id === machine?.id);
  }

  private job({ hostname }: { hostname: string }, timeoutMs = DEFAULT_TIMEOUT_MS): Job {
    return new Job(this.tools, hostname, timeoutMs);
  }

  private switch(machine: Api.Machine, power: CloudPower, timeoutMs: number | undefined): Promise<void> {
    const job = this.job(machine, timeoutMs);
    return job.runOn(machine.id, (server) => {
      if (!isHalfMade(server)) return job.power(server, power) ?? job.setPending(server, undefined);
      const hint = '`server create` finishes it, and `server delete` removes it.';
      throw new ProvisioningError('half_made', `${machine.hostname} is only half made`, { hint });
    });
  }

  private async change(
    job: Job,
    spec: Api.MachineSpec,
    id: string,
    power: CloudPower,
    isAsked: (change: CloudChange) => boolean,
  ): Promise<void> {
    const { changes, context } = this.tools;
    try {
      await job.runOn(id, async (server) => {
        const left = (await changes.of(spec, server)).filter(isAsked);
        return job.change(server, left, power) ?? job.setPending(server, undefined);
      });
    } catch (error) {
      // Put the server back in its power state, so that a sold-out plan does not leave it down.
      if (error instanceof ApiError && !error.transient) {
        await job
          .runOn(id, (server) => job.power(server, power) ?? job.setPending(server, undefined))
          .catch((failure) => context.operator.warn(`${job.hostname} may still be stopped: ${messageOf(failure)}`));
      }
      throw error;
    }
  }
}

const isResize = ({ key, needs }: Api.Difference): boolean => key === 'plan' && needs === 'restart';

const known = (spec: Api.MachineSpec): Api.MachineSpec => withoutUnknown(spec, spec.unknown);
