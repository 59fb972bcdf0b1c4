import { Problems, refusal } from '../errors/problems.js';
import type { Outcome, Step, StepResult } from '../graph/step.js';
import { fingerprintOf } from '../render/digest.js';
import type { Server } from '../settings/infra.js';
import { installsInBatches } from '../steps/batches/steps.js';
import { convergenceSteps } from '../steps/converge.js';
import { evictionSteps } from '../steps/membership/evict.js';
import { removalSteps, type Removals } from '../steps/removal.js';
import { startRun, type Run } from '../steps/run.js';
import { list } from '../text/words.js';
import { accountFailures, releaseAccounts } from './accounts.js';
import { listedBundles } from './bundle-hook.js';
import { choose, earlyDepartures, observeProviders, selectedClusters, withServers } from './converge.js';
import { execute, lockUpFront, type Confirm, type Report } from './execute.js';
import { orderRemovals } from './removal-order.js';
import { packagesOn, refuseProtected, wholeServers, withEvictions } from './removals.js';
import { matcherOf, presentInstalls, selectsAll, selectServers, type Selectors } from './select.js';
import { lookAtClusters, silenceFailures, survey } from './survey.js';

export interface ApplyOptions {
  selectors: Selectors;
  prune?: boolean;
  expectPlan?: string;
  /** Called once nothing can refuse the run any more, before its first step. */
  onStart?: () => void;
}

const LEFT = 'it is no longer in the settings';
const ABSENT = 'it is marked absent';
const SURPLUS = 'its pool has fewer replicas now';

interface Graph {
  steps: Step[];
  servers: Server[];
  /** Those that it may change. */
  touched: Server[];
  /** What has left the settings, once the steps have read the records. */
  unpruned(): Promise<Step[]>;
}

/** Checks, plans or applies the whole infra, by the run's phase. */
export async function applyInfra(
  run: Run,
  options: ApplyOptions,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  if (run.phase === 'apply' && options.expectPlan !== undefined) await requirePlan(run, options, problems);
  const graph = await buildGraph(run, options, problems);
  const steps = await execute(run, installsInBatches(run, graph.steps), confirm, graph.touched, options.onStart);
  const unpruned = run.signal.aborted ? [] : await graph.unpruned();
  steps.push(...(await run.events.run(unpruned, run.signal, false)));
  const deleted = graph.touched.filter(({ absent }) => absent);
  const { keptVolumes, failures } = await releaseAccounts(
    run,
    deleted.map(({ account }) => account),
  );
  return {
    ...withServers(run, graph.servers, [...steps, ...failures]),
    keptVolumes,
    ...(run.phase === 'plan' && { digest: digestOf(run, [...graph.steps, ...unpruned], steps) }),
  };
}

