import { refusal, type Problems } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import type { Step } from '../graph/step.js';
import type { Kind } from '../library/package.js';
import { installPlace } from '../runner/place.js';
import { serverStepId, type Server } from '../settings/infra.js';
import { departuresOf, type Departure } from '../steps/membership/departures.js';
import { removalSteps } from '../steps/removal.js';
import type { Run } from '../steps/run.js';
import { listedBundles } from './bundle-hook.js';
import { observeProviders } from './converge.js';
import { execute, type Confirm, type Report } from './execute.js';
import {
  accountFailures,
  lookAtClusters,
  packagesOn,
  refuseProtected,
  releaseAccounts,
  silenceFailures,
  survey,
  wholeServers,
  withEvictions,
} from './leftovers.js';
import { matcherOf, selectsAll, selectServers, type Selectors } from './select.js';

/** Among the servers of the settings, and those that only their providers still know. */
export async function selectKnown(run: Run, selectors: Selectors, problems: Problems): Promise<Server[]> {
  await observeProviders(run, problems, []);
  return selectServers([...run.infra.servers.values(), ...run.fleet.orphans()], selectors);
}

const unchangedStep = (id: string, info: Step['info'], reason: string): Step => ({
  id,
  info,
  run: () => ({ action: 'none', status: 'unchanged', reason }),
});

export function leftInMaintenance(servers: Server[]): Step[] {
  return servers
    .filter(({ maintenance }) => maintenance)
    .map(({ hostname }) => ({
      id: serverStepId(hostname),
      info: { kind: 'server', name: hostname, server: hostname },
      run: () => ({ action: 'none', status: 'skipped', reason: 'the server is in maintenance' }),
    }));
}

/** Uninstalls everything in reverse order, and deletes the servers that the infra owns. */
export async function destroy(run: Run, selectors: Selectors, confirm: Confirm, problems: Problems): Promise<Report> {
  const bundles = await listedBundles(run, selectors, 'destroy', problems);
  const servers = await selectKnown(run, selectors, problems);
  refuseProtected(
    run,
    servers.filter((server) => !server.maintenance && (run.phase === 'check' || !run.fleet.isMissing(server))),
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
  const sweeps = selectsAll(selectors) && run.options.deleteVolumes === true;
  if (sweeps) await confirmVolumes(run, steps, accounts, confirm);
  const results = await execute(run, steps, confirm, servers);
  return { phase: run.phase, steps: results, keptVolumes: await releaseAccounts(run, accounts, sweeps) };
}

/** Volumes that were kept earlier are a loss even when no server is left to ask about. */
async function confirmVolumes(run: Run, steps: Step[], accounts: Server['account'][], confirm: Confirm): Promise<void> {
  if (run.phase !== 'apply') return;
  const asked = [...new Set(accounts)].filter((account) => !run.fleet.failureOf({ account }));
  const kept = (await Promise.all(asked.map((account) => run.fleet.accountOf({ account }).keptVolumes()))).flat();
  const losses = kept.map(({ name, hostname }) => `delete the kept volume ${name} of ${hostname}`);
  if (steps.some(({ loss }) => loss))
    steps.push(...losses.map((loss) => ({ ...unchangedStep(loss, undefined, ''), loss })));
  else if (losses.length > 0) await confirm(losses);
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
    ...missing.map(({ hostname }) =>
      unchangedStep(serverStepId(hostname), { kind: 'server', name: hostname, server: hostname }, 'it does not exist'),
    ),
  ];
  const accounts = servers.map(({ account }) => account);
  const sweeps = selectsAll(selectors) && run.options.deleteVolumes === true;
  if (sweeps) await confirmVolumes(run, steps, accounts, confirm);
  const results = await execute(run, steps, confirm, servers);
  return { phase: run.phase, steps: results, keptVolumes: await releaseAccounts(run, accounts, sweeps) };
}

/** A static server that was named is an error; one that --all swept up is passed over. */
export function ownedAmong(run: Run, servers: Server[], selectors: Selectors, verb: string): Server[] {
  const [owned, others] = [true, false].map((owns) =>
    servers.filter(({ account }) => account.type.traits.ownsServers === owns),
  ) as [Server[], Server[]];
  const [other] = others;
  if (other && (!selectsAll(selectors) || owned.length === 0)) {
    const hint = verb === 'delete' ? 'To take it out of the infra, give it "state: absent" and apply.' : undefined;
    throw refusal('not_supported', `${other.hostname} is a static server, which provisioning cannot ${verb}`, { hint });
  }
  for (const { hostname } of others) run.events.warn(`${hostname} is a static server, and is left alone`);
  return owned;
}

