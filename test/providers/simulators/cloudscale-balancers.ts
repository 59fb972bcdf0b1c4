// Load balancers and their parts. Where the maker's clients leave a rule open, this takes the stricter reading.
import { randomUUID } from 'node:crypto';
import { contains } from '../../../src/providers/cloud/addresses.js';
import { lease, Refusal, remove } from './simulator.js';

const KINDS = { pools: 'pools', listeners: 'listeners', 'health-monitors': 'monitors' };
/** What the maker's Terraform provider changes in place. */
const CHANGEABLE = {
  balancers: 'name tags',
  pools: 'name tags',
  members: 'name tags enabled',
  listeners:
    'name tags protocol_port allowed_cidrs timeout_client_data_ms timeout_member_connect_ms timeout_member_data_ms',
  monitors: 'tags delay_s timeout_s up_threshold down_threshold http',
};

function refuse(status, detail) {
  throw new Refusal({ status, body: { detail } });
}

const stub = ({ uuid }) => ({ uuid });

export class CloudscaleBalancers {
  state = { balancers: [], pools: [], members: [], listeners: [], monitors: [] };
  /** The next balancer is accepted, and then fails. */
  failsNext = false;
  /** Short, since each look costs several requests. */
  seconds = { setup: 0.2, change: 0, deletion: 0.1 };

  constructor(sim) {
    this.sim = sim;
  }

  routes = {
    'GET /load-balancers': ({ query }) => {
      const matches = ({ tags }) => [...query].every(([key, value]) => tags[key.replace(/^tag:/, '')] === value);
      return { status: 200, body: this.state.balancers.filter(matches) };
    },
    'POST /load-balancers': ({ body }) => {
      const balancer = this.make(body);
      const status = this.failsNext ? 'error' : 'running';
      this.failsNext = false;
      this.sim.after(this.seconds.setup, () => (balancer.status = status));
      return { status: 201, body: balancer };
    },
    'GET /load-balancers/pools/:/members': (_, id) => ({
      status: 200,
      body: this.of('members', this.find('pools', id)),
    }),
    'POST /load-balancers/pools/:/members': ({ body }, id) => this.post('members', { ...body, pool: id }),
    'PATCH /load-balancers/pools/:/members/:': ({ body }, _, id) => this.patch('members', id, body),
    'DELETE /load-balancers/pools/:/members/:': (_, __, id) => this.delete('members', id),
    'GET /load-balancers/:': (_, part) => ({
      status: 200,
      body: this.state[KINDS[part]] ?? this.find('balancers', part),
    }),
    'POST /load-balancers/:': ({ body }, kind) => this.post(KINDS[kind], body),
    'PATCH /load-balancers/:/:': ({ body }, kind, id) => this.patch(KINDS[kind], id, body),
    'DELETE /load-balancers/:/:': (_, kind, id) => this.delete(KINDS[kind], id),
    'PATCH /load-balancers/:': ({ body }, id) => this.patch('balancers', id, body),
    'DELETE /load-balancers/:': (_, id) => {
      const balancer = this.idle(this.find('balancers', id));
      balancer.status = 'changing';
      this.sim.after(this.seconds.deletion, () => {
        const gone = [balancer, ...this.partsOf(balancer)];
        for (const items of Object.values(this.state)) for (const item of gone) remove(items, item);
      });
      return { status: 204 };
    },
  };

