import pLimit from 'p-limit';
import { ProvisioningError } from '../base/errors/error.js';
import { oncePerObject } from '../base/memo.js';
import { retry } from '../base/retry.js';
import type { Zone } from '../config/settings/dns.js';
import type { Fleet } from '../hosts/fleet.js';
import type { Workspace } from '../hosts/workspace.js';
import { labelValue } from '../providers/cloud/labels.js';
import type { ListedRecordSet, RecordSet, Zones } from '../providers/zones.js';

const ATTEMPTS = 7;

/** One write. Without `wanted`, `current` is deleted. */
export interface Write {
  wanted?: RecordSet;
  current?: ListedRecordSet;
}

const zonesOf = oncePerObject<Fleet, Map<Zone, LiveZone>>(() => new Map());

/** Throws if the zone's account could not be asked. */
export function liveZone({ fleet, infra, signal }: Workspace, zone: Zone): LiveZone {
  const known = zonesOf(fleet).get(zone);
  if (known) return known;
  const provider = zone.account && fleet.accountOf({ account: zone.account }).zones;
  if (!provider) throw new ProvisioningError('not_supported', `the zone ${zone.name} has no account with DNS`);
  const made = new LiveZone(provider, zone.name, labelValue(infra.name), signal);
  zonesOf(fleet).set(zone, made);
  return made;
}

/** A zone as its provider has it: listed once for a command, and written to by one step at a time. */
export class LiveZone {
  /** By value: until when resolvers may still give out one that this run has replaced. */
  readonly cachedUntil = new Map<string, number>();
  private listed: Promise<ListedRecordSet[]> | undefined;
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly provider: Zones,
    private readonly name: string,
    /** This infra, as marks name it. */
    readonly owner: string,
    private readonly signal: AbortSignal,
  ) {}

  sets(): Promise<ListedRecordSet[]> {
    this.listed ??= this.provider.list(this.name);
    return this.listed;
  }

  /** Makes the writes that `decide` names. After a conflict or a lost reply, it lists the zone and asks `decide` again. */
  change(decide: (sets: ListedRecordSet[]) => Write[]): Promise<void> {
    const attempt = async (): Promise<void> => {
      try {
        for (const write of decide(await this.sets())) await this.write(write);
      } catch (error) {
        this.listed = undefined;
        throw error;
      }
    };
    const shouldRetry = (error: unknown, attempts: number): boolean =>
      error instanceof ProvisioningError && error.transient === true && attempts < ATTEMPTS;
    return this.inTurn(() => retry(attempt, { firstMs: 500, jitter: 0.3, shouldRetry, signal: this.signal }));
  }

  private async write({ wanted, current }: Write): Promise<void> {
    if (current && wanted) {
      const dropped = current.values.filter((value) => !wanted.values.includes(value));
      // An alias has the TTL of what it leads to, which for a load balancer is a minute.
      const cachedMs = (current.aliasZone ? 60 : current.ttl) * 1000 + (this.provider.delayMs ?? 0);
      for (const value of dropped) this.cachedUntil.set(value, Date.now() + cachedMs);
    }
    const isReplaced = (set: ListedRecordSet): boolean => set.name === current?.name && set.type === current.type;
    if (wanted) await this.provider.put(this.name, wanted, current);
    else if (current) await this.provider.delete(this.name, current);
    const others = (await this.sets()).filter((set) => !isReplaced(set));
    this.listed = Promise.resolve(wanted ? [...others, { ...wanted, owner: this.owner }] : others);
  }
}
