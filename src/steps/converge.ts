import type { Outcome, Step } from '../graph/step.js';
import type { Rendering } from '../render/renderer.js';
import { serverStepId, type Cluster, type Install, type Server } from '../settings/infra.js';
import { list } from '../text/words.js';
import { viewOf, type ClusterView } from './cluster-view.js';
import { addressMilestone, dependenciesOf } from './dependencies.js';
import { InstallStep } from './install.js';
import { founderOf } from './membership/bootstrap.js';
import { evictionId, type Departure } from './membership/departures.js';
import { moveSteps } from './membership/moves.js';
import { expectNewcomers } from './membership/newcomers.js';
import type { Run } from './run.js';
import { ServerStep } from './server.js';
import { IN_MAINTENANCE, UNCHANGED } from './trivial.js';

export interface Convergence {
  servers: Server[];
  /** False for a server that must exist already. */
  managesServers: (server: Server) => boolean;
  /** Evictions that come before anyone is admitted. */
  departures: Departure[];
  /** What the offline check has rendered. */
  checked: Map<Install, Rendering>;
}

/** The steps that bring these servers, and the run's installs on them, to what the settings say. */
export function convergenceSteps(run: Run, { servers, managesServers, departures, checked }: Convergence): Step[] {
  const { infra } = run;
  const dependencies = dependenciesOf(infra, foundersOf(run));
  const serversById = new Map(servers.map((server) => [serverStepId(server.hostname), server]));
  const lastOn = new Map<Server, string>();
  const [serverSteps, joins] = [[] as Step[], [] as Step[]];
  const installSteps = new Map<Server, Step[]>(servers.map((server) => [server, []]));
  for (const [id, { needs, after, isJoin }] of dependencies) {
    const [server, install] = [serversById.get(id), infra.installs.get(id)];
    if (isJoin) joins.push({ id, needs, after, run: () => UNCHANGED });
    if (server) serverSteps.push({ ...serverStep(run, server, managesServers(server)), needs, after });
    if (!install || !run.installs.has(install)) continue;
    const evictions = departures.filter(({ view }) => install.kind === 'cluster' && view.cluster.name === install.name);
    installSteps.get(install.server)?.push({
      id,
      info: { kind: install.kind, name: install.name, server: install.server.hostname },
      needs: [...needs, ...evictions.map(evictionId)],
      after,
      follows: lastOn.get(install.server),
      run: (context) => {
        if (install.server.maintenance) return IN_MAINTENANCE;
        if (run.phase === 'check') return checkedOutcome(run, checked.get(install));
        return new InstallStep(run, install, context)[run.phase]();
      },
    });
    lastOn.set(install.server, id);
  }
  const listed = new Map([...serversById.keys()].map((id, index) => [id, index]));
  serverSteps.sort((a, b) => (listed.get(a.id) ?? 0) - (listed.get(b.id) ?? 0));
  const steps = [...serverSteps, ...[...installSteps.values()].flat(), ...joins];
  if (run.phase === 'apply' || run.phase === 'plan')
    steps.push(...admittingClusters(run).flatMap((view) => moveSteps(run, view)));
  for (const view of run.phase === 'apply' ? admittingClusters(run) : [])
    if (!founderOf(run, view)) expectNewcomers(run, view, steps);
  return steps;
}

function serverStep(run: Run, server: Server, manages: boolean): Step {
  const { hostname } = server;
  const locks = server.installs.some((install) => run.installs.has(install));
  return {
    id: serverStepId(hostname),
    info: { kind: 'server', name: hostname, server: hostname, quiet: !manages },
    milestones: [addressMilestone(hostname)],
    run: (context) => {
      if (server.maintenance) return IN_MAINTENANCE;
      if (run.phase === 'check') return { action: 'unknown', status: 'planned' };
      return new ServerStep(run, server, context, { manages, locks }).execute();
    },
  };
}

function checkedOutcome(run: Run, rendering: Rendering | undefined): Outcome {
  if (!rendering) return { action: 'unknown', status: 'planned' };
  run.copies.update(rendering);
  const { unknown, note, install } = rendering;
  const reasons = [
    ...(unknown.length > 0 ? [`not checked: what depends on ${list(unknown, 3)}`] : []),
    ...(note ? [note] : []),
  ];
  return {
    action: 'unknown',
    status: 'planned',
    reason: reasons.join('; ') || undefined,
    library: install.package?.library,
  };
}

/** The clusters in the run that admit their members. */
function admittingClusters(run: Run): ClusterView[] {
  return [...run.infra.clusters.values()]
    .map((cluster) => viewOf(run, cluster))
    .filter(({ admits, cluster }) => admits && cluster.members.some((member) => run.installs.has(member)));
}

function foundersOf(run: Run): Map<Cluster, Install> {
  const founders = new Map<Cluster, Install>();
  for (const view of admittingClusters(run)) {
    const founder = run.phase === 'check' ? view.cluster.members[0] : founderOf(run, view);
    if (founder) founders.set(view.cluster, founder);
  }
  return founders;
}
