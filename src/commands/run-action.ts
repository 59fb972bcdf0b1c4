import { readFileSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import type { ClusterState } from '../clusters/cluster-state.js';
import { chooseLeader } from '../clusters/leader.js';
import { maintenanceUnit, workUnit } from '../engine/simple-units.js';
import type { Io } from '../engine/unit.js';
import { ProvisioningError, toProvisioningError } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import type { Outcome } from '../engine/graph/step.js';
import { readKept } from '../hosts/kept.js';
import { readInstall } from '../hosts/workspace.js';
import { PackageFile } from '../config/library/file.js';
import { backupScriptsOf, isLifecycle, type Kind } from '../config/library/package.js';
import { merge } from '../config/yaml/tree.js';
import { findAction, runAction, unknownAction } from '../packages/action.js';
import { checkPackages } from '../packages/check.js';
import { secretOutputsOf } from '../packages/outputs.js';
import { fetchFolderOf } from '../packages/packages.js';
import { askProviders, openContext } from '../planner/context.js';
import { installPlace } from '../remote/runner/place.js';
import { isInstalled } from '../remote/runner/record.js';
import type { Install } from '../config/settings/infra.js';
import { selectsAll } from '../config/settings/select.js';
import type { Call } from './call.js';
import type { Result } from './result.js';

/** Runs an action on a cluster's leader, or on the selected servers one after another. */
export async function run(call: Call, kind: Kind): Promise<Result> {
  const { flags, problems, selectors } = call;
  const [name = '', action = ''] = call.args;
  // What an action prints is often its point, so it is shown in a terminal too.
  const context = openContext(await call.start({ progress: 'lines' }), call.options);
  const { infra, packages } = context;
  if (isLifecycle(action)) throw refusal('usage', `${action}.sh is not an action: provisioning runs it when it is due`);
  const vars = call.assignments('var');
  const withVars = (member: Install): Install => ({
    ...member,
    entry: merge(member.entry, { vars }) as Install['entry'],
  });
  const members = call.entries(context, kind, [name]).map(withVars);
  const { hooks = {}, actions = {} } = members[0]?.package?.manifest ?? {};
  if (!Object.hasOwn(actions, action) && Object.values(hooks).includes(`${action}.sh`))
    throw refusal('usage', `${action}.sh is a hook: provisioning runs it when it is due`);
  if (
    !Object.hasOwn(actions, action) &&
    backupScriptsOf(members[0]?.package?.manifest).some(([, path]) => path === `${action}.sh`)
  )
    throw refusal('usage', `${action}.sh is for backups: "provisioning backup" runs it`);
  const isUnselected = !flags.all && selectsAll(selectors);
  // No server of a taskserv stands for the others, as a cluster's leader does.
  if (kind === 'taskserv' && isUnselected && members.length > 1)
    problems.add('usage', `${members.length} servers have ${name}: name some with --server, or pass --all`);
  const file = flags.file === undefined ? undefined : fileToSend(flags.file);
  const checked = [...(await checkPackages(packages, members, problems, { lenient: true })).values()];
  if (checked[0] && !checked.some((rendering) => findAction(rendering, action)))
    problems.include(unknownAction(checked[0], action));
  await askProviders(context, problems);

  let targets = members;
  if (kind === 'cluster' && isUnselected) {
    const leader = await context.driver.unlessOffline(() =>
      leaderOf(context.clusters.get(members[0]?.name ?? '') as ClusterState),
    );
    targets = leader ? [withVars(leader)] : members.slice(0, 1);
  }

  const runOn = async (member: Install, io: Io): Promise<Partial<Outcome>> => {
    const { server } = member;
    const record = (await readInstall(context, member))?.record;
    if (!record) throw new ProvisioningError('not_installed', `${name} is not installed on ${server.hostname}`);
    const rendering = await packages.render(member, packages.modeOf(member, record), { lenient: true });
    const script = findAction(rendering, action);
    if (!script) throw unknownAction(rendering, action);
    await readKept(context, server, installPlace(member), record);
    const fetchTo =
      flags.output === undefined
        ? fetchFolderOf(infra, member)
        : resolve(flags.output, targets.length > 1 ? server.hostname : '');
    const secret = secretOutputsOf(member);
    const isSecret = secret.length > 0 ? (key: string): boolean => secret.includes(key) : undefined;
    const { fetched } = await runAction(context, rendering, script, io, { file, fetchTo, isSecret, retries: 0 });
    if (fetched.length === 0) return {};
    return { reason: `brought back ${fetched.map((path) => resolve(fetchTo, path)).join(', ')}` };
  };
  const idOf = ({ server }: Install): string => `action/${name}.${action}/${server.hostname}`;
  const units = targets.map((member, index) => {
    const info = { kind: 'action', name: `${name}.${action}`, server: member.server.hostname };
    const links = { id: idOf(member), info, needs: targets.slice(Math.max(0, index - 1), index).map(idOf) };
    return member.server.maintenance
      ? maintenanceUnit(links)
      : workUnit({ ...links, intent: 'update' }, (io) => runOn(member, io));
  });
  return call.run(context, { units, locked: targets.map(({ server }) => server) });
}

async function leaderOf(state: ClusterState): Promise<Install> {
  await state.read();
  const isAnywhere = state.cluster.members.some(({ server }) => isInstalled(state.storedOn(server)?.record));
  if (!isAnywhere && state.unreached.size === 0)
    throw new ProvisioningError('not_installed', `the cluster ${state.cluster.name} is not installed`);
  const leader = await chooseLeader(state).catch((error: unknown) => {
    throw toProvisioningError(error).with({ hint: '--server HOST runs it there, healthy or not.' });
  });
  return leader.install;
}

function fileToSend(path: string): PackageFile {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw refusal('usage', `--file names ${path}, which is not a file`);
  const content = stats.size > 1024 * 1024 ? { file: path, size: stats.size } : readFileSync(path);
  return new PackageFile(basename(path), false, content);
}
