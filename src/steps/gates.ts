import { hasCode } from '../errors/error.js';
import { Limit, shareOf } from '../graph/limit.js';
import type { Claim, StepContext } from '../graph/step.js';
import { installPlace } from '../runner/place.js';
import { isInstalled } from '../runner/record.js';
import type { Install, Server } from '../settings/infra.js';
import { viewOf, type ClusterView } from './cluster-view.js';
import { checkHealth } from './health.js';
import { storedOf } from './outputs.js';
import { Rollout } from './rollout.js';
import { perRun, type Run } from './run.js';

/** After this long, the members' health is looked at again before a change. */
const FRESH_MS = 15_000;

export const taskservRollout = perRun((run, name: string) => ({
  rollout: new Rollout(`the taskserv ${name}`),
  servers: [...run.infra.installs.values()].filter(
    (install) => install.kind === 'taskserv' && install.name === name && !install.absent,
  ).length,
}));

/**
 * The clusters that a change on this server counts against: those that it is an installed member of. If it did not
 * answer, all that it lists, since the fault may be on our side.
 */
export function hostedClusters(run: Run, server: Server, { isSilent = false } = {}): ClusterView[] {
  const records = run.hosts.of(server).records;
  return server.installs.flatMap(({ kind, name, absent }) => {
    const cluster = kind === 'cluster' && !absent ? run.infra.clusters.get(name) : undefined;
    const view = cluster && viewOf(run, cluster);
    return view && (isSilent || isInstalled(records?.get(view.place)?.record)) ? [view] : [];
  });
}

const fleetLimit = perRun((run, amount: string) => {
  const present = [...run.infra.servers.values()].filter(({ absent }) => !absent);
  return new Limit(shareOf(amount, present.length));
});

/** --max-unavailable also paces the stopping, rebooting and removing of servers that are in no cluster. */
export function pacingClaims(run: Run, { hostname }: Server): Claim[] {
  const amount = run.options.maxUnavailable;
  return amount === undefined ? [] : [fleetLimit(run, amount).claim(hostname)];
}

/** A taskserv changes everywhere at once, unless something sets its `max_unavailable`. */
export function taskservClaims(run: Run, install: Install, stepId = install.id): Claim[] {
  const amount =
    run.options.maxUnavailable ?? install.entry.max_unavailable ?? install.package?.manifest.max_unavailable;
  if (install.kind !== 'taskserv' || amount === undefined) return [];
  const { rollout, servers } = taskservRollout(run, install.name);
  return [rollout.change(stepId, install.server.hostname, shareOf(amount, servers))];
}

const failuresNoted = perRun(async (run, name: string): Promise<void> => {
  const others = [...run.infra.installs.values()].filter(
    (each) => each.kind === 'taskserv' && each.name === name && !each.absent,
  );
  const note = async (install: Install): Promise<void> => {
    const record = install.server.maintenance
      ? undefined
      : (await storedOf(run, install).catch(() => undefined))?.record;
    if (record?.installed && record.state !== 'done')
      taskservRollout(run, name).rollout.down.set(install.server.hostname, 'has an unfinished change');
  };
  await Promise.all(others.map(note));
});

/** Has a server on which an earlier change of this taskserv failed count as unavailable, until this step repairs it. */
export async function updateClaims(run: Run, install: Install): Promise<Claim[]> {
  const claims = taskservClaims(run, install);
  if (claims.length > 0) await failuresNoted(run, install.name);
  return claims.map((claim) => ({
    ...claim,
    release: (succeeded) => {
      claim.release(succeeded);
      if (succeeded) taskservRollout(run, install.name).rollout.down.delete(install.server.hostname);
    },
  }));
}

interface TurnOptions {
  /** The clusters that are looked at again before the step is refused. */
  judged?: ClusterView[];
  /** Hostnames that do not count as unavailable. */
  excused?: string[];
}

/** Waits until every one of these clusters can spare the server, and the other claims admit the step too. */
export async function awaitTurn(
  run: Run,
  context: StepContext,
  server: Server,
  views: ClusterView[],
  others: Claim[],
  { judged = views, excused = [] }: TurnOptions = {},
): Promise<void> {
  const { hostname } = server;
  const excusedIn = (view: ClusterView): string[] => [...excused, ...view.stuckBehind(hostname)];
  const claims = [
    ...views.map((view) => view.rollout.change(context.id, hostname, view.capacityFor(hostname), excusedIn(view))),
    ...others,
    run.serverLimit.claim(hostname),
  ];
  if (claims.length > 1) context.progress('waiting for its turn');
  try {
    await context.hold(claims);
  } catch (error) {
    // What stood in the way may have come back since it was looked at.
    if (!hasCode(error, 'too_many_unavailable', 'no_leader')) throw error;
    await Promise.all(judged.map((view) => view.reassess({ ifOlderThanMs: 1000 })));
    await context.hold(claims);
  }
  for (const view of views) {
    await view.reassess({ ifOlderThanMs: FRESH_MS });
    const down = view.rollout.downExcept(excusedIn(view));
    if (!down.includes(hostname) && down.length >= view.capacityFor(hostname))
      throw view.rollout.overBudget(hostname, view.capacityFor(hostname), []);
  }
}

/** A server is available again only once the clusters on it, which were healthy before, are healthy again. */
export async function awaitRecovery(
  run: Run,
  context: StepContext,
  server: Server,
  views: ClusterView[],
): Promise<void> {
  for (const view of views.filter(({ rollout }) => !rollout.down.has(server.hostname))) {
    const record = await run.hosts.of(server).use({ patient: true }, (session) => session.stored(view.place)?.record);
    const progress = (message: string): void => context.progress(`${view.cluster.name}: ${message}`);
    const failure = record && (await checkHealth(run, server, view.place, record, { wait: true, progress }));
    if (failure)
      throw failure.with({ message: `the cluster ${view.cluster.name} did not recover: ${failure.message}` });
  }
}

/** Runs something that takes a server down, when the clusters on it can spare it, and waits until they have it back. */
export async function restarting(
  run: Run,
  context: StepContext,
  server: Server,
  work: () => Promise<void>,
): Promise<void> {
  const host = run.hosts.of(server);
  const isSilent = (await host.reach({ lock: true })) !== undefined;
  const hosted = hostedClusters(run, server, { isSilent });
  const limited = server.installs.flatMap((install) =>
    (install.absent ? [] : taskservClaims(run, install, context.id)).map((claim) => ({ install, claim })),
  );
  await Promise.all(hosted.map((view) => view.seize()));
  await awaitTurn(run, context, server, hosted, [...limited.map(({ claim }) => claim), ...pacingClaims(run, server)]);
  await work();
  await host.use(
    { patient: true, lock: hosted.length > 0, progress: (message) => context.progress(message) },
    () => undefined,
  );
  await awaitRecovery(run, context, server, hosted);
  for (const { install } of limited) {
    const record = host.records?.get(installPlace(install))?.record;
    const failure = record && (await checkHealth(run, server, installPlace(install), record, { wait: true }));
    if (failure) throw failure.with({ message: `the taskserv ${install.name} did not recover: ${failure.message}` });
  }
}
