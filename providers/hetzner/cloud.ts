import { createHash } from 'node:crypto';
import { ApiError, failedAs, unlessMissing } from '../../src/providers/cloud/api-error.js';
import type * as Base from '../../src/providers/cloud/cloud.js';
import type { Labels } from '../../src/providers/cloud/labels.js';
import type { AuthorizedKey } from '../../src/providers/cloud/public-keys.js';
import { wantedRules } from '../../src/providers/cloud/rules.js';
import type { MachineSpec, Price } from '../../src/providers/provider.js';
import { HetznerApi, listed, PAGE_SIZE, POLL_SPACING_MS, type Accepted, type Labelled } from './api.js';
import { Catalogue } from './catalogue.js';
import { Firewalls } from './firewalls.js';
import { Networks } from './networks.js';
import { toServer, toVolume, type RawServer, type RawVolume, type Server } from './shapes.js';

export class Hetzner implements Base.Cloud<Server> {
  readonly pace = { spacingMs: POLL_SPACING_MS, pageSize: PAGE_SIZE };
  readonly needsStop = [];
  readonly firewall: Firewalls;
  readonly groups: Base.Cloud['groups'] = {
    limit: 10,
    list: () => this.api.ofInfra('placement_groups'),
    create: ({ name, labels }) => this.api.make('placement_group', { name, labels, type: 'spread' }),
    remove: ({ id }) => this.api.send('DELETE', `/placement_groups/${id}`),
  };
  private readonly api: HetznerApi;
  private readonly catalogue: Catalogue;
  private readonly networks: Networks;

  constructor(private readonly context: Base.CloudContext) {
    this.api = new HetznerApi(context);
    this.catalogue = new Catalogue(this.api, context);
    this.firewall = new Firewalls(this.api, context);
    this.networks = new Networks(this.api, context, this.catalogue);
  }

  objections(spec: MachineSpec): Promise<Base.CloudObjection[]> {
    return this.catalogue.objections(spec);
  }

  price(spec: MachineSpec): Promise<Price | undefined> {
    return this.catalogue.price(spec);
  }

  async servers(): Promise<Server[]> {
    return (await this.api.ofInfra<RawServer>('servers')).map(toServer);
  }

  async findServer(id: string): Promise<Server | undefined> {
    const reply = /^\d+$/.test(id) && (await unlessMissing(this.api.get<{ server: RawServer }>(`/servers/${id}`)));
    return reply ? toServer(listed(reply.server)) : undefined;
  }

  async createServer({ spec, labels, keys, network, address, groupId }: Base.NewServer): Promise<Base.Created> {
    const rules = wantedRules(spec);
    const isPublic = spec.public_ip ?? true;
    const body = {
      name: spec.hostname,
      location: spec.zone,
      server_type: spec.plan,
      image: spec.image,
      labels,
      user_data: spec.user_data || undefined,
      ssh_keys: await Promise.all(keys.map((key) => this.uploaded(key))),
      firewalls: rules && [{ firewall: Number(await this.firewall.provide(rules)) }],
      placement_group: groupId && Number(groupId),
      public_net: { enable_ipv4: isPublic, enable_ipv6: isPublic },
      // A fixed address takes a call of its own, which must come before the first boot.
      networks: network && !address ? [Number(network.id)] : undefined,
      start_after_create: !address,
    };
    try {
      const reply = await this.api.send<Accepted & { server: RawServer }>('POST', '/servers', body);
      return { id: String(reply.server.id), progress: this.api.progress(reply) };
    } catch (error) {
      throw failedAs(error, 'exists') ? await this.nameTaken(spec.hostname, error) : error;
    }
  }

  start({ id }: Server): Base.Started {
    return this.api.act(`/servers/${id}`, 'poweron');
  }

  stop({ id }: Server, force: boolean): Base.Started {
    return this.api.act(`/servers/${id}`, force ? 'poweroff' : 'shutdown');
  }

  async canResize(server: Server, plan: string): Promise<boolean> {
    const type = await this.catalogue.type(plan);
    return !type || (type.architecture === server.architecture && type.disk >= server.diskGb);
  }

  /** The disk stays as it is, since a larger one rules out going back. */
  resize({ id }: Server, plan: string): Base.Started {
    return this.api.act(`/servers/${id}`, 'change_type', { server_type: plan, upgrade_disk: false });
  }

  async setLabels({ id }: Server, labels: Labels): Promise<void> {
    await this.api.send('PUT', `/servers/${id}`, { labels });
  }

  async deleteServer({ id }: Server): Base.Started {
    return this.api.progress(await this.api.send<Accepted>('DELETE', `/servers/${id}`));
  }

  network({ zone }: Base.NewServer['spec']): Promise<Base.Network | undefined> {
    return this.networks.provide(zone);
  }

  joinNetwork({ id }: Server, network: Base.Network, address: string | undefined): Base.Started {
    return this.networks.join(id, network, address);
  }

  async volumes(): Promise<Base.CloudVolume[]> {
    return (await this.api.ofInfra<RawVolume>('volumes')).map(toVolume);
  }

  createVolume({ name, zone, sizeGb, labels }: Base.NewVolume): Promise<string> {
    return this.api.make('volume', { name, location: zone, size: sizeGb, labels });
  }

  attachVolume(id: string, server: Server): Base.Started {
    return this.api.act(`/volumes/${id}`, 'attach', { server: Number(server.id), automount: false });
  }

  detachVolume(id: string): Base.Started {
    return this.api.act(`/volumes/${id}`, 'detach');
  }

  growVolume(id: string, sizeGb: number): Base.Started {
    return this.api.act(`/volumes/${id}`, 'resize', { size: sizeGb });
  }

  async deleteVolume(id: string): Promise<void> {
    await this.api.send('DELETE', `/volumes/${id}`);
  }

  async release(): Promise<void> {
    await this.firewall.release();
    await this.networks.release();
    const keys = await this.api.ofInfra('ssh_keys');
    await this.context.shared.sweep('SSH key', keys, ({ id }) => this.api.send('DELETE', `/ssh_keys/${id}`));
  }

  /** The key's name in the project. A project holds a key only once, whoever put it there. */
  private async uploaded({ blob, text }: AuthorizedKey): Promise<string> {
    const { owner, shared } = this.context;
    const fingerprint = createHash('md5')
      .update(blob)
      .digest('hex')
      .replace(/..(?!$)/g, '$&:');
    const key = await shared.once({
      title: `SSH key ${fingerprint}`,
      find: () => this.api.all<Labelled>('ssh_keys', { fingerprint }),
      make: () =>
        this.api.make('ssh_key', { name: owner.name('key', fingerprint), public_key: text, labels: owner.labels() }),
    });
    return key.name;
  }

  private async nameTaken(name: string, error: ApiError): Promise<ApiError> {
    const [other] = await this.api.all('servers', { name });
    if (!other) return error;
    return new ApiError(
      'exists',
      `POST /servers at Hetzner failed: the project has a server named ${name} that is not this account's`,
      {
        hint: `Choose another hostname or project, or bring it in with \`server adopt ${name} --id ${other.id}\`.`,
      },
    );
  }
}
