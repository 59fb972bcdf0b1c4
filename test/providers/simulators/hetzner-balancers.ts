import { locations } from './hetzner-catalogue.js';
import { refuse } from './hetzner-project.js';
import { remove } from './simulator.js';

const only = (sim) => sim.state.load_balancers[0];
const byHand = (command, body) => (sim) => sim.balancing.commands[command](only(sim), body);
const checkByHand = (health_check) => byHand('update_service', { listen_port: 8080, health_check });

export const BALANCER_EDITS = {
  'its algorithm is changed': byHand('change_algorithm', { type: 'least_connections' }),
  'its plan is changed': byHand('change_type', { load_balancer_type: 'lb21' }),
  'its public interface is closed': byHand('disable_public_interface'),
  'a service is deleted': byHand('delete_service', { listen_port: 8443 }),
  'a service speaks HTTP': byHand('update_service', { listen_port: 8080, protocol: 'http' }),
  'a service uses the PROXY protocol': byHand('update_service', { listen_port: 8443, proxyprotocol: true }),
  'a health check is slower': checkByHand({ interval: 15, timeout: 10, retries: 3 }),
  'a health check is stricter': checkByHand({
    http: { domain: 'a.test', response: 'ok', tls: true, status_codes: ['200'] },
  }),
  'a selector is added': byHand('add_target', { type: 'label_selector', label_selector: { selector: 'role=web' } }),
  'a dedicated server is added': byHand('add_target', { type: 'ip', ip: { ip: '192.0.2.9' } }),
  'a target is reached in public': (sim) => (only(sim).targets[0].use_private_ip = false),
  'it is moved to another network': (sim) => {
    only(sim).targets = [];
    byHand('detach_from_network', only(sim).private_net[0])(sim);
    only(sim).private_net.push({ network: 7, ip: '10.9.0.2' });
  },
};

const isSame = (one, other) => JSON.stringify(one[one.type]) === JSON.stringify(other[one.type]);

/** The load balancers of a project. A change shows at once, and the balancer is locked until its action ends. */
export class HetznerBalancers {
  quota = Infinity;
  /** The ids of servers that fail their checks. */
  sick = [];

  constructor(sim) {
    this.sim = sim;
  }

  routes = {
    'POST /load_balancers': ({ body }) => {
      const balancer = this.make(body);
      const { public_net } = balancer;
      const addresses = { ipv4: public_net.ipv4, ipv6: public_net.ipv6 };
      Object.assign(public_net, { ipv4: { ip: null }, ipv6: { ip: null } });
      const action = this.act(balancer, 'create_load_balancer', 6, () => Object.assign(public_net, addresses));
      return { status: 201, body: { load_balancer: balancer, action } };
    },
    'DELETE /load_balancers/:': (_, id) => {
      const balancer = this.unlocked(id);
      if (balancer.protection.delete) refuse(423, 'protected');
      remove(this.sim.state.load_balancers, balancer);
      // A network notices only later.
      this.sim.after(2, () => this.leave(balancer));
      return { status: 204 };
    },
    'GET /load_balancers/:/actions': ({ query }, id) => {
      const actions = this.actionsOf(this.sim.find('load_balancers', id));
      return this.sim.list(
        'actions',
        query,
        actions.filter(({ status }) => status === (query.get('status') ?? status)),
      );
    },
    'POST /load_balancers/:/actions/:': ({ body }, id, command) => {
      const balancer = this.unlocked(id);
      this.commands[command](balancer, body);
      return { status: 201, body: { action: this.act(balancer, command, 1) } };
    },
  };

