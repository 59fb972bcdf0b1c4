// Which members of a roster are to leave it.
import type { RosterEntry } from '../remote/runner/record.js';
import type { Install, Server } from '../config/settings/infra.js';
import { checkHealth } from '../hosts/health.js';
import { forcedFounder } from './bootstrap.js';
import type { ClusterState } from './cluster-state.js';

/** `dead` cannot serve any more. `left` still runs, but the settings no longer have it. `asked` was named for removal. */
export const DEPARTURES = {
  forgotten: { kind: 'dead', text: 'it has left the settings' },
  gone: { kind: 'dead', text: 'its server is gone' },
  wiped: { kind: 'dead', text: 'its server was replaced' },
  left: { kind: 'left', text: 'it has left the settings' },
  surplus: { kind: 'asked', text: 'its pool has fewer replicas now' },
  absent: { kind: 'asked', text: 'it is marked absent' },
  removed: { kind: 'asked', text: 'it is being removed' },
  replaced: { kind: 'asked', text: 'it is being replaced' },
  named: { kind: 'asked', text: 'asked for' },
} as const;

export interface Departure {
  state: ClusterState;
  hostname: string;
  /** Its entry when the departure was decided. */
  entry: RosterEntry;
  why: keyof typeof DEPARTURES;
  /** Given where its server goes too. The member then drains first. */
  drains?: Server;
}

export const kindOf = ({ why }: Departure): 'dead' | 'left' | 'asked' => DEPARTURES[why].kind;

/** Those that the settings and the providers call for. Being unreachable alone is never a reason. */
export function departuresOf(state: ClusterState): Departure[] {
  return state.roster().members.flatMap((entry) => {
    const why = whyLeaving(state, entry);
    return why ? [{ state, hostname: entry.hostname, entry, why }] : [];
  });
}

/** The departure that is due for this member anyway, or else one for this reason. */
export function departureOf(state: ClusterState, entry: RosterEntry, why: Departure['why']): Departure {
  return { state, hostname: entry.hostname, entry, why: whyLeaving(state, entry) ?? why };
}

/** True for a member that did not answer, or that is known to be unhealthy. */
export function isDown({ state, entry }: Departure): boolean {
  const server = state.serverOf(entry);
  return server !== undefined && (state.unreached.has(server) || state.budget.down.has(server.hostname));
}

/** Checks the health of the members that are about to leave. One that is down must not hold up the others' changes. */
export async function checkDeparting(state: ClusterState): Promise<void> {
  const check = async ({ entry }: Departure): Promise<void> => {
    const server = state.serverOf(entry);
    const record = server && state.storedOn(server)?.record;
    if (!server || !record) return;
    const isUp =
      record.state === 'done' && !record.drained && !(await checkHealth(state.workspace, server, state.place, record));
    if (!isUp) state.budget.markDown(server.hostname, 'is unhealthy');
  };
  await Promise.all(
    departuresOf(state)
      .filter((departure) => kindOf(departure) !== 'dead')
      .map(check),
  );
}

/**
 * The evictions that go before any install: those of the dead, of members that are down and `isToBeRemoved`, and, if anyone
 * is to be admitted, of all who have left the settings.
 */
export function earlyDepartures(state: ClusterState, isToBeRemoved: (departure: Departure) => boolean): Departure[] {
  // While it is unclear which cluster is meant, so is who has left it.
  if (forcedFounder(state) || state.outsiders().some(({ hostname }) => !state.mayMove(hostname))) return [];
  const due = departuresOf(state);
  const isNewcomer = ({ server }: Install): boolean => {
    if (server.maintenance) return false;
    if (due.some(({ hostname }) => hostname === server.hostname)) return true;
    return state.unreached.has(server) ? !state.rosterEntry(server.hostname) : !state.isMember(server);
  };
  const admitsAnyone = state.cluster.members.some(
    (member) => state.packages.selected.has(member) && isNewcomer(member),
  );
  return due.filter((departure) => {
    const kind = kindOf(departure);
    return kind === 'dead' || (kind === 'left' && admitsAnyone) || (isDown(departure) && isToBeRemoved(departure));
  });
}

function whyLeaving(state: ClusterState, entry: RosterEntry): Departure['why'] | undefined {
  const { fleet, infra } = state.workspace;
  const server = state.serverOf(entry);
  if (!server) {
    // An account that could not be asked may still have the server.
    const isUncertain =
      entry.serverId !== 'static' && [...infra.accounts.values()].some((account) => fleet.failureOf({ account }));
    return isUncertain ? undefined : 'forgotten';
  }
  if (server.maintenance || fleet.failureOf(server)) return undefined;
  const machine = fleet.machineOf(server);
  if (!machine) return 'gone';
  const isOther = machine.id !== entry.serverId && ![machine.id, entry.serverId].includes('static');
  const hasLostRecord = entry.joined && !state.unreached.has(server) && !state.storedOn(server);
  if (isOther || hasLostRecord) return 'wiped';
  const install = server.installs.find(({ kind, name }) => kind === 'cluster' && name === state.cluster.name);
  if (!install) return 'left';
  if (server.surplus) return 'surplus';
  return install.absent ? 'absent' : undefined;
}
