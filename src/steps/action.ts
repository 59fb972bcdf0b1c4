import { ProvisioningError } from '../errors/error.js';
import { suggest } from '../errors/suggest.js';
import { perform, type Watcher } from '../hosts/perform.js';
import { reboot } from '../hosts/reboot.js';
import type { Task } from '../hosts/task.js';
import type { PackageFile } from '../library/file.js';
import { exportsOf, filesToSend } from '../render/environment.js';
import { actionScripts } from '../render/halves.js';
import type { Rendering } from '../render/renderer.js';
import { fetchFiles } from '../runner/download.js';
import { parseOutputs } from '../runner/outputs.js';
import { newJobPlace, pathIn } from '../runner/place.js';
import type { Script } from '../runner/record.js';
import { discardJob, newJournal } from './job.js';
import { scriptLimitsOf } from './rendering.js';
import type { Run } from './run.js';

export interface ActionOptions {
  variables?: Record<string, string>;
  /** Goes along, and is named by $PROVISIONING_FILE. */
  file?: PackageFile;
  /** Where $PROVISIONING_FETCH is copied to. */
  fetchTo?: string;
  /** Says which outputs are secret. The log is then held back until they are known. */
  isSecret?: (key: string) => boolean;
  retries?: number;
}

/** The server's own script takes the place of the library's. */
export function findAction({ folders }: Rendering, action: string): Script | undefined {
  const scripts = actionScripts(folders, action);
  return scripts.find(({ source }) => source === 'server') ?? scripts[0];
}

export function unknownAction({ folders, install }: Rendering, action: string): ProvisioningError {
  const names = folders.flatMap(({ files }) => files.flatMap(({ path }) => /^([\w.-]+)\.sh$/.exec(path)?.[1] ?? []));
  const hint =
    suggest(
      action,
      names.filter((name) => !isLifecycle(name)),
    ) ?? 'An action is a script ACTION.sh beside install.sh.';
  return new ProvisioningError('unknown_action', `${install.packageName} has no action "${action}"`, { hint });
}

export const isLifecycle = (action: string): boolean => /^(install(-.*)?|uninstall|admit|evict|probe)$/.test(action);

/** Runs one of a package's scripts from a folder of its own, which leaves no record. */
export async function runAction(
  run: Run,
  rendering: Rendering,
  script: Script,
  watcher: Watcher,
  options: ActionOptions = {},
): Promise<{ outputs: Map<string, string>; fetched: string[] }> {
  const { install } = rendering;
  const { variables = {}, file, fetchTo, isSecret } = options;
  const [place, folder] = [newJobPlace(run.hosts.runId), 'files.0'];
  const host = run.hosts.of(install.server);
  let fetched: string[] = [];
  const task: Task = {
    place,
    journal: newJournal(),
    home: { place, folder },
    files: [...filesToSend(rendering, undefined), ...(file ? [{ path: `sent/${file.path}`, file }] : [])],
    exports:
      exportsOf(variables) + (file ? `export PROVISIONING_FILE=${pathIn(place, folder, 'sent', file.path)}` : ''),
    scripts: [script],
    ...scriptLimitsOf(run, install),
    ...(options.retries !== undefined && { retries: options.retries }),
    locked: true,
    maskOutputs:
      isSecret &&
      ((text) =>
        run.values.markSecret(
          [...parseOutputs(text).written].flatMap(([key, values]) => (isSecret(key) ? values : [])),
        )),
    alwaysPauses: fetchTo !== undefined,
    afterScripts: async (session, stored) => {
      requireWellFormed(stored.outputs, script);
      if (fetchTo !== undefined) fetched = await fetchFiles(session.channel, place, fetchTo);
      return {};
    },
  };
  try {
    const stored = await perform(task, { host, watcher, reboot: (boot) => reboot(run.fleet, host, boot, watcher) });
    return { outputs: parseOutputs(stored.outputs).values, fetched };
  } finally {
    await discardJob(run, install.server, place);
  }
}

export function requireWellFormed(outputs: string, script: Script | undefined): void {
  const { mistake } = parseOutputs(outputs);
  if (mistake === undefined) return;
  throw new ProvisioningError('invalid_output', `${script?.name} wrote a malformed $PROVISIONING_OUTPUT: ${mistake}`, {
    hint: 'Write key=value, or for several lines: key<<END, the lines, then END.',
  });
}
