// Who starts a cluster, and whether that is safe.
import type { Io } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { ScriptFailure } from '../hosts/task.js';
import { isBlank, isStarting } from '../hosts/workspace.js';
import { findAction, runAction } from '../packages/action.js';
import { isInstalled } from '../remote/runner/record.js';
import type { Install, Server } from '../config/settings/infra.js';
import type { ClusterState } from './cluster-state.js';
import { hostnamesOf } from '../base/text/words.js';

/** Who is to start the cluster, by what has been seen. Undefined once it has started. */
export function founderOf(state: ClusterState): Install | undefined {
  const forced = forcedFounder(state);
  if (forced || hasStarted(state)) return forced;
  return unfinishedFounder(state) ?? state.cluster.members[0];
}

/** The member that --bootstrap names, unless it has started its cluster already. */
export function forcedFounder(state: ClusterState): Install | undefined {
  const { cluster, packages, options, workspace } = state;
  const named = cluster.members.find(({ server }) => server.hostname === options.bootstrap);
  if (!named || !packages.named.has(named)) return undefined;
  // Its records go with the server, so one that is about to be replaced counts as no member.
  const isReplaced = options.replacing?.includes(named.server) && !workspace.driver.upstream.decided(named.id);
  return isReplaced || packages.isForced(named) || !state.isMember(named.server) ? named : undefined;
}

export function isUnfinishedFounder(state: ClusterState, server: Server): boolean {
  const record = state.storedOn(server)?.record;
  return record?.bootstrap === true && !isInstalled(record);
}

const unfinishedFounder = (state: ClusterState): Install | undefined =>
  state.cluster.members.find(({ server }) => isUnfinishedFounder(state, server));

const hasStarted = (state: ClusterState): boolean =>
  state.roster().members.some((entry) => entry.joined) || state.servers().some((server) => state.isMember(server));

/**
 * Refuses a bootstrap unless every server that could hold the cluster is known to hold none of it. That goes for an
 * unfinished one too, since the cluster may have been started elsewhere meanwhile. Only its own server may hold some.
 */
export async function requireEmpty(state: ClusterState, founder: Install, io: Io): Promise<void> {
  if (forcedFounder(state) === founder) return;
  const { workspace, cluster } = state;
  const { fleet, hosts, infra, driver } = workspace;
  const refusal = (reason: string): ProvisioningError =>
    new ProvisioningError('bootstrap_refused', `not starting a new cluster ${cluster.name}: ${reason}`, {
      hint: `A second start could split it or lose its data. If you are sure, pass --bootstrap ${founder.server.hostname}.`,
    });
  for (const account of infra.accounts.values()) {
    const failure = fleet.failureOf({ account });
    if (failure) throw refusal(`the account ${account.name} could not be asked: ${failure.message}`);
  }

  const mustAnswer = new Set([...state.entries.map(({ server }) => server), ...fleet.orphans()]);
  const isExempt = (server: Server): boolean => {
    if (server === founder.server && isUnfinishedFounder(state, server)) return true;
    // A plan cannot ask a server that it would make or start.
    if (driver.upstream.hasPending(server.hostname) && (isBlank(workspace, server) || isStarting(workspace, server)))
      return true;
    return server.absent && fleet.isMissing(server);
  };
  const whySilent = async (server: Server): Promise<string | undefined> => {
    if (fleet.isMissing(server)) return 'does not exist';
    if (server.maintenance) return 'is in maintenance';
    const failure = await hosts.of(server).reach({ lock: io.access.lock && mustAnswer.has(server) });
    return failure && `cannot be reached (${failure.message})`;
  };
  const inspect = async (server: Server): Promise<void> => {
    const silence = await whySilent(server);
    if (silence && mustAnswer.has(server)) throw refusal(`${server.hostname} ${silence}`);
    if (!silence && hosts.of(server).records?.has(state.place)) throw refusal(`${server.hostname} has a record of it`);
  };
  // A server that has only dropped the cluster from its list may hold it too.
  const suspects = [...new Set([...mustAnswer, ...fleet.servers()])].filter((server) => !isExempt(server));
  await Promise.all(suspects.map(inspect));

  const probed = suspects.filter((server) => mustAnswer.has(server));
  const results = await Promise.allSettled(probed.map((server) => findsData(state, founder, server, io)));
  const found = probed.filter((_, index) => results[index]?.status === 'fulfilled' && results[index].value);
  if (found.length > 0) throw refusal(`probe.sh found its data on ${hostnamesOf(found).join(', ')}`);
  for (const result of results) if (result.status === 'rejected') throw result.reason;
}

/** Runs probe.sh. A server that is no member any more gets the founder's. */
async function findsData(state: ClusterState, founder: Install, server: Server, io: Io): Promise<boolean> {
  const { cluster, packages } = state;
  const member = cluster.members.find((each) => each.server === server) ?? { ...founder, server };
  const rendering = await packages.render(member, packages.modeOf(member, undefined), { lenient: true });
  const script = findAction(rendering, 'probe');
  if (!script) return false;
  try {
    await runAction(packages.workspace, rendering, script, io, { retries: 0, locked: io.access.lock });
    return true;
  } catch (error) {
    // A status from 128 on means that the script was killed, which is no answer.
    if (error instanceof ScriptFailure && error.exitStatus !== undefined && error.exitStatus < 128) return false;
    throw error;
  }
}
