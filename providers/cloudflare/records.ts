// Converts between record sets and Cloudflare's single records.
import { markText, ownerOf } from '../../src/providers/dns/marks.js';
import { relativeName, wholeName } from '../../src/providers/dns/names.js';
import { formatCaa, fromZoneText, parseCaa, toZoneText } from '../../src/providers/dns/zone-text.js';
import type { ListedRecordSet, RecordSet } from '../../src/providers/zones.js';

interface Content {
  content?: string;
  priority?: number;
  data?: {
    priority?: number;
    weight?: number;
    port?: number;
    target?: unknown;
    flags?: number;
    tag?: string;
    value?: string;
  };
}

interface RecordBody extends Content {
  name: string;
  type: string;
  ttl: number;
  proxied?: boolean;
  comment?: string | null;
  settings?: { flatten_cname?: boolean };
}

export interface DnsRecord extends RecordBody {
  id: string;
  created_on: string;
}

/** Cloudflare carries these out in this order, and all of them or none. */
export interface Batch {
  deletes?: { id: string }[];
  patches?: (RecordBody & { id: string })[];
  posts?: RecordBody[];
}

/** `records` has the oldest first. That one's mark counts, so that two infras that raced agree on who won. */
export function toSet(zone: string, records: [DnsRecord, ...DnsRecord[]], infra: string): ListedRecordSet {
  const [{ name, type, ttl }] = records;
  const owners = records.map(({ comment }) => ownerOf([comment ?? ''], infra));
  const owner = owners.find(Boolean);
  const edits = [];
  if (records.some(({ proxied }) => proxied)) edits.push('it is proxied');
  if (records.some(({ settings }) => settings?.flatten_cname)) edits.push('it is flattened');
  if (records.some((record) => record.ttl !== ttl)) edits.push('its records differ in their TTL');
  if (owners.some((each) => each !== owner)) edits.push('one of its records lacks the mark');
  return {
    name: relativeName(name, zone),
    type,
    ttl,
    values: records.map(valueOf).sort(),
    ...(owner && { owner }),
    ...(edits.length > 0 && { edits }),
  };
}

/** A record whose value goes gets a new one where there is one: a batch spreads record by record, and could leave a gap. */
export function batchFor(zone: string, wanted: RecordSet, records: DnsRecord[], infra: string): Batch {
  const { name, type, ttl, values } = wanted;
  const common = { name: wholeName(name, zone), type, ttl, proxied: false, comment: markText(infra) };
  const keepers = values.map((value) => records.find((record) => valueOf(record) === value));
  const spare = records.filter((record) => !keepers.includes(record));
  const patches = [];
  const posts = [];
  for (const [index, value] of values.entries()) {
    const body = { ...common, ...contentOf(type, value) };
    const record = keepers[index] ?? spare.shift();
    if (!record) posts.push(body);
    else if (record.settings?.flatten_cname)
      patches.push({ ...body, id: record.id, settings: { flatten_cname: false } });
    else if (!keepers[index] || record.ttl !== ttl || record.proxied || record.comment !== common.comment) {
      patches.push({ ...body, id: record.id });
    }
  }
  return { ...deleting(spare), ...(patches.length > 0 && { patches }), ...(posts.length > 0 && { posts }) };
}

export function deleting(records: DnsRecord[]): Batch {
  return records.length > 0 ? { deletes: records.map(({ id }) => ({ id })) } : {};
}

function valueOf({ type, content = '', priority, data = {} }: DnsRecord): string {
  // The API keeps text that was sent without quotes as it is.
  if (type === 'TXT' && !content.startsWith('"')) return content;
  if (type === 'MX') return fromZoneText(type, `${priority ?? data.priority} ${content}`);
  if (type === 'CAA') return formatCaa({ flags: data.flags ?? 0, tag: data.tag ?? '', text: data.value ?? '' });
  if (type === 'SRV') {
    // The target "." comes back as false or as an empty string.
    const target = typeof data.target === 'string' && data.target ? data.target : '.';
    return fromZoneText(type, `${data.priority ?? priority} ${data.weight} ${data.port} ${target}`);
  }
  return fromZoneText(type, content);
}

function contentOf(type: string, value: string): Content {
  const fields = value.split(' ');
  const [priority, weight, port] = fields.map(Number);
  if (type === 'MX') return { priority, content: fields[1] };
  if (type === 'SRV') return { data: { priority, weight, port, target: fields[3] } };
  if (type === 'CAA') {
    const { flags, tag, text } = parseCaa(value);
    return { data: { flags, tag, value: text } };
  }
  return { content: type === 'TXT' ? toZoneText(type, value) : value };
}
