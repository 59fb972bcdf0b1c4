// What a record should hold: its plain values, or the addresses of what it follows.
import { isIP } from 'node:net';
import { ProvisioningError } from '../base/errors/error.js';
import { asText, referencesIn } from '../config/references/deferred.js';
import { balancerStepId, type LoadBalancer } from '../config/settings/balancers.js';
import { canonicalValue } from '../config/settings/dns-values.js';
import type { DnsRecord } from '../config/settings/dns.js';
import { serverStepId, type Server } from '../config/settings/infra.js';
import { entriesOf, positionOf } from '../config/yaml/tree.js';
import type { Io } from '../engine/unit.js';
import { isBlank, isStarting, type Workspace } from '../hosts/workspace.js';
import { readFacts } from '../packages/outputs.js';
import { canonicalHost, shortIpv6 } from '../providers/dns/names.js';
import type { Machine } from '../providers/provider.js';
import type { RecordSet } from '../providers/zones.js';
import { UNKNOWN_TEXT } from '../render/renderer.js';
import { notKnown } from '../render/values.js';
import { withValues } from './decide.js';

const typeOf = (address: string): string => ({ 4: 'A', 6: 'AAAA' })[isIP(address)] ?? 'CNAME';

export const asValue = (address: string): string => (isIP(address) === 6 ? shortIpv6(address) : canonicalHost(address));

export function addressesOf(machine: Machine | undefined, which?: 'public' | 'private'): string[] {
  const addresses = [
    ...(which === 'private' ? [] : [machine?.publicIp, machine?.publicIpv6]),
    ...(which === 'public' ? [] : [machine?.privateIp]),
  ];
  return addresses.flatMap((address) => (address ? asValue(address) : []));
}

/** The value by which this record leads to the server. Undefined if the server has no such address just now. */
export function valueOf({ fleet }: Workspace, record: DnsRecord, server: Server): string | undefined {
  const addresses = addressesOf(fleet.knownMachine(server), record.settings.address ?? 'public');
  return addresses.find((address) => typeOf(address) === record.type);
}

/** As `valueOf`, for a server that must be there. In a plan, that of one which is still to come is not known. */
export function requireValue(workspace: Workspace, record: DnsRecord, server: Server): string {
  const isComing = workspace.driver.upstream.pending(serverStepId(server.hostname)) !== undefined;
  if (isComing && isBlank(workspace, server)) return UNKNOWN_TEXT;
  const value = valueOf(workspace, record, server) ?? (isStarting(workspace, server) ? UNKNOWN_TEXT : undefined);
  if (value !== undefined) return value;
  const message = `${server.hostname} has no ${record.settings.address ?? 'public'} address for the ${record.type} record of ${record.fqdn}`;
  throw new ProvisioningError('no_address', message, { position: positionOf(record.settings, 'name') });
}

/** The record with these servers added. It keeps only the addresses of other servers, since any other may be a stranger's by now. */
export function withServers(
  workspace: Workspace,
  record: DnsRecord,
  current: RecordSet | undefined,
  added: Server[],
): RecordSet {
  const { fleet } = workspace;
  const known = fleet.all().flatMap((server) => valueOf(workspace, record, server) ?? []);
  const knowsAll = !record.servers?.some((server) => fleet.failureOf(server));
  const isKept = (value: string): boolean =>
    record.type !== 'CNAME' && !current?.aliasZone && (!knowsAll || known.includes(value));
  const values = added.map((server) => requireValue(workspace, record, server));
  return withValues(record, [...(current?.values.filter(isKept) ?? []), ...values]);
}

export async function setForBalancer(
  workspace: Workspace,
  record: DnsRecord,
  declared: LoadBalancer,
): Promise<RecordSet> {
  const planned = workspace.driver.upstream.pending(balancerStepId(declared.name))?.action;
  const balancer = await workspace.fleet.balancerOf(declared);
  if (planned === 'create' || planned === 'replace' || (planned && !balancer?.address))
    return withValues(record, [UNKNOWN_TEXT]);
  const address = record.type === 'AAAA' ? balancer?.ipv6 : balancer?.address;
  if (address !== undefined && typeOf(address) === record.type) return withValues(record, [asValue(address)]);
  if (address !== undefined && balancer?.aliasZone) return withValues(record, [asValue(address)], balancer.aliasZone);
  const message = `the load balancer ${declared.name} has no address for the ${record.type} record of ${record.fqdn}`;
  throw new ProvisioningError('no_address', message, { position: positionOf(record.settings, 'load_balancer') });
}

export async function plainSet(workspace: Workspace, record: DnsRecord, io: Io): Promise<RecordSet> {
  const { values: written } = record.settings;
  await workspace.values.unlock(written);
  const resolved = workspace.values.resolve(written, await readFacts(workspace, referencesIn(written), io));
  const [unknown] = referencesIn(resolved);
  if (unknown && !workspace.driver.upstream.hasPending()) throw notKnown(unknown);
  if (unknown) return withValues(record, [UNKNOWN_TEXT]);
  const typed = Array.isArray(resolved) ? entriesOf(resolved) : [[0, resolved] as const];
  const values = typed.map(([index, value]) =>
    canonicalValue(
      record.type,
      asText(value),
      record.zone.name,
      positionOf(written, index) ?? positionOf(record.settings, 'values'),
    ),
  );
  return withValues(record, values);
}
