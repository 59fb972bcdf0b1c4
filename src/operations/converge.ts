import { refusal, type Problems } from '../errors/problems.js';
import type { Kind } from '../library/package.js';
import type { Rendering } from '../render/renderer.js';
import type { Install, Server } from '../settings/infra.js';
import { installsInBatches } from '../steps/batches/steps.js';
import type { ClusterView } from '../steps/cluster-view.js';
import { convergenceSteps } from '../steps/converge.js';
import { admits } from '../steps/dependencies.js';
import { forcedFounder } from '../steps/membership/bootstrap.js';
import { departuresOf, type Departure } from '../steps/membership/departures.js';
import { evictionSteps } from '../steps/membership/evict.js';
import type { Run } from '../steps/run.js';
import { execute, type Confirm, type Report } from './execute.js';
import { checkCreatable, checkOffline, checkRecordedModes } from './preflight.js';
import {
  presentInstalls,
  presentServers,
  selectInstalls,
  selectsAll,
  selectServers,
  withRequirements,
  type Selectors,
} from './select.js';
import { serverItems } from './server-list.js';
import { lookAtClusters } from './survey.js';

/** Makes the missing servers, and waits until all are ready. */
export async function createServers(run: Run, selectors: Selectors, problems: Problems): Promise<Report> {
  const servers = problems.attempt(() => selectServers(presentServers(run), selectors)) ?? [];
  // A mistake in a package is cheaper to hear of before its server costs money.
  await checkOffline(run, { servers, installs: presentInstalls(servers), withoutSecrets: true }, problems);
  await observeProviders(run, problems, servers);
  const steps = convergenceSteps(run, { servers, managesServers: () => true, departures: [], checked: new Map() });
  return withServers(run, servers, await execute(run, steps, undefined, []));
}

/** Installs taskservs or clusters, with whatever they require, on servers that exist. */
export async function installPackages(
  run: Run,
  kind: Kind,
  names: string[],
  selectors: Selectors,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const named =
    problems.attempt(() =>
      selectInstalls(selectServers(presentServers(run), selectors), kind, names, !selectsAll(selectors)),
    ) ?? [];
  const servers = [...new Set(named.map(({ server }) => server))];
  const checked = await choose(run, named, servers, problems);
  if (named.length === 0) run.events.warn(`no server lists a ${kind}`);
  await observeProviders(run, problems, []);
  const departures = earlyDepartures(run, await selectedClusters(run), () => false);
  const steps = [
    ...evictionSteps(run, departures),
    ...convergenceSteps(run, { servers, managesServers: () => false, departures, checked }),
  ];
  return withServers(run, servers, await execute(run, installsInBatches(run, steps), confirm, servers));
}

/** Puts the installs into the run, and checks them offline. */
export function choose(
  run: Run,
  named: Install[],
  servers: Server[],
  problems: Problems,
): Promise<Map<Install, Rendering>> {
  run.named = new Set(named);
  run.installs = withRequirements(named);
  const { bootstrap, rejoin = [] } = run.options;
  const requireMember = (flag: string, hostname: string): void => {
    const clusters = named
      .filter(({ kind, server }) => kind === 'cluster' && server.hostname === hostname)
      .flatMap(({ name }) => run.infra.clusters.get(name) ?? []);
    if (clusters.some((cluster) => admits(run.infra, cluster))) return;
    problems.add('no_match', `${flag} names ${hostname}, which is not a selected member of a cluster with an admit.sh`);
  };
  if (bootstrap !== undefined) requireMember('--bootstrap', bootstrap);
  for (const hostname of rejoin) requireMember('--rejoin', hostname);
  return checkOffline(run, { servers, installs: [...run.installs] }, problems);
}

/** The first use of the network, and so the last moment to refuse for a mistake in the files. */
export async function observeProviders(run: Run, problems: Problems, toCreate: Server[]): Promise<void> {
  problems.throwIfAny();
  if (run.phase === 'check') return;
  await run.fleet.observe();
  run.infra.topologies?.guard([...toCreate, ...[...run.installs].map(({ server }) => server)]);
  await checkRecordedModes(run);
  await checkCreatable(
    run,
    toCreate.filter((server) => !server.maintenance && run.fleet.isMissing(server)),
  );
}

export async function selectedClusters(run: Run): Promise<ClusterView[]> {
  const views = await lookAtClusters(run, ({ cluster }) => cluster.members.some((member) => run.installs.has(member)));
  const forced = views.filter((view) => forcedFounder(run, view));
  if (forced.length < 2) return views;
  const names = forced.map(({ cluster }) => cluster.name).join(' and ');
  throw refusal('usage', `--bootstrap would start ${names} anew`, {
    hint: 'Name one: provisioning cluster install NAME --bootstrap HOST.',
  });
}

/** The evictions that cannot wait: those of the dead, and of all who have left before anyone is admitted. */
export function earlyDepartures(
  run: Run,
  views: ClusterView[],
  isToBeRemoved: (departure: Departure) => boolean,
): Departure[] {
  return views.flatMap((view) => {
    // While it is unclear which cluster is meant, so is who has left it.
    if (forcedFounder(run, view) || view.outsiders().some((server) => !view.mayMove(server))) return [];
    const due = departuresOf(run, view);
    const isNewcomer = ({ server }: Install): boolean =>
      !server.maintenance &&
      (due.some(({ entry }) => entry.hostname === server.hostname) ||
        (view.unreached.has(server) ? !view.rosterEntry(server.hostname) : !view.isMember(server)));
    const admitsAnyone = view.cluster.members.some((member) => run.installs.has(member) && isNewcomer(member));
    const isSilent = ({ entry }: Departure): boolean =>
      [view.serverOf(entry)].some((server) => server && view.unreached.has(server));
    return due.filter(
      (departure) =>
        departure.kind === 'dead' ||
        (departure.kind === 'left' && admitsAnyone) ||
        (isSilent(departure) && isToBeRemoved(departure)),
    );
  });
}

export function withServers(run: Run, servers: Server[], steps: Report['steps']): Report {
  return { phase: run.phase, steps, ...(run.phase === 'apply' && { servers: serverItems(run, servers) }) };
}
