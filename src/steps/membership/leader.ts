import { ProvisioningError } from '../../errors/error.js';
import type { StepContext } from '../../graph/step.js';
import type { Watcher } from '../../hosts/perform.js';
import type { Rendering } from '../../render/renderer.js';
import type { RosterEntry } from '../../runner/record.js';
import type { Install } from '../../settings/infra.js';
import { list } from '../../text/words.js';
import type { ClusterView } from '../cluster-view.js';
import { checkHealth } from '../health.js';
import { modeOf, renderNow } from '../rendering.js';
import type { Run } from '../run.js';

/** Also those marked absent, which can still lead while no other can. */
function firstRoleEntries({ cluster }: ClusterView): Install[] {
  const role = cluster.roles[0] ?? cluster.entries[0]?.role;
  return cluster.entries.filter((entry) => entry.role === role).sort((a, b) => Number(a.absent) - Number(b.absent));
}

export const isFirstRole = (view: ClusterView, install: Install): boolean => firstRoleEntries(view).includes(install);

/** Installed members of the first role that were available when last looked at. */
export function leaderCandidates(view: ClusterView, except?: string): Install[] {
  const { rollout } = view;
  return firstRoleEntries(view).filter(
    ({ server }) =>
      server.hostname !== except &&
      view.isMember(server) &&
      !rollout.down.has(server.hostname) &&
      !rollout.isChanging(server.hostname),
  );
}

/** The first of the candidates that is healthy right now, rendered for running a script on it. */
export async function chooseLeader(run: Run, view: ClusterView, except?: string): Promise<Rendering> {
  const available = leaderCandidates(view, except);
  const isHealthy = async ({ server }: Install, wait: boolean): Promise<boolean> => {
    const record = view.storedOn(server)?.record;
    return record !== undefined && !(await checkHealth(run, server, view.place, record, { wait }));
  };
  // A member that was healthy a moment ago may only be busy, so the last one gets its checks' whole timeout.
  for (const install of available) {
    if (await isHealthy(install, install === available.at(-1) && view.isSeized)) {
      return renderNow(run, install, modeOf(run, install, view.storedOn(install.server)?.record), { lenient: true });
    }
    view.rollout.down.set(install.server.hostname, 'is unhealthy');
  }
  throw noLeader(view, except);
}

export function noLeader(view: ClusterView, except?: string): ProvisioningError {
  const { name } = view.cluster;
  const others = firstRoleEntries(view).filter(({ server }) => server.hostname !== except);
  const states = others.map(({ server }) => {
    const unreached = view.unreached.has(server) ? 'cannot be reached' : 'is not a member yet';
    return `${server.hostname} ${view.rollout.down.get(server.hostname) ?? unreached}`;
  });
  const isNew = view.roster().members.length === 0 && view.unreached.size === 0;
  return new ProvisioningError(
    'no_leader',
    `the cluster ${name} has no healthy leader${states.length > 0 ? `: ${list(states, 3)}` : ''}`,
    {
      hint: isNew
        ? `Install it on ${others[0]?.server.hostname ?? 'its first member'} too, which starts it.`
        : 'Bring a member back. Failing that, --skip-evict removes a member without one, and --bootstrap HOST starts a new cluster.',
    },
  );
}

export const memberVariables = ({ hostname, privateIp, role }: RosterEntry): Record<string, string> => ({
  PROVISIONING_MEMBER_HOSTNAME: hostname,
  PROVISIONING_MEMBER_PRIVATE_IP: privateIp,
  PROVISIONING_MEMBER_ROLE: role,
});

export const onLeader = (context: StepContext, hostname: string): Watcher => ({
  signal: context.signal,
  output: (bytes) => context.output(bytes),
  progress: (message) => context.progress(`${message} on ${hostname}`),
});
