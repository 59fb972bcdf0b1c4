import { isDeepStrictEqual } from 'node:util';
import type { Change, ListResourceRecordSetsRequest, ResourceRecordSet } from '@aws-sdk/client-route-53';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { Memo } from '../../src/base/memo.js';
import { ApiError, failedAs } from '../../src/providers/cloud/api-error.js';
import { labelValue } from '../../src/providers/cloud/labels.js';
import { foldMarks, keyOf, markName, markOf } from '../../src/providers/dns/marks.js';
import { canonicalHost, wholeName } from '../../src/providers/dns/names.js';
import type { ProviderContext } from '../../src/providers/provider.js';
import type { ListedRecordSet, RecordSet, Zones } from '../../src/providers/zones.js';
import { route53Api, type Route53Api } from './api.js';
import { toEntry, toStored, type Stored } from './shapes.js';

type Contents = Map<string, Stored>;

/**
 * Each write is one batch, which deletes a set and its mark exactly as they were listed, and creates the new ones.
 * Route 53 carries out all of it or nothing, so it changes no set that someone has touched meanwhile.
 */
export class HostedZones implements Zones {
  readonly delayMs = 60_000;
  private readonly api: Route53Api;
  private readonly infra: string;
  private readonly ids = new Memo<Promise<string>>();
  /** A deletion must repeat Route 53's own spelling, which a listed set no longer has. */
  private readonly lastRead = new Map<string, Contents>();

  constructor(private readonly context: ProviderContext) {
    this.api = route53Api(context);
    this.infra = labelValue(context.infraName);
  }

  async list(zone: string): Promise<ListedRecordSet[]> {
    return this.fold([...(await this.read(zone)).values()]);
  }

  put(zone: string, wanted: RecordSet, current: ListedRecordSet | undefined): Promise<void> {
    return this.replace(zone, wanted, current, [wanted, markOf(wanted, this.infra)]);
  }

  delete(zone: string, current: ListedRecordSet): Promise<void> {
    return this.replace(zone, current, current, []);
  }

  private async replace(
    zone: string,
    subject: RecordSet,
    current: ListedRecordSet | undefined,
    sets: RecordSet[],
  ): Promise<void> {
    const holds = (stored: Stored[]): boolean => isDeepStrictEqual(facts(this.fold(stored)[0]), facts(current));
    let stored = withMark(this.lastRead.get(zone), subject);
    if (!holds(stored)) stored = withMark(await this.read(zone), subject);
    if (!holds(stored)) throw changed(subject, zone);
    const Changes = [
      ...stored.flatMap(({ entries }) => entries).map((entry) => change('DELETE', entry)),
      ...sets.map((set) => change('CREATE', toEntry(set, zone))),
    ];
    try {
      await this.inZone(zone, (HostedZoneId) =>
        this.api.once('changeResourceRecordSets', { HostedZoneId, ChangeBatch: { Changes } }),
      );
    } catch (error) {
      // One error code stands for a stale batch and for a bad value. A new look tells them apart.
      if (!failedAs(error, 'refused') || isDeepStrictEqual(withMark(await this.read(zone), subject), stored))
        throw error;
      throw changed(subject, zone);
    }
  }

  private fold(stored: Stored[]): ListedRecordSet[] {
    const sets = stored.map(({ set }) => set);
    return foldMarks(sets, this.infra);
  }

  private read(zone: string): Promise<Contents> {
    return this.inZone(zone, async (HostedZoneId) => {
      const entries: ResourceRecordSet[] = [];
      let start: Partial<ListResourceRecordSetsRequest> = {};
      for (;;) {
        const page = await this.api.repeat('listResourceRecordSets', { ...start, HostedZoneId });
        entries.push(...(page.ResourceRecordSets ?? []));
        if (!page.IsTruncated) break;
        start = {
          StartRecordName: page.NextRecordName,
          StartRecordType: page.NextRecordType,
          StartRecordIdentifier: page.NextRecordIdentifier,
        };
      }
      const contents = toStored(entries, zone);
      this.lastRead.set(zone, contents);
      return contents;
    });
  }

  private async inZone<Result>(zone: string, job: (id: string) => Promise<Result>): Promise<Result> {
    try {
      return await job(await this.ids.get(zone, () => this.findId(zone)));
    } catch (error) {
      throw failedAs(error, 'missing') ? this.unknown(`has no hosted zone ${zone}`) : error;
    }
  }

  /** Names are not unique. A private zone counts only where no public one has its name. */
  private async findId(zone: string): Promise<string> {
    // The list starts at this name, so its first page has all that bear it.
    const { HostedZones = [] } = await this.api.repeat('listHostedZonesByName', { DNSName: `${zone}.` });
    const named = HostedZones.filter(({ Name = '' }) => canonicalHost(Name) === zone);
    const open = named.filter(({ Config }) => !Config?.PrivateZone);
    const ids = (open.length > 0 ? open : named).map(({ Id = '' }) => Id.replace('/hostedzone/', ''));
    if (!ids[0]) throw this.unknown(`has no hosted zone ${zone}`);
    if (ids.length === 1) return ids[0];
    throw this.unknown(
      `has several hosted zones named ${zone}: ${ids.join(', ')}`,
      'Delete those that are not in use.',
    );
  }

  private unknown(fact: string, hint?: string): ProvisioningError {
    return new ProvisioningError('unknown_dns_zone', `The account ${this.context.accountName} ${fact}`, { hint });
  }
}

/** The set and its mark, as far as they exist. */
function withMark(contents: Contents | undefined, set: RecordSet): Stored[] {
  return [set, { name: markName(set), type: 'TXT' }].flatMap((each) => contents?.get(keyOf(each)) ?? []);
}

function facts(set: ListedRecordSet | undefined): unknown {
  return set && [set.ttl, set.values, set.aliasZone, set.owner, set.edits ?? []];
}

function change(Action: Change['Action'], ResourceRecordSet: ResourceRecordSet): Change {
  return { Action, ResourceRecordSet };
}

function changed({ name, type }: RecordSet, zone: string): ApiError {
  return new ApiError('busy', `The ${type} records of ${wholeName(name, zone)} have changed since they were read`);
}
