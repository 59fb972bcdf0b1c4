// Managed load balancers. As in the recordings, they take changes in any state, and leave `running` for each.
import { lease, Refusal, remove } from './simulator.js';

const PLANS = [
  { name: 'production-large', per_server_max_sessions: 100_000, server_number: 2 },
  { name: 'development', per_server_max_sessions: 1000, server_number: 1 },
  { name: 'production-small', per_server_max_sessions: 50_000, server_number: 2 },
];
const BACKEND = {
  ...{ health_check_type: 'tcp', health_check_url: '/', health_check_expected_status: 200 },
  ...{
    health_check_interval: 10,
    health_check_fall: 3,
    health_check_rise: 3,
    timeout_server: 10,
    timeout_tunnel: 3600,
  },
  ...{ outbound_proxy_protocol: '', sticky_session_cookie_name: '' },
};

function refuse(status, code, title) {
  throw new Refusal({
    status,
    body: { type: `https://developers.upcloud.com/1.3/errors#ERROR_${code}`, title, status },
  });
}

const invalid = (title) => refuse(400, 'INVALID_REQUEST', title);
const missing = () => refuse(404, 'RESOURCE_NOT_FOUND', 'Not found.');
const named = (items, name) => items.find((each) => each.name === decodeURIComponent(name)) ?? missing();
const merge = (item, { properties, ...fields }) =>
  Object.assign(item, fields, properties && { properties: { ...item.properties, ...properties } });

const NEW = {
  backends: (body) => merge({ properties: BACKEND }, body),
  frontends: (body) => merge({ properties: { timeout_client: 10 }, rules: [], tls_configs: [] }, body),
};

function checkNames(items) {
  if (!items.every(({ name }) => /^[\w-]{1,64}$/.test(name))) invalid('A name is invalid.');
  if (new Set(items.map(({ name }) => name)).size < items.length) refuse(409, 'DUPLICATE_RESOURCE', 'It exists.');
}

function check({ plan, networks, frontends, backends }) {
  if (!PLANS.some(({ name }) => name === plan)) invalid('There is no such plan.');
  for (const items of [networks, frontends, backends, ...backends.map(({ members }) => members)]) checkNames(items);
  if (new Set(frontends.map(({ port }) => port)).size < frontends.length) invalid('The port is in use.');
  for (const { mode, rules, tls_configs, properties, default_backend, networks: listened } of frontends) {
    if (!backends.some(({ name }) => name === default_backend)) invalid('A frontend needs its backend.');
    if (!listened.every(({ name }) => networks.some((each) => each.name === name))) invalid('No such network.');
    if (properties.http2_enabled && tls_configs.length === 0) invalid('HTTP/2 needs a certificate.');
    if (mode === 'tcp' && rules.length > 0) invalid('The rule needs HTTP mode.');
  }
  for (const member of backends.flatMap(({ members }) => members)) {
    if (['type', 'weight', 'max_sessions', 'enabled'].some((key) => !(key in member))) invalid('A field is missing.');
  }
}

export class UpCloudBalancers {
  doomed = new Set();

  constructor(sim) {
    this.sim = sim;
  }

  routes = {
    'GET /load-balancer/plans': ({ query }) => ({ status: 200, body: this.sim.page(PLANS, query) }),
    'GET /load-balancer': ({ query }) => ({
      status: 200,
      body: this.sim.page(this.sim.select('balancer', query), query),
    }),
    'POST /load-balancer': ({ body }) => {
      if (!body.networks.some(({ type }) => type === 'private')) invalid('A private network is needed.');
      const balancer = this.make(body);
      this.settle(balancer, 1);
      return { status: 201, body: balancer };
    },
    'PATCH /load-balancer/:': ({ body }, id) => this.change(id, 200, (balancer) => merge(balancer, body)),
    'DELETE /load-balancer/:': (_, id) => {
      const balancer = this.find(id);
      this.doomed.add(id);
      balancer.operational_state = 'pending';
      this.sim.after(0.2, () => (balancer.operational_state = 'delete-server'));
      this.sim.after(1, () => remove(this.sim.state.balancer, balancer));
      return { status: 204 };
    },
    'POST /load-balancer/:/:': ({ body }, id, kind) =>
      this.change(id, 201, (balancer) => append(balancer[kind], NEW[kind](body))),
    'PATCH /load-balancer/:/:/:': ({ body }, id, kind, name) =>
      this.change(id, 200, (balancer) => merge(named(balancer[kind], name), body)),
    'DELETE /load-balancer/:/:/:': (_, id, kind, name) =>
      this.change(id, 204, (balancer) => remove(balancer[kind], named(balancer[kind], name))),
    'POST /load-balancer/:/backends/:/members': ({ body }, id, backend) =>
      this.change(id, 201, ({ backends }) => append(named(backends, backend).members, body)),
    'PATCH /load-balancer/:/backends/:/members/:': ({ body }, id, backend, name) =>
      this.change(id, 200, ({ backends }) => merge(named(named(backends, backend).members, name), body)),
    'DELETE /load-balancer/:/:/:/:/:': (_, id, kind, parent, part, name) =>
      this.change(id, 204, (balancer) => {
        const items = named(balancer[kind], parent)[part.replace('-', '_')];
        remove(items, named(items, name));
      }),
  };

