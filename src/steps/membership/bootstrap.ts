import { ProvisioningError } from '../../errors/error.js';
import type { Watcher } from '../../hosts/perform.js';
import { ScriptFailure } from '../../hosts/task.js';
import { isInstalled } from '../../runner/record.js';
import type { Install, Server } from '../../settings/infra.js';
import { findAction, runAction } from '../action.js';
import type { ClusterView } from '../cluster-view.js';
import { modeOf, renderNow } from '../rendering.js';
import type { Run } from '../run.js';

/** The member that `--bootstrap` names, unless that has been done already. */
export function forcedFounder(run: Run, view: ClusterView): Install | undefined {
  const named = view.cluster.members.find(({ server }) => server.hostname === run.options.bootstrap);
  if (!named || !run.named.has(named)) return undefined;
  const isReplaced = run.replacing?.server === named.server && !run.fresh.has(named.server);
  return isReplaced || !view.isMember(named.server) || run.options.force ? named : undefined;
}

const hasStarted = (view: ClusterView): boolean =>
  view.roster().members.some((entry) => entry.joined) || view.servers().some((server) => view.isMember(server));

/** Once `--bootstrap` has started the cluster elsewhere, an unfinished start counts for nothing. */
function unfinishedFounder(view: ClusterView): Install | undefined {
  if (hasStarted(view)) return undefined;
  return view.cluster.members.find(({ server }) => {
    const record = view.storedOn(server)?.record;
    return record?.bootstrap && !isInstalled(record);
  });
}

/** Who is to start the cluster, by what has been seen. Undefined once it has started. */
export function founderOf(run: Run, view: ClusterView): Install | undefined {
  return (
    forcedFounder(run, view) ?? unfinishedFounder(view) ?? (hasStarted(view) ? undefined : view.cluster.members[0])
  );
}

/**
 * Refuses a bootstrap unless every server that could hold the cluster is known to hold none of it. That goes for an
 * unfinished one too, since the cluster may have been started elsewhere meanwhile. Only its own server may hold some.
 */
export async function requireVirgin(run: Run, view: ClusterView, founder: Install, watcher: Watcher): Promise<void> {
  if (forcedFounder(run, view) === founder) return;
  const resumed = unfinishedFounder(view) === founder ? founder.server : undefined;
  const { fleet, hosts, infra } = run;
  const refuse = (reason: string): never => {
    throw new ProvisioningError('bootstrap_refused', `not starting a new cluster ${view.cluster.name}: ${reason}`, {
      hint: `A second start could split it or lose its data. If you are sure, pass --bootstrap ${founder.server.hostname}.`,
    });
  };
  for (const account of infra.accounts.values()) {
    const failure = fleet.failureOf({ account });
    if (failure) refuse(`the account ${account.name} could not be asked: ${failure.message}`);
  }
  const mustAnswer = new Set([...view.cluster.entries.map(({ server }) => server), ...fleet.orphans()]);
  const inspect = async (server: Server): Promise<void> => {
    if (server === resumed) return;
    const { hostname } = server;
    const isMissing = fleet.isMissing(server);
    if (isMissing && (server.absent || (run.phase === 'plan' && run.fresh.has(server)))) return;
    const failure =
      server.maintenance ||
      isMissing ||
      (await hosts.of(server).reach({ lock: run.phase === 'apply' && mustAnswer.has(server) }));
    if (failure && mustAnswer.has(server)) {
      refuse(
        `${hostname} ${failure !== true ? `cannot be reached (${failure.message})` : isMissing ? 'does not exist' : 'is in maintenance'}`,
      );
    }
    if (!failure && hosts.of(server).records?.has(view.place)) refuse(`${hostname} has a record of it`);
  };
  // A server that only dropped the cluster from its list may hold it too.
  await Promise.all([...new Set([...mustAnswer, ...infra.servers.values()])].map(inspect));
  if (run.phase !== 'apply') return;

  const probe = async (server: Server): Promise<string[]> => {
    // A server that is no member any more gets the founder's probe.
    const member = view.cluster.members.find((each) => each.server === server) ?? { ...founder, server };
    const rendering = await renderNow(run, member, modeOf(run, member, undefined), { lenient: true });
    const script = findAction(rendering, 'probe');
    if (!script) return [];
    try {
      await runAction(run, rendering, script, watcher, { retries: 0 });
      return [member.server.hostname];
    } catch (error) {
      if (error instanceof ScriptFailure && error.exitStatus !== undefined && error.exitStatus < 128) return [];
      throw error;
    }
  };
  const probed = await Promise.allSettled(
    [...mustAnswer].filter((server) => server !== resumed && !fleet.isMissing(server)).map(probe),
  );
  const found = probed.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
  if (found.length > 0) refuse(`probe.sh found its data on ${found.join(', ')}`);
  for (const result of probed) if (result.status === 'rejected') throw result.reason;
}
