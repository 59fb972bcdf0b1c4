import { randomUUID } from 'node:crypto';
import type { Difference, MachineSpec } from '../provider.js';
import { ApiError } from './api-error.js';
import { isUnknown } from './check.js';
import type { Cloud, CloudContext, CloudServer, CloudVolume, Started } from './cloud.js';
import type { Move } from './converge.js';
import { belongsTo, hostnameOf, type Inventory } from './inventory.js';
import { LABEL } from './labels.js';
import { describeRules, wantedRules } from './rules.js';

/** A difference, with the next move towards removing it. One that needs a replacement has none. */
export interface CloudChange extends Difference {
  move?: Move;
}

type Storage = NonNullable<MachineSpec['storages']>[number];

/** Compares a server with its settings. Creating, planning and updating all go by this. */
export class Changes {
  private readonly warned = new Set<string>();

  constructor(
    private readonly cloud: Cloud,
    private readonly context: CloudContext,
    private readonly inventory: Inventory,
  ) {}

  async of(spec: MachineSpec, server: CloudServer): Promise<CloudChange[]> {
    const known = (key: string): boolean => !isUnknown(spec.unknown, key);
    const found = await Promise.all([
      known('firewall') && known('public_ip') ? this.firewall(spec, server) : [],
      known('plan') ? this.plan(spec, server) : [],
      known('root_size_gb') ? this.rootDisk(spec, server) : [],
      known('storages') ? this.storages(spec, server) : [],
    ]);
    return [...found.flat(), ...this.fixedAtCreation(spec, server).filter(({ key }) => known(key))];
  }

  private fixedAtCreation(spec: MachineSpec, server: CloudServer): CloudChange[] {
    const labels = this.context.owner.birthLabels(spec);
    const { range, existing } = this.context.settings.network ?? {};
    const anyAddress = (range ?? existing) ? (server.privateIp ?? 'an address on the network') : undefined;
    const changes: CloudChange[] = [];
    const compare = (key: string, from: string | undefined, to: string | undefined, shown?: string): void => {
      if (from && to && from !== to) changes.push({ key, from, to: shown ?? to, needs: 'replacement' });
    };
    compare('zone', server.zone, spec.zone);
    compare('public_ip', String(server.isPublic), String(spec.public_ip ?? true));
    compare('network_private_ip', server.privateIp ?? 'none', spec.network_private_ip || anyAddress);
    // An adopted server lacks these labels, so it never differs in them.
    compare('image', server.labels[LABEL.image], labels[LABEL.image], spec.image);
    compare('user_data', server.labels[LABEL.userData], labels[LABEL.userData]);
    compare('ssh_keys', server.labels[LABEL.sshKeys], labels[LABEL.sshKeys]);
    return changes;
  }

  private async firewall(spec: MachineSpec, server: CloudServer): Promise<CloudChange[]> {
    const { firewall } = this.cloud;
    // A server keeps its public side, and so its rules, until it is replaced.
    if (!firewall || !server.isPublic || spec.public_ip === false) return [];
    const rules = wantedRules(spec);
    const from = describeRules(await firewall.read(server));
    const to = describeRules(rules);
    const move = { title: 'for its firewall', run: () => firewall.write(server, rules) };
    return from === to ? [] : [{ key: 'firewall', from, to, needs: 'nothing', move }];
  }

  private async plan({ plan }: MachineSpec, server: CloudServer): Promise<CloudChange[]> {
    if (!plan || plan === server.plan) return [];
    const change = { key: 'plan', from: server.plan, to: plan };
    if ((await this.cloud.canResize?.(server, plan)) === false) return [{ ...change, needs: 'replacement' }];
    const move = { title: `to become a ${plan}`, run: () => this.cloud.resize(server, plan) };
    return [{ ...change, needs: 'restart', move }];
  }

  private async rootDisk({ root_size_gb: sizeGb }: MachineSpec, server: CloudServer): Promise<CloudChange[]> {
    const disk = sizeGb && (await this.cloud.rootDisk?.(server));
    if (!disk || disk.sizeGb === sizeGb) return [];
    const change = { key: 'root_size_gb', from: String(disk.sizeGb), to: String(sizeGb) };
    if (sizeGb < disk.sizeGb) return [{ ...change, needs: 'replacement' }];
    const needs = this.cloud.needsStop.includes('growRootDisk') ? 'restart' : 'nothing';
    return [{ ...change, needs, move: this.growth(disk.id, sizeGb) }];
  }

