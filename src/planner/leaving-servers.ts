// A server that leaves must be able to reach the others until it has drained and is evicted. So the taskservs that list
// the servers, as a firewall does, go on listing it, and run a second time between its eviction and its deletion.
import { departureId } from '../clusters/evict-unit.js';
import { introductionsOn } from '../clusters/newcomers.js';
import { groupBy } from '../base/group.js';
import type { Server } from '../config/settings/infra.js';
import { junction, workUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { drain } from '../hosts/drain.js';
import { installUnit } from '../packages/install-unit.js';
import { installPlace } from '../remote/runner/place.js';
import type { Context } from './context.js';
import { deletionId, uninstallId, wholeClusters } from './removal-units.js';
import type { RemovalPlan } from './removal.js';

const DRAINED = 'leaving/drained';
const DROPPED = 'leaving/dropped';

/** The units that drain the leaving servers and then drop them from the lists. It makes `removals` wait for those. */
export function leavingServerUnits(context: Context, plan: RemovalPlan, wanted: Unit[], removals: Unit[]): Unit[] {
  const { infra, hosts, fleet, packages } = context;
  // An orphan may share its hostname with a server that has moved to another account.
  const leaving = plan.leaving.filter(
    (server) => hosts.of(server).records && !(server.orphan && fleet.server(server.hostname)),
  );
  if (leaving.length === 0) return [];
  const wantedOn = groupBy(wanted, ({ info }) => info?.server);
  const lists = [...infra.servers.values()]
    .filter(({ maintenance }) => !maintenance)
    .map((server) => introductionsOn(infra, server).filter((install) => packages.selected.has(install)));
  if (lists.every(({ length }) => length === 0)) return [];
  packages.keepListed(leaving);

  const byId = new Map(removals.map((unit) => [unit.id, unit]));
  const drains = leaving.map((server) => {
    const uninstalls = plan.packages
      .filter((each) => each.server === server)
      .flatMap((each) => byId.get(uninstallId(context, each)) ?? []);
    const evictions = plan.departures.filter(({ hostname }) => hostname === server.hostname).map(departureId);
    // It waits for the installs that its uninstalls wait for, such as the balancer's that takes it off the list.
    const installs = uninstalls.flatMap(({ needs = [] }) => needs).filter((id) => !byId.has(id));
    const unit = drainUnit(context, server, wholeClusters(context, plan), [...installs, ...evictions]);
    for (const uninstall of uninstalls) uninstall.needs = [...(uninstall.needs ?? []), unit.id];
    const deletion = byId.get(deletionId(context, server));
    if (deletion) deletion.after = [...(deletion.after ?? []), DROPPED];
    return unit;
  });

  const secondPasses = lists.flatMap((installs) =>
    installs.map((install, index) => {
      const { id, kind, name, server } = install;
      const onItsServer = [
        ...(wantedOn.get(server.hostname) ?? []),
        ...removals.filter(({ info }) => info?.server === server.hostname && info.kind !== 'evict'),
      ];
      const links = {
        id: `${id}/again`,
        continues: id,
        info: { kind, name, server: server.hostname },
        needs: [id, DRAINED],
        after: [...onItsServer.map((unit) => unit.id), ...installs.slice(0, index).map((other) => `${other.id}/again`)],
      };
      return installUnit(packages, install, links, { isSecondPass: true });
    }),
  );
  return [
    ...drains,
    junction({ id: DRAINED, needs: drains.map(({ id }) => id) }),
    ...secondPasses,
    junction({ id: DROPPED, after: secondPasses.map(({ id }) => id) }),
  ];
}

function drainUnit(context: Context, server: Server, whole: string[], needs: string[]): Unit {
  const { hostname } = server;
  const skipped = whole.map((name) => installPlace({ kind: 'cluster', name }));
  const links = {
    id: `drain/${hostname}`,
    info: { kind: 'drain', name: hostname, server: hostname, quiet: true },
    needs,
  };
  return workUnit(links, (io) =>
    drain(context, server, io, { includes: (place) => !skipped.includes(place), absence: 'end' }),
  );
}
