// How a server that is no member yet gets into a cluster with a roster.
import pLimit from 'p-limit';
import type { Io } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { isStarting } from '../hosts/workspace.js';
import { findAction, runAction } from '../packages/action.js';
import type { Membership } from '../packages/install-unit.js';
import type { JoinDetails } from '../packages/install.js';
import { environmentName } from '../render/variables.js';
import { randomId } from '../remote/runner/place.js';
import type { RosterEntry } from '../remote/runner/record.js';
import type { Install } from '../config/settings/infra.js';
import { founderOf, isUnfinishedFounder, requireEmpty } from './bootstrap.js';
import type { ClusterState } from './cluster-state.js';
import { DEPARTURES, departuresOf, kindOf } from './departures.js';
import {
  awaitsLeader,
  chooseLeader,
  firstRoleEntries,
  leaderCandidates,
  memberVariables,
  noLeader,
  onLeader,
} from './leader.js';
import { requireOneCluster } from './moves.js';
import { startMilestone } from './prefetch.js';

export function membershipOf(state: ClusterState): Membership {
  // A script never runs twice at the same time, so admit.sh takes its newcomers in turn.
  const oneAdmission = pLimit(1);
  return {
    entryOf(install, record) {
      // Whatever an earlier look found, this unit has reached its server.
      state.unreached.delete(install.server);
      requireOneCluster(state, install.server);
      if (founderOf(state) === install) return 'founds';
      if (!state.isMember(install.server)) return 'joins';
      if (record && record.role !== install.role) throw roleChanged(install, record.role);
      return undefined;
    },

    admission(install) {
      const { hostname } = install.server;
      const firstRole = firstRoleEntries(state);
      // A plan cannot see what a server holds that it would start, and takes it for a leader.
      const mayLead = (): boolean => firstRole.some(({ server }) => isStarting(state.workspace, server));
      return {
        isFirstRole: firstRole.includes(install),
        isPossible: () => founderOf(state) === install || leaderCandidates(state, hostname).length > 0 || mayLead(),
        refusal: () => noLeader(state, hostname),
      };
    },

    async vet(install, io) {
      if (founderOf(state) === install) return requireEmpty(state, install, io);
      const due = departuresOf(state).find((departure) => kindOf(departure) !== 'asked');
      if (!due) return;
      const message = `${due.hostname} must be evicted first: ${DEPARTURES[due.why].text}`;
      throw new ProvisioningError('eviction_due', message, { hint: 'Run the command again, and confirm that.' });
    },

    async enter(install, io, hasRun) {
      if (founderOf(state) === install) {
        state.isStarting = true;
        io.reach(startMilestone(install.name));
        return found(state, install);
      }
      const admission = state.rosterEntry(install.server.hostname)?.admission ?? randomId();
      const joining = { admission, cluster: state.roster().cluster, bootstrap: false };
      if (hasRun(admission)) return { ...joining, variables: {} };
      const variables = await oneAdmission(() => admit(state, install, state.newEntry(install, admission), io));
      return { ...joining, variables };
    },

    async noteJoined({ server: { hostname } }) {
      state.isStarting = false;
      await state.assess();
      await state.changeRoster(hostname, (members) =>
        members.map((member) => (member.hostname === hostname ? { ...member, joined: true } : member)),
      );
    },
  };
}

/** Starts a roster with a new identity, or goes on with that of an unfinished bootstrap. */
async function found(state: ClusterState, install: Install): Promise<JoinDetails> {
  const { server } = install;
  const resumed = isUnfinishedFounder(state, server) ? state.storedOn(server)?.record : undefined;
  const admission = resumed?.admission ?? randomId();
  const cluster = resumed?.cluster ?? randomId() + randomId();
  await state.changeRoster(server.hostname, () => [state.newEntry(install, admission)], cluster);
  return { admission, cluster, bootstrap: true, variables: { PROVISIONING_BOOTSTRAP: '1' } };
}

/** Has a leader run admit.sh, and returns its outputs as JOIN_ variables. */
async function admit(
  state: ClusterState,
  install: Install,
  entry: RosterEntry,
  io: Io,
): Promise<Record<string, string>> {
  const { hostname } = entry;
  // Another package may have begun to change the only leader since this newcomer got its turn.
  while (awaitsLeader(state, hostname)) await io.hold([{ admits: () => !awaitsLeader(state, hostname) }]);
  const leader = await chooseLeader(state, hostname);
  // The roster lists the newcomer first, so that one which dies halfway can still be evicted.
  await state.changeRoster(hostname, (members) => [...members.filter((member) => member.hostname !== hostname), entry]);
  const script = findAction(leader, 'admit');
  if (!script) return {};
  const declared = install.package?.manifest.outputs ?? {};
  const isSecret = (key: string): boolean => !Object.hasOwn(declared, key) || declared[key]?.secret === true;
  const options = { variables: memberVariables(entry), isSecret };
  const { outputs } = await runAction(state.workspace, leader, script, onLeader(io, leader), options);
  return Object.fromEntries([...outputs].map(([key, value]) => [environmentName('JOIN', key), value]));
}

function roleChanged({ server: { hostname }, name, role, locate }: Install, recorded: string): ProvisioningError {
  return new ProvisioningError('role_changed', `${hostname} joined ${name} as ${recorded}, and cannot become ${role}`, {
    position: locate(),
    hint: `"provisioning cluster uninstall ${name} --server ${hostname}" lets it join anew.`,
  });
}
