// Puts a server's address into the records that follow it, and takes it out.
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../base/text/duration.js';
import { recordStepId, type DnsRecord } from '../config/settings/dns.js';
import type { Infra, Server } from '../config/settings/infra.js';
import type { Watcher } from '../hosts/perform.js';
import type { TrafficSource } from '../hosts/traffic.js';
import type { Workspace } from '../hosts/workspace.js';
import type { ListedRecordSet } from '../providers/zones.js';
import { setOf, writesFor } from './decide.js';
import { liveZone, type Write } from './live-zone.js';
import { addressesOf, asValue, requireValue, withServers } from './values.js';
import { messageOf } from '../base/errors/error.js';
import { presentServers } from '../config/settings/select.js';

/** Nobody waits longer than this for resolvers to forget an address. */
const LONGEST_WAIT_MS = 10 * 60_000;

const recordsOf = ({ zones }: Infra, server: Server): DnsRecord[] =>
  [...zones.values()].flatMap(({ records }) => records).filter(({ servers }) => servers?.includes(server));

export const dnsTraffic: TrafficSource = {
  stepsOf: ({ infra }, server) => recordsOf(infra, server).map(recordStepId),

  async missing(workspace, server) {
    return [...new Set((await lacking(workspace, server)).map(({ fqdn }) => fqdn))];
  },

  async add(workspace, server) {
    for (const record of await lacking(workspace, server)) {
      const zone = liveZone(workspace, record.zone);
      await zone.change((sets) =>
        writesFor(record, withServers(workspace, record, setOf(record, sets), [server]), sets, zone.owner),
      );
    }
  },

  async remove(workspace, server, absence, watcher) {
    const { fleet, infra } = workspace;
    const machine = fleet.knownMachine(server);
    // A reboot is over before resolvers would notice.
    if (absence === 'pause' || !machine) return false;
    // Two private networks may have the same addresses.
    const others = presentServers(infra).filter((other) => other !== server);
    const taken = new Set(others.flatMap((other) => addressesOf(fleet.knownMachine(other))));
    const addresses = addressesOf(machine).filter((address) => !taken.has(address));
    const isGivenUp = absence === 'end' && server.account.type.traits.ownsServers;
    return withdraw(workspace, addresses, isGivenUp ? undefined : recordsOf(infra, server), watcher);
  },

  async release(workspace, addresses, watcher) {
    await withdraw(workspace, addresses.map(asValue), undefined, watcher);
  },
};

/** The records that should lead to this server, and do not. A zone that cannot be read must not keep it from its balancers. */
async function lacking(workspace: Workspace, server: Server): Promise<DnsRecord[]> {
  const found: DnsRecord[] = [];
  // In a plan, a record's own step would have given it all of its servers.
  const settled = recordsOf(workspace.infra, server).filter(
    (each) => !workspace.driver.upstream.pending(recordStepId(each)),
  );
  for (const record of settled) {
    try {
      const current = setOf(record, await liveZone(workspace, record.zone).sets());
      if (!current?.values.includes(requireValue(workspace, record, server))) found.push(record);
    } catch (error) {
      workspace.signal.throwIfAborted();
      workspace.events.warn(`${record.fqdn} may not lead to ${server.hostname}: ${messageOf(error)}`);
    }
  }
  return found;
}

/**
 * Takes the addresses out of these records, or else out of all that the infra owns. True if any had one.
 * If others have taken their place, it waits until resolvers know that.
 */
async function withdraw(
  workspace: Workspace,
  addresses: string[],
  only: DnsRecord[] | undefined,
  watcher: Watcher,
): Promise<boolean> {
  const declared = only ? [...new Set(only.map(({ zone }) => zone))] : [...workspace.infra.zones.values()];
  const zones = declared.map((zone) => ({ live: liveZone(workspace, zone), records: zone.records }));
  let hasChanged = false;
  for (const { live, records } of zones) {
    const withoutThem = (current: ListedRecordSet): Write[] => {
      const { name, type, ttl, owner } = current;
      const record = records.find((each) => setOf(each, [current]));
      const values = current.values.filter((value) => !addresses.includes(value));
      if (owner !== live.owner || type === 'TXT' || values.length === current.values.length) return [];
      if (only && !only.some((each) => each === record)) return [];
      hasChanged = true;
      if (record?.settings.values && !record.absent)
        workspace.events.warn(
          `${record.fqdn} has lost an address that is given up. "provisioning apply" writes its values anew`,
        );
      return [values.length > 0 ? { current, wanted: { name, type, ttl, values } } : { current }];
    };
    await live.change((sets) => sets.flatMap(withoutThem));
  }

  const ends = zones.flatMap(({ live }) => addresses.flatMap((address) => live.cachedUntil.get(address) ?? []));
  const waitMs = Math.min(Math.max(0, ...ends) - Date.now(), LONGEST_WAIT_MS);
  if (waitMs > 0 && !workspace.skipsDrain) {
    watcher.progress(`waiting ${formatDuration(waitMs)} for resolvers to forget its address`);
    await sleep(waitMs, undefined, { signal: watcher.signal });
  }
  return hasChanged;
}
