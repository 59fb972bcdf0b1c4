import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import type * as Base from '../../src/providers/cloud/cloud.js';
import type { Labels } from '../../src/providers/cloud/labels.js';
import { Memo } from '../../src/base/memo.js';
import type { MachineSpec, Objection } from '../../src/providers/provider.js';
import { CloudscaleApi, resource } from './api.js';
import { Networks } from './networks.js';
import { toServer, toVolume, type RawServer, type RawVolume, type Server } from './shapes.js';

interface Offer {
  slug: string | null;
  zones: { slug: string }[];
}

const CUSTOM = 'custom:';

export class Cloudscale implements Base.Cloud<Server> {
  readonly pace = { spacingMs: 1000, pageSize: Infinity };
  readonly needsStop = [];
  readonly groups: Base.Cloud['groups'] = {
    limit: 4,
    list: () => this.api.ofInfra('server-groups'),
    create: ({ name, zone, labels }) =>
      this.api.make('server-groups', { name, zone, type: 'anti-affinity', tags: labels }),
    remove: ({ id }) => this.api.remove('server-groups', id),
  };
  private readonly api: CloudscaleApi;
  private readonly networks: Networks;
  private readonly catalogue = new Memo();

  constructor(context: Base.CloudContext) {
    this.api = new CloudscaleApi(context);
    this.networks = new Networks(this.api, context);
  }

  async objections({ zone, plan, image }: MachineSpec): Promise<Objection[]> {
    const isCustom = image?.startsWith(CUSTOM);
    const [regions, flavors, images] = await Promise.all([
      this.offers('regions'),
      this.offers('flavors'),
      this.offers(isCustom ? 'custom-images' : 'images'),
    ]);
    const zones = regions.flatMap((region) => region.zones.map(({ slug }) => slug));
    const isZone = zones.includes(zone ?? '');
    const here = (offers: Offer[], prefix = ''): string[] =>
      offers
        .filter((offer) => !isZone || offer.zones.some(({ slug }) => slug === zone))
        .map(({ slug }) => prefix + slug);
    const place = isZone ? `cloudscale.ch in ${zone}` : 'cloudscale.ch';
    return [
      ...unlessOffered('zone', zone, zones, 'cloudscale.ch'),
      ...unlessOffered('plan', plan, here(flavors), place),
      ...unlessOffered('image', image, here(images, isCustom ? CUSTOM : ''), place),
    ];
  }

  async servers(): Promise<Server[]> {
    return (await this.api.ofInfra<RawServer>('servers')).map(toServer);
  }

  async findServer(id: string): Promise<Server | undefined> {
    const raw = await unlessMissing(this.api.get<RawServer>(`/servers/${id}`));
    return raw && toServer(resource(raw));
  }

  async createServer({ spec, labels, keys, network, address, groupId }: Base.NewServer): Promise<Base.Created> {
    const id = await this.api.make('servers', {
      name: spec.hostname,
      zone: spec.zone,
      flavor: spec.plan,
      image: spec.image,
      volume_size_gb: spec.root_size_gb,
      ssh_keys: keys.map(({ text }) => text),
      user_data: spec.user_data || undefined,
      interfaces: [
        ...(spec.public_ip === false ? [] : [{ network: 'public' }]),
        ...(network ? [{ addresses: [{ subnet: network.id, address }] }] : []),
      ],
      server_groups: groupId && [groupId],
      tags: labels,
    });
    return { id };
  }

  async start({ id }: Server): Base.Started {
    await this.api.send('POST', `/servers/${id}/start`);
  }

  /** There is one way only. */
  async stop({ id }: Server): Base.Started {
    await this.api.send('POST', `/servers/${id}/stop`);
  }

  resize({ id }: Server, plan: string): Base.Started {
    return this.api.patch(`/servers/${id}`, 'flavor', plan);
  }

  setLabels({ id }: Server, labels: Labels): Promise<void> {
    return this.api.patch(`/servers/${id}`, 'tags', labels);
  }

  deleteServer({ id }: Server): Base.Started {
    return this.api.remove('servers', id);
  }

  network(spec: Base.NewServer['spec']): Promise<Base.Network | undefined> {
    return this.networks.provide(spec);
  }

  async volumes(): Promise<Base.CloudVolume[]> {
    return (await this.api.ofInfra<RawVolume>('volumes')).map(toVolume);
  }

  createVolume({ name, zone, sizeGb, labels }: Base.NewVolume): Promise<string> {
    return this.api.make('volumes', { name, zone, size_gb: sizeGb, type: 'ssd', tags: labels });
  }

  attachVolume(id: string, server: Server): Base.Started {
    return this.api.patch(`/volumes/${id}`, 'server_uuids', [server.id]);
  }

  detachVolume(id: string): Base.Started {
    return this.api.patch(`/volumes/${id}`, 'server_uuids', []);
  }

  growVolume(id: string, sizeGb: number): Base.Started {
    return this.api.patch(`/volumes/${id}`, 'size_gb', sizeGb);
  }

  deleteVolume(id: string): Promise<void> {
    return this.api.remove('volumes', id);
  }

  rootDisk({ root }: Server): Promise<Server['root']> {
    return Promise.resolve(root);
  }

  release(): Promise<void> {
    return this.networks.release();
  }

  private offers(kind: string): Promise<Offer[]> {
    return this.catalogue.get(kind, () => this.api.get<Offer[]>(`/${kind}`));
  }
}
