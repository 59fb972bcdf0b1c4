import type { Manifest } from '../../schemas/source/package.js';
import { ProvisioningError } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import type { Problems } from '../base/errors/problems.js';
import { backupScriptsOf, isLifecycle } from '../config/library/package.js';
import { childOf, positionOf } from '../config/yaml/tree.js';
import { runTaskWithDrain } from '../hosts/drain.js';
import { newRecord } from '../hosts/job.js';
import type { Watcher } from '../hosts/perform.js';
import type { Workspace } from '../hosts/workspace.js';
import type { Task } from '../hosts/task.js';
import type { PackageFile } from '../config/library/file.js';
import { exportsOf, filesToSend, uploadsToSend } from '../render/environment.js';
import { findScript } from '../render/folders.js';
import type { RenderedInstall } from '../render/renderer.js';
import { fetchFiles } from '../remote/runner/download.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { newJobPlace, pathIn } from '../remote/runner/place.js';
import type { JobRecord, Script } from '../remote/runner/record.js';
import { requireWellFormed } from './outputs.js';
import { scriptLimitsOf } from './packages.js';

export interface ActionOptions {
  variables?: Record<string, string>;
  /** Goes along, and is named by $PROVISIONING_FILE. */
  file?: PackageFile;
  /** Where $PROVISIONING_FETCH is copied to. */
  fetchTo?: string;
  /** Says which outputs are secret. The log is then held back until they are known. */
  isSecret?: (key: string) => boolean;
  retries?: number;
  /** False for a script that only reads, and needs no lock. */
  locked?: boolean;
  /** Leaves this record in this place, with the log. */
  keeps?: { place: string; record: JobRecord };
}

export function findAction({ folders, install }: RenderedInstall, action: string): Script | undefined {
  const declared = childOf(install.package?.manifest.actions, action) as { script: string } | undefined;
  return findScript(folders, declared?.script ?? `${action}.sh`);
}

export function unknownAction({ folders, install }: RenderedInstall, action: string): ProvisioningError {
  const known = actionsAmong(
    folders.flatMap(({ files }) => files),
    install.package?.manifest,
  );
  const hint = suggest(action, known) ?? 'Declare it under `actions` in package.yaml.';
  return new ProvisioningError('unknown_action', `${install.packageName} has no action "${action}"`, { hint });
}

/** The declared ones, and each other ACTION.sh beside install.sh. */
export function actionsAmong(files: { path: string }[], manifest: Manifest = {}): string[] {
  const { actions = {}, hooks = {} } = manifest;
  const named = [
    ...Object.values(hooks),
    ...backupScriptsOf(manifest).map(([, path]) => path),
    ...Object.values(actions).map(({ script }) => script),
  ];
  const scripts = files
    .filter(({ path }) => !named.includes(path))
    .flatMap(({ path }) => /^([\w.-]+)\.sh$/.exec(path)?.[1] ?? []);
  return [...new Set([...Object.keys(actions), ...scripts])].filter((name) => !isLifecycle(name));
}

/** Notes the hooks and actions whose script is not there. A server's own folder need not have them. */
export function checkNamedScripts({ install, folders }: RenderedInstall, problems: Problems): void {
  const { hooks = {}, actions = {}, backup } = install.package?.manifest ?? {};
  if (!folders.some(({ source }) => source === 'library')) return;
  const named = [
    ...Object.entries(hooks).map(([key, path]) => ({ path, position: positionOf(hooks, key) })),
    ...backupScriptsOf(install.package?.manifest).map(([key, path]) => ({ path, position: positionOf(backup, key) })),
    ...Object.values(actions).map((action) => ({ path: action.script, position: positionOf(action, 'script') })),
  ];
  for (const { path, position } of named) {
    if (path === undefined || findScript(folders, path)) continue;
    problems.add('invalid_package', `the profile ${install.profile} of ${install.packageName} has no ${path}`, {
      position,
      hint: suggest(
        path,
        folders.flatMap(({ files }) => files.map((file) => file.path)),
      ),
    });
  }
}

/** Runs one of a package's scripts from a folder of its own, which is removed afterwards. */
export async function runAction(
  workspace: Workspace,
  rendering: RenderedInstall,
  script: Script,
  watcher: Watcher,
  options: ActionOptions = {},
): Promise<{ outputs: Map<string, string>; fetched: string[] }> {
  const { install } = rendering;
  const { variables = {}, file, fetchTo, isSecret, locked = true, keeps } = options;
  const { server } = install;
  const host = workspace.hosts.of(server);
  const place = keeps?.place ?? newJobPlace(locked ? workspace.hosts.runId : undefined);
  const initial = keeps?.record ?? newRecord();
  const folder = `files.${initial.attempt}`;
  let fetched: string[] = [];
  const maskOutputs = (text: string): void => {
    for (const [key, values] of parseOutputs(text).written) if (isSecret?.(key)) workspace.values.markSecret(values);
  };
  const task: Task = {
    place,
    initial,
    replaces: host.record(place)?.attempt,
    home: { place, folder },
    files: [...filesToSend(rendering, undefined), ...(file ? [{ path: `sent/${file.path}`, file }] : [])],
    uploads: uploadsToSend(rendering),
    exports:
      exportsOf(variables) + (file ? `export PROVISIONING_FILE=${pathIn(place, folder, 'sent', file.path)}` : ''),
    scripts: [script],
    ...scriptLimitsOf(workspace, install),
    ...(options.retries !== undefined && { retries: options.retries }),
    locked,
    maskOutputs: isSecret ? maskOutputs : undefined,
    alwaysPauses: fetchTo !== undefined,
    afterScripts: async (session, stored) => {
      requireWellFormed(stored.outputs, script);
      if (fetchTo !== undefined) fetched = await fetchFiles(session.channel, place, fetchTo);
      return {};
    },
  };
  try {
    const stored = await runTaskWithDrain(workspace, server, task, watcher);
    return { outputs: parseOutputs(stored.outputs).values, fetched };
  } finally {
    // The uploads stay in a kept place, so that the install which follows need not send them again.
    const sent =
      rendering.uploads.size > 0 ? ['env', 'library', 'server'].map((name) => `${folder}/${name}`) : [folder];
    await host.removeFiles(place, keeps && sent);
  }
}