  creators = {
    pools: (body) => ({ ...body, created_at: new Date(this.sim.now() + this.sim.nextNumber()).toISOString() }),
    members: ({ subnet: id, ...body }, pool) => {
      const { uuid, cidr } = this.sim.find('subnets', id);
      if (!contains(cidr, body.address)) refuse(400, 'The address is not in the subnet.');
      const isTwin = ({ address, protocol_port }) => address === body.address && protocol_port === body.protocol_port;
      if (this.of('members', pool).some(isTwin)) refuse(400, 'The pool has this address and port already.');
      const member = { enabled: true, monitor_port: null, ...body, subnet: { uuid, cidr }, monitor_status: 'changing' };
      this.sim.after(6, () => (member.monitor_status = 'up'));
      return member;
    },
    listeners: (body, pool) => {
      const others = this.state.listeners.filter(({ load_balancer }) => load_balancer.uuid === pool.load_balancer.uuid);
      if (others.some(({ protocol_port }) => protocol_port === body.protocol_port)) refuse(400, 'The port is in use.');
      const timeouts = {
        timeout_client_data_ms: 50_000,
        timeout_member_connect_ms: 5000,
        timeout_member_data_ms: 50_000,
      };
      return { allowed_cidrs: [], ...timeouts, ...body };
    },
    monitors: ({ http, ...body }, pool) => {
      if (this.of('monitors', pool).length > 0) refuse(400, 'The pool has a health monitor already.');
      if (http && body.type !== 'http') refuse(400, 'Only HTTP monitors have HTTP options.');
      const options = { expected_codes: ['200'], method: 'GET', url_path: '/', version: '1.1', host: null, ...http };
      const defaults = { delay_s: 2, timeout_s: 1, up_threshold: 2, down_threshold: 3 };
      return { ...defaults, ...body, http: body.type === 'http' ? options : null };
    },
  };

  make({ name, zone, flavor, tags, vip_addresses: [vip] = [] }) {
    if (flavor !== 'lb-standard') refuse(400, `"${flavor}" is not a valid flavor.`);
    const subnet = vip && this.sim.find('subnets', vip.subnet);
    const vip_addresses = subnet
      ? [{ version: 4, address: lease(subnet.cidr, this.sim.addressesInUse()), subnet: stub(subnet) }]
      : [
          { version: 6, address: '::1' },
          { version: 4, address: this.sim.nextPublicIp() },
        ];
    const fields = { name, tags, zone: { slug: zone }, flavor: { slug: flavor }, status: 'changing', vip_addresses };
    this.state.balancers.push({ uuid: randomUUID(), ...fields });
    return this.state.balancers.at(-1);
  }

  /** Makes a part, and takes no time. */
  add(kind, body) {
    const pool = kind === 'pools' ? undefined : this.find('pools', body.pool);
    const part = this.creators[kind](body, pool);
    const load_balancer = pool?.load_balancer ?? stub(this.find('balancers', body.load_balancer));
    Object.assign(part, { uuid: randomUUID(), tags: body.tags ?? {}, load_balancer }, pool && { pool: stub(pool) });
    this.state[kind].push(part);
    return part;
  }

  post(kind, body) {
    const owner = kind === 'pools' ? this.find('balancers', body.load_balancer) : this.find('pools', body.pool);
    return this.changing(owner, () => ({ status: 201, body: this.add(kind, body) }));
  }

  patch(kind, id, body) {
    const item = this.find(kind, id);
    const [[key, value], more] = Object.entries(body);
    if (more) refuse(400, 'Only one attribute can be changed at a time.');
    if (!CHANGEABLE[kind].split(' ').includes(key) || value.version) refuse(400, `${key} cannot be changed.`);
    const changed = { ...item, [key]: key === 'http' ? { ...item.http, ...value } : value };
    if (changed.timeout_s > changed.delay_s) refuse(400, 'The timeout is longer than the delay.');
    return this.changing(item, () => (Object.assign(item, changed), { status: 204 }));
  }

  delete(kind, id) {
    const item = this.find(kind, id);
    if (this.of('listeners', item).length + this.of('members', item).length > 0) refuse(400, 'The pool is in use.');
    return this.changing(item, () => {
      remove(this.state.monitors, this.of('monitors', item)[0]);
      remove(this.state[kind], item);
      return { status: 204 };
    });
  }

  /** A balancer takes one change at a time. */
  changing(item, change) {
    const balancer = this.idle(item.load_balancer ? this.find('balancers', item.load_balancer.uuid) : item);
    const reply = change();
    const { status } = balancer;
    balancer.status = 'changing';
    this.sim.after(this.seconds.change, () => (balancer.status = status));
    return reply;
  }

