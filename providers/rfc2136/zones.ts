import { ApiError } from '../../src/providers/cloud/api-error.js';
import { labelValue } from '../../src/providers/cloud/labels.js';
import { foldMarks, keyOf, markOf } from '../../src/providers/dns/marks.js';
import { relativeName, wholeName } from '../../src/providers/dns/names.js';
import { changedMeanwhile, groupBySet, isAsListed } from '../../src/providers/dns/sets.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import type { ListedRecordSet, RecordSet, Zones } from '../../src/providers/zones.js';
import { CLASS, type ReadRecord, type WireRecord } from './message.js';
import { NameServer } from './server.js';
import { encodeValue } from './values.js';

/** A server that signs its zones keeps these by itself, also beside a CNAME. */
const DNSSEC_TYPES = ['RRSIG', 'NSEC', 'NSEC3'];

type Group = [ReadRecord, ...ReadRecord[]];
/** A zone's records, with relative names, by the `keyOf` their set. */
type Content = Map<string, Group>;

/** Zones that are listed by transfer and changed by update. One update writes a set together with its mark. */
export class UpdatedZones implements Zones {
  private readonly server: NameServer;
  private readonly infra: string;
  /** Prerequisites must repeat records byte for byte, which a listed set does not keep: a TXT can be split anywhere. */
  private readonly lastTransfers = new Map<string, Content>();

  constructor(context: ProviderContext) {
    this.server = new NameServer(context);
    this.infra = labelValue(context.infraName);
  }

  async list(zone: string): Promise<ListedRecordSet[]> {
    return this.fold([...(await this.transfer(zone)).values()]);
  }

  async put(zone: string, wanted: RecordSet, current: ListedRecordSet | undefined): Promise<void> {
    const sets = [wanted, markOf(wanted, this.infra)];
    const content = await this.contentWith(zone, wanted, current);
    const prerequisites = sets.flatMap((set) => [...unchanged(zone, set, content), ...hasRoom(zone, set, content)]);
    const changes = sets.flatMap((set) => replacement(zone, set));
    if (await this.server.update(zone, prerequisites, changes)) return;

    const records = [...(await this.transfer(zone)).values()].map(([record]) => record);
    const rival = records.find((record) => sets.some((set) => excludes(record, set)));
    if (!rival) throw changedMeanwhile(zone, wanted);
    const message = `${wholeName(rival.name, zone)} has ${rival.type} records, and a CNAME cannot share its name`;
    throw new ApiError('refused', message, { hint: 'Delete those records, or choose another name.' });
  }

  async delete(zone: string, current: ListedRecordSet): Promise<void> {
    const sets = [current, markOf(current, this.infra)];
    const content = await this.contentWith(zone, current, current);
    const prerequisites = sets.flatMap((set) => unchanged(zone, set, content));
    const changes = sets.map((set) => removal(zone, set));
    if (!(await this.server.update(zone, prerequisites, changes))) throw changedMeanwhile(zone, current);
  }

  private async transfer(zone: string): Promise<Content> {
    const records = (await this.server.transfer(zone)).filter(({ type }) => !DNSSEC_TYPES.includes(type));
    const content = groupBySet(records.map((record) => ({ ...record, name: relativeName(record.name, zone) })));
    this.lastTransfers.set(zone, content);
    return content;
  }

  /** A transfer in which the set is as `current` says: the last one, or else a new one. */
  private async contentWith(zone: string, set: RecordSet, current: ListedRecordSet | undefined): Promise<Content> {
    const fits = (content: Content): boolean => {
      const groups = [set, markOf(set, this.infra)].map((each) => content.get(keyOf(each)));
      return isAsListed(this.fold(groups.filter((group) => group !== undefined))[0], current);
    };
    const last = this.lastTransfers.get(zone);
    if (last && fits(last)) return last;
    const content = await this.transfer(zone);
    if (!fits(content)) throw changedMeanwhile(zone, set);
    return content;
  }

  private fold(groups: Group[]): ListedRecordSet[] {
    const sets = groups.map((records) => {
      const [{ name, type, ttl }] = records;
      return { name, type, ttl, values: records.map(({ value }) => value).sort() };
    });
    return foldMarks(sets, this.infra);
  }
}

/** The prerequisites that the set has exactly the records of that transfer, or still has none. */
function unchanged(zone: string, set: RecordSet, content: Content): WireRecord[] {
  const [name, type] = [wholeName(set.name, zone), set.type];
  const records = content.get(keyOf(set));
  if (!records) return [{ name, type, class: CLASS.NONE }];
  return records.map(({ data }) => ({ name, type, class: CLASS.IN, data }));
}

/** The prerequisite that no CNAME would share its name. A server drops such a record, and still reports success. */
function hasRoom(zone: string, set: RecordSet, content: Content): WireRecord[] {
  if (content.has(keyOf(set))) return [];
  return [{ name: wholeName(set.name, zone), type: set.type === 'CNAME' ? 'ANY' : 'CNAME', class: CLASS.NONE }];
}

function excludes(record: ReadRecord, set: RecordSet): boolean {
  return record.name === set.name && (record.type === 'CNAME') !== (set.type === 'CNAME');
}

function removal(zone: string, { name, type }: RecordSet): WireRecord {
  return { name: wholeName(name, zone), type, class: CLASS.ANY };
}

function replacement(zone: string, set: RecordSet): WireRecord[] {
  const common = { name: wholeName(set.name, zone), type: set.type, class: CLASS.IN, ttl: set.ttl };
  const additions = set.values.map((value) => ({ ...common, data: encodeValue(set.type, value) }));
  // A CNAME replaces the old one by itself. After a removal, Knot would drop it for the signatures left at its name.
  return set.type === 'CNAME' ? additions : [removal(zone, set), ...additions];
}