export async function buildGraph(run: Run, { selectors, prune }: ApplyOptions, problems: Problems): Promise<Graph> {
  const { topologies } = run.infra;
  // With --prune or topologies, a selector may name a server that only its provider still knows.
  const mayNameOrphans =
    (prune === true || topologies !== undefined) && run.phase !== 'check' && !selectsAll(selectors);
  if (mayNameOrphans && problems.size === 0) await run.fleet.observe();
  const listed = [...run.infra.servers.values(), ...(prune ? run.fleet.orphans() : [])];
  const selected = problems.attempt(() => selectServers(listed, selectors)) ?? [];
  const servers = selected.filter((server) => !server.absent);
  const checked = await choose(run, presentInstalls(servers), servers, problems);
  const bundles = await listedBundles(run, selectors, 'apply', problems);
  await observeProviders(run, problems, servers);
  if (run.phase === 'plan') warnOfOpenServers(run, servers);
  if (selectsAll(selectors)) selected.push(...(topologies?.surplus ?? []).filter((each) => !listed.includes(each)));

  const isNamed = ({ hostname }: Server): boolean =>
    selectors.labels.length === 0 &&
    (selectsAll(selectors) || selectors.servers.some((each) => matcherOf(each)(hostname)));
  const orphans = run.fleet.orphans().filter(isNamed);
  const absentServers = selected.filter((server) => server.absent && !server.orphan);
  const withAbsent = servers.filter(({ installs }) => installs.some(({ absent }) => absent));
  const [views] = await Promise.all([
    selectedClusters(run),
    survey(run, [...absentServers, ...withAbsent, ...(prune ? [...servers, ...orphans] : [])]),
  ]);
  const departures = earlyDepartures(run, views, ({ kind }) => kind === 'asked' || prune === true);
  const converging = [
    ...evictionSteps(run, departures),
    ...convergenceSteps(run, { servers, managesServers: () => true, departures, checked }),
    ...(bundles?.converging() ?? []),
  ];

  const removalsOf = async (whole: Server[], partly: Server[], reason: string): Promise<Removals> => {
    const { packages, servers: deletions } = wholeServers(run, whole, reason);
    const isWanted = ({ install }: { install?: { absent: boolean } }): boolean =>
      reason === ABSENT ? install?.absent === true : !install;
    packages.push(...partly.flatMap((server) => packagesOn(run, server, reason)).filter(isWanted));
    for (const each of [...packages, ...deletions]) if (each.server.surplus) each.reason = SURPLUS;
    const concerned = packages.length + deletions.length > 0 ? await lookAtClusters(run) : [];
    return withEvictions(run, concerned, { packages, servers: deletions }, departures);
  };
  const absent = await removalsOf(absentServers, withAbsent, ABSENT);
  const pruned = prune ? await removalsOf(orphans, servers, LEFT) : { departures: [], packages: [], servers: [] };
  const removals = {
    departures: [...absent.departures, ...pruned.departures].sort(
      (a, b) => topologies?.highestFirst(a.entry.hostname, b.entry.hostname) ?? 0,
    ),
    packages: [...absent.packages, ...pruned.packages],
    servers: [...absent.servers, ...pruned.servers],
  };
  refuseProtected(run, [
    ...removals.servers.map(({ server }) => server),
    ...absentServers.filter((server) => removals.packages.some((each) => each.server === server)),
  ]);
  const removing = orderRemovals(run, removalSteps(run, removals), converging, pruned, absent);
  topologies?.orderRemovals(removing);
  if (bundles) removing.push(...(await bundles.removingBefore(removing)), ...(prune ? await bundles.pruning() : []));

  const unpruned = async (): Promise<Step[]> => {
    if (prune || run.phase === 'check') return [];
    await survey(run, orphans);
    const held: Outcome = { action: 'delete', status: 'skipped', reason: `${LEFT}; "apply --prune" removes it` };
    const left = await removalsOf(orphans, servers, LEFT).catch(() => ({
      departures: [],
      ...wholeServers(run, orphans, LEFT),
    }));
    const steps = removalSteps(run, left).flatMap(({ id, info, target }) =>
      info ? [{ id, info, target, run: () => held }] : [],
    );
    return [...steps, ...((await bundles?.unpruned()) ?? [])];
  };
  const steps = [
    ...(selectsAll(selectors) ? unusedAccountFailures(run, servers) : []),
    ...converging,
    ...silenceFailures(run, absentServers),
    ...removing,
  ];
  return {
    steps,
    servers,
    touched: [...selected.filter(({ orphan }) => !orphan), ...(prune ? orphans : [])],
    unpruned,
  };
}

/** A cloud lets everything in unless it is told otherwise. */
function warnOfOpenServers({ events }: Run, servers: Server[]): void {
  const open = servers.filter(({ account, settings, installs }) => {
    const isCloud = account.type.traits.needsOperatorKey && account.typeName !== 'container';
    const hasTaskserv = installs.some(({ packageName, absent }) => packageName === 'firewall' && !absent);
    return isCloud && settings.public_ip !== false && settings.firewall === undefined && !hasTaskserv;
  });
  if (open.length === 0) return;
  const names = list(
    open.map(({ hostname }) => hostname),
    3,
  );
  events.warn(
    `no firewall guards ${names}: whatever listens on a public address is open to the internet. Set "firewall", or add the taskserv "firewall"`,
  );
}

/** The servers of an account fail by themselves. An account with none may still hold orphans. */
function unusedAccountFailures(run: Run, servers: Server[]): Step[] {
  return accountFailures(run).filter(({ info }) => !servers.some(({ account }) => account.name === info?.name));
}

/** The same with and without --prune, since a plan lists what has left either way. */
function digestOf({ infra }: Run, steps: Step[], results: StepResult[]): string {
  const targets = new Map(steps.map(({ id, target }) => [id, target]));
  const entries = results.map(({ id, action, status, reason, fingerprint }) =>
    JSON.stringify(
      action === 'delete'
        ? [id, action, targets.get(id)]
        : [id, action, status, status === 'planned' && reason, fingerprint],
    ),
  );
  return fingerprintOf([infra.name, entries.sort()]).slice(0, 24);
}

/** Plans under the locks that the apply then keeps, so that nothing can change in between. */
async function requirePlan(run: Run, options: ApplyOptions, problems: Problems): Promise<void> {
  const planning = startRun(run, 'plan', { ...run.options, diff: false, batching: undefined });
  const { touched } = await buildGraph(planning, options, problems);
  await lockUpFront(run, touched);
  await survey(run, touched, { lock: true });
  for (const server of touched) run.hosts.of(server).isReviewed = true;
  const { digest } = await applyInfra(
    startRun(run, 'plan', planning.options),
    options,
    () => Promise.resolve(),
    new Problems(),
  );
  if (digest === options.expectPlan) return;
  throw refusal('plan_changed', `the plan is now ${digest}, and not ${options.expectPlan}`, {
    hint: 'The files or the servers have changed since it was reviewed. Run "provisioning plan" again.',
  });
}