  idle(balancer) {
    return balancer.status === 'changing' ? refuse(400, 'The load balancer is changing.') : balancer;
  }

  find(kind, id) {
    return this.state[kind].find(({ uuid }) => uuid === id) ?? refuse(404, 'Not found.');
  }

  of(kind, { uuid }) {
    return this.state[kind].filter(({ pool }) => pool?.uuid === uuid);
  }

  partsOf({ uuid }) {
    return Object.values(this.state).flatMap((items) => items.filter((each) => each.load_balancer?.uuid === uuid));
  }

  /** Whether a balancer or a member uses this network or subnet. */
  isOn({ uuid, subnets = [{ uuid }] }) {
    const users = [...this.state.members, ...this.state.balancers.flatMap(({ vip_addresses }) => vip_addresses)];
    return users.some(({ subnet }) => subnets.some((each) => each.uuid === subnet?.uuid));
  }
}

/** Gives an edit the parts that serve port 8080. */
const onWeb = (edit) => (sim) => {
  const { front } = sim;
  const listener = front.state.listeners.find(({ protocol_port }) => protocol_port === 8080);
  const pool = front.find('pools', listener.pool.uuid);
  const [[monitor], [member]] = [front.of('monitors', pool), front.of('members', pool)];
  edit({ front, listener, pool, monitor, member, subnet: member.subnet.uuid });
};

export const BALANCER_EDITS = {
  'its algorithm is changed': onWeb(({ pool }) => (pool.algorithm = 'source_ip')),
  'a pool speaks the PROXY protocol': onWeb(({ pool }) => (pool.protocol = 'proxyv2')),
  'a pool loses its tags': onWeb(({ pool }) => (pool.tags = {})),
  'a listener is deleted': onWeb(({ front, listener }) => remove(front.state.listeners, listener)),
  'a listener moves': onWeb(({ listener }) => (listener.protocol_port = 81)),
  'a listener admits few, briefly': onWeb(({ listener }) =>
    Object.assign(listener, { allowed_cidrs: ['192.0.2.0/24'], timeout_client_data_ms: 1000 }),
  ),
  'a check is deleted': onWeb(({ front, monitor }) => remove(front.state.monitors, monitor)),
  'a check only pings': onWeb(({ monitor }) => Object.assign(monitor, { type: 'ping', http: null })),
  'a check is slow': onWeb(({ monitor }) => Object.assign(monitor, { delay_s: 60, timeout_s: 30 })),
  'a check is hasty': onWeb(({ monitor }) => Object.assign(monitor, { delay_s: 1, timeout_s: 1 })),
  'a check asks otherwise': onWeb(({ monitor }) => Object.assign(monitor.http, { url_path: '/', method: 'HEAD' })),
  'a check speaks HTTP 1.1': onWeb(({ monitor }) => (monitor.http.version = '1.1')),
  'a member is disabled': onWeb(({ member }) => (member.enabled = false)),
  'a member is deleted': onWeb(({ front, member }) => remove(front.state.members, member)),
  'a member has another port': onWeb(({ member }) => (member.protocol_port = 1)),
  'a member is checked at another port': onWeb(({ member }) => (member.monitor_port = null)),
  'a member is added': onWeb(({ front, pool, subnet }) =>
    front.add('members', { pool: pool.uuid, subnet, address: '10.0.0.77', protocol_port: 22 }),
  ),
  'a service is added': onWeb(({ front, pool: { load_balancer }, subnet }) => {
    const { uuid: pool } = front.add('pools', { name: 'ssh', load_balancer: load_balancer.uuid, protocol: 'tcp' });
    front.add('members', { pool, subnet, address: '10.0.0.77', protocol_port: 22 });
    front.add('listeners', { pool, protocol: 'tcp', protocol_port: 22 });
  }),
};
