import type { Problems } from '../errors/problems.js';
import type { Step } from '../graph/step.js';
import type { Server } from '../settings/infra.js';
import { removalSteps } from '../steps/removal.js';
import { isInService, type Run } from '../steps/run.js';
import { aboutServer, leftInMaintenance, UNCHANGED } from '../steps/trivial.js';
import { accountFailures, releaseAccounts } from './accounts.js';
import { listedBundles } from './bundle-hook.js';
import { execute, type Confirm, type Report } from './execute.js';
import { refuseProtected, wholeServers, withEvictions } from './removals.js';
import { ownedAmong, selectKnown } from './select-known.js';
import { selectsAll, type Selectors } from './select.js';
import { lookAtClusters, silenceFailures, survey } from './survey.js';

/** Uninstalls everything in reverse order, and deletes the servers that the infra owns. */
export async function destroy(run: Run, selectors: Selectors, confirm: Confirm, problems: Problems): Promise<Report> {
  const bundles = await listedBundles(run, selectors, 'destroy', problems);
  const servers = await selectKnown(run, selectors, problems);
  refuseProtected(
    run,
    servers.filter((server) => isInService(run, server)),
  );
  const [views] = await Promise.all([lookAtClusters(run), survey(run, servers)]);
  const removals = withEvictions(run, views, wholeServers(run, servers, undefined));
  const steps = [
    ...(selectsAll(selectors) ? accountFailures(run) : []),
    ...leftInMaintenance(servers),
    ...silenceFailures(run, servers),
    ...removalSteps(run, removals),
  ];
  if (bundles) steps.push(...(await bundles.removingBefore(steps)));
  const accounts = selectsAll(selectors) ? [...run.infra.accounts.values()] : servers.map(({ account }) => account);
  return deleteAndRelease(run, { steps, servers, accounts }, selectors, confirm);
}

/** Evicts and deletes. Nothing is uninstalled from a server that is about to go. */
export async function deleteServers(
  run: Run,
  selectors: Selectors,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const selected = await selectKnown(run, selectors, problems);
  const servers = ownedAmong(run, selected, selectors, 'delete');
  const { servers: deletions } = wholeServers(run, servers, undefined);
  refuseProtected(
    run,
    deletions.map(({ server }) => server),
  );
  const missing = servers.filter((server) => !server.maintenance && !deletions.some((each) => each.server === server));
  // One that is gone already may still be in a roster.
  const leaving = [...deletions, ...missing.map((server) => ({ server, reason: undefined }))];
  const { departures } = withEvictions(run, await lookAtClusters(run), { packages: [], servers: leaving });
  const steps = [
    ...leftInMaintenance(servers),
    ...removalSteps(run, { departures, packages: [], servers: deletions }),
    ...missing.map((server) => ({
      ...aboutServer(server),
      run: () => ({ ...UNCHANGED, reason: 'it does not exist' }),
    })),
  ];
  const accounts = servers.map(({ account }) => account);
  return deleteAndRelease(run, { steps, servers, accounts }, selectors, confirm);
}

/** Runs the steps, then has the accounts remove what the servers shared. */
async function deleteAndRelease(
  run: Run,
  { steps, servers, accounts }: { steps: Step[]; servers: Server[]; accounts: Server['account'][] },
  selectors: Selectors,
  confirm: Confirm,
): Promise<Report> {
  const deletesKeptVolumes = selectsAll(selectors) && run.options.deleteVolumes === true;
  if (deletesKeptVolumes) await confirmVolumes(run, steps, accounts, confirm);
  const results = await execute(run, steps, confirm, servers);
  const { failures, keptVolumes } = await releaseAccounts(run, accounts, deletesKeptVolumes);
  return { phase: run.phase, steps: [...results, ...failures], keptVolumes };
}

/** Volumes that were kept earlier are a loss even when no server is left to ask about. */
async function confirmVolumes(run: Run, steps: Step[], accounts: Server['account'][], confirm: Confirm): Promise<void> {
  if (run.phase !== 'apply') return;
  const asked = [...new Set(accounts)].filter((account) => !run.fleet.failureOf({ account }));
  const kept = (await Promise.all(asked.map((account) => run.fleet.accountOf({ account }).keptVolumes()))).flat();
  const losses = kept.map(({ name, hostname }) => ({
    text: `delete the kept volume ${name} of ${hostname}`,
    isData: true,
  }));
  if (steps.some(({ loss }) => loss))
    steps.push(...losses.map((loss, index) => ({ id: `volume/${index}`, loss, run: () => UNCHANGED })));
  else if (losses.length > 0) await confirm(losses);
}
