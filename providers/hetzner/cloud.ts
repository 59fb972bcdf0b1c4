import { createHash } from 'node:crypto';
import { ApiError, failedAs, unlessMissing } from '../../src/providers/cloud/api-error.js';
import type { Cloud, CloudContext } from '../../src/providers/cloud/cloud.js';
import type { AuthorizedKey } from '../../src/providers/cloud/public-keys.js';
import { wantedRules } from '../../src/providers/cloud/rules.js';
import { HetznerApi, listed, PAGE_SIZE, POLL_SPACING_MS, type Accepted, type Labelled } from './api.js';
import { BalancerOffers } from './balancer-offers.js';
import { Balancers } from './balancers.js';
import { Catalogue } from './catalogue.js';
import { Firewalls } from './firewalls.js';
import { Networks } from './networks.js';
import { toServer, toVolume, type RawServer, type RawVolume, type Server } from './shapes.js';
import { HetznerZones } from './zones.js';

const USER_DATA_BYTES = 32_768;

export function connect(context: CloudContext): Cloud<Server> {
  const api = new HetznerApi(context);
  const catalogue = new Catalogue(api, context);
  const firewall = new Firewalls(api, context);
  const networks = new Networks(api, context, catalogue);
  return {
    pace: { spacingMs: POLL_SPACING_MS, pageSize: PAGE_SIZE },
    needsStop: [],
    catalogue,
    firewall,
    networks,
    balancers: new Balancers(api, context, networks, new BalancerOffers(api, catalogue, networks)),
    zones: new HetznerZones(api, context.owner),

    whyNoHostKey({ user_data: userData = '' }) {
      return Buffer.byteLength(userData) > USER_DATA_BYTES ? 'its user_data leaves no room for one' : undefined;
    },

    servers: async () => (await api.ofInfra<RawServer>('servers')).map(toServer),
    start: ({ id }) => api.act(`/servers/${id}`, 'poweron'),
    stop: ({ id }, force) => api.act(`/servers/${id}`, force ? 'poweroff' : 'shutdown'),
    // The disk stays as it is, since a larger one rules out going back to a smaller plan.
    resize: ({ id }, plan) => api.act(`/servers/${id}`, 'change_type', { server_type: plan, upgrade_disk: false }),
    setLabels: ({ id }, labels) => api.call('PUT', `/servers/${id}`, { labels }),
    deleteServer: async ({ id }) => api.progress(await api.send<Accepted>('DELETE', `/servers/${id}`)),

    async setName({ id }, name) {
      try {
        await api.call('PUT', `/servers/${id}`, { name });
      } catch (error) {
        if (!failedAs(error, 'exists')) throw error;
        const message = `PUT /servers/${id} at Hetzner failed: the project has another server named ${name}`;
        throw new ApiError('exists', message, { hint: 'Choose another hostname, or rename that server at Hetzner.' });
      }
    },

    async findServer(id) {
      if (!/^\d+$/.test(id)) return undefined;
      const reply = await unlessMissing(api.get<{ server: RawServer }>(`/servers/${id}`));
      return reply && toServer(listed(reply.server));
    },

    async createServer({ spec, labels, keys, network, groupId }) {
      const rules = wantedRules(spec);
      const isPublic = spec.public_ip ?? true;
      const body = {
        name: spec.hostname,
        location: spec.zone,
        server_type: spec.plan,
        image: spec.image,
        labels,
        user_data: spec.user_data || undefined,
        ssh_keys: await Promise.all(keys.map((key) => uploadedKey(api, context, key))),
        firewalls: rules && [{ firewall: Number(await firewall.provide(rules)) }],
        placement_group: groupId && Number(groupId),
        public_net: { enable_ipv4: isPublic, enable_ipv6: isPublic },
        // The network is joined by a call of its own, before the first boot. A booting guest can miss a new interface.
        start_after_create: !network,
      };
      try {
        const reply = await api.send<Accepted & { server: RawServer }>('POST', '/servers', body);
        return { id: String(reply.server.id), progress: api.progress(reply) };
      } catch (error) {
        throw failedAs(error, 'exists') ? await nameTaken(api, spec.hostname, error) : error;
      }
    },

    async canResize(server, plan) {
      const type = await catalogue.type(plan);
      return !type || (type.architecture === server.architecture && type.disk >= server.diskGb);
    },

    volumes: {
      list: async () => (await api.ofInfra<RawVolume>('volumes')).map(toVolume),
      create: ({ name, zone, sizeGb, labels }) => api.make('volume', { name, location: zone, size: sizeGb, labels }),
      attach: (id, server) => api.act(`/volumes/${id}`, 'attach', { server: Number(server.id), automount: false }),
      detach: (id) => api.act(`/volumes/${id}`, 'detach'),
      grow: (id, sizeGb) => api.act(`/volumes/${id}`, 'resize', { size: sizeGb }),
      rename: (id, name, labels) => api.call('PUT', `/volumes/${id}`, { name, labels }),
      remove: (id) => api.call('DELETE', `/volumes/${id}`),
    },

    groups: {
      limit: 10,
      list: () => api.ofInfra('placement_groups'),
      create: ({ name, labels }) => api.make('placement_group', { name, labels, type: 'spread' }),
      remove: ({ id }) => api.call('DELETE', `/placement_groups/${id}`),
    },

    async releaseKeys() {
      const keys = await api.ofInfra('ssh_keys');
      await context.shared.sweep('SSH key', keys, ({ id }) => api.call('DELETE', `/ssh_keys/${id}`));
    },
  };
}

/** The key's name in the project. A project holds a key only once, whoever put it there. */
async function uploadedKey(
  api: HetznerApi,
  { owner, shared }: CloudContext,
  { blob, text }: AuthorizedKey,
): Promise<string> {
  const fingerprint = createHash('md5')
    .update(blob)
    .digest('hex')
    .replace(/..(?!$)/g, '$&:');
  const key = await shared.once({
    title: `SSH key ${fingerprint}`,
    find: () => api.all<Labelled>('ssh_keys', { fingerprint }),
    make: () => api.make('ssh_key', { name: owner.name('key', fingerprint), public_key: text, labels: owner.labels() }),
  });
  return key.name;
}

async function nameTaken(api: HetznerApi, name: string, error: ApiError): Promise<ApiError> {
  const [other] = await api.all('servers', { name });
  if (!other) return error;
  const message = `POST /servers at Hetzner failed: the project has a server named ${name} that is not this account's`;
  const hint = `Choose another hostname or project, or bring it in with \`server adopt ${name} --id ${other.id}\`.`;
  return new ApiError('exists', message, { hint });
}
