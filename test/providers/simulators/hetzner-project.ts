import { createHash } from 'node:crypto';
import { balancerTypes, images, locations, serverTypes } from './hetzner-catalogue.js';
import { lease, Refusal, remove, Simulator } from './simulator.js';

const LABEL_PART = /^[a-z0-9]([\w.-]{0,61}[a-z0-9])?$/i;

export const error = (status, code, message = code.replaceAll('_', ' ')) => ({
  status,
  body: { error: { code, message } },
});

export function refuse(...args) {
  throw new Refusal(error(...args));
}

/** The resources of one project, and what can be done to them. */
export class HetznerProject extends Simulator {
  state = {
    servers: [],
    volumes: [],
    networks: [],
    firewalls: [],
    ssh_keys: [],
    placement_groups: [],
    load_balancers: [],
  };
  catalogue = {
    locations,
    server_types: structuredClone(serverTypes),
    images: structuredClone(images),
    load_balancer_types: structuredClone(balancerTypes),
  };
  actions = new Map();
  busyNetworks = new Set();

  creators = {
    servers: (body) => {
      if (this.state.servers.length >= this.quota) refuse(403, 'resource_limit_exceeded', 'server limit reached');
      if (this.offer(body.server_type, body.location)?.available === false) refuse(412, 'resource_unavailable');
      const starts = body.start_after_create ?? true;
      if (starts && !body.public_net.enable_ipv4 && !body.networks)
        refuse(422, 'invalid_input', 'no network interface');
      for (const key of body.ssh_keys)
        if (!this.state.ssh_keys.some(({ name }) => name === key)) refuse(404, 'not_found');
      const server = this.makeServer(body, 'initializing');
      const fails = this.failsNextCreate;
      this.failsNextCreate = false;
      const action = this.act(
        'create_server',
        20,
        () => (server.status = starts && !fails ? 'running' : 'off'),
        server,
        fails,
      );
      return { server, action, next_actions: [], root_password: 'a-root-password' };
    },
    volumes: ({ name, size, location, labels }) => {
      if (size < 10) refuse(422, 'invalid_input');
      const volume = this.add('volumes', { name, size, labels, server: null, format: null, status: 'creating' });
      Object.assign(volume, {
        location: locations.find((each) => each.name === location),
        protection: { delete: false },
      });
      volume.linux_device = `/dev/disk/by-id/scsi-0HC_Volume_${volume.id}`;
      return { volume, action: this.act('create_volume', 2, () => (volume.status = 'available')), next_actions: [] };
    },
    networks: ({ subnets, ...body }) => ({
      network: this.add('networks', {
        ...{
          ...body,
          servers: [],
          load_balancers: [],
          routes: [],
          protection: { delete: false },
          expose_routes_to_vswitch: false,
        },
        subnets: subnets.map((subnet) => ({ ...subnet, gateway: body.ip_range.replace(/\d+\/\d+$/, '1') })),
      }),
    }),
    firewalls: (body) => {
      if (this.state.firewalls.length >= 50) refuse(403, 'resource_limit_exceeded');
      const firewall = this.add('firewalls', { ...body, applied_to: [] });
      this.firewallActions.set_rules(firewall, body);
      return { firewall, actions: [this.act('set_firewall_rules', 1)] };
    },
    ssh_keys: (body) => {
      const digest = createHash('md5').update(body.public_key.split(' ')[1], 'base64').digest('hex');
      const fingerprint = digest.match(/../g).join(':');
      if (this.state.ssh_keys.some((key) => key.fingerprint === fingerprint)) refuse(409, 'uniqueness_error');
      return { ssh_key: this.add('ssh_keys', { ...body, fingerprint }) };
    },
    placement_groups: (body) => ({ placement_group: this.add('placement_groups', { ...body, servers: [] }) }),
  };

  /** Each gives its duration and its effect. */
  serverActions = {
    poweron: (server) => ((server.status = 'starting'), [8, () => (server.status = 'running')]),
    poweroff: (server) => [2, () => (server.status = 'off')],
    shutdown: (server) => [1, () => this.ignoresShutdown || this.after(6, () => (server.status = 'off'))],
    change_type: (server, { server_type: name }) => {
      if (server.status !== 'off') refuse(422, 'server_not_stopped');
      if (this.soldOut.includes(name)) refuse(412, 'resource_unavailable');
      const type = this.catalogue.server_types.find((each) => each.name === name);
      if (!type || type.disk < server.primary_disk_size) refuse(422, 'invalid_server_type');
      server.status = 'migrating';
      return [30, () => Object.assign(server, { server_type: type, status: 'running' })];
    },
    attach_to_network: (server, { network, ip }) => {
      if (this.busyNetworks.has(network)) refuse(409, 'conflict');
      this.join(server, network, ip);
      this.busyNetworks.add(network);
      return [1, () => this.busyNetworks.delete(network)];
    },
  };

  volumeActions = {
    attach: (volume, body) => {
      const server = this.unlocked(body.server);
      if (volume.server || volume.location !== server.location) refuse(422, 'invalid_input');
      volume.server = server.id;
      return this.act('attach_volume', 3, () => server.volumes.push(volume.id), server);
    },
    detach: (volume) => {
      const server = this.unlocked(volume.server);
      return this.act('detach_volume', 3, () => ((volume.server = null), remove(server.volumes, volume.id)), server);
    },
    resize: (volume, { size }) => {
      if (size <= volume.size) refuse(422, 'invalid_input');
      volume.size = size;
      return this.act('resize_volume', 3);
    },
  };