  private async storages({ hostname, storages = [] }: MachineSpec, server: CloudServer): Promise<CloudChange[]> {
    if (storages.length === 0 && server.volumeIds.length === 0) return [];
    // The two hostnames differ in the plan for a rename, after which the server has the volumes of both.
    const volumes = (await this.inventory.volumes()).filter(
      (volume) => belongsTo(volume, server) || hostnameOf(volume) === hostname,
    );
    const isAttached = ({ id }: CloudVolume): boolean => server.volumeIds.includes(id);
    const wanted = storages.flatMap((storage): CloudChange[] => {
      const named = volumes.filter((volume) => nameOf(volume) === storage.name);
      const attached = named.find(isAttached);
      if (attached) return this.size(hostname, storage, attached);
      const move = { title: `for its volume ${storage.name}`, run: () => this.attach(storage, server) };
      const to = describe(storage.name, Math.max(storage.size_gb, named[0]?.sizeGb ?? 0));
      return [{ key: 'storages', from: named[0] ? `${storage.name} (kept)` : 'none', to, needs: 'nothing', move }];
    });
    const unwanted = volumes.filter(
      (volume) => isAttached(volume) && !storages.some(({ name }) => name === nameOf(volume)),
    );
    return [...wanted, ...unwanted.map((volume) => this.detachment(volume, server))];
  }

  private size(hostname: string, { name, size_gb: sizeGb }: Storage, volume: CloudVolume): CloudChange[] {
    if (sizeGb < volume.sizeGb && !this.warned.has(volume.id)) {
      this.warned.add(volume.id);
      this.context.operator.warn(`The volume ${name} of ${hostname} keeps its ${volume.sizeGb} GB: it cannot shrink`);
    }
    if (sizeGb <= volume.sizeGb) return [];
    const from = describe(name, volume.sizeGb);
    return [
      { key: 'storages', from, to: describe(name, sizeGb), needs: 'nothing', move: this.growth(volume.id, sizeGb) },
    ];
  }

  private growth(id: string, sizeGb: number): Move {
    return { title: `for the disk ${id} to grow`, run: () => this.cloud.volumes.grow(id, sizeGb) };
  }

  /** Detaching needs a restart, because the volume may be mounted. */
  private detachment(volume: CloudVolume, server: CloudServer): CloudChange {
    const move = { title: `to let go of ${nameOf(volume)}`, run: () => this.cloud.volumes.detach(volume.id, server) };
    const from = describe(nameOf(volume), volume.sizeGb);
    return { key: 'storages', from, to: `${nameOf(volume)} (kept)`, needs: 'restart', move };
  }

  private async attach({ name, size_gb: sizeGb }: Storage, server: CloudServer): Started {
    const hostname = hostnameOf(server);
    const { owner, shared } = this.context;
    const labels = owner.labels({ [LABEL.host]: hostname, [LABEL.volume]: name });
    const wanted = { name: owner.name(hostname, name), zone: server.zone, sizeGb, labels, token: randomUUID() };
    const volume = await shared.findOrMake({
      title: `volume ${name} of ${hostname}`,
      find: async () => (await this.inventory.volumesOf(server)).filter((each) => nameOf(each) === name),
      make: () => this.cloud.volumes.create(wanted),
      remove: ({ id }) => this.cloud.volumes.remove(id),
    });
    if (volume.serverId === server.id) return undefined;
    // Refuse here, since some clouds would silently take the volume from the other server.
    if (volume.serverId)
      throw new ApiError('busy', `The volume ${volume.id} is attached to the server ${volume.serverId}`);
    return this.cloud.volumes.attach(volume.id, server);
  }
}

export const nameOf = ({ labels }: CloudVolume): string => labels[LABEL.volume] ?? '';

const describe = (name: string, sizeGb: number): string => `${name} (${sizeGb} GB)`;
