import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import type { Cloud, CloudContext } from '../../src/providers/cloud/cloud.js';
import { Memo } from '../../src/base/memo.js';
import type { MachineSpec, Objection } from '../../src/providers/provider.js';
import { CloudscaleApi, resource } from './api.js';
import { Balancers } from './balancers.js';
import { Networks } from './networks.js';
import { toServer, toVolume, type RawServer, type RawVolume, type Server } from './shapes.js';

interface Offer {
  slug: string | null;
  zones: { slug: string }[];
}

const CUSTOM = 'custom:';

export function connect(context: CloudContext): Cloud<Server> {
  const api = new CloudscaleApi(context);
  const memo = new Memo();
  const offersOf = (kind: string): Promise<Offer[]> => memo.get(kind, () => api.get<Offer[]>(`/${kind}`));
  // A PATCH may change only one attribute.
  return {
    pace: { spacingMs: 1000, pageSize: Infinity },
    needsStop: [],
    tellsHostKeys: true,
    catalogue: { objections: (spec) => objections(spec, offersOf) },
    networks: new Networks(api, context),
    balancers: new Balancers(api, context, async () => zonesOf(await offersOf('regions'))),

    servers: async () => (await api.ofInfra<RawServer>('servers')).map(toServer),
    start: ({ id }) => api.call('POST', `/servers/${id}/start`),
    // The API has no forced stop.
    stop: ({ id }) => api.call('POST', `/servers/${id}/stop`),
    resize: ({ id }, plan) => api.call('PATCH', `/servers/${id}`, { flavor: plan }),
    setLabels: ({ id }, labels) => api.call('PATCH', `/servers/${id}`, { tags: labels }),
    setName: ({ id }, name) => api.call('PATCH', `/servers/${id}`, { name }),
    deleteServer: ({ id }) => api.call('DELETE', `/servers/${id}`),
    rootDisk: ({ root }) => Promise.resolve(root),

    async findServer(id) {
      const raw = await unlessMissing(api.get<RawServer>(`/servers/${id}`));
      return raw && toServer(resource(raw));
    },

    async createServer({ spec, labels, keys, network, address, groupId }) {
      const id = await api.make('servers', {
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
    },

    volumes: {
      list: async () => (await api.ofInfra<RawVolume>('volumes')).map(toVolume),
      create: ({ name, zone, sizeGb, labels }) =>
        api.make('volumes', { name, zone, size_gb: sizeGb, type: 'ssd', tags: labels }),
      attach: (id, server) => api.call('PATCH', `/volumes/${id}`, { server_uuids: [server.id] }),
      detach: (id) => api.call('PATCH', `/volumes/${id}`, { server_uuids: [] }),
      grow: (id, sizeGb) => api.call('PATCH', `/volumes/${id}`, { size_gb: sizeGb }),
      async rename(id, name, labels) {
        await api.call('PATCH', `/volumes/${id}`, { name });
        await api.call('PATCH', `/volumes/${id}`, { tags: labels });
      },
      remove: (id) => api.call('DELETE', `/volumes/${id}`),
    },

    groups: {
      limit: 4,
      list: () => api.ofInfra('server-groups'),
      create: ({ name, zone, labels }) =>
        api.make('server-groups', { name, zone, type: 'anti-affinity', tags: labels }),
      remove: ({ id }) => api.call('DELETE', `/server-groups/${id}`),
    },
  };
}

const zonesOf = (regions: Offer[]): string[] => regions.flatMap(({ zones }) => zones.map(({ slug }) => slug));

async function objections(
  { zone, plan, image }: MachineSpec,
  offersOf: (kind: string) => Promise<Offer[]>,
): Promise<Objection[]> {
  const isCustom = image?.startsWith(CUSTOM);
  const [regions, flavors, images] = await Promise.all([
    offersOf('regions'),
    offersOf('flavors'),
    offersOf(isCustom ? 'custom-images' : 'images'),
  ]);
  const zones = zonesOf(regions);
  const isZone = zones.includes(zone ?? '');
  const here = (offers: Offer[], prefix = ''): string[] =>
    offers.filter((offer) => !isZone || offer.zones.some(({ slug }) => slug === zone)).map(({ slug }) => prefix + slug);
  const place = isZone ? `cloudscale.ch in ${zone}` : 'cloudscale.ch';
  return [
    ...unlessOffered('zone', zone, zones, 'cloudscale.ch'),
    ...unlessOffered('plan', plan, here(flavors), place),
    ...unlessOffered('image', image, here(images, isCustom ? CUSTOM : ''), place),
  ];
}
