// `server replace`: one round of the graph for each server, which evicts it, makes it anew and tells its peers.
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
import { hostnamesOf, list } from '../base/text/words.js';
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
  const isWhole = (server: Server): boolean =>
    presentInstalls([server]).every((install) => recordOf(install)?.state === 'done');
  // What is incomplete comes first, so that no second server goes while one is out. Among equals, what is new already.
  const rank = (server: Server): number => {
    if (server.hostname === bootstrap) return 0;
    return (isWhole(server) ? 3 : 1) + Number(due.includes(server));
  };
  const kept = list(hostnamesOf(servers.filter((server) => !due.includes(server))));
  if (kept) workspace.events.warn(`this finishes an earlier "server replace", and does not replace ${kept} again`);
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
    const dead = servers.slice(index + 1).filter((each) => isDead(context, each));
    const own = states.filter(({ cluster }) => cluster.members.some((member) => member.server === server));
    const going = [server, ...dead].filter((each) => due.includes(each));
    const departures = own.flatMap((state) => {
      const leaving = departuresIn(state, going);
      if (due.includes(server)) requireOtherLeader(state, server, leaving, earlier);
      return leaving.filter((departure) => !evicted.has(departureId(departure)));
    });
    for (const departure of departures) evicted.add(departureId(departure));
    const units = roundOf(context, server, replacement, departures);
    return units.map((unit) => Object.assign(unit, { round: index + 1 }));
  });
  const finish = workUnit(
    { id: 'replacement', info: { kind: 'server', name: 'replacement', quiet: true }, round: servers.length + 1 },
    async () => {
      await Promise.all(servers.map((server) => removeNote(context, server)));
    },
  );
  return Object.keys(note.machines).length > 0 ? [...rounds, finish] : rounds;
}

const isDead = ({ fleet, hosts }: Context, server: Server): boolean =>
  fleet.isMissing(server) || hosts.of(server).isUnreachable;

function roundOf(context: Context, server: Server, replacement: Replacement, departures: Departure[]): Unit[] {
  const { servers, due, note } = replacement;
  const { deleteVolumes } = context.options;
  const replace = due.includes(server) ? { deleteVolumes } : undefined;
  const later = servers.slice(servers.indexOf(server) + 1);
  const onlyFollowing = hostnamesOf(servers.filter((each) => !later.includes(each) || !due.includes(each)));
  const peers = peersOf(context, server, replacement);
  const awaitsOwnRound = (peer: Install): boolean =>
    later.includes(peer.server) && context.hosts.of(peer.server).record(installPlace(peer))?.state === 'started';
  const units = wantedUnits(context, {
    servers: [...new Set([server, ...peers.map((peer) => peer.server)])],
    installs: new Set([
      ...presentInstalls([server]),
      ...peers.flatMap((peer) => introductionsOn(context.infra, peer.server)),
      ...peers.filter((peer) => !awaitsOwnRound(peer)),
    ]),
    departures,
    serverOptions: (each) => (each === server ? { manages: true, replace, note } : { manages: false, keepsNote: true }),
    installOptions: (install) =>
      install.server === server ? { formerMode: note.modes[install.id] } : { onlyFollowing },
  });
  const own = units.find(({ id }) => id === serverStepId(server.hostname));
  if (own && replace) {
    own.intent = 'replace';
    own.needs = [...(own.needs ?? []), ...departures.map(departureId)];
    own.losses = [serverLoss(context, server, 'replace', deleteVolumes)];
  }
  // Who is healthy, and who is a newcomer, is known only once the rounds before have ended.
  const start = readingUnit({ id: 'start' }, () => {
    for (const state of context.clusters.values()) state.forgetHealth();
    announceNewcomers(context, units, replace && server);
  });
  for (const unit of units) unit.needs = [start.id, ...(unit.needs ?? [])];
  return [start, ...units];
}

/** The evictions that are due anyway, and those of these servers. A cluster that is started anew has nobody to evict. */
function departuresIn(state: ClusterState, servers: Server[]): Departure[] {
  if (forcedFounder(state)) return [];
  const due = departuresOf(state).filter((departure) => kindOf(departure) !== 'asked');
  const entries = servers
    .filter((server) => !due.some(({ hostname }) => hostname === server.hostname))
    .flatMap(({ hostname }) => state.rosterEntry(hostname) ?? []);
  const replaced = entries.map((entry): Departure => ({
    state,
    hostname: entry.hostname,
    entry,
    why: 'replaced',
    drains: state.serverOf(entry),
  }));
  return [...due, ...replaced];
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

/** The other members of its clusters, as far as they can be told of it in its round. */
function peersOf(context: Context, server: Server, { servers, due }: Replacement): Install[] {
  const { clusters, fleet, values } = context;
  const earlier = servers.slice(0, servers.indexOf(server));
  const own = [...clusters.values()].filter(({ cluster }) =>
    cluster.members.some((member) => member.server === server && !member.standsAlone),
  );
  return own.flatMap((state) => {
    const isThere = (other: Server): boolean => {
      if (earlier.includes(other)) return true;
      if (fleet.isMissing(other) || (servers.includes(other) && isDead(context, other))) return false;
      // A server that is still to be replaced joins a new cluster only then.
      if (forcedFounder(state)) return !due.includes(other);
      // An offline check has no roster, and lists them all.
      return !state.hasRoster || values.offline || state.rosterEntry(other.hostname) !== undefined;
    };
    return state.cluster.members.filter((member) => member.server !== server && isThere(member.server));
  });
}
