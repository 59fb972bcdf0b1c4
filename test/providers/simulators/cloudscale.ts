import { randomUUID } from 'node:crypto';
import { conformsToCloudscaleBalancers } from './balancer-conformance.js';
import { BALANCER_EDITS, CloudscaleBalancers } from './cloudscale-balancers.js';
import { conformsToCloudscale } from './conformance.js';
import { lease, Refusal, remove, Simulator } from './simulator.js';

const zones = [{ slug: 'lpg1' }, { slug: 'rma1' }];
const CATALOGUE = {
  regions: zones.map((zone) => ({ slug: zone.slug.slice(0, 3), zones: [zone] })),
  flavors: ['flex-4-2', 'flex-8-4'].map((slug) => ({ slug, zones })),
  images: ['debian-12', 'debian-13', 'ubuntu-24.04'].map((slug) => ({
    slug,
    default_username: slug.split('-')[0],
    zones,
  })),
};

function refuse(status, body) {
  throw new Refusal({ status, body: typeof body === 'string' ? { detail: body } : body });
}

const offered = (kind, slug, field) =>
  CATALOGUE[kind].find((offer) => offer.slug === slug) ??
  refuse(400, { [field]: [`"${slug}" is not a valid choice.`] });

export class CloudscaleSimulator extends Simulator {
  static type = 'cloudscale';
  static sample = { zone: 'lpg1', plan: 'flex-4-2', image: 'debian-12' };
  static other = { zone: 'rma1', plan: 'flex-8-4', image: 'ubuntu-24.04' };
  static balancerEdits = BALANCER_EDITS;
  prefix = '/v1';
  conform = (request, reply) =>
    (request.path.includes('/load-balancer') ? conformsToCloudscaleBalancers : conformsToCloudscale)(request, reply);
  denied = { status: 401, body: { detail: 'Invalid token.' } };
  throttled = { status: 429, body: { detail: 'Request was throttled.' } };
  outage = { status: 502, body: '<html>Bad Gateway</html>' };
  maintenance = { status: 503, body: '<html>Maintenance</html>' };
  /** What it collects from each server, some time after the boot. */
  hostKeys = ['ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA'];
  state = { servers: [], volumes: [], networks: [], subnets: [], 'server-groups': [] };
  /** Network id → the addresses in use, which are given up only some time after their server has gone. */
  ports = new Map();
  front = new CloudscaleBalancers(this);

  settings = (token) => ({ token, endpoint: this.url });
  environment = (token) => ({ CLOUDSCALE_API_TOKEN: token, CLOUDSCALE_API_URL: `${this.url}/v1` });

  async servers() {
    this.catchUp();
    return this.state.servers.map(({ uuid, name, tags, server_groups }) => ({
      id: uuid,
      name,
      labels: tags,
      group: server_groups[0]?.uuid,
    }));
  }

  async leftovers() {
    this.catchUp();
    const roots = this.state.servers.map(({ volumes }) => volumes[0].uuid);
    return Object.entries({ ...this.state, ...this.front.state }).flatMap(([kind, items]) =>
      items.flatMap(({ uuid }) => (roots.includes(uuid) ? [] : kind.slice(0, -1))),
    );
  }

  async balancers() {
    this.catchUp();
    return this.front.state.balancers.map((each) => ({ id: each.uuid, ...each, parts: this.front.partsOf(each) }));
  }

  async addBalancer(name, tags = {}) {
    this.front.make({ name, tags, zone: 'lpg1', flavor: 'lb-standard' }).status = 'running';
  }

  async addServer(name, tags = {}) {
    const body = {
      name,
      tags,
      zone: 'lpg1',
      flavor: 'flex-4-2',
      image: 'debian-12',
      interfaces: [{ network: 'public' }],
    };
    return Object.assign(this.makeServer(body), { status: 'running' }).uuid;
  }

