import { ProvisioningError } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { newRecord, runJob } from '../hosts/job.js';
import type { Watcher } from '../hosts/perform.js';
import type { Workspace } from '../hosts/workspace.js';
import type { Task } from '../hosts/task.js';
import type { PackageFile } from '../config/library/file.js';
import { exportsOf, filesToSend } from '../render/environment.js';
import { actionScripts } from '../render/folders.js';
import type { RenderedInstall } from '../render/renderer.js';
import { fetchFiles } from '../remote/runner/download.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { newJobPlace, pathIn } from '../remote/runner/place.js';
import type { Script } from '../remote/runner/record.js';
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
}

/** The server's own script takes the place of the library's. */
export function findAction({ folders }: RenderedInstall, action: string): Script | undefined {
  const scripts = actionScripts(folders, action);
  return scripts.find(({ source }) => source === 'server') ?? scripts[0];
}

export function unknownAction({ folders, install }: RenderedInstall, action: string): ProvisioningError {
  const known = actionsAmong(folders.flatMap(({ files }) => files));
  const hint = suggest(action, known) ?? 'An action is a script ACTION.sh beside install.sh.';
  return new ProvisioningError('unknown_action', `${install.packageName} has no action "${action}"`, { hint });
}

export function actionsAmong(files: { path: string }[]): string[] {
  const scripts = files.flatMap(({ path }) => /^([\w.-]+)\.sh$/.exec(path)?.[1] ?? []);
  return [...new Set(scripts)].filter((name) => !isLifecycle(name));
}

export const isLifecycle = (action: string): boolean => /^(install(-.*)?|uninstall|admit|evict|probe)$/.test(action);

/** Runs one of a package's scripts from a folder of its own, which leaves no record. */
export async function runAction(
  workspace: Workspace,
  rendering: RenderedInstall,
  script: Script,
  watcher: Watcher,
  options: ActionOptions = {},
): Promise<{ outputs: Map<string, string>; fetched: string[] }> {
  const { install } = rendering;
  const { variables = {}, file, fetchTo, isSecret, locked = true } = options;
  const place = newJobPlace(locked ? workspace.hosts.runId : undefined);
  const folder = 'files.0';
  let fetched: string[] = [];
  const maskOutputs = (text: string): void => {
    for (const [key, values] of parseOutputs(text).written) if (isSecret?.(key)) workspace.values.markSecret(values);
  };
  const task: Task = {
    place,
    initial: newRecord(),
    home: { place, folder },
    files: [...filesToSend(rendering, undefined), ...(file ? [{ path: `sent/${file.path}`, file }] : [])],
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
  const stored = await runJob(workspace, install.server, task, watcher);
  return { outputs: parseOutputs(stored.outputs).values, fetched };
}
