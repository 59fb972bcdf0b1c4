// The DNS records, as a subject of `plan`, `apply` and `destroy`.
import { Problems } from '../base/errors/problems.js';
import { referencesIn } from '../config/references/deferred.js';
import { recordStepId, type Zone } from '../config/settings/dns.js';
import type { Server } from '../config/settings/infra.js';
import { fixedUnit, junction, readingUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { ALL_RECORDS } from '../hosts/traffic.js';
import type { Context } from '../planner/context.js';
import type { Subject, SubjectRequest } from '../planner/subject.js';
import type { ListedRecordSet } from '../providers/zones.js';
import { requireOwnable, rivalsOf, setOf } from './decide.js';
import { liveZone } from './live-zone.js';
import { deletionUnit, linksOf, recordUnits } from './units.js';

export function dnsSubject(context: Context, { isDestroy, prune }: SubjectRequest): Subject {
  const { infra, driver } = context;
  const zones = [...infra.zones.values()];
  const all = zones.flatMap(({ records }) => records);
  const present = all.filter(({ absent }) => !absent);
  const isLeaving = (server: Server): boolean =>
    server.absent && server.account.type.traits.ownsServers && (prune || !server.orphan);

  /** The units that delete the infra's record sets: those that are marked absent, or those that have left the settings. */
  const deletions = async (which: 'absent' | 'left over'): Promise<Unit[]> => {
    const areMarked = which === 'absent';
    const inZone = async (zone: Zone): Promise<Unit[]> => {
      const owned = await ownedSets(context, zone).catch(() => undefined);
      const links = { id: `dns/${zone.name}`, info: { kind: 'dns', name: zone.name } };
      if (!owned) return areMarked ? [readingUnit(links, () => ownedSets(context, zone))] : [];
      const doomed = owned.filter((set) => {
        const record = zone.records.find((each) => setOf(each, [set]));
        if (isDestroy) return true;
        // Skip a set that clashes with a wanted record, as an A does with a CNAME. That record's unit deletes it.
        if (zone.records.some((each) => !each.absent && rivalsOf(each, [set]).length > 0)) return false;
        return areMarked ? record?.absent : !record;
      });
      const reason = areMarked ? 'it is marked absent' : 'it is no longer in the settings';
      return doomed.map((set) => deletionUnit(context, zone, set, isDestroy ? undefined : reason));
    };
    const units = await driver.unlessOffline(async () => (await Promise.all(zones.map(inZone))).flat());
    const listed = all.filter(({ absent }) => areMarked && (absent || isDestroy));
    return units ?? listed.map((record) => fixedUnit(linksOf(record), { action: 'delete', status: 'planned' }));
  };

  let pruned: Unit[] = [];
  const withJunction = (units: Unit[]): Unit[] => [
    ...units,
    junction({ id: ALL_RECORDS, needs: [...units, ...pruned].map(({ id }) => id) }),
  ];
  return {
    unknown: present.map((record) => [recordStepId(record), referencesIn(record.settings.values)]),
    async wanted() {
      await driver.unlessOffline(() => refuseForeign(context, zones));
      if (prune) pruned = await deletions('left over');
      const units = present.flatMap((record) => recordUnits(context, record, isLeaving));
      return withJunction(units);
    },
    absent: async () => (isDestroy ? withJunction(await deletions('absent')) : deletions('absent')),
    leftOver: () => (prune ? pruned : deletions('left over')),
  };
}

async function ownedSets(context: Context, zone: Zone): Promise<ListedRecordSet[]> {
  const live = liveZone(context, zone);
  return (await live.sets()).filter(({ owner }) => owner === live.owner);
}

/** Refuses before any server is made. A zone that cannot be read is left to its own steps, so that the others go on. */
async function refuseForeign(context: Context, zones: Zone[]): Promise<void> {
  const problems = new Problems();
  for (const zone of zones) {
    const isReadable = await ownedSets(context, zone).catch(() => undefined);
    if (!isReadable) continue;
    const live = liveZone(context, zone);
    const sets = await live.sets();
    for (const record of zone.records)
      if (!record.absent) problems.attempt(() => requireOwnable(record, sets, live.owner));
  }
  problems.throwIfAny();
}
