import { ProvisioningError } from '../../src/base/errors/error.js';
import type { MachineSpec, ProviderContext } from '../../src/providers/provider.js';
import { poll } from '../../src/base/retry.js';
import { shortDigest } from '../../src/providers/cloud/labels.js';
import { freeFor, isHostIn, lowestFree, subnetAround, subnetOf } from '../../src/providers/cloud/subnet.js';
import type { Engine } from './engine.js';

export interface Network {
  name: string;
  range: string;
  gateway: string | undefined;
}

interface Inspected {
  subnets?: { subnet: string; gateway?: string }[];
  IPAM?: { Config: { Subnet: string; Gateway?: string }[] | null };
}

const RANGES_TO_TRY = 32;
const WAIT_FOR_OTHER_RUN = { firstMs: 500, factor: 1, timeoutMs: 8000 };
const OVERLAP = /already used|overlaps/i;
const NOT_FOUND = /no such network|not found/i;

/** The account's network, which is made if it is missing. */
export async function ensureNetwork(engine: Engine): Promise<Network> {
  const { owner, context } = engine;
  const { existing } = context.settings.network ?? {};
  const name = existing ?? owner.name();
  const found = await inspect(engine, name);
  if (found) return found;
  if (existing) {
    throw new ProvisioningError('network_unusable', `${engine.name} has no network named ${existing}`, {
      hint: 'Create it, or leave out `network.existing` to have one made.',
    });
  }

  const declared = context.declared.flatMap(({ privateIp }) => privateIp || []);
  const wanted = wantedRange(context, declared);
  // Where the settings ask for no range, each infra starts trying at another one.
  const start = parseInt(shortDigest(name), 16);
  const usual = Array.from({ length: RANGES_TO_TRY }, (_, n) => `10.213.${(start + n) % 256}.0/24`);
  for (const range of wanted ? [wanted] : usual) {
    const flags = [`--subnet=${range}`, `--gateway=${lowestFree(range, declared)}`];
    // Turn off DNS, so that servers cannot find each other by name, as at a cloud.
    if (engine.name === 'podman') flags.push('--disable-dns');
    const answer = await engine.attempt(['network', 'create', ...owner.labelFlags(), ...flags, name]);
    // Look for the network even after a failure, since another run may have made it first.
    const made = await inspect(engine, name);
    if (made) return made;
    if (!OVERLAP.test(answer.stderr)) throw engine.failure(`create the network ${name}`, answer);
    if (engine.name === 'docker') {
      // Wait for another run that may be making it. Docker reserves a range well before it lists the network,
      // and would let a second network have the same name.
      const madeByOther = await poll(() => inspect(engine, name), { ...WAIT_FOR_OTHER_RUN, signal: context.signal });
      if (madeByOther) return madeByOther;
    }
  }
  const message = `This machine already uses ${wanted ? `addresses in ${wanted}` : 'every range tried'}`;
  throw new ProvisioningError('network_unusable', message, {
    hint: `\`${engine.name} network ls\` and \`ip route\` show what for. Choose another \`network.range\`, or other private addresses.`,
  });
}

/** Removes the network that this tool made. One that the settings name as `existing` stays. */
export async function removeNetwork(engine: Engine): Promise<void> {
  await engine.run(`remove the network ${engine.owner.name()}`, ['network', 'rm', engine.owner.name()], NOT_FOUND);
}

/** What asks for an address. */
export type Applicant = Pick<MachineSpec, 'hostname' | 'network_private_ip'>;

/** `holders` maps each address that is in use, or reserved, to its server. */
export function chooseAddress(spec: Applicant, network: Network, holders: Map<string, string>): string {
  const { hostname, network_private_ip: wanted } = spec;
  const { range, gateway } = network;
  const refuse = (reason: string, hint: string): never => {
    throw new ProvisioningError('address_unusable', `${hostname} cannot have ${reason}`, { hint });
  };
  const fixedRange = 'A network keeps its range and gateway until the infra is destroyed.';
  if (!wanted) {
    const free = freeFor(hostname, range, new Set([gateway, ...holders.keys()]));
    return free ?? refuse(`an address: ${range} is full`, fixedRange);
  }
  const holder = holders.get(wanted) ?? hostname;
  if (!isHostIn(range, wanted)) refuse(`${wanted}, which is outside its network, ${range}`, fixedRange);
  if (wanted === gateway) refuse(`${wanted}, which is its network's gateway`, fixedRange);
  if (holder !== hostname) refuse(`${wanted}, which ${holder} has`, 'Give it another `network_private_ip`.');
  return wanted;
}

function wantedRange({ settings }: ProviderContext, declared: string[]): string | undefined {
  const text = settings.network?.range;
  if (text === undefined && declared.length === 0) return undefined;
  const range = text === undefined ? subnetAround(declared) : subnetOf(text);
  if (range) return range;
  const message = text ? `${text} is not an IPv4 range from /8 to /29` : `No network holds ${declared.join(', ')}`;
  throw new ProvisioningError('network_unusable', message, { hint: 'The servers of an account share one network.' });
}

async function inspect(engine: Engine, name: string): Promise<Network | undefined> {
  const answer = await engine.attempt(['network', 'inspect', '--', name]);
  if (!answer.ok && NOT_FOUND.test(answer.stderr)) return undefined;
  if (!answer.ok) throw engine.failure(`inspect the network ${name}`, answer);
  const [{ subnets, IPAM }] = JSON.parse(answer.stdout) as [Inspected];
  const all = subnets ?? IPAM?.Config?.map(({ Subnet, Gateway }) => ({ subnet: Subnet, gateway: Gateway })) ?? [];
  for (const { subnet, gateway } of all) {
    const range = subnetOf(subnet);
    if (range) return { name, range, gateway: gateway ?? lowestFree(range) };
  }
  throw new ProvisioningError('network_unusable', `The network ${name} has no IPv4 range from /8 to /29`);
}
