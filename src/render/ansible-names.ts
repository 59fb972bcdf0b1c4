// The names that Ansible gives a template besides its variables: the inventory, and the facts.
import { ProvisioningError } from '../base/errors/error.js';
import { list } from '../base/text/words.js';
import type { Server } from '../config/settings/infra.js';
import { toValue } from '../templates/data.js';
import type { Lookup } from '../templates/scope.js';
import type { Dict, Value } from '../templates/values.js';
import { serverFactsOf, type SystemFacts } from './system-facts.js';

/** Names that Ansible sets and this tool does not. They are refused, since `is defined` would silently differ. */
const ANSIBLES_OWN =
  /^(ansible_.*|vars|omit|environment|play_hosts|playbook_dir|role_(path|names|uuid)|inventory_(dir|file)|template_(host|uid|path|fullpath|destpath|run_date|mtime))$/;

/** By ID in os-release: Ansible's name for the system, its family, and its package manager. */
const DISTRIBUTIONS: Record<string, string[] | undefined> = {
  debian: ['Debian', 'Debian', 'apt'],
  ubuntu: ['Ubuntu', 'Debian', 'apt'],
  rhel: ['RedHat', 'RedHat', 'dnf'],
  centos: ['CentOS', 'RedHat', 'dnf'],
  rocky: ['Rocky', 'RedHat', 'dnf'],
  almalinux: ['AlmaLinux', 'RedHat', 'dnf'],
  fedora: ['Fedora', 'RedHat'],
  alpine: ['Alpine', 'Alpine', 'apk'],
};

function unsupported(name: string, hint: string): ProvisioningError {
  return new ProvisioningError('template_error', `${name} is not supported`, { hint });
}

/** A map of which Ansible has more keys. It refuses another key, and being read as a whole. */
class PartialDict extends Map<Value, Value> {
  constructor(
    private readonly name: string,
    private readonly known: Record<string, unknown>,
  ) {
    super([[null, null]]);
    Object.freeze(this);
  }

  /** Undefined for a key that it lacks. */
  find(key: string): Value | undefined {
    const value = Object.hasOwn(this.known, key) ? this.known[key] : undefined;
    return value === undefined || value instanceof PartialDict ? value : toValue(value, 'ansible');
  }

  override get(key: Value): Value {
    const value = typeof key === 'string' ? this.find(key) : undefined;
    if (value === undefined) throw this.refusal(`${this.name}.${typeof key === 'string' ? key : '…'}`);
    return value;
  }

  override has(key: Value): boolean {
    return this.get(key) !== undefined;
  }

  override keys = (): never => this[Symbol.iterator]();
  override values = this.keys;
  override entries = this.keys;

  override [Symbol.iterator](): never {
    throw this.refusal(`reading ${this.name} as a whole`);
  }

  private refusal(what: string): Error {
    const keys = Object.keys(this.known).filter((key) => this.known[key] !== undefined);
    return unsupported(what, `It has only ${list(keys, 30)}.`);
  }
}

/** The groups of the inventory that `server list --format ansible` writes: for each provider, label, taskserv, cluster and role. */
export function groupsOf({ account, labels, installs }: Server): string[] {
  const names = [
    ['provider', account.name],
    ...Object.entries(labels).map((pair) => ['label', ...pair]),
    ...installs
      .filter(({ absent }) => !absent)
      .flatMap(({ kind, name, role }) => [[kind, name], ...(role ? [[kind, name, role]] : [])]),
  ];
  return names.map((parts) => parts.join('_').replace(/\W/g, '_'));
}

/** A label with the value true is also a group of that name. */
const groupNamesOf = (server: Server): string[] =>
  [...groupsOf(server), ...Object.keys(server.labels).filter((key) => server.labels[key] === 'true')].sort();

function inventoryOf(server: Server, address: string): Record<string, unknown> {
  return {
    inventory_hostname: server.hostname,
    inventory_hostname_short: server.hostname.split('.')[0],
    ansible_host: address,
    group_names: groupNamesOf(server),
  };
}

/** `groups` and `hostvars`, which all servers share. */
export function inventoryNames(servers: Server[], addressOf: (server: Server) => string): Map<string, Value> {
  const groups: Record<string, string[]> = { all: servers.map(({ hostname }) => hostname) };
  const hostvars: Dict = new Map();
  for (const server of servers) {
    for (const name of groupNamesOf(server)) (groups[name] ??= []).push(server.hostname);
    hostvars.set(server.hostname, new PartialDict('hostvars[…]', inventoryOf(server, addressOf(server))));
  }
  return new Map([
    ['groups', toValue(groups, 'ansible', true)],
    ['hostvars', Object.freeze(hostvars)],
  ]);
}

function factsOf(facts: SystemFacts): PartialDict {
  const { release, said } = facts;
  const { os, arch, cpus, memory_mb: memory } = serverFactsOf(facts);
  const [distribution, family, packageManager] = DISTRIBUTIONS[os.id] ?? [];
  const isPointRelease = os.id === 'debian' && /^\d+\.\d+$/.test(said.debian_version ?? '');
  const names = said.names?.split(' ').slice(1) ?? [];
  const fqdn = names.find((name) => name.includes('.')) ?? names[0] ?? said.nodename;
  const addresses = said.addresses?.split(' ').map((address) => address.replace(/\/.*/, '')) ?? [];
  const inRoute = (word: string): string | undefined => new RegExp(` ${word} (\\S+)`).exec(said.route ?? '')?.[1];
  const route = { address: inRoute('src'), interface: inRoute('dev'), gateway: inRoute('via') };
  return new PartialDict('ansible_facts', {
    hostname: said.nodename?.split('.')[0],
    nodename: said.nodename,
    fqdn,
    domain: fqdn?.split('.').slice(1).join('.'),
    system: said.system,
    kernel: said.kernel,
    architecture: arch,
    machine: arch,
    distribution,
    distribution_version: isPointRelease ? said.debian_version : os.version,
    distribution_major_version: os.version.split('.')[0],
    distribution_release: release.VERSION_CODENAME,
    os_family: family,
    pkg_mgr: packageManager,
    service_mgr: said.service_manager,
    processor_vcpus: Number(said.all_cpus),
    processor_nproc: cpus,
    processor_count: Number(said.sockets) || Number(said.all_cpus),
    processor_cores: Number(said.cores ?? 1),
    memtotal_mb: memory,
    fips: said.fips === '1',
    default_ipv4: said.route === undefined ? {} : new PartialDict('ansible_default_ipv4', route),
    all_ipv4_addresses: addresses.filter((address) => !address.includes(':')),
    all_ipv6_addresses: addresses.filter((address) => address.includes(':')),
  });
}

export interface AnsibleHost {
  server: Server;
  address: string;
  packageName: string;
  facts(this: void): SystemFacts;
  /** Further names. */
  others: Lookup;
}

export function ansibleNames({ server, address, packageName, facts, others }: AnsibleHost): Lookup {
  const own = { ansible_managed: 'Ansible managed', role_name: packageName, ansible_role_name: packageName };
  const constants = new PartialDict('', { ...own, ...inventoryOf(server, address), ansible_check_mode: false });
  return (name) => {
    if (name === 'ansible_facts') return factsOf(facts());
    let value = constants.find(name) ?? others(name);
    if (name.startsWith('ansible_')) value ??= factsOf(facts()).find(name.slice('ansible_'.length));
    if (value !== undefined || !ANSIBLES_OWN.test(name)) return value;
    throw unsupported(`Ansible's ${name}`, 'Give the package a variable of that name.');
  };
}
