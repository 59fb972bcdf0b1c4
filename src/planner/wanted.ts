// The units that bring servers, and the installs on them, to what the settings say.
import { beforeRolloutOf } from '../clusters/before-rollout.js';
import { founderOf } from '../clusters/bootstrap.js';
import type { ClusterState } from '../clusters/cluster-state.js';
import type { Departure } from '../clusters/departures.js';
import { departureId, evictUnits } from '../clusters/evict-unit.js';
import { membershipOf } from '../clusters/membership.js';
import { confirmMoves } from '../clusters/moves.js';
import { expectNewcomers } from '../clusters/newcomers.js';
import { isPrefetch, prefetchUnits } from '../clusters/prefetch.js';
import { junction, maintenanceUnit } from '../engine/simple-units.js';
import type { Links, Unit } from '../engine/unit.js';
import { groupBy } from '../base/group.js';
import { addressMilestone, dependenciesOf } from '../packages/dependencies.js';
import { installUnit, type InstallOptions } from '../packages/install-unit.js';
import type { RenderedInstall } from '../render/renderer.js';
import { inBatches, type Batching } from '../rollout/batches.js';
import { moveRecordsUnit } from '../servers/move-records.js';
import { trafficUnits } from '../servers/traffic-unit.js';
import { betweenUndrains } from '../servers/undrain-units.js';
import { serverLinks, serverUnit, type ServerOptions } from '../servers/server-unit.js';
import { serverStepId, type Install, type Server } from '../config/settings/infra.js';
import type { Context } from './context.js';

export interface Wanted {
  servers: Server[];
  /** Default: the selected ones. */
  installs?: ReadonlySet<Install>;
  /** Evictions that come before anyone is admitted. */
  departures?: Departure[];
  /** What the offline check has rendered. */
  checked?: Map<Install, RenderedInstall>;
  serverOptions: (server: Server) => Omit<ServerOptions, 'installs'>;
  installOptions?: (install: Install) => InstallOptions;
}

/** Evictions, then servers, then the installs of each server in turn. */
export function wantedUnits(context: Context, wanted: Wanted): Unit[] {
  const { infra, packages, clusters } = context;
  const { servers, installs = packages.selected, departures = [], checked } = wanted;
  const rostered = [...clusters.values()].filter(
    ({ hasRoster, cluster }) => hasRoster && cluster.members.some((each) => installs.has(each)),
  );
  const memberships = new Map(
    rostered.map((state) => [state.cluster.name, { membership: membershipOf(state), moves: confirmMoves(state) }]),
  );
  const founders = foundersAmong(rostered);
  const dependencies = dependenciesOf(
    infra,
    new Map([...founders].map(([{ cluster }, founder]) => [cluster, founder])),
  );
  const hooks = new Map([...clusters].map(([name, state]) => [name, beforeRolloutOf(state)]));

  const serverUnits = servers.map((server) => {
    const options = { ...wanted.serverOptions(server), installs: server.installs.filter((each) => installs.has(each)) };
    const { id, info } = serverLinks(server);
    const { needs, after } = dependencies.get(serverStepId(server.hostname)) ?? {};
    const links = {
      id,
      info: { ...info, quiet: !options.manages },
      needs,
      after,
      milestones: [addressMilestone(server.hostname)],
    };
    return server.maintenance ? maintenanceUnit(links) : serverUnit(context, server, links, options);
  });

  const inOrder = [...dependencies.keys()]
    .flatMap((id) => infra.installs.get(id) ?? [])
    .filter((each) => installs.has(each));
  const installsOn = groupBy(inOrder, ({ server }) => server);
  const unitOf = (install: Install, previous: Install | undefined): Unit => {
    const { id, kind, name, server } = install;
    const { needs = [], after, earlierRoles } = dependencies.get(id) ?? {};
    // A member that its checks show to be down goes before the earlier roles.
    const yieldsTo = earlierRoles !== undefined && install.package?.manifest.health?.length ? [earlierRoles] : [];
    const evictions = departures
      .filter(({ state }) => kind === 'cluster' && state.cluster.name === name)
      .map(departureId);
    const links: Links = {
      id,
      info: { kind, name, server: server.hostname },
      needs: needs.filter((need) => !yieldsTo.includes(need)).concat(evictions),
      yieldsTo,
      after,
      follows: previous?.id,
    };
    if (server.maintenance) return maintenanceUnit(links);
    const { membership, moves } = (kind === 'cluster' && memberships.get(name)) || {};
    const move = moves?.get(server);
    const beforeRollout = kind === 'cluster' ? hooks.get(name) : undefined;
    const options = { membership, beforeRollout, checked: checked?.get(install), ...wanted.installOptions?.(install) };
    if (move) links.losses = [move];
    return installUnit(packages, install, links, options);
  };
  const installUnits = servers.flatMap((server) => {
    const own = installsOn.get(server) ?? [];
    const units = withRenameAndUndrain(
      context,
      server,
      own.map((install, index) => unitOf(install, own[index - 1])),
    );
    return [...units, ...trafficUnits(context, server, units)];
  });

  const junctions = [...dependencies]
    .filter(([, { isJunction }]) => isJunction)
    .map(([id, { needs, after }]) => junction({ id, needs, after }));
  const prefetches = [...founders].flatMap(([state, founder]) => prefetchUnits(state, founder, installUnits));
  return [...evictUnits(departures), ...serverUnits, ...installUnits, ...prefetches, ...junctions];
}

/** A server's installs, with the units that finish its renaming, and a drain that an earlier run has left. */
function withRenameAndUndrain(context: Context, server: Server, installs: Unit[]): Unit[] {
  const units = betweenUndrains(context, server, installs);
  if (server.maintenance || server.renamedFrom === undefined) return units;
  const moving = moveRecordsUnit(context, server);
  const [first] = units;
  if (first) first.after = [...(first.after ?? []), moving.id];
  return [moving, ...units];
}

/** With --verify, the same units after one that looks for drift. */
export function afterVerifying({ packages }: Context, units: Unit[]): Unit[] {
  const verifying = packages.verifier?.unit(packages.selected);
  if (!verifying) return units;
  for (const unit of units) unit.after = [...(unit.after ?? []), verifying.id];
  return [verifying, ...units];
}

function foundersAmong(states: ClusterState[]): Map<ClusterState, Install> {
  const founders = new Map<ClusterState, Install>();
  for (const state of states) {
    const founder = founderOf(state);
    if (founder) founders.set(state, founder);
  }
  return founders;
}

/** Tells the running clusters which of these units are newcomers. `replaced` is a server that is about to be made anew. */
export function announceNewcomers({ clusters }: Context, units: Links[], replaced?: Server): void {
  for (const state of clusters.values()) {
    if (state.hasRoster && state.isSelected && !founderOf(state)) expectNewcomers(state, units, replaced);
  }
}

/** Only installs go in batches. Servers come up beside them, since any install may need their addresses. */
export function installsInBatches(context: Context, batching: Batching | undefined, units: Unit[]): Unit[] {
  if (!batching) return units;
  const ids = new Set([...context.packages.selected].map(({ id }) => id));
  // Until its newcomers have joined, a cluster can spare no other member.
  const awaited = new Set([...context.clusters.values()].flatMap(({ budget }) => [...budget.awaited.keys()]));
  const first = [...context.infra.servers.keys()].filter((hostname) => awaited.has(hostname));
  // No script runs on a server before its batch, so nothing is fetched ahead.
  const kept = units.filter((unit) => !isPrefetch(unit));
  return inBatches(context, batching, kept, { isBatched: ({ id }) => ids.has(id), first });
}
