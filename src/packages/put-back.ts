// Runs an earlier install again, from the folder that its server has kept.
import { ProvisioningError } from '../base/errors/error.js';
import type { Install } from '../config/settings/infra.js';
import { runTaskWithDrain } from '../hosts/drain.js';
import { newRecord } from '../hosts/job.js';
import { readKept } from '../hosts/kept.js';
import type { Watcher } from '../hosts/perform.js';
import type { Task } from '../hosts/task.js';
import type { Workspace } from '../hosts/workspace.js';
import { installPlace } from '../remote/runner/place.js';
import {
  finishedVersionOf,
  isRanKey,
  type EarlierInstall,
  type InstallRecord,
  type Script,
  type Stored,
} from '../remote/runner/record.js';
import { exportsOf } from '../render/environment.js';
import { entryNames, interpreterOf } from '../render/folders.js';
import { outputMasker, requireWellFormed, sealOf } from './outputs.js';
import { scriptLimitsOf } from './packages.js';

/** Runs what is installed again, as a repair, and waits until it is healthy. */
export async function runAgain(workspace: Workspace, install: Install, watcher: Watcher): Promise<void> {
  const place = installPlace(install);
  const record = await workspace.hosts
    .of(install.server)
    .use({ lock: true }, (session) => session.stored(place)?.record);
  if (record) await putBack(workspace, install, record, watcher, exportsOf({ PROVISIONING_REPAIR: '1' }));
}

export async function putBack(
  workspace: Workspace,
  install: Install,
  target: EarlierInstall,
  watcher: Watcher,
  exports = '',
): Promise<void> {
  const { server } = install;
  const place = installPlace(install);
  const host = workspace.hosts.of(server);
  await host.use({ lock: true }, (session) => session.move(place));
  const record = host.record(place) as InstallRecord;
  await Promise.all([record, target].map((each) => readKept(workspace, server, place, each)));
  const scripts = await scriptsOf(workspace, install, target, record.installedAs);
  const undoesRelease = target.release?.at !== record.release?.at;
  const described = Object.entries(target).filter(([key]) => !isRanKey(key));
  const initial: InstallRecord = {
    ...(Object.fromEntries(described) as EarlierInstall),
    ...newRecord(),
    seal: undefined,
    bootstrap: undefined,
    reboot: record.state === 'started' ? record.reboot : null,
    installed: true,
    previousVersion: finishedVersionOf(record),
    release: record.release,
    failed: null,
    running: null,
    rolledBack: undoesRelease || target.rolledBack,
    earlier: undoesRelease ? [target] : record.earlier,
    drained: record.drained,
    installedAs: record.installedAs,
  };
  const task: Task<InstallRecord> = {
    place,
    initial,
    replaces: record.attempt,
    home: { place, folder: target.folder },
    exports,
    scripts,
    checks: target.checks,
    checkSource: target.halves[0],
    watches: true,
    ...scriptLimitsOf(workspace, install),
    locked: true,
    maskOutputs: outputMasker(workspace, target.secretOutputs),
    afterScripts(_session, stored) {
      requireWellFormed(stored.outputs, scripts.at(-1));
      return Promise.resolve(stored.outputs === '' ? {} : { seal: sealOf(workspace, stored as Stored) });
    },
  };
  await runTaskWithDrain(workspace, server, task, watcher);
}

function scriptsOf(
  workspace: Workspace,
  install: Install,
  target: EarlierInstall,
  installedAs?: string,
): Promise<Script[]> {
  const place = installPlace(install);
  const names = [install.name, installedAs ?? install.name].flatMap((name) =>
    entryNames({ name, packageName: target.package }),
  );
  const scriptOf = async (source: Script['source']): Promise<Script> => {
    const name = names.find((each) => `${source}/${each}` in target.parts.files) ?? 'install.sh';
    const bytes = await workspace.hosts
      .of(install.server)
      .use({}, (session) => session.readFile(place, target.folder, source, name));
    if (bytes) return { source, name, interpreter: interpreterOf(bytes.toString('utf8', 0, 512)) };
    throw new ProvisioningError('no_earlier_install', `the files of the earlier install are no longer on the server`);
  };
  return Promise.all(target.halves.map(scriptOf));
}
