import { conformsToHetzner } from './conformance.js';
import { BALANCER_EDITS, HetznerBalancers } from './hetzner-balancers.js';
import { pricing } from './hetzner-catalogue.js';
import { error, HetznerProject, refuse } from './hetzner-project.js';
import { HetznerDns } from './hetzner-dns.js';
import { remove } from './simulator.js';

const BUDGET = 3600;

export class HetznerSimulator extends HetznerProject {
  static type = 'hetzner';
  static sample = { zone: 'fsn1', plan: 'cx23', image: 'debian-12' };
  static other = { zone: 'nbg1', plan: 'cx33', image: 'ubuntu-24.04' };
  static balancerEdits = BALANCER_EDITS;
  prefix = '/v1';
  conform = conformsToHetzner;
  denied = error(401, 'unauthorized');
  throttled = error(429, 'rate_limit_exceeded');
  outage = error(503, 'unavailable');
  pageSize = 50;
  budget = { left: BUDGET, at: this.now() };
  balancing = new HetznerBalancers(this);
  dns = new HetznerDns(this);

  settings = (token) => ({ token, endpoint: `${this.url}/v1` });
  environment = (token) => ({ HCLOUD_TOKEN: token, HCLOUD_ENDPOINT: `${this.url}/v1` });

  async servers() {
    this.catchUp();
    return this.state.servers.map(({ id, name, labels, placement_group }) => ({
      id: String(id),
      name,
      labels,
      group: placement_group?.id,
    }));
  }

  async leftovers() {
    this.catchUp();
    return Object.entries(this.state).flatMap(([kind, items]) => items.map(() => kind.replace(/^load_|s$/g, '')));
  }

  async addServer(name, labels = {}) {
    const body = { name, labels, server_type: 'cx23', image: 'debian-12', location: 'fsn1' };
    return String(this.makeServer(body, 'running').id);
  }

  async balancers() {
    this.catchUp();
    return this.state.load_balancers;
  }

  async addBalancer(name, labels = {}) {
    return String(this.balancing.make({ name, labels, load_balancer_type: 'lb11', location: 'fsn1' }).id);
  }

  async addNetwork(name, range) {
    this.creators.networks({
      name,
      ip_range: range,
      subnets: [{ type: 'cloud', network_zone: 'eu-central', ip_range: range }],
    });
  }

  routes = {
    ...this.balancing.routes,
    ...this.dns.routes,
    'GET /pricing': () => ({ status: 200, body: { pricing } }),
    'GET /actions': ({ query }) => {
      if (query.getAll('id').length > 25) refuse(422, 'invalid_input');
      return { status: 200, body: { actions: query.getAll('id').map((id) => this.actions.get(Number(id))) } };
    },
    'GET /:': ({ query }, kind) => this.list(kind, query),
    'GET /:/:': (_, kind, id) => ({ status: 200, body: { [kind.slice(0, -1)]: this.find(kind, id) } }),
    'POST /:': ({ body }, kind) => {
      this.checkLabels(body.labels);
      if (this.state[kind].some(({ name }) => name === body.name))
        refuse(409, 'uniqueness_error', 'name is already used');
      return { status: 201, body: this.creators[kind](body) };
    },
    'PUT /:/:': ({ body }, kind, id) => {
      const item = this.find(kind, id);
      this.checkLabels(body.labels);
      if (this.state[kind].some((other) => other !== item && other.name === body.name))
        refuse(409, 'uniqueness_error', 'name is already used');
      return { status: 200, body: { [kind.slice(0, -1)]: Object.assign(item, body) } };
    },
    'DELETE /servers/:': (_, id) => ({ status: 200, body: { action: this.deleteServer(this.unlocked(id)) } }),
    'DELETE /:/:': (_, kind, id) => {
      const item = this.find(kind, id);
      if (item.applied_to?.length > 0 || item.server) refuse(422, 'resource_in_use');
      remove(this.state[kind], item);
      return { status: 204 };
    },
    'POST /servers/:/actions/:': ({ body }, id, command) => {
      const server = this.unlocked(id);
      const [seconds, effect] = this.serverActions[command](server, body);
      return { status: 201, body: { action: this.act(command, seconds, effect, server) } };
    },
    'POST /volumes/:/actions/:': ({ body }, id, command) => {
      const volume = this.find('volumes', id);
      if (volume.status === 'creating') refuse(423, 'locked');
      return { status: 201, body: { action: this.volumeActions[command](volume, body) } };
    },
    'POST /firewalls/:/actions/:': ({ body }, id, command) => {
      this.firewallActions[command](this.find('firewalls', id), body);
      return { status: 201, body: { actions: [this.act(command, 2)] } };
    },
  };

  async answer(request) {
    const left = Math.min(BUDGET, this.budget.left + (this.now() - this.budget.at) / 1000);
    this.budget = { left: left < 1 ? left : left - 1, at: this.now() };
    const reply = left < 1 ? this.throttled : await super.answer(request);
    return { ...reply, headers: { 'ratelimit-limit': BUDGET, 'ratelimit-remaining': Math.floor(this.budget.left) } };
  }

  list(kind, query, all = this.state[kind] ?? this.catalogue[kind]) {
    const [key, value] = query.get('label_selector')?.split('=') ?? [];
    const items = all
      .filter((item) => !key || item.labels[key] === value)
      .filter((item) =>
        ['name', 'fingerprint', 'type'].every((field) => !query.has(field) || item[field] === query.get(field)),
      );
    const [page, per_page] = [
      Number(query.get('page') ?? 1),
      Math.min(Number(query.get('per_page') ?? 25), this.pageSize),
    ];
    const last_page = Math.max(1, Math.ceil(items.length / per_page));
    const [previous_page, next_page] = [page - 1 || null, page < last_page ? page + 1 : null];
    const pagination = { page, per_page, previous_page, next_page, last_page, total_entries: items.length };
    return { status: 200, body: { [kind]: items.slice((page - 1) * per_page, page * per_page), meta: { pagination } } };
  }
}