export async function uninstallPackages(
  run: Run,
  kind: Kind,
  names: string[],
  selectors: Selectors,
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  const servers = await selectKnown(run, selectors, problems);
  const isNamed = (each: { kind: Kind; name: string }): boolean =>
    each.kind === kind && (names.length === 0 || names.some((name) => matcherOf(name)(each.name)));
  const [views] = await Promise.all([
    lookAtClusters(run, ({ cluster }) => isNamed({ kind: 'cluster', name: cluster.name })),
    survey(run, servers),
  ]);
  const installed = servers.flatMap((server) => packagesOn(run, server, undefined));
  const listed = servers.flatMap((server) => server.installs);
  const known = [...installed, ...listed].filter((each) => each.kind === kind).map(({ name }) => name);
  const unknown = names.find((name) => !known.some(matcherOf(name)));
  if (unknown !== undefined)
    throw refusal('no_match', `no selected server has the ${kind} "${unknown}"`, { hint: suggest(unknown, known) });

  const packages = installed.filter(isNamed);
  const clean = listed.filter(
    (install) =>
      isNamed(install) &&
      !install.server.maintenance &&
      !packages.some(({ server, place }) => server === install.server && place === installPlace(install)),
  );
  const steps = [
    ...leftInMaintenance(servers.filter(({ installs }) => installs.some(isNamed))),
    ...removalSteps(run, withEvictions(run, views, { packages, servers: [] })),
    ...clean.map(({ id, name, server }) =>
      unchangedStep(id, { kind, name, server: server.hostname }, 'it is not installed'),
    ),
  ];
  return {
    phase: run.phase,
    steps: await execute(
      run,
      steps,
      confirm,
      packages.map(({ server }) => server),
    ),
  };
}

/** Takes members out of the roster, dead or alive, and leaves their servers as they are. */
export async function evictMembers(
  run: Run,
  name: string,
  hostnames: string[],
  confirm: Confirm,
  problems: Problems,
): Promise<Report> {
  if (!run.infra.clusters.has(name))
    problems.add('no_match', `there is no cluster "${name}"`, { hint: suggest(name, run.infra.clusters.keys()) });
  await observeProviders(run, problems, []);
  if (run.phase === 'check') {
    const planned = hostnames.map((server): Step => ({
      id: `evict/${name}/${server}`,
      info: { kind: 'evict', name, server },
      run: () => ({ action: 'delete', status: 'planned' }),
    }));
    return { phase: run.phase, steps: await execute(run, planned, confirm, []) };
  }
  const [view] = await lookAtClusters(run, ({ cluster }) => cluster.name === name);
  if (!view) throw refusal('not_supported', `the cluster ${name} has no admit.sh, and so no roster to evict from`);
  const { members } = view.roster();
  const [silence] = view.unreached.values();
  if (members.length === 0 && silence) throw silence;
  const known = [
    ...members.map(({ hostname }) => hostname),
    ...view.cluster.entries.map(({ server }) => server.hostname),
  ];
  const unknown = hostnames.find((pattern) => !known.some(matcherOf(pattern)));
  if (unknown !== undefined)
    throw refusal('no_match', `the cluster ${name} has no member "${unknown}"`, { hint: suggest(unknown, known) });
  const due = departuresOf(run, view);
  const departures = members
    .filter(({ hostname }) => hostnames.some((pattern) => matcherOf(pattern)(hostname)))
    .map(
      (entry): Departure =>
        due.find((each) => each.entry.hostname === entry.hostname) ?? {
          view,
          entry,
          kind: 'asked',
          reason: 'asked for',
        },
    );
  if (departures.length === 0) run.events.warn(`the roster of ${name} does not list ${hostnames.join(' or ')}`);
  const steps = removalSteps(run, { departures, packages: [], servers: [] });
  return { phase: run.phase, steps: await execute(run, steps, confirm, view.servers()) };
}
