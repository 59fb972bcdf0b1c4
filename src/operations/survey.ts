import type { Step } from '../graph/step.js';
import type { Server } from '../settings/infra.js';
import { viewOf, type ClusterView } from '../steps/cluster-view.js';
import { isInService, type Run } from '../steps/run.js';
import { aboutServer, UNCHANGED } from '../steps/trivial.js';

/** Reads the records of those servers that answer at once. */
export async function survey(run: Run, servers: Server[], { lock = false } = {}): Promise<void> {
  if (run.phase === 'check') return;
  const askable = servers.filter((server) => isInService(run, server));
  await Promise.all(askable.map((server) => run.hosts.of(server).reach({ lock })));
}

/** The clusters that admit their members, with their rosters read. */
export async function lookAtClusters(
  run: Run,
  wanted: (view: ClusterView) => boolean = () => true,
): Promise<ClusterView[]> {
  if (run.phase === 'check') return [];
  const views = [...run.infra.clusters.values()]
    .map((cluster) => viewOf(run, cluster))
    .filter((view) => view.admits && wanted(view));
  await Promise.all(views.map((view) => view.look()));
  return views;
}

/** A static server that did not answer, and lists no package to fail on, may still hold some. */
export function silenceFailures(run: Run, servers: Server[]): Step[] {
  const isSilent = (server: Server): boolean =>
    !server.account.type.traits.ownsServers &&
    !server.maintenance &&
    server.installs.length === 0 &&
    !run.hosts.of(server).records;
  return (run.phase === 'check' ? [] : servers.filter(isSilent)).map((server) => ({
    ...aboutServer(server),
    run: () => run.hosts.of(server).use({}, () => UNCHANGED),
  }));
}
