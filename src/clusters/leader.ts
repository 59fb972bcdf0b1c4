// A leader is a healthy member of the first role. It runs admit.sh, evict.sh and actions.
import { ProvisioningError } from '../base/errors/error.js';
import { checkHealth } from '../hosts/health.js';
import type { Watcher } from '../hosts/perform.js';
import type { RenderedInstall } from '../render/renderer.js';
import type { RosterEntry } from '../remote/runner/record.js';
import type { Install } from '../config/settings/infra.js';
import { list } from '../base/text/words.js';
import type { ClusterState } from './cluster-state.js';

/** Those that are marked absent come last, and lead only while no other can. */
export function firstRoleEntries({ cluster, entries }: ClusterState): Install[] {
  const role = cluster.roles[0] ?? entries[0]?.role;
  return entries.filter((entry) => entry.role === role).sort((a, b) => Number(a.absent) - Number(b.absent));
}

/** The members of the first role that were available when they were last checked. */
export function leaderCandidates(state: ClusterState, except?: string): Install[] {
  const { budget } = state;
  return firstRoleEntries(state).filter(({ server }) => {
    const { hostname } = server;
    return hostname !== except && state.isMember(server) && !budget.down.has(hostname) && !budget.isChanging(hostname);
  });
}

/** True while no member can lead, but one may once its change has ended. */
export function awaitsLeader(state: ClusterState, except: string): boolean {
  const isChanging = ({ server }: Install): boolean =>
    server.hostname !== except && state.budget.isChanging(server.hostname);
  return leaderCandidates(state, except).length === 0 && firstRoleEntries(state).some(isChanging);
}

export function requireLeader(state: ClusterState, except: string): void {
  if (leaderCandidates(state, except).length === 0) throw noLeader(state, except);
}

/** The first of the candidates that is healthy right now, rendered for running a script on it. */
export async function chooseLeader(state: ClusterState, except?: string): Promise<RenderedInstall> {
  const { workspace, packages } = state;
  const candidates = leaderCandidates(state, except);
  for (const install of candidates) {
    const { server } = install;
    const record = state.storedOn(server)?.record;
    // A member that was healthy a moment ago may only be busy, so the last one gets its checks' whole timeout.
    const wait = install === candidates.at(-1) && state.isAssessed;
    if (record && !(await checkHealth(workspace, server, state.place, record, { wait }))) {
      return packages.render(install, packages.modeOf(install, record), { lenient: true });
    }
    state.budget.markDown(server.hostname, 'is unhealthy');
  }
  throw noLeader(state, except);
}

export function noLeader(state: ClusterState, except?: string): ProvisioningError {
  const others = firstRoleEntries(state).filter(({ server }) => server.hostname !== except);
  const reasons = others.map(({ server }) => {
    const otherwise = state.unreached.has(server) ? 'cannot be reached' : 'is not a member yet';
    return `${server.hostname} ${state.budget.down.get(server.hostname) ?? otherwise}`;
  });
  const isNew = state.roster().members.length === 0 && state.unreached.size === 0;
  const hint = isNew
    ? `Install it on ${others[0]?.server.hostname ?? 'its first member'} too, which starts it.`
    : 'Bring a member back. Failing that, --skip-evict removes a member without one, and --bootstrap HOST starts a new cluster.';
  const details = reasons.length > 0 ? `: ${list(reasons, 3)}` : '';
  return new ProvisioningError('no_leader', `the cluster ${state.cluster.name} has no healthy leader${details}`, {
    hint,
  });
}

export const memberVariables = ({ hostname, privateIp, role }: RosterEntry): Record<string, string> => ({
  PROVISIONING_MEMBER_HOSTNAME: hostname,
  PROVISIONING_MEMBER_PRIVATE_IP: privateIp,
  PROVISIONING_MEMBER_ROLE: role,
});

/** Shows a script on the leader as part of another server's step. */
export const onLeader = (watcher: Watcher, { install }: RenderedInstall): Watcher => ({
  signal: watcher.signal,
  output: (bytes) => watcher.output(bytes),
  progress: (message) => watcher.progress(`${message} on ${install.server.hostname}`),
});
