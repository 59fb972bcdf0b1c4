// Puts a server's address into the records that follow it, and takes it out.
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration } from '../base/text/duration.js';
import { recordStepId, type DnsRecord } from '../config/settings/dns.js';
import type { Infra, Server } from '../config/settings/infra.js';
import type { Watcher } from '../hosts/perform.js';
import type { TrafficSource } from '../hosts/traffic.js';
import type { Workspace } from '../hosts/workspace.js';
import type { ListedRecordSet } from '../providers/zones.js';
import { setOf, withValues, writesFor } from './decide.js';
import { liveZone, type Write } from './live-zone.js';
import { addressesOf, asValue, requireValue } from './values.js';

/** Nobody waits longer than this for resolvers to forget an address. */
const LONGEST_WAIT_MS = 10 * 60_000;

const recordsOf = ({ zones }: Infra, server: Server): DnsRecord[] =>
  [...zones.values()].flatMap(({ records }) => records).filter(({ servers }) => servers?.includes(server));

export const dnsTraffic: TrafficSource = {
  stepsOf: ({ infra }, server) => recordsOf(infra, server).map(recordStepId),

  async missing(workspace, server) {
    const found = recordsOf(workspace.infra, server).map(async (record) => {
      // The record's own step has given it all of its servers.
      if (workspace.driver.upstream.pending(recordStepId(record))) return [];
      const current = setOf(record, await liveZone(workspace, record.zone).sets());
      return current?.values.includes(requireValue(workspace, record, server)) ? [] : [record.fqdn];
    });
    return [...new Set((await Promise.all(found)).flat())];
  },

  async add(workspace, server) {
    for (const record of recordsOf(workspace.infra, server)) {
      const zone = liveZone(workspace, record.zone);
      const value = requireValue(workspace, record, server);
      await zone.change((sets) => {
        const current = setOf(record, sets);
        const kept = current && !current.aliasZone && record.type !== 'CNAME' ? current.values : [];
        return writesFor(record, withValues(record, [...kept, value]), sets, zone.owner);
      });
    }
  },

  async remove(workspace, server, absence, watcher) {
    const machine = workspace.fleet.knownMachine(server);
    // A reboot is over before resolvers would notice.
    if (absence === 'pause' || !machine) return false;
    const follows = ({ name, type }: ListedRecordSet): boolean =>
      recordsOf(workspace.infra, server).some((record) => record.name === name && record.type === type);
    const isEnd = absence === 'end' && server.account.type.traits.ownsServers;
    await withdraw(workspace, addressesOf(machine), (set) => isEnd || follows(set), watcher);
    return false;
  },

  release: (workspace, addresses, watcher) => withdraw(workspace, addresses.map(asValue), () => true, watcher),
};

/** Takes the addresses out of the infra's records. If others have taken their place, it waits until resolvers know that. */
async function withdraw(
  workspace: Workspace,
  addresses: string[],
  includes: (set: ListedRecordSet) => boolean,
  watcher: Watcher,
): Promise<void> {
  const zones = [...workspace.infra.zones.values()].map((zone) => liveZone(workspace, zone));
  const withoutThem = (current: ListedRecordSet): Write[] => {
    const { name, type, ttl } = current;
    const values = current.values.filter((value) => !addresses.includes(value));
    if (type === 'TXT' || values.length === current.values.length || !includes(current)) return [];
    return [values.length > 0 ? { current, wanted: { name, type, ttl, values } } : { current }];
  };
  for (const zone of zones)
    await zone.change((sets) => sets.filter(({ owner }) => owner === zone.owner).flatMap(withoutThem));

  const ends = zones.flatMap(({ cachedUntil }) => addresses.flatMap((address) => cachedUntil.get(address) ?? []));
  const waitMs = Math.min(Math.max(0, ...ends) - Date.now(), LONGEST_WAIT_MS);
  if (waitMs <= 0 || workspace.skipsDrain) return;
  watcher.progress(`waiting ${formatDuration(waitMs)} for resolvers to forget its address`);
  await sleep(waitMs, undefined, { signal: watcher.signal });
}
