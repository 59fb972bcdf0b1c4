import { ProvisioningError } from '../errors/error.js';
import { Refusal } from '../errors/problems.js';
import type { Step } from '../graph/step.js';
import type { KeptVolume } from '../providers/provider.js';
import type { Kind } from '../library/package.js';
import { installPlace, isJobPlace } from '../runner/place.js';
import { installId, serverStepId, type Server } from '../settings/infra.js';
import { viewOf, type ClusterView } from '../steps/cluster-view.js';
import { departuresOf, type Departure } from '../steps/membership/departures.js';
import { protectionOf, type Removals } from '../steps/removal.js';
import type { Run } from '../steps/run.js';
import type { Removal } from '../steps/uninstall.js';

/** Reads the records of those servers that answer at once. */
export async function survey(run: Run, servers: Server[]): Promise<void> {
  if (run.phase === 'check') return;
  const askable = servers.filter((server) => !server.maintenance && !run.fleet.isMissing(server));
  await Promise.all(askable.map((server) => run.hosts.of(server).reach()));
}

/** The clusters that admit their members, with their rosters read. */
export async function lookAtClusters(
  run: Run,
  wanted: (view: ClusterView) => boolean = () => true,
): Promise<ClusterView[]> {
  const views = [...run.infra.clusters.values()]
    .map((cluster) => viewOf(run, cluster))
    .filter((view) => view.admits && wanted(view));
  if (run.phase === 'check') return [];
  await Promise.all(views.map((view) => view.look()));
  return views;
}

/** What is installed on a server by its records. Of one that was not reached, what the settings list. */
export function packagesOn(run: Run, server: Server, reason: string | undefined): Removal[] {
  const isOnline = run.phase !== 'check';
  if (server.maintenance || (isOnline && run.fleet.isMissing(server))) return [];
  const records = isOnline ? run.hosts.of(server).records : undefined;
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
  const present = servers.filter(
    (server) => !server.maintenance && (run.phase === 'check' || !run.fleet.isMissing(server)),
  );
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
  throw new Refusal([
    new ProvisioningError('no_leader', message, { hint: 'Bring a member back, or pass --skip-evict.' }),
  ]);
}

export function refuseProtected(run: Run, servers: Server[]): void {
  const errors = servers.flatMap((server) => protectionOf(run, server) ?? []);
  if (errors.length > 0) throw new Refusal(errors);
}

/**
 * Has each account remove what its servers shared, and lists the volumes that are still paid for. Those kept earlier
 * belong to other servers than the ones selected, so they go only with `deleteVolumes`, for a command that names all.
 */
export async function releaseAccounts(
  run: Run,
  accounts: Iterable<Server['account']>,
  deleteVolumes = false,
): Promise<KeptVolume[]> {
  if (run.phase !== 'apply' || run.signal.aborted) return [];
  const asked = [...new Set(accounts)].filter((account) => !run.fleet.failureOf({ account }));
  const kept = await Promise.all(
    asked.map(async (declaration) => {
      const account = run.fleet.accountOf({ account: declaration });
      await account.release({ deleteVolumes });
      return account.keptVolumes();
    }),
  );
  return kept.flat();
}

/** A step for each account that could not be asked, since what it holds is then unknown. */
export function accountFailures(run: Run): Step[] {
  return [...run.infra.accounts.values()].flatMap((account) => {
    const failure = run.phase === 'check' ? undefined : run.fleet.failureOf({ account });
    return failure
      ? [
          {
            id: `account/${account.name}`,
            info: { kind: 'account', name: account.name },
            run: () => Promise.reject(failure),
          },
        ]
      : [];
  });
}

/** A static server that did not answer, and lists no package to fail on, may still hold some. */
export function silenceFailures(run: Run, servers: Server[]): Step[] {
  const isSilent = (server: Server): boolean =>
    !server.account.type.traits.ownsServers &&
    !server.maintenance &&
    server.installs.length === 0 &&
    !run.hosts.of(server).records;
  return (run.phase === 'check' ? [] : servers.filter(isSilent)).map((server) => ({
    id: serverStepId(server.hostname),
    info: { kind: 'server', name: server.hostname, server: server.hostname },
    run: () => run.hosts.of(server).use({}, () => ({ action: 'none', status: 'unchanged' }) as const),
  }));
}
