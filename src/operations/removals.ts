import { refusal, Refusal } from '../errors/problems.js';
import type { Kind } from '../library/package.js';
import { installPlace, isJobPlace } from '../runner/place.js';
import { installId, type Server } from '../settings/infra.js';
import type { ClusterView } from '../steps/cluster-view.js';
import { departuresOf, type Departure } from '../steps/membership/departures.js';
import { protectionOf, type Removals } from '../steps/removal.js';
import { isInService, type Run } from '../steps/run.js';
import type { Removal } from '../steps/uninstall.js';

/** What is installed on a server by its records. Of one that was not reached, what the settings list. */
export function packagesOn(run: Run, server: Server, reason: string | undefined): Removal[] {
  if (!isInService(run, server)) return [];
  const records = run.phase === 'check' ? undefined : run.hosts.of(server).records;
  const places = records
    ? [...records.keys()].filter((place) => !isJobPlace(place))
    : server.installs.map(installPlace);
  return places.map((place) => {
    const [kind, name] = [place.slice(0, place.indexOf('.')) as Kind, place.slice(place.indexOf('.') + 1)];
    const install = server.orphan ? undefined : run.infra.installs.get(installId(kind, name, server.hostname));
    return { server, kind, name, place, install, reason };
  });
}

/** Takes everything off these servers, and deletes those that the infra owns. One that is dead is only deleted. */
export function wholeServers(run: Run, servers: Server[], reason: string | undefined): Omit<Removals, 'departures'> {
  const isOwned = (server: Server): boolean => server.account.type.traits.ownsServers;
  const present = servers.filter((server) => isInService(run, server));
  const answering = present.filter(
    (server) => !isOwned(server) || run.phase === 'check' || run.hosts.of(server).records,
  );
  return {
    packages: answering.flatMap((server) => packagesOn(run, server, reason)),
    servers: present.filter(isOwned).map((server) => ({ server, reason })),
  };
}

/** Adds the evictions that these removals call for. A cluster that goes as a whole evicts nobody. */
export function withEvictions(
  run: Run,
  views: ClusterView[],
  removals: Omit<Removals, 'departures'>,
  already: Departure[] = [],
): Removals {
  const deleted = new Set(removals.servers.map(({ server }) => server));
  const departures = views.flatMap((view) => {
    const uninstalled = new Set(
      removals.packages.filter(({ place }) => place === view.place).map(({ server }) => server),
    );
    const goes = (server: Server | undefined): boolean =>
      server !== undefined && (deleted.has(server) || uninstalled.has(server));
    const due = new Map(departuresOf(run, view).map((departure) => [departure.entry.hostname, departure]));
    const { members } = view.roster();
    refuseIfBlind(run, view, goes);
    const allGo = members.every((entry) => goes(view.serverOf(entry)) || due.get(entry.hostname)?.kind === 'dead');
    const hasSuccessors = view.cluster.members.some((member) => run.installs.has(member) && !goes(member.server));
    if (allGo && !hasSuccessors) return [];
    return members
      .filter(
        (entry) =>
          goes(view.serverOf(entry)) &&
          !already.some((each) => each.view === view && each.entry.hostname === entry.hostname),
      )
      .map(
        (entry): Departure => due.get(entry.hostname) ?? { view, entry, kind: 'asked', reason: 'it is being removed' },
      );
  });
  return { ...removals, departures };
}

/** With no roster in sight, a member that goes may still be listed by one that stays and cannot be asked. */
function refuseIfBlind(run: Run, view: ClusterView, goes: (server: Server) => boolean): void {
  const servers = view.cluster.entries.map(({ server }) => server);
  const silent = servers.find((server) => !goes(server) && (view.unreached.has(server) || server.maintenance));
  if (run.options.skipEvict || view.roster().members.length > 0 || !silent || !servers.some(goes)) return;
  const anyAnswered = servers.some((server) => !run.fleet.isMissing(server) && run.hosts.of(server).records);
  if (anyAnswered) return;
  const message = `cannot evict from the cluster ${view.cluster.name}: ${silent.hostname} cannot be asked, nor any other member`;
  throw refusal('no_leader', message, { hint: 'Bring a member back, or pass --skip-evict.' });
}

export function refuseProtected(run: Run, servers: Server[]): void {
  const errors = servers.flatMap((server) => protectionOf(run, server) ?? []);
  if (errors.length > 0) throw new Refusal(errors);
}