  commands = {
    change_algorithm: (balancer, algorithm) => (balancer.algorithm = algorithm),
    change_type: (balancer, { load_balancer_type: name }) => {
      const type = this.type(name);
      if (balancer.services.length > type.max_services || balancer.targets.length > type.max_targets)
        refuse(422, 'invalid_load_balancer_type');
      balancer.load_balancer_type = type;
    },

    attach_to_network: (balancer, { network: id, ip }) => {
      const network = this.sim.find('networks', id);
      if (balancer.private_net.length > 0) refuse(422, 'load_balancer_already_attached');
      if (this.sim.busyNetworks.has(id)) refuse(409, 'conflict');
      balancer.private_net.push(this.sim.link(network, ip));
      network.load_balancers.push(balancer.id);
    },
    detach_from_network: (balancer, { network }) => {
      if (balancer.private_net[0]?.network !== network) refuse(422, 'load_balancer_not_attached_to_network');
      if (balancer.targets.some(({ use_private_ip }) => use_private_ip)) refuse(422, 'invalid_input');
      this.leave(balancer);
    },
    enable_public_interface: (balancer) => (balancer.public_net.enabled = true),
    disable_public_interface: (balancer) => {
      if (balancer.private_net.length === 0) refuse(422, 'load_balancer_not_attached_to_network');
      if (balancer.targets.some(({ use_private_ip }) => !use_private_ip)) refuse(422, 'targets_without_use_private_ip');
      balancer.public_net.enabled = false;
    },

    add_service: (balancer, service) => {
      const { services, load_balancer_type: type } = balancer;
      if (services.some(({ listen_port }) => listen_port === service.listen_port))
        refuse(412, 'source_port_already_used');
      if (services.length >= type.max_services) refuse(403, 'resource_limit_exceeded');
      services.push({ ...service, health_check: this.healthCheck({}, service.health_check) });
      this.checkSoon(balancer);
    },
    update_service: (balancer, body) => {
      const service = this.service(balancer, body);
      Object.assign(service, body, { health_check: this.healthCheck(service.health_check, body.health_check) });
    },
    delete_service: (balancer, body) => remove(balancer.services, this.service(balancer, body)),

    add_target: (balancer, target) => {
      const { targets, private_net, load_balancer_type: type } = balancer;
      if (targets.some((each) => isSame(target, each))) refuse(409, 'target_already_defined');
      if (targets.length >= type.max_targets) refuse(403, 'resource_limit_exceeded', 'target limit reached');
      const server = target.server && this.sim.find('servers', target.server.id);
      if (target.use_private_ip && !private_net[0]) refuse(422, 'load_balancer_not_attached_to_network');
      if (target.use_private_ip && server && server.private_net[0]?.network !== private_net[0].network)
        refuse(422, 'server_not_attached_to_network');
      targets.push({ ...target, health_status: [] });
      this.checkSoon(balancer);
    },
    remove_target: ({ targets }, target) =>
      remove(targets, targets.find((each) => isSame(target, each)) ?? refuse(404, 'not_found')),
  };

  make({ name, labels, load_balancer_type, location, algorithm = { type: 'round_robin' } }) {
    const { sim } = this;
    sim.checkLabels(labels);
    if (sim.state.load_balancers.some((each) => each.name === name)) refuse(409, 'uniqueness_error');
    if (sim.state.load_balancers.length >= this.quota) refuse(403, 'resource_limit_exceeded');
    return sim.add('load_balancers', {
      ...{ name, labels, algorithm, services: [], targets: [], private_net: [], protection: { delete: false } },
      ...{ included_traffic: 0, ingoing_traffic: 0, outgoing_traffic: 0 },
      load_balancer_type: this.type(load_balancer_type),
      location: locations.find((each) => each.name === location) ?? refuse(422, 'invalid_input'),
      public_net: { enabled: true, ipv4: { ip: sim.nextPublicIp() }, ipv6: { ip: `2001:db8::${sim.nextNumber()}` } },
    });
  }

  type(name) {
    return this.sim.catalogue.load_balancer_types.find((each) => each.name === name) ?? refuse(422, 'invalid_input');
  }

  service({ services }, { listen_port }) {
    return services.find((each) => each.listen_port === listen_port) ?? refuse(404, 'not_found');
  }

  /** What an update leaves out stays. */
  healthCheck(before, changes = {}) {
    const check = { ...before, ...changes };
    if (changes.http) check.http = { response: '', ...before.http, ...changes.http };
    const { interval, timeout, retries } = check;
    if (interval < 3 || timeout > interval || retries < 1 || retries > 5) refuse(422, 'invalid_input');
    return check;
  }

  checkSoon(balancer) {
    this.sim.after(6, () => {
      for (const target of balancer.targets) {
        const status = this.sick.includes(String(target.server?.id)) ? 'unhealthy' : 'healthy';
        target.health_status = balancer.services.map(({ listen_port }) => ({ listen_port, status }));
      }
    });
  }

  leave(balancer) {
    for (const network of this.sim.state.networks) remove(network.load_balancers, balancer.id);
    balancer.private_net = [];
  }

  act({ id }, command, seconds, effect) {
    return Object.assign(this.sim.act(command, seconds, effect), { resources: [{ id, type: 'load_balancer' }] });
  }

  actionsOf({ id }) {
    return [...this.sim.actions.values()].filter(({ resources }) => resources[0]?.id === id);
  }

  unlocked(id) {
    const balancer = this.sim.find('load_balancers', id);
    return this.actionsOf(balancer).some(({ status }) => status === 'running') ? refuse(423, 'locked') : balancer;
  }
}