  firewallActions = {
    set_rules: (firewall, { rules }) =>
      (firewall.rules = rules.map((rule) => ({ port: null, destination_ips: [], ...rule }))),
    apply_to_resources: (firewall, { apply_to: [target] }) => {
      const { public_net } = this.find('servers', target.server.id);
      if (!public_net.ipv4) refuse(422, 'private_net_only_server');
      if (public_net.firewalls.some(({ id }) => id === firewall.id)) refuse(422, 'firewall_already_applied');
      public_net.firewalls.push({ id: firewall.id, status: 'applied' });
      firewall.applied_to.push(target);
    },
    remove_from_resources: (firewall, { remove_from: [{ server }] }) => {
      const { public_net } = this.find('servers', server.id);
      public_net.firewalls = public_net.firewalls.filter(({ id }) => id !== firewall.id);
      firewall.applied_to = firewall.applied_to.filter((target) => target.server.id !== server.id);
    },
  };

  /** What the catalogue says of a plan in a zone. A test can change its `available` and `deprecation`. */
  offer(plan, zone) {
    return this.catalogue.server_types.find(({ name }) => name === plan)?.locations.find(({ name }) => name === zone);
  }

  find(kind, id) {
    return (
      (this.state[kind] ?? this.catalogue[kind]).find((item) => item.id === Number(id)) ?? refuse(404, 'not_found')
    );
  }

  unlocked(id) {
    const server = this.find('servers', id);
    return server.locked ? refuse(423, 'locked') : server;
  }

  add(kind, fields) {
    const item = { id: 1000 + this.nextNumber(), created: new Date(this.now()).toISOString(), labels: {}, ...fields };
    this.state[kind].push(item);
    return item;
  }

  checkLabels(labels = {}) {
    if (
      !Object.entries(labels)
        .flat()
        .every((part) => LABEL_PART.test(part))
    )
      refuse(422, 'invalid_input', 'invalid label');
  }

  act(command, seconds, effect, server, fails) {
    const started = new Date(this.now()).toISOString();
    const action = {
      id: this.nextNumber(),
      command,
      status: 'running',
      progress: 0,
      started,
      finished: null,
      resources: [],
      error: null,
    };
    this.actions.set(action.id, action);
    if (server) server.locked = true;
    this.after(seconds, () => {
      effect?.();
      if (server) server.locked = false;
      const outcome = fails
        ? { status: 'error', error: { code: 'action_failed', message: 'Action failed' } }
        : { status: 'success' };
      Object.assign(action, { progress: 100, finished: new Date(this.now()).toISOString(), ...outcome });
    });
    return action;
  }

  makeServer(body, status) {
    const named = (list, name) =>
      list.find((item) => item.name === name) ?? refuse(422, 'invalid_input', `unknown ${name}`);
    const type = named(this.catalogue.server_types, body.server_type);
    const group = body.placement_group && this.find('placement_groups', body.placement_group);
    if (group?.servers.length >= 10) refuse(412, 'placement_error');
    const ipv4 =
      body.public_net?.enable_ipv4 === false
        ? null
        : { id: 1, ip: this.nextPublicIp(), blocked: false, dns_ptr: 'a.test' };
    const server = this.add('servers', {
      ...{
        name: body.name,
        labels: body.labels,
        status,
        locked: false,
        server_type: type,
        primary_disk_size: type.disk,
      },
      ...{
        location: named(locations, body.location),
        image: named(this.catalogue.images, body.image),
        placement_group: group ?? null,
      },
      ...{
        public_net: {
          ipv4,
          ipv6: ipv4 && { ip: `2001:db8:${this.nextNumber()}::/64`, blocked: false, dns_ptr: [] },
          floating_ips: [],
          firewalls: [],
        },
        private_net: [],
        volumes: [],
        iso: null,
      },
      ...{ backup_window: null, included_traffic: 0, ingoing_traffic: 0, outgoing_traffic: 0, rescue_enabled: false },
      protection: { delete: false, rebuild: false },
    });
    group?.servers.push(server.id);
    for (const network of body.networks ?? []) this.join(server, network);
    for (const { firewall } of body.firewalls ?? []) {
      const apply_to = [{ type: 'server', server: { id: server.id } }];
      this.firewallActions.apply_to_resources(this.find('firewalls', firewall), { apply_to });
    }
    return server;
  }

  join(server, id, wanted) {
    const network = this.find('networks', id);
    if (network.servers.includes(server.id)) refuse(422, 'server_already_attached');
    server.private_net.push(this.link(network, wanted));
    network.servers.push(server.id);
  }

  link({ id, ip_range }, wanted) {
    const links = [...this.state.servers, ...this.state.load_balancers].flatMap(({ private_net }) => private_net);
    const taken = links.filter(({ network }) => network === id).map(({ ip }) => ip);
    return { network: id, ip: lease(ip_range, taken, wanted) ?? refuse(422, 'ip_not_available') };
  }

  deleteServer(server) {
    const { servers, volumes, networks, firewalls, placement_groups } = this.state;
    server.status = 'deleting';
    const vanish = () => {
      remove(servers, server);
      for (const holder of [...networks, ...placement_groups]) remove(holder.servers, server.id);
      for (const volume of volumes) if (volume.server === server.id) volume.server = null;
      for (const balancer of this.state.load_balancers)
        balancer.targets = balancer.targets.filter((target) => target.server?.id !== server.id);
      // A firewall notices only later.
      this.after(5, () =>
        firewalls.forEach((each) => (each.applied_to = each.applied_to.filter((to) => to.server.id !== server.id))),
      );
    };
    return this.act('delete_server', 5, vanish, server);
  }
}