  make({ frontends = [], backends = [], networks, ...fields }) {
    checkNames([...this.sim.state.balancer, fields]);
    const parts = { frontends: frontends.map(NEW.frontends), backends: backends.map(NEW.backends) };
    check({ ...fields, ...parts, networks });
    const number = this.sim.nextNumber();
    const attached = networks.map(({ name, type, uuid }) => {
      if (type === 'public') return { name, type, ip_addresses: [{ address: this.sim.nextPublicIp() }] };
      const network = this.sim.find('network', uuid);
      if (network.zone !== fields.zone) invalid('The network is in another zone.');
      const address = lease(network.ip_networks.ip_network[0].address, this.sim.addressesOn(uuid));
      return { name, type, ip_addresses: [{ address }] };
    });
    return this.sim.add('balancer', {
      ...{ ...fields, ...parts, operational_state: 'pending', nodes: [{ networks: attached }] },
      networks: networks.map((each, index) => ({ ...each, dns_name: `lb-${number}-${index + 1}.upcloudlb.test` })),
    });
  }

  /** A change that breaks a rule leaves no trace. */
  change(id, status, edit) {
    const balancer = this.find(id);
    const draft = structuredClone(balancer);
    const body = edit(draft);
    check(draft);
    this.sim.checkLabels(draft);
    Object.assign(balancer, draft);
    if (balancer.operational_state === 'running') this.settle(balancer, 0.1);
    return { status, body };
  }

  settle(balancer, seconds) {
    balancer.operational_state = 'pending';
    this.sim.after(seconds, () => this.doomed.has(balancer.uuid) || (balancer.operational_state = 'running'));
  }

  find(id) {
    return this.sim.state.balancer.find(({ uuid }) => uuid === id) ?? missing();
  }

  addressesOn(networkId) {
    return this.sim.state.balancer.flatMap(({ networks, nodes: [node] }) =>
      networks.flatMap(({ uuid }, index) => (uuid === networkId ? node.networks[index].ip_addresses[0].address : [])),
    );
  }
}

function append(items, item) {
  items.push(item);
  return item;
}

/** Gives an edit the parts that serve port 8080. */
const onWeb = (edit) => (sim) => {
  const [balancer] = sim.state.balancer;
  const frontend = balancer.frontends.find(({ port }) => port === 8080);
  const backend = named(balancer.backends, frontend.default_backend);
  edit({ balancer, frontend, backend, member: backend.members[0] });
};

export const BALANCER_EDITS = {
  'it is stopped': onWeb(({ balancer }) => (balancer.configured_status = 'stopped')),
  'its plan is changed': onWeb(({ balancer }) => (balancer.plan = 'development')),
  'a frontend is deleted': onWeb(({ balancer, frontend }) => remove(balancer.frontends, frontend)),
  'a frontend moves': onWeb(({ frontend }) => (frontend.port = 81)),
  'a frontend listens inside': onWeb(({ frontend }) => frontend.networks.push({ name: 'private' })),
  'a frontend ends TLS and has rules': onWeb(({ frontend }) =>
    merge(frontend, {
      mode: 'http',
      properties: { http2_enabled: true },
      rules: [{ name: 'redirect' }],
      tls_configs: [{ name: 'shop' }],
    }),
  ),
  'a frontend expects the PROXY protocol': onWeb(({ frontend }) =>
    merge(frontend, { properties: { inbound_proxy_protocol: true } }),
  ),
  'a backend is renamed': onWeb(({ frontend, backend }) => (frontend.default_backend = backend.name = 'web')),
  'a backend speaks the PROXY protocol': onWeb(({ backend }) =>
    merge(backend, { properties: { outbound_proxy_protocol: 'v2' } }),
  ),
  'a check is slow, and asks elsewhere': onWeb(({ backend }) =>
    merge(backend, { properties: { health_check_interval: 60, health_check_url: 'https://:1/' } }),
  ),
  'a member is disabled': onWeb(({ member }) => merge(member, { enabled: false, weight: 0 })),
  'a member is deleted': onWeb(({ backend, member }) => remove(backend.members, member)),
  'a member has another port': onWeb(({ member }) => (member.port = 1)),
  'a member has another address': onWeb(({ member }) => (member.ip = '10.0.0.77')),
  'a member is there twice': onWeb(({ backend, member }) => backend.members.push({ ...member, name: 'again' })),
  'a member comes from DNS': onWeb(({ backend, member }) =>
    backend.members.push({ ...member, name: 'found', type: 'dynamic', ip: '' }),
  ),
  'a service is added': onWeb(({ balancer, frontend, backend, member }) => {
    balancer.backends.push({ ...backend, name: 'ssh', members: [{ ...member, ip: '10.0.0.77' }] });
    balancer.frontends.push({ ...frontend, name: 'ssh', port: 22, default_backend: 'ssh' });
  }),
};