  async addNetwork(name, cidr) {
    this.creators.subnets({
      network: this.creators.networks({ name, zone: 'lpg1', auto_create_ipv4_subnet: false }).uuid,
      cidr,
    });
  }

  routes = {
    ...this.front.routes,
    'GET /:': ({ query }, kind) => {
      const matches = ({ tags }) => [...query].every(([key, value]) => tags[key.replace(/^tag:/, '')] === value);
      return { status: 200, body: CATALOGUE[kind] ?? this.state[kind].filter(matches) };
    },
    'GET /:/:': (_, kind, id) => ({ status: 200, body: this.find(kind, id) }),
    'POST /:': ({ body }, kind) => ({ status: 201, body: this.creators[kind](body) }),
    'POST /servers/:/:': (_, id, verb) => {
      const [from, to] = verb === 'start' ? ['stopped', 'running'] : ['running', 'stopped'];
      const server = this.inState(id, from);
      // The old state shows a little longer.
      this.after(1, () => this.change(server, 5, { status: to }));
      return { status: 204 };
    },
    'PATCH /:/:': ({ body }, kind, id) => {
      const [[attribute, value], more] = Object.entries(body);
      if (more) refuse(400, 'Only one attribute can be changed at a time.');
      this.patches[attribute](this.find(kind, id), value);
      return { status: 204 };
    },
    'DELETE /:/:': (_, kind, id) => {
      const item = this.find(kind, id);
      if (item.server_uuids?.length || this.ports.get(id)?.length || this.members(id).length || this.front.isOn(item))
        refuse(400, 'It is in use.');
      if (kind === 'servers') this.after(3, () => this.vanish(item));
      else remove(this.state[kind], item);
      if (kind === 'servers') item.status = 'changing';
      this.state.subnets = this.state.subnets.filter(({ network }) => network.uuid !== id);
      for (const network of this.state.networks) network.subnets = network.subnets.filter(({ uuid }) => uuid !== id);
      return { status: 204 };
    },
  };

  creators = {
    servers: (body) => {
      if (this.state.servers.length >= this.quota) refuse(400, 'This would exceed your quota of servers.');
      if (!Array.isArray(body.ssh_keys)) refuse(400, { ssh_keys: ['This field may not be null.'] });
      const server = this.makeServer(body);
      this.change(server, 15, { status: this.failsNextCreate ? 'error' : 'running' });
      this.failsNextCreate = false;
      this.after(25, () => (server.ssh_host_keys = this.hostKeys));
      return server;
    },
    volumes: ({ zone, ...body }) => this.add('volumes', { server_uuids: [], ...body, zone: { slug: zone } }),
    networks: ({ zone, auto_create_ipv4_subnet: hasSubnet = true, ...body }) => {
      const network = this.add('networks', { ...body, zone: { slug: zone }, subnets: [] });
      this.ports.set(network.uuid, []);
      if (hasSubnet) this.creators.subnets({ network: network.uuid, cidr: '172.16.0.0/24' });
      return network;
    },
    subnets: ({ network: id, cidr, tags }) => {
      const network = this.find('networks', id);
      const subnet = this.add('subnets', { cidr, tags, network: { uuid: id } });
      network.subnets.push({ uuid: subnet.uuid, cidr });
      return subnet;
    },
    'server-groups': ({ zone, ...body }) => this.add('server-groups', { ...body, zone: { slug: zone } }),
  };

