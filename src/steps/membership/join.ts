import { ProvisioningError } from '../../errors/error.js';
import type { StepContext } from '../../graph/step.js';
import { Queue } from '../../queue.js';
import { environmentName } from '../../render/variables.js';
import { randomId } from '../../runner/place.js';
import { isInstalled, type InstallRecord } from '../../runner/record.js';
import type { Install } from '../../settings/infra.js';
import { findAction, runAction } from '../action.js';
import type { ClusterView } from '../cluster-view.js';
import { awaitTurn } from '../gates.js';
import { perRun, type Run } from '../run.js';
import { founderOf, requireVirgin } from './bootstrap.js';
import { departuresOf } from './departures.js';
import { leaderCandidates, chooseLeader, isFirstRole, memberVariables, noLeader, onLeader } from './leader.js';

/** How a newcomer gets into its cluster. */
export interface Entrance {
  admission: string;
  cluster: string | undefined;
  bootstrap: boolean;
  /** PROVISIONING_BOOTSTRAP, or what admit.sh handed over. */
  variables: Record<string, string>;
}

/** A script never runs twice at the same time, so admit.sh takes its newcomers in turn. */
const admissionQueue = perRun(() => new Queue());

export async function awaitTurnToJoin(
  run: Run,
  context: StepContext,
  view: ClusterView,
  install: Install,
  hosted: ClusterView[],
): Promise<void> {
  const canEnter = (): boolean =>
    founderOf(run, view) === install || leaderCandidates(view, install.server.hostname).length > 0;
  const claim = view.rollout.admission(install.id, isFirstRole(view, install), canEnter, () =>
    noLeader(view, install.server.hostname),
  );
  context.progress('waiting for its turn');
  await context.hold([view.rollout.introduction()]);
  await awaitTurn(run, context, install.server, hosted, [claim], { judged: [view, ...hosted] });
}

/** Starts the cluster's roster, or has a leader admit the newcomer. `hasRun` says which attempt needs no more scripts. */
export async function enter(
  run: Run,
  context: StepContext,
  view: ClusterView,
  install: Install,
  hasRun: (admission: string) => boolean,
): Promise<Entrance> {
  const { hostname } = install.server;
  const record = view.storedOn(install.server)?.record;
  if (founderOf(run, view) === install) {
    await requireVirgin(run, view, install, context);
    const resumed = record?.bootstrap && !isInstalled(record) ? record : undefined;
    const admission = resumed?.admission ?? randomId();
    const cluster = resumed?.cluster ?? randomId() + randomId();
    await view.changeRoster(hostname, () => [view.entryFor(install, admission)], cluster);
    return { admission, cluster, bootstrap: true, variables: { PROVISIONING_BOOTSTRAP: '1' } };
  }
  const [due] = departuresOf(run, view).filter(({ kind }) => kind !== 'asked');
  if (due) {
    throw new ProvisioningError('eviction_due', `${due.entry.hostname} must be evicted first: ${due.reason}`, {
      hint: 'Run the command again, and confirm that.',
    });
  }
  const entry = view.entryFor(install, view.rosterEntry(hostname)?.admission ?? randomId());
  const { cluster } = view.roster();
  if (hasRun(entry.admission)) return { admission: entry.admission, cluster, bootstrap: false, variables: {} };

  const admit = async (): Promise<Map<string, string>> => {
    const leader = await chooseLeader(run, view, hostname);
    const script = findAction(leader, 'admit');
    // Listed first, so that a newcomer which dies halfway can still be evicted.
    await view.changeRoster(hostname, (members) => [
      ...members.filter((member) => member.hostname !== hostname),
      entry,
    ]);
    if (!script) return new Map();
    const declared = install.package?.manifest.outputs ?? {};
    const isSecret = (key: string): boolean => !Object.hasOwn(declared, key) || declared[key]?.secret === true;
    const watcher = onLeader(context, leader.install.server.hostname);
    return (await runAction(run, leader, script, watcher, { variables: memberVariables(entry), isSecret })).outputs;
  };
  const admitted = await admissionQueue(run, view).add(admit);
  const variables = Object.fromEntries([...admitted].map(([key, value]) => [environmentName('JOIN', key), value]));
  return { admission: entry.admission, cluster, bootstrap: false, variables };
}

export async function noteJoined(view: ClusterView, install: Install): Promise<void> {
  const { hostname } = install.server;
  await view.changeRoster(hostname, (members) =>
    members.map((member) => (member.hostname === hostname ? { ...member, joined: true } : member)),
  );
}

export function refuseRoleChange(install: Install, record: InstallRecord): void {
  if (record.role === install.role) return;
  const { hostname } = install.server;
  throw new ProvisioningError(
    'role_changed',
    `${hostname} joined ${install.name} as ${record.role}, and cannot become ${install.role}`,
    {
      position: install.locate(),
      hint: `"provisioning cluster uninstall ${install.name} --server ${hostname}" lets it join anew.`,
    },
  );
}
