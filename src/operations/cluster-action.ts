import { readFileSync, statSync } from 'node:fs';
import { basename, resolve } from 'node:path';
import { ProvisioningError, toProvisioningError } from '../errors/error.js';
import { refusal, type Problems } from '../errors/problems.js';
import type { Step, StepContext } from '../graph/step.js';
import { PackageFile } from '../library/file.js';
import { merge } from '../load/tree.js';
import type { Rendering } from '../render/renderer.js';
import { installPlace } from '../runner/place.js';
import { isInstalled } from '../runner/record.js';
import type { Install } from '../settings/infra.js';
import { findAction, isLifecycle, runAction, unknownAction } from '../steps/action.js';
import { viewOf } from '../steps/cluster-view.js';
import { fetchFolderOf } from '../steps/install-change.js';
import { readKept } from '../steps/kept.js';
import { chooseLeader } from '../steps/membership/leader.js';
import { secretOutputsOf, storedOf } from '../steps/outputs.js';
import { modeOf, renderNow } from '../steps/rendering.js';
import type { Run } from '../steps/run.js';
import { IN_MAINTENANCE } from '../steps/trivial.js';
import { selectMembers } from './cluster-status.js';
import { observeProviders } from './converge.js';
import { execute, type Report } from './execute.js';
import { checkOffline } from './preflight.js';
import { selectsAll, type Selectors } from './select.js';

export interface ActionRequest {
  cluster: string;
  action: string;
  selectors: Selectors;
  all?: boolean;
  file?: string;
  /** `NAME=VALUE`, over the settings' variables. */
  vars: string[];
  output?: string;
}

/** Runs ACTION.sh on a leader, or on the selected members one after another. */
export async function runClusterAction(run: Run, request: ActionRequest, problems: Problems): Promise<Report> {
  const { cluster: name, action, selectors } = request;
  if (isLifecycle(action)) throw refusal('usage', `${action}.sh is not an action: provisioning runs it when it is due`);
  const members = problems.attempt(() => selectMembers(run, [name], selectors)) ?? [];
  for (const member of members) overrideVariables(member, request.vars);
  const file = request.file === undefined ? undefined : fileToSend(request.file);
  const checked = await checkOffline(
    { ...run, phase: 'check' },
    { servers: [], installs: members, thorough: true },
    problems,
  );
  const [first] = checked.values();
  if (first && ![...checked.values()].some((rendering) => findAction(rendering, action)))
    problems.include(unknownAction(first, action));
  await observeProviders(run, problems, []);

  const perform = async (rendering: Rendering, context: StepContext): Promise<string | undefined> => {
    const { install } = rendering;
    const script = findAction(rendering, action);
    if (!script) throw unknownAction(rendering, action);
    const record = (await storedOf(run, install))?.record;
    if (record) await readKept(run, install.server, installPlace(install), record);
    const several = members.length > 1 && (request.all === true || !selectsAll(selectors));
    const fetchTo =
      request.output === undefined
        ? fetchFolderOf(run.infra, install)
        : resolve(request.output, several ? install.server.hostname : '');
    const secret = secretOutputsOf(install);
    const isSecret = secret.length > 0 ? (key: string): boolean => secret.includes(key) : undefined;
    const { fetched } = await runAction(run, rendering, script, context, { file, fetchTo, isSecret, retries: 0 });
    return fetched.length > 0 ? `brought back ${fetched.map((path) => resolve(fetchTo, path)).join(', ')}` : undefined;
  };
  const targets = request.all || !selectsAll(selectors) ? members : await leaderOf(run, members);
  const steps = targets.map((install, index): Step => {
    const { server } = install;
    const idOf = (target: Install): string => `action/${name}.${action}/${target.server.hostname}`;
    return {
      id: idOf(install),
      info: { kind: 'action', name: `${name}.${action}`, server: server.hostname },
      needs: targets.slice(Math.max(0, index - 1), index).map(idOf),
      run: async (context) => {
        if (server.maintenance) return IN_MAINTENANCE;
        if (run.phase === 'check') return { action: 'update', status: 'planned' };
        context.intend('update');
        const record = (await storedOf(run, install))?.record;
        if (!record) throw new ProvisioningError('not_installed', `${name} is not installed on ${server.hostname}`);
        const rendering = await renderNow(run, install, modeOf(run, install, record), { lenient: true });
        return { action: 'update', status: 'changed', reason: await perform(rendering, context) };
      },
    };
  });
  return {
    phase: run.phase,
    steps: await execute(
      run,
      steps,
      undefined,
      targets.map(({ server }) => server),
    ),
  };
}

async function leaderOf(run: Run, members: Install[]): Promise<Install[]> {
  const cluster = run.infra.clusters.get(members[0]?.name ?? '');
  if (!cluster || run.phase === 'check') return members.slice(0, 1);
  const view = viewOf(run, cluster);
  await view.look();
  if (!members.some(({ server }) => isInstalled(view.storedOn(server)?.record)) && view.unreached.size === 0) {
    throw new ProvisioningError('not_installed', `the cluster ${cluster.name} is not installed`);
  }
  const leader = await chooseLeader(run, view).catch((error: unknown) => {
    throw toProvisioningError(error).with({ hint: '--server HOST runs it there, healthy or not.' });
  });
  return [leader.install];
}

function overrideVariables(install: Install, assignments: string[]): void {
  const vars: Record<string, unknown> = {};
  for (const assignment of assignments) {
    const [, name, value] = /^([A-Za-z_][\w-]*)=(.*)$/s.exec(assignment) ?? [];
    if (name === undefined || name === '__proto__') throw refusal('usage', `--var takes NAME=VALUE`);
    vars[name] = value;
  }
  install.entry = merge(install.entry, { vars }) as Install['entry'];
}

function fileToSend(path: string): PackageFile {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats?.isFile()) throw refusal('usage', `--file names ${path}, which is not a file`);
  const content = stats.size > 1024 * 1024 ? { file: path, size: stats.size } : readFileSync(path);
  return new PackageFile(basename(path), false, content);
}
