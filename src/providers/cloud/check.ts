import type { AccountSettings } from '../../../schemas/source/account.js';
import type { ServerSettings } from '../../../schemas/source/server.js';
import type { Objection } from '../provider.js';
import { contains, formatRange, parseRange } from './addresses.js';
import { parsePublicKey } from './public-keys.js';
import { parsePorts } from './rules.js';

/** What one cloud allows, as far as that is known without asking it. */
export interface CloudLimits {
  title: string;
  hasFirewall: boolean;
  /** True where a server needs no zone, plan or image. */
  hasDefaults?: boolean;
  /** The shortest and the longest prefix of a network. */
  prefixes: [number, number];
  /** How many addresses the provider keeps at the start of a network. */
  reserved: number;
  /** A wider network is cut into subnets of this prefix, each with its own reserved addresses. */
  subnetPrefix?: number;
  volumeGb: [number, number];
  /** The least size of a root disk. Undefined where the plan decides. */
  rootGb?: number;
  userDataBytes?: number;
}

type Server = Partial<ServerSettings>;
type Fault = [key: Objection['key'], message: string, hint?: string];
type Faults = Generator<Fault, void, void>;

export const PRIVATE_RANGES = ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16'];
const HOSTNAME = /^(?=.{1,63}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/i;

/** Whether the key's value, or any part of it, is not known yet. */
export function isUnknown(unknown: string[] | undefined, key: string): boolean {
  return unknown?.some((path) => path === key || path.startsWith(`${key}.`) || path.startsWith(`${key}[`)) ?? false;
}

export function withoutUnknown<Settings extends object>(settings: Settings, unknown: string[] | undefined): Settings {
  return Object.fromEntries(Object.entries(settings).filter(([key]) => !isUnknown(unknown, key))) as Settings;
}

export function checkCloudServer(
  limits: CloudLimits,
  given: Server,
  account: AccountSettings,
  unknown: string[],
): Objection[] {
  const server = withoutUnknown(given, unknown);
  const missing = (['zone', 'plan', 'image'] as const).filter(
    (key) => !limits.hasDefaults && !server[key] && !isUnknown(unknown, key),
  );
  const faults: Fault[] = [
    ...missing.map((key): Fault => [key, `A server at ${limits.title} needs \`${key}\``]),
    ...basics(limits, server),
    ...storages(limits, server),
    ...network(limits, server, account),
    ...firewall(limits, server),
  ];
  if (!isUnknown(unknown, 'ssh') && !isUnknown(unknown, 'public_ip'))
    faults.push(...reachable(limits, server, account));
  return faults.map(([key, message, hint]) => ({ key, message, hint }));
}

function* basics({ title, rootGb, userDataBytes = Infinity }: CloudLimits, server: Server): Faults {
  if (server.hostname !== undefined && !HOSTNAME.test(server.hostname)) {
    yield ['hostname', `At ${title} a hostname is up to 63 letters, digits, dots and dashes, with no dash at an end`];
  }
  if (server.network_public_ip) yield ['network_public_ip', `${title} chooses the public address itself`];
  if (server.root_size_gb !== undefined && server.root_size_gb < (rootGb ?? Infinity)) {
    yield rootGb === undefined
      ? ['root_size_gb', `At ${title} the plan decides the size of the root disk`, '`storages` adds more room.']
      : ['root_size_gb', `A root disk at ${title} has at least ${rootGb} GB`];
  }
  if (Buffer.byteLength(server.user_data ?? '') > userDataBytes) {
    yield ['user_data', `${title} takes at most ${userDataBytes / 1024} KiB of user_data`];
  }
  for (const [index, key] of (server.ssh_keys ?? []).entries()) {
    if (parsePublicKey(key)) continue;
    // The message does not quote the entry, since it may be a private key.
    yield ['ssh_keys', `Entry ${index + 1} of ssh_keys is not an SSH public key`, 'Give the one line of a .pub file.'];
  }
}

function* storages({ title, volumeGb: [least, most] }: CloudLimits, { storages = [] }: Server): Faults {
  for (const [index, { name, size_gb: size }] of storages.entries()) {
    if (storages.findIndex((other) => other.name === name) < index) {
      yield ['storages', `Two storages are named ${name}`];
    }
    if (/[._-]$/.test(name)) yield ['storages', `The name of the storage ${name} must end in a letter or digit`];
    if (size < least || size > most) {
      yield ['storages', `A volume at ${title} has ${size < least ? `at least ${least}` : `at most ${most}`} GB`];
    }
  }
}

function* network(limits: CloudLimits, server: Server, { network }: AccountSettings): Faults {
  const { range: text, existing } = network ?? {};
  const [widest, narrowest] = limits.prefixes;
  const range = parseRange(text ?? '');
  if (text !== undefined && existing !== undefined) {
    return yield ['provider', 'A network has either `range` or `existing`, not both'];
  }
  if (text !== undefined) {
    const isPrivate = range?.aligned && PRIVATE_RANGES.some((outer) => contains(outer, text));
    if (!isPrivate || range.prefix < widest || range.prefix > narrowest) {
      const rule = `a private IPv4 range from /${widest} to /${narrowest}, such as 10.0.0.0/24`;
      return yield ['provider', `At ${limits.title} network.range must be ${rule}, not "${text}"`];
    }
  }
  const key = 'network_private_ip';
  const address = server[key];
  if (!address) return;
  if (!network) return yield [key, `${address} needs a private network`, 'Give the account a `network`.'];
  const parsed = parseRange(address);
  if (parsed?.family !== 4) return yield [key, `${key} must be an IPv4 address, not "${address}"`];
  if (!range) return;
  if (!contains(formatRange(range), address)) return yield [key, `${address} is outside the network ${text}`];
  const subnet = parseRange(`${address}/${Math.max(range.prefix, limits.subnetPrefix ?? 0)}`)!;
  if (parsed.first - subnet.first < limits.reserved || parsed.first === subnet.last) {
    const hint = `It keeps the first ${limits.reserved} and the last address of ${formatRange(subnet)}.`;
    yield [key, `${limits.title} keeps ${address} for itself`, hint];
  }
}

function* firewall({ title, hasFirewall }: CloudLimits, server: Server): Faults {
  if (server.firewall && !hasFirewall) {
    return yield ['firewall', `${title} has no firewall`, 'The `firewall` taskserv filters on the server itself.'];
  }
  for (const { port, protocol, from } of server.firewall ?? []) {
    const [first, last] = parsePorts(port);
    if (protocol === 'icmp' && port !== undefined) yield ['firewall', 'An icmp rule has no port'];
    if (first < 1 || last > 65535 || first > last) {
      yield ['firewall', `${port} is not a range of ports from 1 to 65535`];
    }
    if (from?.length === 0) {
      yield ['firewall', 'A rule with an empty `from` lets nobody in', 'Leave it out for anywhere.'];
    }
    for (const source of from ?? []) {
      const range = parseRange(source);
      if (!range) yield ['firewall', `"${source}" is not an address or a range of addresses`];
      if (range && !range.aligned) {
        yield ['firewall', `${source} is not the start of a range`, `Did you mean ${formatRange(range)}?`];
      }
    }
  }
}

function* reachable({ hasFirewall }: CloudLimits, server: Server, { network }: AccountSettings): Faults {
  const { bastion: named, port = 22 } = server.ssh ?? {};
  // A bastion that is set in the defaults also lands on the bastion itself.
  const bastion = named === server.hostname ? undefined : named;
  if (server.public_ip === false) {
    if (!network) {
      yield ['public_ip', 'A server with no public address needs a private network', 'Give the account a `network`.'];
    } else if (!bastion && network.range) {
      // An `existing` network needs no bastion, since the operator may be inside it.
      yield ['public_ip', 'A server with no public address cannot be reached', 'Set `ssh.bastion` to one that has.'];
    }
    return;
  }
  const letsSshIn = server.firewall?.some(({ protocol = 'tcp', port: ports }) => {
    const [first, last] = parsePorts(ports);
    return protocol === 'tcp' && first <= port && port <= last;
  });
  if (hasFirewall && letsSshIn === false && !bastion) {
    yield ['firewall', 'The firewall shuts out SSH', `Add a rule for port ${port}, or set \`ssh.bastion\`.`];
  }
}
