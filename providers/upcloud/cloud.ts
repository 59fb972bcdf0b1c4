import { ApiError, unlessMissing } from '../../src/providers/cloud/api-error.js';
import type { Cloud, CloudContext, CloudVolume } from '../../src/providers/cloud/cloud.js';
import { LABEL } from '../../src/providers/cloud/labels.js';
import { labelList, listed, PAGE_SIZE, UpCloudApi, type Labelled } from './api.js';
import { Balancers } from './balancers.js';
import { Catalogue, VOLUME_TIER } from './catalogue.js';
import { Firewall } from './firewall.js';
import { Networks } from './networks.js';
import { Servers } from './servers.js';
import { toVolume, type RawVolume, type Server } from './shapes.js';

export function connect(context: CloudContext): Cloud<Server> {
  const api = new UpCloudApi(context);
  const catalogue = new Catalogue(api, context.operator);
  const servers = new Servers(api);
  return {
    pace: { spacingMs: 1000, pageSize: PAGE_SIZE },
    needsStop: ['delete', 'growRootDisk'],
    catalogue,
    networks: new Networks(api, context),
    firewall: new Firewall(api, servers),
    balancers: new Balancers(api, context, catalogue),

    async whyNoHostKey({ image }) {
      return (await catalogue.hasCloudInit(image)) ? undefined : `the image ${image} has no cloud-init`;
    },

    servers: () => servers.list(),
    findServer: (id) => servers.find(id),
    start: ({ id }) => api.call('POST', `/server/${id}/start`, { server: {} }),
    stop: ({ id }, force) =>
      api.call('POST', `/server/${id}/stop`, { stop_server: { stop_type: force ? 'hard' : 'soft' } }),
    resize: (server, plan) => servers.modify(server, { plan }),
    setLabels: (server, labels) => servers.modify(server, { labels: { label: labelList(labels) } }),
    setName: (server, name) => servers.modify(server, { hostname: name, title: name }),
    deleteServer: ({ id }) => servers.changing(id, deleteServer(api, servers, id)),
    rootDisk: ({ root }) => Promise.resolve(root),

    async createServer({ spec, labels, keys, network, address, groupId }) {
      const ipv4 = (fixed?: string): object => ({ ip_addresses: { ip_address: [{ family: 'IPv4', address: fixed }] } });
      const interfaces = [
        ...(spec.public_ip === false ? [] : [{ type: 'public', ...ipv4() }]),
        ...(network ? [{ type: 'private', network: network.id, ...ipv4(address) }] : []),
      ];
      const root = {
        action: 'clone',
        title: `${spec.hostname.slice(0, 59)}-root`,
        ...(await catalogue.rootDisk(spec)),
      };
      const id = await api.make('/server', 'server', {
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
    },

    volumes: {
      list: () => listVolumes(api, servers),
      create({ name, zone, sizeGb, labels }) {
        const storage = { title: name, zone, size: String(sizeGb), tier: VOLUME_TIER, labels: labelList(labels) };
        return api.make('/storage', 'storage', storage);
      },
      attach(id, server) {
        const storage_device = { type: 'disk', address: 'virtio', storage: id };
        return servers.changing(server.id, api.call('POST', `/server/${server.id}/storage/attach`, { storage_device }));
      },
      detach(id, server) {
        const storage_device = { address: server.busAddresses[id] };
        return servers.changing(server.id, api.call('POST', `/server/${server.id}/storage/detach`, { storage_device }));
      },
      grow: (id, size) => servers.changing(id, api.call('PUT', `/storage/${id}`, { storage: { size: String(size) } })),
      rename: (id, title, labels) =>
        api.call('PUT', `/storage/${id}`, { storage: { title, labels: labelList(labels) } }),
      remove: (id) => api.call('DELETE', `/storage/${id}?backups=keep`),
    },

    groups: {
      limit: Infinity,
      list: async () => (await api.list<Labelled>('/server-group', 'server_group', api.ofInfra)).map(listed),
      create({ name, labels }) {
        const group = { title: name, anti_affinity: 'yes', labels: { label: labelList(labels) } };
        return api.make('/server-group', 'server_group', group);
      },
      remove: ({ id }) => api.call('DELETE', `/server-group/${id}`),
    },
  };
}

/** The request deletes every attached disk, so this first reads the server again: only its root disk may be left. */
async function deleteServer(api: UpCloudApi, servers: Servers, id: string): Promise<void> {
  const [volume] = (await servers.find(id))?.volumeIds ?? [];
  if (volume) throw new ApiError('busy', `The volume ${volume} is still attached to ${id}`);
  await api.call('DELETE', `/server/${id}?storages=1&backups=keep`);
}

/** The list does not say where a volume is attached. The servers do, and the other volumes are read one by one. */
async function listVolumes(api: UpCloudApi, servers: Servers): Promise<CloudVolume[]> {
  const all = (await api.pages<RawVolume>('/storage/normal', 'storage', api.ofInfra)).map(toVolume);
  const volumes: CloudVolume[] = [];
  for (const volume of all.filter(({ labels }) => LABEL.volume in labels)) {
    const serverId = servers.holderOf(volume.id);
    if (serverId) {
      volumes.push({ ...volume, serverId });
    } else {
      const reply = await unlessMissing(api.get<{ storage: RawVolume }>(`/storage/${volume.id}`));
      if (reply) volumes.push(toVolume(reply.storage));
    }
  }
  return volumes;
}
