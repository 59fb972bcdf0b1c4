// Which writes bring one record of the settings about. All of this is pure.
import { isDeepStrictEqual } from 'node:util';
import { ProvisioningError } from '../base/errors/error.js';
import type { DnsRecord } from '../config/settings/dns.js';
import { positionOf } from '../config/yaml/tree.js';
import type { ListedRecordSet, RecordSet } from '../providers/zones.js';
import type { Write } from './live-zone.js';

/** A signed zone has these beside a CNAME too. */
const SIGNING_TYPES = ['RRSIG', 'NSEC'];

export const setOf = ({ name, type }: DnsRecord, sets: ListedRecordSet[]): ListedRecordSet | undefined =>
  sets.find((set) => set.name === name && set.type === type);

/** The sets that cannot exist beside this record, since one of the two is a CNAME. */
export function rivalsOf({ name, type }: DnsRecord, sets: ListedRecordSet[]): ListedRecordSet[] {
  const clashes = (other: string): boolean =>
    other !== type && [other, type].includes('CNAME') && !SIGNING_TYPES.includes(other);
  return sets.filter((set) => set.name === name && set.values.length > 0 && clashes(set.type));
}

/** Throws unless the record's place is free, is ours, or may be adopted. */
export function requireOwnable(record: DnsRecord, sets: ListedRecordSet[], owner: string): void {
  const { fqdn, settings } = record;
  const refuse = (message: string, hint: string): ProvisioningError =>
    new ProvisioningError('record_owned', message, { position: positionOf(settings, 'name'), hint });
  const current = setOf(record, sets);
  if (current?.owner !== undefined && current.owner !== owner)
    throw refuse(
      `the ${record.type} record of ${fqdn} belongs to the infra ${current.owner}`,
      'Remove it there first.',
    );
  if (current && current.owner === undefined && current.values.length > 0 && !settings.adopt) {
    const hint = 'To take it over, and replace all of its values, write "adopt: true" for it.';
    throw refuse(
      `${fqdn} has a record of the type ${record.type} that is not this infra's: ${current.values.join(', ')}`,
      hint,
    );
  }
  const rival = rivalsOf(record, sets).find((set) => set.owner !== owner);
  if (!rival) return;
  const message = `${fqdn} has a record of the type ${rival.type} that is not this infra's, and a CNAME must stand alone`;
  throw refuse(message, 'Delete that record at the provider.');
}

/** Why the set is not as wanted. Empty if it is. */
export function differences(wanted: RecordSet, current: ListedRecordSet, owner: string): string[] {
  const shown = (values: string[]): string => values.join(', ') || 'nothing';
  const reasons = current.owner === owner ? [] : ['it is adopted'];
  if (!isDeepStrictEqual(wanted.values, current.values))
    reasons.push(`${shown(current.values)} → ${shown(wanted.values)}`);
  else if (wanted.aliasZone !== current.aliasZone) reasons.push('its alias was edited');
  if (wanted.ttl !== current.ttl && !wanted.aliasZone && !current.aliasZone)
    reasons.push(`ttl ${current.ttl} → ${wanted.ttl}`);
  return [...reasons, ...(current.edits ?? [])];
}

/** A set with no values is deleted. */
export function writesFor(record: DnsRecord, wanted: RecordSet, sets: ListedRecordSet[], owner: string): Write[] {
  requireOwnable(record, sets, owner);
  const current = setOf(record, sets);
  if (wanted.values.length === 0) return current?.owner === owner ? [{ current }] : [];
  if (current && differences(wanted, current, owner).length === 0) return [];
  return [...rivalsOf(record, sets).map((rival) => ({ current: rival })), { wanted, current }];
}

export function withValues({ name, type, ttl }: DnsRecord, values: string[], aliasZone?: string): RecordSet {
  return { name, type, ttl, values: [...new Set(values)].sort(), ...(aliasZone !== undefined && { aliasZone }) };
}
