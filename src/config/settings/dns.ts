// Reads `dns`, and finds its mistakes.
import type { RecordSettings } from '../../../schemas/source/dns.js';
import { ProvisioningError } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { groupBy } from '../../base/group.js';
import { markedBy, markName } from '../../providers/dns/marks.js';
import { relativeName } from '../../providers/dns/names.js';
import { entriesOf, positionOf, positionsOf } from '../yaml/tree.js';
import type { LoadBalancer } from './balancers.js';
import { asciiName, canonicalValue, isWithin } from './dns-values.js';
import type { AccountDeclaration, Infra, InfraDraft, Server } from './infra.js';
import { chosenServers, isChoice } from './server-choice.js';

export interface Zone {
  name: string;
  /** Missing in a rehearsal, which leaves DNS alone. */
  account: AccountDeclaration | undefined;
  records: DnsRecord[];
}

/** All records of one name and type. It has plain values unless it follows a balancer or servers. */
export interface DnsRecord {
  zone: Zone;
  /** Relative to its zone, and whole. */
  name: string;
  fqdn: string;
  type: string;
  ttl: number;
  balancer?: LoadBalancer;
  servers?: Server[];
  absent: boolean;
  /** `values` may still hold references. */
  settings: RecordSettings;
}

export const recordStepId = ({ fqdn, type }: Pick<DnsRecord, 'fqdn' | 'type'>): string => `dns/${fqdn}/${type}`;

const LONGEST_NAME = 253;
const COMMON_ENDINGS = ['com', 'net', 'org'];

export function addZones(infra: InfraDraft, problems: Problems): void {
  const written = infra.settings.dns ?? {};
  const zones = Object.entries(written).flatMap(([typed, settings]) => {
    const zone = problems.attempt(() => readZone(infra, typed));
    if (zone) infra.zones.set(zone.name, zone);
    return zone ? [{ zone, records: settings.records ?? [] }] : [];
  });
  for (const { zone, records } of zones) {
    for (const settings of records.filter(({ name }) => name !== undefined)) {
      const record = problems.attempt(() => readRecord(infra, zone, settings, problems));
      if (record) zone.records.push(record);
    }
    for (const sameName of groupBy(zone.records, ({ name }) => name).values()) checkNeighbours(sameName, problems);
  }
  if (infra.isRehearsal && zones.length > 0) infra.warnings.push('this is a rehearsal, so DNS is left alone');
}

function readZone(infra: Infra, typed: string): Zone {
  const { dns = {} } = infra.settings;
  const settings = dns[typed] ?? {};
  const refuse = (message: string, position = positionOf(dns, typed, 'key')): ProvisioningError =>
    new ProvisioningError('invalid_value', message, { position });
  const name = asciiName(typed);
  if (name === undefined || name.startsWith('*'))
    throw refuse(`"${typed}" is not the name of a zone, as example.com is`);
  if (infra.zones.has(name)) throw refuse(`the zone ${name} is listed twice`);
  if (settings.provider === undefined) throw refuse(`the zone ${name} needs a "provider"`);
  const account = infra.isRehearsal ? undefined : infra.accounts.get(settings.provider);
  if (account && !account.type.traits.hasZones)
    throw refuse(`the provider ${account.typeName} has no DNS`, positionOf(settings, 'provider'));
  return { name, account, records: [] };
}

function readRecord(infra: Infra, zone: Zone, settings: RecordSettings, problems: Problems): DnsRecord {
  const refuse = (key: string, message: string, hint?: string): ProvisioningError =>
    new ProvisioningError('invalid_value', message, { position: positionOf(settings, key), hint });
  const fqdn = wholeNameOf(infra, zone, settings);
  const name = relativeName(fqdn, zone.name);
  const absent = settings.state === 'absent';
  const { values, load_balancer: balancerName } = settings;
  const ways = [values !== undefined, balancerName !== undefined, isChoice(settings)].filter(Boolean).length;
  if (ways > 1 || (ways === 0 && !absent))
    throw refuse('name', `${fqdn} needs exactly one of "values", "load_balancer", and "servers" or "labels"`);
  if (settings.address && !isChoice(settings))
    throw refuse('address', '"address" is for a record that follows servers');
  if (values && !settings.type) throw refuse('values', `the values of ${fqdn} need a "type"`);
  if (values?.length === 0) throw refuse('values', `${fqdn} has no values`, 'To remove it, write "state: absent".');

  const balancer = balancerName === undefined ? undefined : infra.balancers.get(balancerName);
  if (balancerName !== undefined && !absent && (!balancer || balancer.absent)) {
    const hint = suggest(balancerName, infra.balancers.keys());
    throw refuse('load_balancer', `there is no load balancer "${balancerName}"`, hint);
  }
  const servers = isChoice(settings) && !absent ? chosenServers(infra, settings, problems) : undefined;
  const fitting = typesFor(zone, balancer, servers);
  const type = settings.type ?? fitting?.[0] ?? 'A';
  if (fitting && !fitting.includes(type)) throw refuse('type', `the type of ${fqdn} must be ${fitting.join(' or ')}`);
  if (markedBy({ name, type })) throw refuse('name', `${fqdn} is where the owner of another record is marked`);
  if (`${markName({ name, type })}.${zone.name}`.length > LONGEST_NAME) throw refuse('name', 'this name is too long');

  const record = {
    zone,
    name,
    fqdn,
    type,
    ttl: settings.ttl ?? (values ? 300 : 60),
    balancer,
    servers,
    absent,
    settings,
  };
  if (type === 'CNAME' && !absent) checkAlias(record, problems);
  for (const [index, value] of entriesOf(values)) {
    if (typeof value === 'string')
      problems.attempt(() => canonicalValue(type, value, zone.name, positionOf(values, index)));
  }
  return record;
}

