// `server replace`: one round of the graph for each server, which evicts it, makes it anew and tells its fellow members.
import { forcedFounder } from '../clusters/bootstrap.js';
import type { ClusterState } from '../clusters/cluster-state.js';
import { departuresOf, kindOf, type Departure } from '../clusters/departures.js';
import { departureId } from '../clusters/evict-unit.js';
import { firstRoleEntries } from '../clusters/leader.js';
import { requireOneCluster } from '../clusters/moves.js';
import { introductionsOn } from '../clusters/newcomers.js';
import { readingUnit, workUnit } from '../engine/simple-units.js';
import type { Unit } from '../engine/unit.js';
import { Problems, refusal } from '../base/errors/problems.js';
import type { Workspace } from '../hosts/workspace.js';
import { installPlace } from '../remote/runner/place.js';
import { serverLoss } from '../servers/delete-unit.js';
import { findNote, removeNote, type ReplacementNote } from '../servers/replacement-note.js';
import { serverStepId, type Install, type Server } from '../config/settings/infra.js';
import { presentInstalls } from '../config/settings/select.js';
import { readSelectedClusters, type Context } from './context.js';
import { announceNewcomers, wantedUnits } from './wanted.js';
import type { InstallRecord } from '../remote/runner/record.js';

export interface Replacement {
  /** In the order of their rounds. */
  servers: Server[];
  /** Those that an earlier run of the same command has not replaced already. */
  due: Server[];
  note: ReplacementNote;
}

/** The servers' records must have been read. */
export function planReplacement(workspace: Workspace, servers: Server[], bootstrap: string | undefined): Replacement {
  const { fleet, hosts } = workspace;
  const recordOf = (install: Install): InstallRecord | undefined =>
    hosts.of(install.server).record(installPlace(install));
  const idOf = (server: Server): string | null => fleet.knownMachine(server)?.id ?? null;
  const modes: ReplacementNote['modes'] = {};
  for (const install of presentInstalls(servers)) {
    const record = recordOf(install);
    if (record) modes[install.id] = record.mode;
  }
  const machines = Object.fromEntries(servers.map((server) => [server.hostname, idOf(server)]));
  const note = findNote(workspace, servers) ?? { machines, modes };
  const due = servers.filter((server) => idOf(server) === null || idOf(server) === note.machines[server.hostname]);
  // What is incomplete comes first, so that no second server goes while one is out.
  const rank = (server: Server): number => {
    if (server.hostname === bootstrap || !due.includes(server)) return 0;
    return presentInstalls([server]).every((install) => recordOf(install)?.state === 'done') ? 2 : 1;
  };
  return { servers: servers.toSorted((a, b) => rank(a) - rank(b)), due, note };
}

export async function replacementUnits(context: Context, replacement: Replacement): Promise<Unit[]> {
  const { servers, due, note } = replacement;
  const states = await readSelectedClusters(context);
  const problems = new Problems();
  for (const state of states) problems.attempt(() => requireOneCluster(state));
  problems.throwIfAny();

  const evicted = new Set<string>();
  const rounds = servers.flatMap((server, index) => {
    const earlier = servers.slice(0, index);
    // A cluster may admit nobody while a member is down, so the dead whose turn is still to come leave it now.
    const dead = servers
      .slice(index + 1)
      .filter((each) => context.fleet.isMissing(each) || context.hosts.of(each).isUnreachable);
    const own = states.filter(({ cluster }) => cluster.members.some((member) => member.server === server));
    const going = [server, ...dead].filter((each) => due.includes(each));
    const departures = own.flatMap((state) => {
      const leaving = departuresIn(state, going, earlier);
      if (due.includes(server)) requireOtherLeader(state, server, leaving, earlier);
      return leaving.filter((departure) => !evicted.has(departureId(departure)));
    });
    for (const departure of departures) evicted.add(departureId(departure));
    const units = roundOf(context, server, replacement, departures, { earlier, dead });
    return units.map((unit): Unit => ({ ...unit, round: index + 1 }));
  });
  const finish = workUnit(
    { id: 'replacement', info: { kind: 'server', name: 'replacement', quiet: true }, round: servers.length + 1 },
    async () => {
      await Promise.all(servers.map((server) => removeNote(context, server)));
    },
  );
  return Object.keys(note.machines).length > 0 ? [...rounds, finish] : rounds;
}

