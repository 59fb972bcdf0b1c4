// The units of one DNS record. One that follows something has two: the first gives a new name its addresses at once, so
// that packages can use it. The second moves a name that is in use only once what it moves to serves.
import { referencesIn } from '../config/references/deferred.js';
import { balancerStepId } from '../config/settings/balancers.js';
import { recordStepId, type DnsRecord, type Zone } from '../config/settings/dns.js';
import { serverStepId, type Server } from '../config/settings/infra.js';
import { targetOf } from '../config/settings/target.js';
import { joinReasons } from '../engine/driver.js';
import { UNCHANGED } from '../engine/simple-units.js';
import type { Change, Io, Links, Unit } from '../engine/unit.js';
import { trafficStepId } from '../hosts/traffic.js';
import type { Workspace } from '../hosts/workspace.js';
import { addressMilestone, edgesTo } from '../packages/dependencies.js';
import { wholeName } from '../providers/dns/names.js';
import type { ListedRecordSet, RecordSet } from '../providers/zones.js';
import { differences, requireOwnable, rivalsOf, setOf, withValues, writesFor } from './decide.js';
import { liveZone } from './live-zone.js';
import { plainSet, requireValue, setForBalancer, valueOf, withServers } from './values.js';

export function linksOf(record: Pick<DnsRecord, 'fqdn' | 'type'>): Links {
  return { id: recordStepId(record), info: { kind: 'dns', name: `${record.fqdn}/${record.type}` } };
}

/** `isLeaving` is true for a server that this run deletes. It takes its own address out when its turn has come. */
export function recordUnits(workspace: Workspace, record: DnsRecord, isLeaving: (server: Server) => boolean): Unit[] {
  const { fleet, infra, driver } = workspace;
  const { balancer, servers } = record;
  const links = linksOf(record);
  const following = balancer?.targets ?? servers;
  if (!following) {
    const edges = referencesIn(record.settings.values).map((reference) => edgesTo(targetOf(infra, reference)));
    const waits = { needs: edges.flatMap(({ needs }) => needs), after: edges.flatMap(({ after }) => after) };
    return [recordUnit(workspace, record, { ...links, ...waits }, (_sets, io) => plainSet(workspace, record, io))];
  }

  const inService = following.filter(({ maintenance }) => !maintenance);
  // Leave out a server that could not be made. Its own step reports that failure.
  const isThere = (server: Server): boolean =>
    !fleet.isMissing(server) || driver.upstream.pending(serverStepId(server.hostname)) !== undefined;
  const valuesOf = (chosen: Server[]): string[] => chosen.flatMap((server) => valueOf(workspace, record, server) ?? []);
  const whole = async (current: string[]): Promise<RecordSet> => {
    if (balancer) return setForBalancer(workspace, record, balancer);
    const untouched = fleet
      .all()
      .filter((server) => isLeaving(server) || (server.maintenance && following.includes(server)));
    const kept = record.type === 'CNAME' ? [] : valuesOf(untouched).filter((value) => current.includes(value));
    return withValues(record, [
      ...kept,
      ...inService.filter(isThere).map((server) => requireValue(workspace, record, server)),
    ]);
  };

  const early = recordUnit(
    workspace,
    record,
    {
      ...links,
      needs: balancer ? [balancerStepId(balancer.name)] : [],
      after: balancer ? [] : inService.map(({ hostname }) => addressMilestone(hostname)),
    },
    (sets) => {
      const isInUse = Boolean(setOf(record, sets)?.values.length) || rivalsOf(record, sets).length > 0;
      return isInUse && !hasNewBalancer(workspace, record) ? undefined : whole([]);
    },
  );
  const late = recordUnit(
    workspace,
    record,
    {
      ...links,
      id: `${links.id}/again`,
      continues: links.id,
      needs: [links.id, ...following.map(({ hostname }) => trafficStepId(hostname))],
    },
    (sets) => (driver.upstream.pending(links.id) ? undefined : whole(setOf(record, sets)?.values ?? [])),
    // The servers' own steps have added these.
    () => (balancer ? [] : inService.filter(({ hostname }) => driver.upstream.pending(trafficStepId(hostname)))),
  );
  return [early, { ...late, check: () => UNCHANGED }];
}

/** A balancer that is replaced takes its address out of the record, which a plan still sees there. */
function hasNewBalancer({ driver }: Workspace, { balancer }: DnsRecord): boolean {
  return balancer !== undefined && driver.upstream.decided(balancerStepId(balancer.name))?.action === 'replace';
}

interface Seen {
  /** True for a record that is made anew in place of another. */
  isSuccessor: boolean;
  /** Undefined where this unit leaves the record alone. */
  wanted: RecordSet | undefined;
  current: ListedRecordSet | undefined;
  owner: string;
}

/** `joined` are the servers that a plan would have added to the record by now. */
function recordUnit(
  workspace: Workspace,
  record: DnsRecord,
  links: Links,
  want: (sets: ListedRecordSet[], io: Io) => Promise<RecordSet> | undefined,
  joined = (): Server[] => [],
): Unit<Seen, Change & { reasons: string[] }> {
  const mask = (text: string): string => workspace.events.masker.text(text);
  return {
    ...links,
    async observe(io) {
      const zone = liveZone(workspace, record.zone);
      const sets = await zone.sets();
      const { owner } = zone;
      requireOwnable(record, sets, owner);
      const wanted = await want(sets, io);
      const added = joined();
      const listed = setOf(record, sets);
      const current = added.length > 0 ? { ...withServers(workspace, record, listed, added), owner } : listed;
      const isSuccessor = hasNewBalancer(workspace, record) || rivalsOf(record, sets).length > 0;
      return { wanted, current, isSuccessor, owner };
    },
    decide({ wanted, current, isSuccessor, owner }) {
      if (!wanted) return { action: 'none', reasons: [] };
      if (current?.values.length) {
        const reasons = differences(wanted, current, owner).map(mask);
        return { action: reasons.length > 0 ? 'update' : 'none', reasons };
      }
      if (wanted.values.length === 0) return { action: 'none', reasons: [] };
      return { action: isSuccessor ? 'update' : 'create', reasons: [mask(wanted.values.join(', '))] };
    },
    describe: ({ reasons }) => joinReasons(...reasons),
    async apply({ action }, { wanted }) {
      const zone = liveZone(workspace, record.zone);
      if (wanted && action !== 'none') await zone.change((sets) => writesFor(record, wanted, sets, zone.owner));
    },
  };
}

export function deletionUnit(
  workspace: Workspace,
  zone: Zone,
  { name, type }: RecordSet,
  reason: string | undefined,
): Unit<undefined> {
  const fqdn = wholeName(name, zone.name);
  return {
    ...linksOf({ fqdn, type }),
    intent: 'delete',
    losses: [{ text: `delete the ${type} record of ${fqdn}` }],
    observe: () => undefined,
    decide: () => ({ action: 'delete' }),
    describe: () => reason,
    apply() {
      const live = liveZone(workspace, zone);
      const isIt = (set: ListedRecordSet): boolean =>
        set.name === name && set.type === type && set.owner === live.owner;
      return live.change((sets) => sets.filter(isIt).map((current) => ({ current })));
    },
  };
}
