import { refusal, type Problems } from '../errors/problems.js';
import type { Step, StepResult } from '../graph/step.js';
import { installPlace } from '../runner/place.js';
import { serverStepId, type Install, type Server } from '../settings/infra.js';
import { convergenceSteps } from '../steps/converge.js';
import { awaitTurn, hostedClusters } from '../steps/gates.js';
import { forcedFounder } from '../steps/membership/bootstrap.js';
import { departuresOf, evictionId, type Departure } from '../steps/membership/departures.js';
import { evictionSteps } from '../steps/membership/evict.js';
import { isFirstRole } from '../steps/membership/leader.js';
import { introductionsOn } from '../steps/membership/newcomers.js';
import { deleteServer } from '../steps/removal.js';
import { startRun, type Run } from '../steps/run.js';
import { aboutServer, leftInMaintenance } from '../steps/trivial.js';
import { choose, observeProviders, selectedClusters, withServers } from './converge.js';
import { execute, type Confirm, type Report } from './execute.js';
import { checkCreatable } from './preflight.js';
import { refuseProtected } from './removals.js';
import { ownedAmong } from './select-known.js';
import { presentInstalls, presentServers, selectServers, type Selectors } from './select.js';
import { survey } from './survey.js';

/** Evicts, recreates and reinstalls the servers, one at a time, each healthy before the next. */
export async function replaceServers(
  run: Run,
  selectors: Selectors,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const selected =
    problems.attempt(() => ownedAmong(run, selectServers(presentServers(run), selectors), selectors, 'replace')) ?? [];
  const servers = selected.filter(({ maintenance }) => !maintenance);
  await choose(run, presentInstalls(servers), servers, problems);
  await observeProviders(run, problems, []);
  run.infra.topologies?.guard(servers);
  refuseProtected(run, servers);
  if (run.phase !== 'check') await checkCreatable(run, servers);

  // What an interrupted replacement left incomplete comes first, so that no second server goes while it is out.
  await survey(run, servers);
  const isWhole = (server: Server): boolean =>
    presentInstalls([server]).every(
      (install) => run.hosts.of(server).records?.get(installPlace(install))?.record.state === 'done',
    );
  servers.sort((a, b) => Number(isWhole(a)) - Number(isWhole(b)));
  // Whatever would refuse a later server must do so before the first is gone.
  for (const [index, server] of servers.entries()) {
    if (index > 0) await replacementSteps(startRun(run, run.phase, run.options), server, servers.slice(0, index));
  }

  const results = new Map<string, StepResult>();
  for (const result of await run.events.run(leftInMaintenance(selected), run.signal, false))
    results.set(result.id, result);
  for (const [index, server] of servers.entries()) {
    const own = startRun(run, run.phase, run.options);
    const steps = await replacementSteps(own, server);
    // One question covers them all.
    const askOnce: Confirm = (losses) =>
      confirm([...losses, ...servers.slice(1).map(({ hostname }) => lossOf(run, hostname))]);
    const ended = await execute(own, steps, index === 0 ? askOnce : undefined, [server]);
    for (const result of ended) {
      // An earlier round only looked at this step, so it is listed where it happened.
      if (result.status !== 'unchanged') results.delete(result.id);
      if (!results.has(result.id)) results.set(result.id, result);
    }
    const failed = ended.find(({ status }) => status === 'failed');
    if (!failed && !run.signal.aborted) continue;
    for (const { id, info } of servers.slice(index + 1).map(aboutServer)) {
      const reason = failed ? `${failed.id} failed` : 'the run was interrupted';
      results.set(id, { id, info, action: 'replace', status: 'skipped', reason, cause: failed?.id, durationMs: 0 });
    }
    break;
  }
  return withServers(run, selected, [...results.values()]);
}

const lossOf = ({ options }: Run, hostname: string): string =>
  `replace the server ${hostname}${options.deleteVolumes ? ', and delete its volumes' : ''}`;

/** `rejoined` are servers that will be members again by the time that this one goes. */
async function replacementSteps(run: Run, server: Server, rejoined: Server[] = []): Promise<Step[]> {
  const own = presentInstalls([server]);
  const fellows = own.flatMap(({ kind, name }) =>
    kind === 'cluster' ? (run.infra.clusters.get(name)?.members ?? []) : [],
  );
  const others = fellows
    .filter((fellow) => fellow.server !== server && (run.phase === 'check' || !run.fleet.isMissing(fellow.server)))
    .flatMap((fellow) => [...introductionsOn(run.infra, fellow.server), fellow]);
  run.replacing = { server, modes: new Map() };
  [run.named, run.installs] = [new Set(own), new Set([...own, ...others])];
  await survey(run, [server]);
  rememberModes(run, server, own);

  const departures = (await selectedClusters(run)).flatMap((view): Departure[] => {
    if (forcedFounder(run, view)) return [];
    const due = departuresOf(run, view).filter(({ kind }) => kind !== 'asked');
    const members = view
      .roster()
      .members.filter(({ hostname }) => !due.some(({ entry }) => entry.hostname === hostname));
    const entry = view.rosterEntry(server.hostname);
    const install = view.cluster.members.find((member) => member.server === server);
    const isOnlyLeader =
      install &&
      isFirstRole(view, install) &&
      !view.cluster.members.some((each) => each.role === install.role && rejoined.includes(each.server)) &&
      !members.some((each) => each.hostname !== server.hostname && each.role === install.role);
    if (isOnlyLeader && (entry || view.unreached.size > 0)) {
      throw refusal(
        'no_leader',
        `no other member could admit ${server.hostname} to the cluster ${view.cluster.name} again`,
        {
          hint: `Add another member first. Or accept a new, empty cluster with --bootstrap ${server.hostname}.`,
        },
      );
    }
    const isDue = due.some((each) => each.entry.hostname === server.hostname);
    return entry && !isDue ? [...due, { view, entry, kind: 'asked', reason: 'it is being replaced' }] : due;
  });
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
    loss: lossOf(run, server.hostname),
    run: async (context) => {
      if (run.phase === 'check') return { action: 'replace', status: 'planned' };
      const hosted = hostedClusters(run, server).filter((view) => !view.admits);
      await Promise.all(hosted.map((view) => view.seize()));
      await awaitTurn(run, context, server, hosted, []);
      await deleteServer(run, server, undefined, context);
      for (const { rollout } of hosted) rollout.down.set(server.hostname, 'is being replaced');
      return creation.run(context);
    },
  };
}