/** A name with a final dot is whole. So is one that ends as its zone does, or as a domain commonly does. */
function wholeNameOf({ zones }: Infra, zone: Zone, settings: RecordSettings): string {
  const { name: typed } = settings;
  const refuse = (message: string, hint?: string): ProvisioningError =>
    new ProvisioningError('invalid_value', message, { position: positionOf(settings, 'name'), hint });
  const asWhole = typed === '@' ? zone.name : asciiName(typed);
  const endings = [...COMMON_ENDINGS, ...[...zones.keys()].map((each) => each.split('.').at(-1))];
  const endsAsDomain = asWhole !== undefined && endings.some((ending) => asWhole.endsWith(`.${ending}`));
  const fqdn =
    /[.。]$/.test(typed) || endsAsDomain || asWhole === zone.name ? asWhole : asciiName(`${typed}.${zone.name}`);
  if (fqdn === undefined) throw refuse(`"${typed}" is not a DNS name`, 'Write it as shop, shop.example.com or "@".');
  if (!isWithin(fqdn, zone.name))
    throw refuse(`${fqdn} is outside the zone ${zone.name}`, `If you mean ${fqdn}.${zone.name}, write that.`);
  const nearer = [...zones.keys()].find((other) => other.length > zone.name.length && isWithin(fqdn, other));
  if (nearer !== undefined) throw refuse(`${fqdn} belongs in the zone ${nearer}`);
  return fqdn;
}

/** The types that can follow these, the usual one first. Undefined for plain values. */
function typesFor(zone: Zone, balancer: LoadBalancer | undefined, servers: Server[] | undefined): string[] | undefined {
  if (!balancer) return servers && ['A', 'AAAA', 'CNAME'];
  // A rehearsal's stand-in has an address, whatever the real balancer has.
  if (!zone.account) return ['A', 'AAAA', 'CNAME'];
  const { balancerNames } = balancer.account.type.traits;
  if (balancerNames === undefined) return ['A', 'AAAA'];
  return zone.account.type.traits.aliasesFor === balancerNames ? ['A', 'CNAME'] : ['CNAME'];
}

function checkAlias({ name, fqdn, balancer, servers, settings }: DnsRecord, problems: Problems): void {
  const position = positionOf(settings, 'type' in settings ? 'type' : 'name');
  if (name === '@') {
    const hint =
      balancer && `The load balancer ${balancer.name} has a name, and no fixed address. Use a name such as www.`;
    problems.add('invalid_value', `${fqdn} is the zone itself, which cannot be a CNAME`, { position, hint });
  } else if ((servers ?? entriesOf(settings.values)).length > 1) {
    problems.add('invalid_value', `the CNAME ${fqdn} can point to only one name`, { position });
  }
}

/** Checks the records of one name against each other. */
function checkNeighbours(records: DnsRecord[], problems: Problems): void {
  for (const [index, record] of records.entries()) {
    const clashes = (other: DnsRecord): boolean =>
      other.type === record.type || (!other.absent && !record.absent && [other.type, record.type].includes('CNAME'));
    const other = records.slice(0, index).find(clashes);
    if (!other) continue;
    const isTwice = other.type === record.type;
    const message = isTwice
      ? `${record.fqdn} has two entries of the type ${record.type}`
      : `${record.fqdn} is a CNAME, and so can have no other record`;
    problems.add('duplicate', message, {
      position: positionOf(record.settings, 'name'),
      related: positionsOf(other.settings, 'name'),
      hint: isTwice ? 'List all values in one entry.' : undefined,
    });
  }
}
