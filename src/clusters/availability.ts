import { checkHealth, warnOfTrouble } from '../hosts/health.js';
import type { InstallRecord } from '../remote/runner/record.js';
import { serverStepId, type Server } from '../config/settings/infra.js';
import type { ClusterState } from './cluster-state.js';

export interface MemberFacts {
  /** Undefined for a cluster that has no roster. */
  isInRoster: boolean | undefined;
  inMaintenance: boolean;
  isReached: boolean;
  /** True if the package has health checks, and the server was not made just now. */
  shouldBeHealthy: boolean;
  isMember: boolean;
  state: InstallRecord['state'] | undefined;
  isDrained?: boolean;
  /** True for one that is marked absent. */
  isLeaving?: boolean;
}

/** Why a server is unavailable to its cluster, as far as its records tell. Undefined if they give no reason. */
export function whyUnavailable(facts: MemberFacts): string | undefined {
  const { isInRoster, state } = facts;
  if (isInRoster === false) return undefined;
  // A cluster with a roster depends on a member until that is evicted. Any other does without it already.
  if (facts.isLeaving && !isInRoster) return undefined;
  if (facts.inMaintenance) return 'is in maintenance';
  // Without health checks or a roster, nothing says that the cluster depends on a server.
  if (!facts.isReached) return isInRoster || facts.shouldBeHealthy ? 'cannot be reached' : undefined;
  if (!facts.isMember && !isInRoster) return undefined;
  if (!facts.isMember) return state ? 'has not finished joining' : 'is gone';
  if (state !== 'done') return 'has an unfinished change';
  return facts.isDrained ? 'is drained' : undefined;
}

/** Checks each member that is not changing just now, and notes in the cluster's budget which are unavailable. */
export async function noteUnavailable(state: ClusterState): Promise<void> {
  const { workspace, budget, cluster } = state;
  const { upstream } = workspace.driver;
  const leaving = new Set(state.entries.filter(({ absent }) => absent).map(({ server }) => server));
  const check = async (server: Server): Promise<string | undefined> => {
    // A plan cannot know whether its changes repair a server, and must not refuse what may be a repair.
    if (upstream.hasPending(server.hostname)) {
      const why = budget.down.get(server.hostname);
      const isServerChanged = upstream.pending(serverStepId(server.hostname)) !== undefined;
      if (why && !isServerChanged)
        warnOfTrouble(workspace, `in the cluster ${cluster.name}, ${server.hostname} ${why}`);
      return undefined;
    }
    const record = state.storedOn(server)?.record;
    const isNew = ['create', 'replace'].includes(upstream.decided(serverStepId(server.hostname))?.action ?? '');
    const facts = {
      isInRoster: state.hasRoster ? state.rosterEntry(server.hostname) !== undefined : undefined,
      inMaintenance: server.maintenance,
      isReached: !state.unreached.has(server),
      shouldBeHealthy: Boolean(cluster.package?.manifest.health?.length) && !isNew,
      isMember: state.isMember(server),
      state: record?.state,
      isDrained: Boolean(record?.drained),
      isLeaving: leaving.has(server),
    };
    const why = whyUnavailable(facts);
    if (why !== undefined || !record || !facts.isMember || facts.isInRoster === false) return why;
    if (facts.isLeaving && !facts.isInRoster) return undefined;
    const failure = await checkHealth(workspace, server, state.place, record);
    return failure ? 'is unhealthy' : undefined;
  };
  const note = async (server: Server): Promise<void> => {
    const why = await check(server);
    if (why === undefined) budget.markUp(server.hostname);
    else budget.markDown(server.hostname, why);
  };
  const steady = state.servers().filter(({ hostname }) => !budget.isChanging(hostname));
  await Promise.all(steady.map(note));
  if (!state.hasRoster) return;
  for (const entry of state.roster().members) if (!state.serverOf(entry)) budget.markDown(entry.hostname, 'is gone');
}
