import { randomUUID } from 'node:crypto';
import { conformsToUpCloudBalancers } from './balancer-conformance.js';
import { conformsToUpCloud } from './conformance.js';
import { lease, Refusal, remove, Simulator } from './simulator.js';
import { BALANCER_EDITS, UpCloudBalancers } from './upcloud-balancers.js';
import { PLANS, PRICES, TEMPLATES, UNSET_RULE, ZONES } from './upcloud-catalogue.js';

const error = (status, error_code) => ({
  status,
  body: { error: { error_code, error_message: 'It cannot be done.' } },
});
const list = (kind, items) => ({ status: 200, body: { [`${kind}s`]: { [kind]: items } } });
const labelsOf = ({ labels = [] }) => labels.label ?? labels;

function refuse(...args) {
  throw new Refusal(error(...args));
}

export class UpCloudSimulator extends Simulator {
  static type = 'upcloud';
  static sample = { zone: 'fi-hel2', plan: '1xCPU-1GB', image: 'debian-12' };
  static other = { zone: 'de-fra1', plan: '2xCPU-4GB', image: 'ubuntu-24.04' };
  static balancerEdits = BALANCER_EDITS;
  static manyBalancers = 105;
  prefix = '/1.3';
  conform = (request, reply) =>
    (request.path.includes('/load-balancer') ? conformsToUpCloudBalancers : conformsToUpCloud)(request, reply);
  denied = error(401, 'AUTHENTICATION_FAILED');
  throttled = {
    status: 429,
    body: { type: 'https://developers.upcloud.com/1.3/errors#ERROR_TOO_MANY_REQUESTS', title: 'Slow down.' },
  };
  outage = { status: 502, body: 'Bad Gateway' };
  state = { server: [], storage: [], network: [], server_group: [], balancer: [] };
  front = new UpCloudBalancers(this);
  rules = new Map();
  stopping = new Set();
  isTrial = false;

  settings = (token) => ({ token, endpoint: this.url });
  environment = (token) => ({ UPCLOUD_TOKEN: token, UPCLOUD_DEBUG_API_BASE_URL: this.url });

  async servers() {
    this.catchUp();
    return this.state.server.map((server) => {
      const labels = Object.fromEntries(labelsOf(server).map(({ key, value }) => [key, value]));
      return { id: server.uuid, name: server.hostname, labels, group: server.server_group ?? undefined };
    });
  }

  async leftovers() {
    this.catchUp();
    const roots = this.state.server.map((server) => server.storage_devices.storage_device[0].storage);
    return Object.entries(this.state).flatMap(([kind, items]) =>
      items.flatMap(({ uuid }) => (roots.includes(uuid) ? [] : kind.replace('storage', 'volume'))),
    );
  }

  async addServer(hostname, labels = {}) {
    const server = this.makeServer({
      ...{ hostname, title: hostname, zone: 'fi-hel2', plan: '1xCPU-1GB' },
      labels: { label: Object.entries(labels).map(([key, value]) => ({ key, value })) },
      storage_devices: { storage_device: [{ storage: TEMPLATES[0].uuid, title: 'disk', size: 25 }] },
      networking: {
        interfaces: { interface: [{ type: 'public', ip_addresses: { ip_address: [{ family: 'IPv4' }] } }] },
      },
    });
    return Object.assign(server, { state: 'started' }).uuid;
  }

  async balancers() {
    this.catchUp();
    return this.state.balancer.map((each) => ({ id: each.uuid, ...each }));
  }

  async addBalancer(name, labels = {}) {
    const network = { name: 'public', type: 'public', family: 'IPv4' };
    const fields = { name, zone: 'fi-hel2', plan: 'development', configured_status: 'started', networks: [network] };
    const list = Object.entries(labels).map(([key, value]) => ({ key, value }));
    this.front.make({ ...fields, labels: list }).operational_state = 'running';
  }

  async addNetwork(name, address) {
    this.add('network', { name, zone: 'fi-hel2', type: 'private', ip_networks: { ip_network: [{ address }] } });
  }