function roundOf(
  context: Context,
  server: Server,
  { due, note }: Replacement,
  departures: Departure[],
  others: { earlier: Server[]; dead: Server[] },
): Unit[] {
  const { deleteVolumes } = context.options;
  const replace = due.includes(server) ? { deleteVolumes } : undefined;
  const fellows = fellowsOf(context, server, others.earlier).filter((fellow) => !others.dead.includes(fellow.server));
  const units = wantedUnits(context, {
    servers: [...new Set([server, ...fellows.map((fellow) => fellow.server)])],
    installs: new Set([
      ...presentInstalls([server]),
      ...fellows.flatMap((fellow) => [...introductionsOn(context.infra, fellow.server), fellow]),
    ]),
    departures,
    serverOptions: (each) => (each === server ? { manages: true, replace, note } : { manages: false }),
    installOptions: (install) =>
      install.server === server ? { formerMode: note.modes[install.id] } : { onlyFollowing: server.hostname },
  });
  const own = units.find(({ id }) => id === serverStepId(server.hostname));
  if (own && replace) {
    own.intent = 'replace';
    own.needs = [...(own.needs ?? []), ...departures.map(departureId)];
    own.losses = [serverLoss(context, server, 'replace', deleteVolumes)];
  }
  // Who is a newcomer is known only once the rounds before have ended.
  return [readingUnit({ id: 'newcomers' }, () => announceNewcomers(context, units, replace && server)), ...units];
}

/** The evictions that are due anyway, and those of these servers. `earlier` have been replaced by then. */
function departuresIn(state: ClusterState, servers: Server[], earlier: Server[]): Departure[] {
  const founder = forcedFounder(state)?.server;
  if (founder) {
    // The new cluster has no roster yet. Once it has started, the others have joined it, and must leave it in their turn.
    const joined = earlier.includes(founder) ? servers.slice(0, 1) : [];
    return joined.map(({ hostname }) => ({ state, hostname, entry: undefined, why: 'replaced' }));
  }
  const due = departuresOf(state).filter((departure) => kindOf(departure) !== 'asked');
  const entries = servers
    .filter((server) => !due.some(({ hostname }) => hostname === server.hostname))
    .flatMap(({ hostname }) => state.rosterEntry(hostname) ?? []);
  return [...due, ...entries.map((entry): Departure => ({ state, hostname: entry.hostname, entry, why: 'replaced' }))];
}

function requireOtherLeader(state: ClusterState, server: Server, leaving: Departure[], earlier: Server[]): void {
  const firstRole = firstRoleEntries(state);
  const own = firstRole.find((member) => member.server === server);
  if (!own || forcedFounder(state)) return;
  const staying = state
    .roster()
    .members.filter(({ hostname, role }) => role === own.role && !leaving.some((each) => each.hostname === hostname));
  const hasOther = staying.length > 0 || firstRole.some((member) => earlier.includes(member.server));
  const mayHaveStarted = state.rosterEntry(server.hostname) !== undefined || state.unreached.size > 0;
  if (hasOther || !mayHaveStarted) return;
  const message = `no other member could admit ${server.hostname} to the cluster ${state.cluster.name} again`;
  const hint = `Add another member first. Or accept a new, empty cluster with --bootstrap ${server.hostname}.`;
  throw refusal('no_leader', message, { hint });
}

/** The other members of its clusters, without those that are still to be made or admitted. */
function fellowsOf({ clusters, fleet, values }: Context, server: Server, earlier: Server[]): Install[] {
  const own = [...clusters.values()].filter(({ cluster }) =>
    cluster.members.some((member) => member.server === server),
  );
  return own.flatMap((state) => {
    // An offline check has no roster, and lists them all.
    const isListed = (other: Server): boolean =>
      !state.hasRoster ||
      values.offline ||
      forcedFounder(state) !== undefined ||
      state.rosterEntry(other.hostname) !== undefined;
    const isThere = (other: Server): boolean => earlier.includes(other) || (!fleet.isMissing(other) && isListed(other));
    return state.cluster.members.filter((member) => member.server !== server && isThere(member.server));
  });
}
