import { domainToASCII } from 'node:url';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { failedAs, tolerate } from '../../src/providers/cloud/api-error.js';
import { labelValue } from '../../src/providers/cloud/labels.js';
import { wholeName } from '../../src/providers/dns/names.js';
import { changedMeanwhile, groupBySet, isAsListed } from '../../src/providers/dns/sets.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import type { ListedRecordSet, RecordSet, Zones } from '../../src/providers/zones.js';
import { CloudflareApi } from './api.js';
import { batchFor, deleting, toSet, type Batch, type DnsRecord } from './records.js';

const PAGE_SIZE = 1000;

/** Cloudflare has single records and no conditional write, so a set is read just before each change. */
export class CloudflareZones implements Zones {
  private readonly api: CloudflareApi;
  private readonly infra: string;
  private readonly paths = new Map<string, string>();

  constructor(context: ProviderContext) {
    this.api = new CloudflareApi(context);
    this.infra = labelValue(context.infraName);
  }

  async list(zone: string): Promise<ListedRecordSet[]> {
    const groups = groupBySet(await this.records(zone));
    return [...groups.values()].map((records) => toSet(zone, records, this.infra));
  }

  async put(zone: string, wanted: RecordSet, current: ListedRecordSet | undefined): Promise<void> {
    const records = await this.recordsAsListed(zone, wanted, current);
    const made = await this.change(zone, wanted, current, batchFor(zone, wanted, records, this.infra));
    if (current) return;

    // Someone else may have made the set at the same moment. Whoever came second withdraws.
    const [oldest] = await this.recordsOf(zone, wanted);
    if (!oldest || made.some(({ id }) => id === oldest.id)) return;
    await tolerate(this.send(zone, deleting(made)), 'missing');
    throw changedMeanwhile(zone, wanted);
  }

  async delete(zone: string, current: ListedRecordSet): Promise<void> {
    await this.change(zone, current, current, deleting(await this.recordsAsListed(zone, current, current)));
  }

  /** A refusal counts as busy if the set has changed, since a record that is gone or already there is then its cause. */
  private async change(
    zone: string,
    set: RecordSet,
    current: ListedRecordSet | undefined,
    batch: Batch,
  ): Promise<DnsRecord[]> {
    try {
      return await this.send(zone, batch);
    } catch (error) {
      if (failedAs(error, 'refused', 'missing')) await this.recordsAsListed(zone, set, current);
      throw error;
    }
  }

  /** Returns the records that it has made. */
  private async send(zone: string, batch: Batch): Promise<DnsRecord[]> {
    if (Object.keys(batch).length === 0) return [];
    const { posts } = await this.api.post<{ posts?: DnsRecord[] | null }>(`${await this.pathOf(zone)}/batch`, batch);
    return posts ?? [];
  }

  private async recordsAsListed(
    zone: string,
    set: RecordSet,
    current: ListedRecordSet | undefined,
  ): Promise<DnsRecord[]> {
    const records = await this.recordsOf(zone, set);
    const [first, ...rest] = records;
    if (!isAsListed(first && toSet(zone, [first, ...rest], this.infra), current)) throw changedMeanwhile(zone, set);
    return records;
  }

  /** The list is checked, since a filter that matched more would have other records overwritten. */
  private async recordsOf(zone: string, { name, type }: RecordSet): Promise<DnsRecord[]> {
    const whole = wholeName(name, zone);
    const records = await this.records(zone, { 'name.exact': whole, type });
    return records.filter((record) => record.name === whole && record.type === type);
  }

  /** The oldest first. */
  private async records(zone: string, filter: Record<string, string> = {}): Promise<DnsRecord[]> {
    const records = await this.api.all<DnsRecord>(await this.pathOf(zone), { ...filter, per_page: PAGE_SIZE });
    return records
      .map((record) => ({ ...record, name: record.name.toLowerCase() }))
      .sort((a, b) => Date.parse(a.created_on) - Date.parse(b.created_on) || a.id.localeCompare(b.id));
  }

  /** A token may see one name in several accounts, of which only one can be active. */
  private async pathOf(zone: string): Promise<string> {
    const known = this.paths.get(zone);
    if (known) return known;
    const listed = await this.api.all<{ id: string; name: string; status?: string }>('/zones', { name: zone });
    const named = listed.filter(({ name }) => domainToASCII(name) === zone);
    const found = named.find(({ status }) => status === 'active') ?? named[0];
    if (!found) {
      throw new ProvisioningError('unknown_dns_zone', `The token sees no zone ${zone} at Cloudflare`, {
        hint: "Correct the zone's name, or add it to the token's zones.",
      });
    }
    if (found.status !== 'active' && named.length > 1) {
      throw new ProvisioningError('duplicate_resource', `Cloudflare has several zones ${zone}, and none is active`, {
        hint: 'Use a token that sees only one of them.',
      });
    }
    const path = `/zones/${encodeURIComponent(found.id)}/dns_records`;
    this.paths.set(zone, path);
    return path;
  }
}
