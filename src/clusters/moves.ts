// A server that holds one cluster's data loses it by joining another, so that takes a flag and a confirmation.
import type { Loss } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import type { Server } from '../config/settings/infra.js';
import { list } from '../base/text/words.js';
import { forcedFounder, isUnfinishedFounder } from './bootstrap.js';
import type { ClusterState } from './cluster-state.js';
import { mayHoldData } from './identity.js';

/** The servers that the flags move to another cluster, each with the loss that the operator must agree to. */
export function confirmMoves(state: ClusterState): Map<Server, Loss> {
  const founder = forcedFounder(state)?.server;
  const outsiders = state.outsiders();
  const isMoved = (server: Server): boolean => {
    if (!founder) return outsiders.includes(server) && state.mayMove(server.hostname);
    // A founder whose own start is resumed stays in its cluster.
    if (server === founder && isUnfinishedFounder(state, server)) return false;
    const stored = state.storedOn(server);
    return stored !== undefined && mayHoldData(stored);
  };
  const target = founder ? `a new one on ${founder.hostname}` : 'the one that the others belong to';
  const moved = state.cluster.members.filter(({ server }) => isMoved(server));
  for (const { server } of moved) state.confirmedMoves.add(server);
  // A founder that starts anew by itself joins nobody else's cluster, and --force is its confirmation.
  const isAlone = moved.every((member) => member.server === founder || !state.packages.selected.has(member));
  if (founder && isAlone && state.packages.options.force) return new Map();
  const textOf = ({ hostname }: Server): string =>
    `move ${hostname} out of its cluster ${state.cluster.name}, into ${target}`;
  return new Map(moved.map(({ server }) => [server, { text: textOf(server), isData: true }]));
}

/** Refuses work on a cluster while a server belongs to another one of that name, unless it is to be moved. */
export function requireOneCluster(state: ClusterState, server?: Server): void {
  const outsiders = state.outsiders();
  const isUnconfirmed = server && outsiders.includes(server) && !state.confirmedMoves.has(server);
  if (isUnconfirmed || outsiders.some(({ hostname }) => !state.mayMove(hostname))) throw splitError(state);
}

export function splitError(state: ClusterState): ProvisioningError {
  const places = state.liveInstances().map((hostnames) => `one on ${list(hostnames.sort(), 3)}`);
  const flags = state.outsiders().map(({ hostname }) => `--rejoin ${hostname}`);
  const message = `there are several clusters ${state.cluster.name}: ${places.join('; ')}`;
  const hint = `Decide which one to keep, and name the servers that are to give up their data and join it, such as ${flags.join(' ')}.`;
  return new ProvisioningError('cluster_split', message, { hint });
}