  patches = {
    name: (item, name) => (item.name = name),
    tags: (item, tags) => (item.tags = tags),
    flavor: ({ uuid }, slug) => {
      offered('flavors', slug, 'flavor');
      if (this.soldOut.includes(slug)) refuse(400, 'There is no capacity for this flavor.');
      this.change(this.inState(uuid, 'stopped'), 10, { status: 'stopped', flavor: { slug } });
    },
    size_gb: (volume, size) => {
      if (size < volume.size_gb) refuse(400, { size_gb: ['Volumes cannot shrink.'] });
      for (const each of [volume, ...this.state.servers.flatMap(({ volumes }) => volumes)])
        if (each.uuid === volume.uuid) each.size_gb = size;
    },
    server_uuids: (volume, ids) => {
      const [target] = ids.map((id) => this.inState(id, 'running', 'stopped'));
      if (target && target.zone.slug !== volume.zone.slug) refuse(400, 'The zones differ.');
      for (const server of this.state.servers)
        server.volumes = server.volumes.filter(({ uuid }) => uuid !== volume.uuid);
      target?.volumes.push({ uuid: volume.uuid, size_gb: volume.size_gb });
      volume.server_uuids = ids;
    },
  };

  find(kind, id) {
    return this.state[kind].find(({ uuid }) => uuid === id) ?? refuse(404, 'Not found.');
  }

  inState(id, ...states) {
    const server = this.find('servers', id);
    return states.includes(server.status) ? server : refuse(400, `The server is ${server.status}.`);
  }

  members(groupId) {
    return this.state.servers.filter(({ server_groups }) => server_groups[0]?.uuid === groupId);
  }

  add(kind, { tags = {}, ...fields }) {
    const item = { uuid: randomUUID(), tags, ...fields };
    this.state[kind].push(item);
    return item;
  }

  change(server, seconds, result) {
    server.status = 'changing';
    this.after(seconds, () => Object.assign(server, result));
  }

  makeServer({ name, zone, flavor, image, interfaces, server_groups = [], volume_size_gb = 10, tags }) {
    offered('flavors', flavor, 'flavor');
    const { default_username } = offered('images', image, 'image');
    for (const id of server_groups)
      if (this.members(this.find('server-groups', id).uuid).length >= 4) refuse(400, 'The group is full.');
    const server = this.add('servers', {
      ...{ name, tags, zone: { slug: zone }, flavor: { slug: flavor }, image: { slug: image, default_username } },
      ...{
        status: 'changing',
        created_at: new Date(this.now() + this.nextNumber()).toISOString(),
        ssh_host_keys: null,
      },
      server_groups: server_groups.map((uuid) => ({ uuid })),
      interfaces: interfaces.map((entry) => this.connect(entry)),
    });
    const root = this.creators.volumes({
      name: `${name}-root`,
      zone,
      size_gb: volume_size_gb,
      server_uuids: [server.uuid],
    });
    return Object.assign(server, { volumes: [{ uuid: root.uuid, size_gb: volume_size_gb }] });
  }

  connect({ network, addresses: [wanted] = [] }) {
    if (network === 'public') {
      return {
        type: 'public',
        addresses: [
          { version: 6, address: '::1' },
          { version: 4, address: this.nextPublicIp() },
        ],
      };
    }
    const subnet = this.find('subnets', wanted.subnet);
    const taken = this.ports.get(subnet.network.uuid);
    const address =
      lease(subnet.cidr, this.addressesInUse(), wanted.address) ??
      refuse(400, { interfaces: ['The address is not available.'] });
    taken.push(address);
    return { type: 'private', addresses: [{ version: 4, address }] };
  }

  addressesInUse() {
    const ofServers = this.state.servers.flatMap(({ interfaces }) => interfaces.map(({ addresses }) => addresses[0]));
    const ofBalancers = this.front.state.balancers.flatMap(({ vip_addresses }) => vip_addresses);
    return [...ofServers, ...ofBalancers].map(({ address }) => address);
  }

  vanish(server) {
    remove(this.state.servers, server);
    this.state.volumes = this.state.volumes.filter(({ uuid }) => uuid !== server.volumes[0].uuid);
    for (const volume of this.state.volumes) remove(volume.server_uuids, server.uuid);
    const address = server.interfaces.find(({ type }) => type === 'private')?.addresses[0].address;
    this.after(10, () => this.ports.forEach((taken) => remove(taken, address)));
  }
}
