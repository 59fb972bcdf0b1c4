// Which limits each kind of disruption counts against. All of this is pure.
import type { Disruption, Eviction } from '../engine/disruption.js';
import type { Cluster, Install, Server } from '../config/settings/infra.js';
import type { DrainOptions } from '../hosts/drain.js';
import { installPlace } from '../remote/runner/place.js';
import { capacityOf, type Share } from './shares.js';
import { namesOf } from '../base/text/words.js';

export interface RolloutLimits {
  /** The clusters that must be able to spare the server. */
  clusters: string[];
  /** The clusters that are stopping as a whole. Their health no longer matters, and their limit only sets the pace. */
  stopping: string[];
  /** The taskservs whose own `max_unavailable` counts. */
  taskservs: Install[];
  /** True if --max-unavailable also limits it among all servers. */
  isPaced: boolean;
}

export interface HostedCluster {
  name: string;
  hasRoster: boolean;
}

/** `hosted` are the clusters that the server is an installed member of. `flag` is the value of --max-unavailable. */
export function limitsOf(
  disruption: Exclude<Disruption, Eviction>,
  hosted: HostedCluster[],
  flag: Share | undefined,
): RolloutLimits {
  const none: RolloutLimits = { clusters: [], stopping: [], taskservs: [], isPaced: false };
  const hostedExcept = (names: string[]): string[] => namesOf(hosted).filter((name) => !names.includes(name));
  const limited = (installs: readonly Install[]): Install[] =>
    installs.filter((each) => each.kind === 'taskserv' && !each.absent && shareOf(each, flag) !== undefined);
  const isPaced = flag !== undefined;
  switch (disruption.type) {
    case 'work':
      return none;
    case 'install': {
      const { install, isUpdate, admission } = disruption;
      const joined = admission ? [install.name] : [];
      return { ...none, clusters: hostedExcept(joined), taskservs: isUpdate ? limited([install]) : [] };
    }
    case 'service': {
      const { install, whole } = disruption;
      const stopping = install.kind === 'cluster' && whole.includes(install.name) ? [install.name] : [];
      return { ...none, clusters: hostedExcept(whole), stopping, taskservs: limited([install]) };
    }
    case 'uninstall':
      return { ...none, clusters: hostedExcept(disruption.leaving), isPaced };
    case 'restart':
      return { ...none, clusters: hostedExcept([]), taskservs: limited(disruption.server.installs), isPaced };
    case 'stop':
      // Stopping is what an operator does to a server in trouble, so only the flag holds it back.
      return { ...none, clusters: isPaced ? hostedExcept(disruption.whole) : [], isPaced };
    case 'replace':
      // A cluster with a roster has evicted the server by now.
      return { ...none, clusters: hosted.filter(({ hasRoster }) => !hasRoster).map(({ name }) => name) };
    case 'delete':
      return { ...none, isPaced };
  }
}

/** What drains before this disruption. Undefined if nothing does. */
export function drainOf(disruption: Disruption): (DrainOptions & { server: Server }) | undefined {
  const clusterPlace = (name: string): string => installPlace({ kind: 'cluster', name });
  switch (disruption.type) {
    case 'work':
      return undefined;
    case 'install':
    case 'service':
      return disruption.drains ? { server: disruption.server, changing: installPlace(disruption.install) } : undefined;
    case 'restart':
      return { server: disruption.server };
    case 'replace':
      return { server: disruption.server, absence: 'end' };
    case 'stop':
    case 'delete':
    case 'uninstall': {
      if (!disruption.whole) return undefined;
      const skipped = disruption.whole.map(clusterPlace);
      const absence = disruption.type === 'stop' ? 'stop' : 'end';
      return { server: disruption.server, includes: (place) => !skipped.includes(place), absence };
    }
    case 'evict':
      if (!disruption.drains) return undefined;
      // Its other packages drain later, once their own clusters can spare the server.
      return {
        server: disruption.drains,
        includes: (each) => each === clusterPlace(disruption.cluster),
        absence: 'end',
      };
  }
}

/** True for a change that takes a server out of its load balancers for a while. What an operator stops is not held back. */
export function pausesTraffic(disruption: Disruption): boolean {
  const due = drainOf(disruption);
  return due !== undefined && ((due.absence ?? 'pause') === 'pause' || disruption.type === 'replace');
}

/** Why the server or package stays unavailable after this disruption. Undefined for one that it comes back from. */
export function downtimeOf(disruption: Exclude<Disruption, Eviction>): string | undefined {
  if (disruption.type === 'replace') return 'is being replaced';
  if (disruption.type === 'delete') return 'is gone';
  if (disruption.type === 'stop' || (disruption.type === 'service' && disruption.stops)) return 'is stopped';
  return undefined;
}

/** The flag wins over the settings, and those over the manifest. */
export function shareOf(install: Install | undefined, flag: Share | undefined): Share | undefined {
  return flag ?? install?.entry.max_unavailable ?? install?.package?.manifest.max_unavailable;
}

/** How many members may be unavailable while this one changes. */
export function clusterCapacity({ entries, members }: Cluster, hostname: string, flag: Share | undefined): number {
  const own = entries.find(({ server }) => server.hostname === hostname) ?? entries[0];
  return capacityOf(shareOf(own, flag) ?? 1, members.length);
}

/**
 * The members of later roles whose failed change this run is about to finish. They do not count as unavailable for
 * this server: their steps wait for its step, so a failed change could otherwise never be reverted.
 */
export function waitingBehind(
  { members, roles }: Cluster,
  hostname: string,
  isBeingRepaired: (member: Install) => boolean,
): string[] {
  const own = members.find(({ server }) => server.hostname === hostname);
  if (!own) return [];
  const later = members.filter(({ role }) => roles.indexOf(role) > roles.indexOf(own.role));
  return later.filter(isBeingRepaired).map(({ server }) => server.hostname);
}
