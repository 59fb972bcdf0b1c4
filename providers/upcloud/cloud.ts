import { ApiError, unlessMissing } from '../../src/providers/cloud/api-error.js';
import type * as Base from '../../src/providers/cloud/cloud.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import type { MachineSpec, Objection, Price } from '../../src/providers/provider.js';
import { labelList, listed, PAGE_SIZE, UpCloudApi, type Labelled } from './api.js';
import { Catalogue, VOLUME_TIER } from './catalogue.js';
import { Firewall } from './firewall.js';
import { Networks } from './networks.js';
import { Servers } from './servers.js';
import { toVolume, type RawVolume, type Server } from './shapes.js';

export class UpCloud implements Base.Cloud<Server> {
  readonly pace = { spacingMs: 1000, pageSize: PAGE_SIZE };
  readonly needsStop: Base.Cloud['needsStop'] = ['delete', 'growRootDisk'];
  readonly firewall: Firewall;
  readonly groups: Base.Cloud['groups'] = {
    limit: Infinity,
    list: async () => (await this.api.list<Labelled>('/server-group', 'server_group', this.api.ofInfra)).map(listed),
    create: ({ name, labels }) =>
      this.api.make('/server-group', 'server_group', {
        title: name,
        anti_affinity: 'yes',
        labels: { label: labelList(labels) },
      }),
    remove: ({ id }) => this.api.send('DELETE', `/server-group/${id}`),
  };
  private readonly api: UpCloudApi;
  private readonly catalogue: Catalogue;
  private readonly networks: Networks;
  private readonly known: Servers;

  constructor(context: Base.CloudContext) {
    this.api = new UpCloudApi(context);
    this.catalogue = new Catalogue(this.api, context.operator);
    this.networks = new Networks(this.api, context);
    this.known = new Servers(this.api);
    this.firewall = new Firewall(this.api, (server, changes) => this.modify(server, changes));
  }

  objections(spec: MachineSpec): Promise<Objection[]> {
    return this.catalogue.objections(spec);
  }

  price(spec: MachineSpec): Promise<Price | undefined> {
    return this.catalogue.price(spec);
  }

  servers(): Promise<Server[]> {
    return this.known.list();
  }

  findServer(id: string): Promise<Server | undefined> {
    return this.known.find(id);
  }

  async createServer({ spec, labels, keys, network, address, groupId }: Base.NewServer): Promise<Base.Created> {
    const ipv4 = (fixed?: string): object => ({ ip_addresses: { ip_address: [{ family: 'IPv4', address: fixed }] } });
    const interfaces = [
      ...(spec.public_ip === false ? [] : [{ type: 'public', ...ipv4() }]),
      ...(network ? [{ type: 'private', network: network.id, ...ipv4(address) }] : []),
    ];
    const root = {
      action: 'clone',
      title: `${spec.hostname.slice(0, 59)}-root`,
      ...(await this.catalogue.rootDisk(spec)),
    };
    const id = await this.api.make('/server', 'server', {
      hostname: spec.hostname,
      title: spec.hostname,
      zone: spec.zone,
      plan: spec.plan,
      labels: { label: labelList(labels) },
      storage_devices: { storage_device: [root] },
      networking: { interfaces: { interface: interfaces } },
      login_user: { username: spec.user, create_password: 'no', ssh_keys: { ssh_key: keys.map(({ text }) => text) } },
      password_delivery: 'none',
      // cloud-init reads its keys and user data from there.
      metadata: 'yes',
      user_data: spec.user_data || undefined,
      server_group: groupId,
    });
    return { id };
  }

  async start({ id }: Server): Base.Started {
    await this.api.send('POST', `/server/${id}/start`, { server: {} });
  }

  async stop({ id }: Server, force: boolean): Base.Started {
    await this.api.send('POST', `/server/${id}/stop`, { stop_server: { stop_type: force ? 'hard' : 'soft' } });
  }

  resize(server: Server, plan: string): Base.Started {
    return this.modify(server, { plan });
  }

  setLabels(server: Server, labels: Labels): Promise<void> {
    return this.modify(server, { labels: { label: labelList(labels) } });
  }

  /** This deletes every attached disk, so it goes by a fresh look, in which only the root disk may be left. */
  deleteServer(server: Server): Base.Started {
    const remove = async (): Promise<void> => {
      const [volume] = (await this.known.find(server.id))?.volumeIds ?? [];
      if (volume) throw new ApiError('busy', `The volume ${volume} is still attached to ${server.id}`);
      await this.api.send('DELETE', `/server/${server.id}?storages=1&backups=keep`);
    };
    return this.changing(server, remove());
  }

  network({ zone }: Base.NewServer['spec']): Promise<Base.Network | undefined> {
    return this.networks.provide(zone);
  }

  /** The list does not say where a volume is attached. The servers do, and the rest are asked one by one. */
  async volumes(): Promise<Base.CloudVolume[]> {
    const all = (await this.api.pages<RawVolume>('/storage/normal', 'storage', this.api.ofInfra)).map(toVolume);
    const volumes: Base.CloudVolume[] = [];
    for (const volume of all.filter(({ labels }) => LABEL.volume in labels)) {
      const serverId = this.known.holderOf(volume.id);
      const reply = !serverId && (await unlessMissing(this.api.get<{ storage: RawVolume }>(`/storage/${volume.id}`)));
      if (reply !== undefined) volumes.push(reply ? toVolume(reply.storage) : { ...volume, serverId });
    }
    return volumes;
  }

  createVolume({ name, zone, sizeGb, labels }: Base.NewVolume): Promise<string> {
    const storage = { title: name, zone, size: String(sizeGb), tier: VOLUME_TIER, labels: labelList(labels) };
    return this.api.make('/storage', 'storage', storage);
  }

  attachVolume(id: string, server: Server): Base.Started {
    const storage_device = { type: 'disk', address: 'virtio', storage: id };
    return this.changing(server, this.api.send('POST', `/server/${server.id}/storage/attach`, { storage_device }));
  }

  detachVolume(id: string, server: Server): Base.Started {
    const storage_device = { address: server.busAddresses[id] };
    return this.changing(server, this.api.send('POST', `/server/${server.id}/storage/detach`, { storage_device }));
  }

  growVolume(id: string, sizeGb: number): Base.Started {
    const request = this.api.send('PUT', `/storage/${id}`, { storage: { size: String(sizeGb) } });
    return this.known.changing(({ busAddresses }) => id in busAddresses, request);
  }

  async deleteVolume(id: string): Promise<void> {
    await this.api.send('DELETE', `/storage/${id}?backups=keep`);
  }

  rootDisk({ root }: Server): Promise<Server['root']> {
    return Promise.resolve(root);
  }

  release(): Promise<void> {
    return this.networks.release();
  }

  private modify(server: Server, changes: object): Promise<void> {
    return this.changing(server, this.api.send('PUT', `/server/${server.id}`, { server: changes }));
  }

  private changing(server: Server, request: Promise<unknown>): Promise<void> {
    return this.known.changing(({ id }) => id === server.id, request);
  }
}
