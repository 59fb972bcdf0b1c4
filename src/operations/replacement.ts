import { refusal, Refusal } from '../errors/problems.js';
import type { Loss, Step } from '../graph/step.js';
import { installPlace } from '../runner/place.js';
import type { RosterEntry } from '../runner/record.js';
import { serverStepId, type Install, type Server } from '../settings/infra.js';
import { viewOf, type ClusterView } from '../steps/cluster-view.js';
import { convergenceSteps } from '../steps/converge.js';
import { awaitTurn, hostedClusters } from '../steps/gates.js';
import { forcedFounder } from '../steps/membership/bootstrap.js';
import { departuresOf, evictionId, type Departure } from '../steps/membership/departures.js';
import { evictionSteps } from '../steps/membership/evict.js';
import { isFirstRole } from '../steps/membership/leader.js';
import { splitError } from '../steps/membership/moves.js';
import { introductionsOn } from '../steps/membership/newcomers.js';
import { deleteServer, volumesOf } from '../steps/removal.js';
import type { Run } from '../steps/run.js';
import { selectedClusters } from './converge.js';
import { checkCreatable } from './preflight.js';
import { presentInstalls } from './select.js';
import { survey } from './survey.js';

export const lossOf = (run: Run, server: Server): Loss => ({
  text: `replace the server ${server.hostname}${run.options.deleteVolumes ? `, and delete its volumes${volumesOf(run, server)}` : ''}`,
  isData: true,
});

/** The other servers that the same command replaces. */
interface Company {
  /** Members again by the time that this one goes. */
  rejoined?: Server[];
  /** Their turn comes after this one's. */
  later: Server[];
}

/** The steps that replace one server, and tell its fellow members. */
export async function replacementSteps(run: Run, server: Server, { rejoined = [], later }: Company): Promise<Step[]> {
  const own = presentInstalls([server]);
  run.replacing = { server, all: [...rejoined, server, ...later], modes: new Map() };
  [run.named, run.installs] = [new Set(own), new Set(own)];
  await survey(run, [server]);
  rememberModes(run, server, own);

  // A cluster may admit nobody while a member is down, so the dead whose turn is still to come leave it now.
  const dead = run.phase === 'check' ? [] : later.filter((each) => !run.hosts.of(each).records);
  const departures = (await selectedClusters(run))
    .filter((view) => !forcedFounder(run, view))
    .flatMap((view) => {
      if (view.outsiders().some((other) => !view.mayMove(other))) throw new Refusal([splitError(view)]);
      const leaving = departuresWith(run, view, [server, ...dead]);
      requireOtherLeader(view, server, leaving, rejoined);
      return leaving;
    });
  const others = fellowsOf(run, server)
    .filter((fellow) => !dead.includes(fellow.server))
    .flatMap((fellow) => [...introductionsOn(run.infra, fellow.server), fellow]);
  for (const install of others) run.installs.add(install);

  const servers = [...new Set([server, ...others.map((fellow) => fellow.server)])];
  const steps = convergenceSteps(run, {
    servers,
    managesServers: (each) => each === server,
    departures,
    checked: new Map(),
  });
  return [
    ...evictionSteps(run, departures),
    ...steps.map((step) =>
      step.id === serverStepId(server.hostname) ? deletingFirst(run, server, step, departures) : step,
    ),
  ];
}

/** The evictions that are due anyway, and those of these servers. */
function departuresWith(run: Run, view: ClusterView, servers: Server[]): Departure[] {
  const due = departuresOf(run, view).filter(({ kind }) => kind !== 'asked');
  const entries = servers
    .filter(({ hostname }) => !due.some(({ entry }) => entry.hostname === hostname))
    .flatMap(({ hostname }) => view.rosterEntry(hostname) ?? []);
  return [
    ...due,
    ...entries.map((entry): Departure => ({ view, entry, kind: 'asked', reason: 'it is being replaced' })),
  ];
}

function requireOtherLeader(view: ClusterView, server: Server, leaving: Departure[], rejoined: Server[]): void {
  const { name, members } = view.cluster;
  const own = members.find((member) => member.server === server);
  if (!own || !isFirstRole(view, own)) return;
  const stays = ({ hostname, role }: RosterEntry): boolean =>
    role === own.role && !leaving.some(({ entry }) => entry.hostname === hostname);
  const hasOther =
    view.roster().members.some(stays) ||
    members.some((each) => each.role === own.role && rejoined.includes(each.server));
  const mayHaveStarted = view.rosterEntry(server.hostname) !== undefined || view.unreached.size > 0;
  if (hasOther || !mayHaveStarted) return;
  throw refusal('no_leader', `no other member could admit ${server.hostname} to the cluster ${name} again`, {
    hint: `Add another member first. Or accept a new, empty cluster with --bootstrap ${server.hostname}.`,
  });
}

/** The other members of its clusters, without those that are still to be made or admitted. */
function fellowsOf(run: Run, server: Server): Install[] {
  const clusters = presentInstalls([server]).flatMap(
    ({ kind, name }) => (kind === 'cluster' && run.infra.clusters.get(name)) || [],
  );
  return clusters.flatMap((cluster) => {
    const view = viewOf(run, cluster);
    const isThere = (other: Server): boolean =>
      !run.fleet.isMissing(other) &&
      (!view.admits || forcedFounder(run, view) !== undefined || view.rosterEntry(other.hostname) !== undefined);
    return cluster.members.filter((each) => each.server !== server && (run.phase === 'check' || isThere(each.server)));
  });
}

/** The records that say in which mode each package was installed go with the server. */
function rememberModes(run: Run, server: Server, installs: Install[]): void {
  for (const install of run.phase === 'check' ? [] : installs) {
    const mode = run.hosts.of(server).records?.get(installPlace(install))?.record.mode;
    if (mode) run.replacing?.modes.set(install, mode);
  }
}

function deletingFirst(run: Run, server: Server, creation: Step, departures: Departure[]): Step {
  return {
    ...creation,
    needs: [...(creation.needs ?? []), ...departures.map(evictionId)],
    loss: lossOf(run, server),
    run: async (context) => {
      if (run.phase === 'check') return { action: 'replace', status: 'planned' };
      const hosted = hostedClusters(run, server).filter((view) => !view.admits);
      await Promise.all(hosted.map((view) => view.seize()));
      await awaitTurn(run, context, server, hosted, []);
      // Asked again, because the plan may have sold out while earlier servers were replaced.
      if (run.phase === 'apply') await checkCreatable(run, [server]);
      await deleteServer(run, server, undefined, context);
      for (const { rollout } of hosted) rollout.down.set(server.hostname, 'is being replaced');
      return creation.run(context);
    },
  };
}
