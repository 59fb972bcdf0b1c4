// Converts between record sets and Route 53's form of them.
import type { ResourceRecordSet, RRType } from '@aws-sdk/client-route-53';
import { groupBy } from '../../src/base/group.js';
import { keyOf } from '../../src/providers/dns/marks.js';
import { canonicalHost, relativeName, wholeName } from '../../src/providers/dns/names.js';
import { fromZoneText, toZoneText, unescapeBytes } from '../../src/providers/dns/zone-text.js';
import type { ListedRecordSet, RecordSet } from '../../src/providers/zones.js';

const OCTAL = 8;

/** A set with the entries that Route 53 has for it: one, or several under a routing policy. */
export interface Stored {
  set: ListedRecordSet;
  entries: ResourceRecordSet[];
}

export function toEntry({ name, type, ttl, values, aliasZone }: RecordSet, zone: string): ResourceRecordSet {
  const key = { Name: `${wholeName(name, zone)}.`, Type: type as RRType };
  if (aliasZone) {
    return { ...key, AliasTarget: { HostedZoneId: aliasZone, DNSName: `${values[0]}.`, EvaluateTargetHealth: false } };
  }
  return { ...key, TTL: ttl, ResourceRecords: values.map((value) => ({ Value: toZoneText(type, value, OCTAL) })) };
}

/** By `keyOf`. */
export function toStored(entries: ResourceRecordSet[], zone: string): Map<string, Stored> {
  const groups = groupBy(entries, (entry) => keyOf(nameAndType(entry, zone)));
  return new Map([...groups].map(([key, group]) => [key, { set: toSet(group, zone), entries: group }]));
}

function toSet(entries: ResourceRecordSet[], zone: string): ListedRecordSet {
  const first = entries[0]!;
  const aliasZone = first.AliasTarget?.HostedZoneId;
  const edits = [];
  if (first.SetIdentifier !== undefined) edits.push('it has a routing policy');
  if (first.HealthCheckId !== undefined) edits.push('it has a health check');
  if (first.AliasTarget?.EvaluateTargetHealth) edits.push('it evaluates the health of its target');
  return {
    ...nameAndType(first, zone),
    ttl: first.TTL ?? 0,
    values: [...new Set(entries.flatMap(valuesOf))].sort(),
    ...(aliasZone && { aliasZone }),
    ...(edits.length > 0 && { edits }),
  };
}

/** Route 53 lists a wildcard as `\052`. */
function nameAndType({ Name = '', Type }: ResourceRecordSet, zone: string): Pick<RecordSet, 'name' | 'type'> {
  return { name: relativeName(unescapeBytes(Name, OCTAL).toString(), zone), type: Type ?? '' };
}

function valuesOf({ Type, AliasTarget, ResourceRecords = [] }: ResourceRecordSet): string[] {
  if (AliasTarget) return [canonicalHost(AliasTarget.DNSName ?? '')];
  return ResourceRecords.map(({ Value = '' }) => fromZoneText(Type ?? '', Value, OCTAL));
}