  routes = {
    ...this.front.routes,
    'GET /zone': () =>
      list(
        'zone',
        ZONES.map((id) => ({ id, public: 'yes' })),
      ),
    'GET /plan': () => list('plan', PLANS),
    'GET /price': () => ({ status: 200, body: { prices: { zone: ZONES.map((name) => ({ name, ...PRICES })) } } }),
    'GET /account': () => ({ status: 200, body: { account: { username: 'user' } } }),
    'GET /account/details/user': () => ({ status: 200, body: { account: { currency: 'EUR' } } }),
    'GET /storage/template': ({ query }) => list('storage', this.page(TEMPLATES, query)),
    'GET /storage/normal': ({ query }) =>
      list(
        'storage',
        this.page(this.select('storage', query), query).map(({ servers, ...summary }) => summary),
      ),
    'GET /server': ({ query }) =>
      list(
        'server',
        this.page(this.select('server', query), query).map(
          ({ networking, storage_devices, firewall, remote_access_password, ...summary }) => summary,
        ),
      ),
    'GET /network': ({ query }) =>
      list('network', [{ uuid: randomUUID(), name: 'Public', type: 'public' }, ...this.select('network', query)]),
    'GET /server-group': ({ query }) => list('server_group', this.select('server_group', query)),
    'GET /:/:': (_, kind, id) => ({ status: 200, body: { [kind]: this.find(kind, id) } }),
    'GET /server/:/firewall_rule': (_, id) => list('firewall_rule', this.rules.get(this.find('server', id).uuid) ?? []),
    'PUT /server/:/firewall_rule': ({ body }, id) => {
      if (this.isTrial) refuse(403, 'TRIAL_FIREWALL');
      const rules = body.firewall_rules.firewall_rule;
      if (rules.some((rule) => !rule.family && (rule.protocol || rule.source_address_start)))
        refuse(400, 'FIREWALL_RULE_INVALID');
      this.rules.set(
        this.inState(id, 'started', 'stopped').uuid,
        rules.map((rule) => ({ ...UNSET_RULE, ...rule })),
      );
      return { status: 204 };
    },
    'POST /server': ({ body: { server: body } }) => {
      if (this.state.server.length >= this.quota) refuse(403, 'SERVER_CORE_LIMIT_REACHED');
      if (body.metadata !== 'yes') refuse(409, 'METADATA_DISABLED_ON_CLOUD-INIT');
      const server = this.makeServer(body);
      // A server in the state `error` comes back by itself.
      if (this.failsNextCreate) this.after(40, () => (server.state = 'error'));
      this.after(this.failsNextCreate ? 400 : 40, () => (server.state = 'started'));
      this.failsNextCreate = false;
      return { status: 202, body: { server } };
    },
    'POST /server/:/start': (_, id) => ({
      status: 200,
      body: { server: Object.assign(this.inState(id, 'stopped'), { state: 'started' }) },
    }),
    'POST /server/:/stop': ({ body }, id) => {
      const server = this.inState(id, 'started');
      if (body.stop_server.stop_type === 'hard' || !this.ignoresShutdown) {
        this.stopping.add(id);
        this.after(8, () => this.stopping.delete(id) && (server.state = 'stopped'));
      }
      return { status: 200, body: { server } };
    },
    'PUT /server/:': ({ body: { server: changes } }, id) => {
      const server = this.inState(id, 'stopped', !changes.plan && 'started');
      if (changes.plan && !PLANS.some(({ name }) => name === changes.plan)) refuse(400, 'PLAN_INVALID');
      if (this.soldOut.includes(changes.plan)) refuse(409, 'SERVER_RESOURCES_UNAVAILABLE');
      this.checkLabels(changes);
      return { status: 202, body: { server: Object.assign(server, changes) } };
    },
    'POST /server/:/storage/attach': ({ body }, id) => {
      const [server, storage] = [
        this.inState(id, 'started', 'stopped'),
        this.find('storage', body.storage_device.storage),
      ];
      if (storage.servers.server.length > 0) refuse(409, 'STORAGE_ATTACHED');
      if (storage.zone !== server.zone) refuse(409, 'ZONE_MISMATCH');
      this.attach(server, storage);
      return { status: 200, body: { server } };
    },
    'POST /server/:/storage/detach': ({ body }, id) => {
      const server = this.inState(id, 'started', 'stopped');
      const disks = server.storage_devices.storage_device;
      const disk =
        disks.find(({ address }) => address === body.storage_device.address) ??
        refuse(409, 'DEVICE_ADDRESS_NOT_IN_USE');
      remove(disks, disk);
      this.find('storage', disk.storage).servers.server = [];
      return { status: 200, body: { server } };
    },
    'DELETE /server/:': ({ query }, id) => {
      const server = this.inState(id, 'stopped');
      for (const { storage } of server.storage_devices.storage_device) {
        if (query.get('storages') === '1') remove(this.state.storage, this.find('storage', storage));
        else this.find('storage', storage).servers.server = [];
      }
      remove(this.state.server, server);
      return { status: 204 };
    },
    'POST /storage': ({ body: { storage } }) => {
      return {
        status: 201,
        body: { storage: this.add('storage', { ...storage, size: Number(storage.size), servers: { server: [] } }) },
      };
    },
    'PUT /storage/:': ({ body }, id) => {
      const storage = this.find('storage', id);
      if (!body.storage.size) {
        this.checkLabels(body.storage);
        return { status: 202, body: { storage: Object.assign(storage, body.storage) } };
      }
      const servers = storage.servers.server.map((server) => this.inState(server, 'stopped', 'started'));
      const disks = servers.flatMap((server) => server.storage_devices.storage_device);
      // Only a root disk needs its server stopped.
      if (disks[0]?.storage === id) this.inState(servers[0].uuid, 'stopped');
      storage.size = Number(body.storage.size);
      for (const disk of disks) if (disk.storage === id) disk.storage_size = storage.size;
      return { status: 202, body: { storage } };
    },
    'POST /network': ({ body }) => ({
      status: 201,
      body: { network: this.add('network', { ...body.network, type: 'private' }) },
    }),
    'POST /server-group': ({ body }) => ({
      status: 200,
      body: { server_group: this.add('server_group', body.server_group) },
    }),
    'DELETE /:/:': (_, path, id) => {
      const item = this.find(path.replace('-', '_'), id);
      if (item.servers?.server.length > 0) refuse(409, 'STORAGE_ATTACHED');
      if (this.addressesOn(id).length > 0) refuse(409, 'NETWORK_NOT_EMPTY');
      remove(this.state[path.replace('-', '_')], item);
      return { status: 204 };
    },
  };

