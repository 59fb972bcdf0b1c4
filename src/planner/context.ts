import { forcedFounder } from '../clusters/bootstrap.js';
import { ClusterState, type ClusterOptions } from '../clusters/cluster-state.js';
import { refusal, type Problems } from '../base/errors/problems.js';
import type { Workspace } from '../hosts/workspace.js';
import { checkPackages, checkRecordedModes } from '../packages/check.js';
import { Packages, type PackageOptions } from '../packages/packages.js';
import { checkPlatforms } from '../packages/platforms.js';
import type { RenderedInstall } from '../render/renderer.js';
import { Rollout, type RolloutOptions } from '../rollout/rollout.js';
import { checkCreatable, checkServers } from '../servers/check.js';
import type { Install, Server } from '../config/settings/infra.js';

export interface Options extends PackageOptions, ClusterOptions, RolloutOptions {
  deleteVolumes?: boolean;
}

/** What the units of one graph are built from. */
export interface Context extends Workspace {
  readonly options: Options;
  readonly packages: Packages;
  readonly clusters: ReadonlyMap<string, ClusterState>;
  readonly rollout: Rollout;
}

/** `named` are the installs that the command was asked for. */
export function openContext(workspace: Workspace, options: Options, named: Install[] = []): Context {
  const packages = new Packages(workspace, named, options);
  const states = [...workspace.infra.clusters].map(
    ([name, cluster]) => [name, new ClusterState(packages, cluster, options)] as const,
  );
  const clusters = new Map(states);
  return { ...workspace, options, packages, clusters, rollout: new Rollout(workspace, clusters, options) };
}

/** Checks the selected installs and these servers with no network. Returns what an offline command has rendered. */
export async function checkOffline(
  context: Context,
  servers: Server[],
  problems: Problems,
): Promise<Map<Install, RenderedInstall>> {
  const { options, packages } = context;
  const requireMember = (flag: string, hostname: string): void => {
    const isNamedOn = (member: Install): boolean => member.server.hostname === hostname && packages.named.has(member);
    if ([...context.clusters.values()].some((state) => state.hasRoster && state.cluster.members.some(isNamedOn)))
      return;
    problems.add('no_match', `${flag} names ${hostname}, which is not a selected member of a cluster with an admit.sh`);
  };
  if (options.bootstrap !== undefined) requireMember('--bootstrap', options.bootstrap);
  for (const hostname of options.rejoin ?? []) requireMember('--rejoin', hostname);
  const checked = await checkPackages(packages, packages.selected, problems);
  await checkServers(context, servers, problems);
  return checked;
}

/** Throws the mistakes found so far, and then asks the providers what exists. This is the first use of the network. */
export async function askProviders({ driver, fleet }: Workspace, problems: Problems): Promise<void> {
  problems.throwIfAny();
  await driver.unlessOffline(() => fleet.observe());
}

/** Refuses what only the providers and the records show to be a mistake. `made` are the servers that would be made. */
export async function checkOnline(context: Context, made: Server[], managed: Server[] = made): Promise<void> {
  const { driver, fleet, packages } = context;
  const inService = made.filter(({ maintenance }) => !maintenance);
  await driver.unlessOffline(async () => {
    fleet.topologies?.guard([...managed, ...[...packages.selected].map(({ server }) => server)]);
    // Reading a cluster refuses the renaming of a member.
    await readClusters(context, ({ entries }) =>
      entries.some(({ server }) => server.renamedFrom && managed.includes(server)),
    );
    await checkRecordedModes(packages);
    await checkPlatforms(context, [...packages.selected], made);
    await checkCreatable(context, inService);
  });
}

/** The clusters with a roster that `isWanted`, with their members' records read. `--check` reads none. */
export async function readClusters(
  context: Context,
  isWanted: (state: ClusterState) => boolean,
): Promise<ClusterState[]> {
  const states = [...context.clusters.values()].filter((state) => state.hasRoster && isWanted(state));
  const read = await context.driver.unlessOffline(() => Promise.all(states.map((state) => state.read())));
  return read ? states : [];
}

/** As `readClusters`, for those that the command installs. */
export async function readSelectedClusters(context: Context): Promise<ClusterState[]> {
  const states = await readClusters(context, ({ isSelected }) => isSelected);
  const forced = states.filter(forcedFounder).map(({ cluster }) => cluster.name);
  if (forced.length < 2) return states;
  throw refusal('usage', `--bootstrap would start ${forced.join(' and ')} anew`, {
    hint: 'Name one: provisioning cluster install NAME --bootstrap HOST.',
  });
}
