// Records in Hetzner's DNS. Each set carries its owner in its own labels.
import { isDeepStrictEqual } from 'node:util';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { ApiError, failedAs, unlessMissing } from '../../src/providers/cloud/api-error.js';
import { LABEL, withLabels, type Labels, type Owner } from '../../src/providers/cloud/labels.js';
import { wholeName } from '../../src/providers/dns/names.js';
import { fromZoneText, toZoneText } from '../../src/providers/dns/zone-text.js';
import type { ListedRecordSet, RecordSet, Zones } from '../../src/providers/zones.js';
import type { HetznerApi } from './api.js';

interface RawZone {
  name: string;
  mode: string;
  ttl: number;
}

interface RawRecord {
  value: string;
  comment?: string;
}

interface RawSet {
  id: string;
  name: string;
  type: string;
  /** Null takes the zone's. */
  ttl: number | null;
  labels?: Labels;
  records: RawRecord[];
}

const RECORDS_PER_REQUEST = 50;

export class HetznerZones implements Zones {
  constructor(
    private readonly api: HetznerApi,
    private readonly owner: Owner,
  ) {}

  async list(zone: string): Promise<ListedRecordSet[]> {
    const { ttl } = await this.zone(zone);
    const sets = await this.api.pages<RawSet>(zonePath(zone), 'rrsets');
    return sets.map((raw) => this.toSet(zone, raw, ttl));
  }

  async put(zone: string, wanted: RecordSet, current: ListedRecordSet | undefined): Promise<void> {
    if (wanted.aliasZone !== undefined) throw new ProvisioningError('not_supported', 'Hetzner has no alias records');
    if (!current) return this.create(zone, wanted);
    const raw = await this.unchanged(zone, current);
    if (!raw) throw changed(zone, current);
    const path = setPath(zone, wanted);
    // The labels go first, so that a set that we have changed is never without its owner.
    const labels = this.marked(raw.labels);
    if (!isDeepStrictEqual(labels, raw.labels))
      await this.expectThere(zone, wanted, this.api.call('PUT', path, { labels }));
    if (!isDeepStrictEqual(current.values, wanted.values)) {
      await this.expectThere(zone, wanted, this.setValues(zone, wanted, raw.records));
    }
    if (raw.ttl !== wanted.ttl) {
      await this.expectThere(zone, wanted, this.api.actAndWait(path, 'change_ttl', { ttl: wanted.ttl }));
    }
  }

  async delete(zone: string, current: ListedRecordSet): Promise<void> {
    if (await this.unchanged(zone, current))
      await unlessMissing(this.api.sendAndWait('DELETE', setPath(zone, current)));
  }

  private async zone(name: string): Promise<RawZone> {
    const reply = await unlessMissing(this.api.get<{ zone: RawZone }>(zonePath(name)));
    if (reply?.zone.name !== name) throw unknownZone(name);
    if (reply.zone.mode === 'primary') return reply.zone;
    throw new ProvisioningError(
      'not_supported',
      `At Hetzner ${name} is a secondary zone, whose records cannot be changed`,
      {
        hint: 'Use the account of its primary name server.',
      },
    );
  }

  private async create(zone: string, wanted: RecordSet): Promise<void> {
    const { name, type, ttl, values } = wanted;
    const records = values.map((value) => ({ value: toZoneText(type, value) }));
    try {
      await this.api.sendAndWait('POST', `${zonePath(zone)}/rrsets`, {
        name,
        type,
        ttl,
        records,
        labels: this.marked(),
      });
    } catch (error) {
      if (failedAs(error, 'exists')) throw changed(zone, wanted);
      throw failedAs(error, 'missing') ? unknownZone(zone) : error;
    }
  }

  /** A record that stays keeps its text and its comment. */
  private async setValues(zone: string, wanted: RecordSet, present: RawRecord[]): Promise<void> {
    const { type, values } = wanted;
    const path = setPath(zone, wanted);
    const byValue = new Map(present.map((record) => [fromZoneText(type, record.value, 10, zone), record]));
    const records = values.map((value) => byValue.get(value) ?? { value: toZoneText(type, value) });
    if (records.length <= RECORDS_PER_REQUEST) return this.api.actAndWait(path, 'set_records', { records });

    // Too many for one request. New ones come first, so that the name always has an answer.
    const steps = {
      add_records: records.filter((record) => !present.includes(record)),
      remove_records: present.filter((record) => !records.includes(record)),
    };
    for (const [action, left] of Object.entries(steps)) {
      while (left.length > 0) await this.api.actAndWait(path, action, { records: left.splice(0, RECORDS_PER_REQUEST) });
    }
  }

  /** Reads the set again just before a write, since Hetzner has no conditional one. Undefined if it is gone. */
  private async unchanged(zone: string, current: ListedRecordSet): Promise<RawSet | undefined> {
    const reply = await unlessMissing(this.api.get<{ rrset: RawSet }>(setPath(zone, current)));
    if (!reply) return undefined;
    const { owner, ttl, values } = this.toSet(zone, reply.rrset, current.ttl);
    if (owner === current.owner && ttl === current.ttl && isDeepStrictEqual(values, current.values)) return reply.rrset;
    throw changed(zone, current);
  }

  private async expectThere(zone: string, set: RecordSet, write: Promise<void>): Promise<void> {
    try {
      await write;
    } catch (error) {
      throw failedAs(error, 'missing') ? changed(zone, set) : error;
    }
  }

  /** With no account, since a record belongs to the infra. */
  private marked(labels: Labels = {}): Labels {
    return withLabels(labels, { ...this.owner.labels(), [LABEL.account]: undefined });
  }

  private toSet(zone: string, { name, type, ttl, labels = {}, records }: RawSet, zoneTtl: number): ListedRecordSet {
    // This refuses a later format of our own labels.
    const isOurs = this.owner.owns({ ...labels, [LABEL.account]: this.owner.account });
    const values = [...new Set(records.map(({ value }) => fromZoneText(type, value, 10, zone)))].sort();
    const edits = isOurs && ttl === null ? ["its TTL follows the zone's"] : undefined;
    return { name, type, ttl: ttl ?? zoneTtl, values, owner: labels[LABEL.infra] || undefined, edits };
  }
}

const zonePath = (zone: string): string => `/zones/${encodeURIComponent(zone)}`;

function setPath(zone: string, { name, type }: RecordSet): string {
  return `${zonePath(zone)}/rrsets/${name === '@' ? name : encodeURIComponent(name)}/${encodeURIComponent(type)}`;
}

function changed(zone: string, { name, type }: RecordSet): ApiError {
  return new ApiError('busy', `The ${type} records of ${wholeName(name, zone)} at Hetzner have changed meanwhile`);
}

function unknownZone(zone: string): ProvisioningError {
  return new ProvisioningError('unknown_dns_zone', `The project at Hetzner has no DNS zone ${zone}`, {
    hint: "A zone belongs to one project, and only that project's token sees it.",
  });
}