  page(items, query) {
    const offset = Number(query.get('offset') ?? 0);
    return items.slice(offset, offset + Number(query.get('limit') ?? 25));
  }

  select(kind, query) {
    return this.state[kind]
      .filter((item) =>
        query.getAll('label').every((label) => labelsOf(item).some(({ key, value }) => label === `${key}=${value}`)),
      )
      .filter(({ zone }) => !query.has('zone') || zone === query.get('zone'));
  }

  find(kind, id) {
    return this.state[kind].find(({ uuid }) => uuid === id) ?? refuse(404, `${kind.toUpperCase()}_NOT_FOUND`);
  }

  inState(id, ...states) {
    const server = this.find('server', id);
    return states.includes(server.state) ? server : refuse(409, 'SERVER_STATE_ILLEGAL');
  }

  checkLabels(item) {
    if (!labelsOf(item).every(({ key }) => /^[^_].{1,31}$/.test(key))) refuse(400, 'INVALID_LABEL_KEY');
  }

  add(kind, fields) {
    this.checkLabels(fields);
    const item = { uuid: randomUUID(), ...fields };
    this.state[kind].push(item);
    return item;
  }

  addressesOn(networkId) {
    const interfaces = this.state.server.flatMap(({ networking }) => networking.interfaces.interface);
    return interfaces
      .filter(({ network }) => network === networkId)
      .map((each) => each.ip_addresses.ip_address[0].address)
      .concat(this.front.addressesOn(networkId));
  }

  attach(server, storage) {
    const disks = server.storage_devices.storage_device;
    const slot = [...Array(16).keys()].find((index) => !disks.some(({ address }) => address === `virtio:${index}`));
    disks.push({ address: `virtio:${slot}`, storage: storage.uuid, storage_size: storage.size, type: 'disk' });
    storage.servers.server = [server.uuid];
  }

  makeServer({
    hostname,
    title,
    zone,
    plan,
    labels,
    server_group,
    networking,
    storage_devices: {
      storage_device: [root],
    },
  }) {
    if (!PLANS.some(({ name }) => name === plan)) refuse(400, 'PLAN_INVALID');
    if (!TEMPLATES.some(({ uuid }) => uuid === root.storage)) refuse(404, 'STORAGE_NOT_FOUND');
    if (server_group) this.find('server_group', server_group);
    const interfaces = networking.interfaces.interface.map(
      ({
        type,
        network,
        ip_addresses: {
          ip_address: [wanted],
        },
      }) => {
        const range = network && this.find('network', network).ip_networks.ip_network[0].address;
        const address = range ? lease(range, this.addressesOn(network), wanted.address) : this.nextPublicIp();
        return {
          type,
          network,
          ip_addresses: { ip_address: [{ family: 'IPv4', address: address ?? refuse(409, 'ADDRESS_ATTACHED') }] },
        };
      },
    );
    const server = this.add('server', {
      ...{
        hostname,
        title,
        zone,
        plan,
        labels,
        server_group,
        state: 'maintenance',
        created: Math.floor(this.now() / 1000),
      },
      ...{ firewall: 'off', remote_access_password: 'a-root-password', storage_devices: { storage_device: [] } },
      networking: { interfaces: { interface: interfaces } },
    });
    this.attach(server, this.add('storage', { title: root.title, zone, size: root.size, servers: {} }));
    return server;
  }
}
