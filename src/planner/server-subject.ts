// Servers and their packages, as a subject of `plan`, `apply` and `destroy`.
import { checkDeparting, earlyDepartures, kindOf, type Departure } from '../clusters/departures.js';
import type { Unit } from '../engine/unit.js';
import { isInService } from '../hosts/workspace.js';
import { accountFailures } from '../servers/account-units.js';
import { refuseProtected } from '../servers/delete-unit.js';
import type { Server } from '../config/settings/infra.js';
import { matcherOf, selectsAll, selectServers, type Selectors } from '../config/settings/select.js';
import { checkOffline, checkOnline, readSelectedClusters, type Context } from './context.js';
import { removalsAmong } from './removal-order.js';
import { inMaintenance, removalUnits, unreachedStatic } from './removal-units.js';
import { NO_REMOVAL, planRemoval, type RemovalRequest } from './removal.js';
import { suggestPackageRenames, suggestServerRenames } from './renames.js';
import type { Subject, SubjectRequest } from './subject.js';
import { afterVerifying, announceNewcomers, wantedUnits } from './wanted.js';

export interface ServerSubject extends Subject {
  /** The servers that it may change, once the providers have been asked. */
  touched(): Server[];
}

/** `selected` are the servers of the settings that the selectors name, the absent ones too. */
export async function serversToApply(
  context: Context,
  selected: Server[],
  selectors: Selectors,
  { prune, problems }: SubjectRequest,
): Promise<ServerSubject> {
  const { fleet, infra } = context;
  const present = selected.filter(({ absent }) => !absent);
  const checked = await checkOffline(context, present, problems);
  const absent = (): Server[] =>
    (selectsAll(selectors) ? fleet.servers() : selected).filter((server) => server.absent && !server.orphan);
  // An orphan has no labels, so only its name can select it.
  const isNamed = ({ hostname }: Server): boolean =>
    selectors.labels.length === 0 &&
    (selectsAll(selectors) || selectors.servers.some((pattern) => matcherOf(pattern)(hostname)));
  const orphans = (): Server[] => fleet.orphans().filter(isNamed);
  const departures: Departure[] = [];
  const leftOver = (): RemovalRequest => ({
    servers: orphans(),
    packages: { on: present, where: ({ install }) => !install },
    reason: 'it is no longer in the settings',
    evicted: departures,
  });
  let wanted: Unit[] = [];
  let pruned: Unit[] = [];

  return {
    touched: () => [...present, ...absent(), ...(prune ? orphans() : [])],

    async wanted() {
      await checkOnline(context, fleet.missing(present), present);
      await suggestServerRenames(context, fleet.missing(present), orphans());
      for (const state of await readSelectedClusters(context)) {
        await checkDeparting(state);
        departures.push(...earlyDepartures(state, (departure) => prune || kindOf(departure) === 'asked'));
      }
      const serverOptions = (): { manages: true } => ({ manages: true });
      wanted = wantedUnits(context, { servers: present, departures, checked, serverOptions });
      announceNewcomers(context, wanted);
      // The servers of an account fail by themselves. An account with none may still hold orphans.
      const unused = [...infra.accounts.values()].filter(
        (account) => !present.some((server) => server.account === account),
      );
      return [...accountFailures(context, selectsAll(selectors) ? unused : []), ...afterVerifying(context, wanted)];
    },

    async absent() {
      const withAbsent = present.filter(({ installs }) => installs.some((install) => install.absent));
      const packages: RemovalRequest['packages'] = { on: withAbsent, where: ({ install }) => install?.absent === true };
      const request = { servers: absent(), packages, reason: 'it is marked absent', evicted: departures };
      const marked = await planRemoval(context, request);
      const left = prune ? await planRemoval(context, leftOver()) : NO_REMOVAL;
      suggestPackageRenames(context, left.packages);
      const units = removalsAmong(context, wanted, marked, left);
      pruned = units.pruned;
      return [...unreachedStatic(context, absent()), ...units.absent];
    },

    async leftOver() {
      if (prune) return pruned;
      const left = await planRemoval(context, { ...leftOver(), isListing: true });
      suggestPackageRenames(context, left.packages);
      return removalUnits(context, left);
    },
  };
}

export function serversToDestroy(context: Context, selectors: Selectors): ServerSubject {
  const { fleet, infra } = context;
  const touched = (): Server[] => selectServers(fleet.all(), selectors);
  return {
    touched,
    wanted: () => [],
    leftOver: () => [],
    async absent() {
      const servers = touched();
      const inService = servers.filter((server) => isInService(context, server));
      refuseProtected(context, inService);
      const removal = await planRemoval(context, { servers });
      return [
        ...accountFailures(context, selectsAll(selectors) ? [...infra.accounts.values()] : []),
        ...inMaintenance(servers),
        ...unreachedStatic(context, servers),
        ...removalUnits(context, removal),
      ];
    },
  };
}
