import { mkdirSync } from 'node:fs';
import { scriptKey, type Task } from '../hosts/task.js';
import { exportsOf, filesToSend, keptOf } from '../render/environment.js';
import { actionScripts, entryScripts } from '../render/halves.js';
import type { Rendering } from '../render/renderer.js';
import { fetchFiles } from '../runner/download.js';
import { parseOutputs } from '../runner/outputs.js';
import { installPlace, pathIn } from '../runner/place.js';
import { finishedVersionOf, isInstalled, type InstallRecord, type Stored } from '../runner/record.js';
import { requireWellFormed } from './action.js';
import { fetchFolderOf, type Change } from './install-change.js';
import { newJournal } from './job.js';
import type { Entrance } from './membership/join.js';
import { sealOf, secretOutputsOf } from './outputs.js';
import { scriptLimitsOf } from './rendering.js';
import type { Run } from './run.js';

let lastSince = 0;

/** The parts of a record that follow the settings, but are no reason to run anything. */
export function descriptionOf({
  install,
  mode,
  checks,
  services,
}: Rendering): Pick<InstallRecord, 'mode' | 'checks' | 'services' | 'secretOutputs' | 'requires'> {
  return {
    mode,
    checks,
    services,
    secretOutputs: secretOutputsOf(install),
    requires: install.requires.map(({ name }) => name),
  };
}

/** Whether the last attempt was at this very install, so that the scripts which it finished need not run again. */
export function canResume(run: Run, { record, identity, rendering }: Change, admission: string | undefined): boolean {
  const isForced = run.options.force && run.named.has(rendering.install);
  return (
    record?.state === 'started' &&
    record.digest === identity.digest &&
    record.admission === admission &&
    !record.removing &&
    !isForced
  );
}

export function hasRunAll({ rendering, record }: Change): boolean {
  return entryScripts(rendering.install, rendering.folders).every((script) => record?.[`ran:${scriptKey(script)}`]);
}

export function installTask(
  run: Run,
  change: Change,
  entrance: Entrance | undefined,
  inherited: string[],
): Task<InstallRecord> {
  const { rendering, record, identity } = change;
  const { install, folders } = rendering;
  const place = installPlace(install);
  const scripts = entryScripts(install, folders);
  const admission = entrance ? entrance.admission : record?.admission;
  const continues = canResume(run, change, admission);
  const progress = Object.entries(continues && record ? record : {}).filter(([key]) => key.startsWith('ran:'));
  const begun = newJournal();
  const journal: InstallRecord = {
    ...begun,
    ...identity,
    ...descriptionOf(rendering),
    ...Object.fromEntries(progress),
    // A reboot that was asked for stays due, whatever has changed since.
    ...(record?.state === 'started' && record.reboot && { reboot: record.reboot }),
    package: install.packageName,
    previousVersion: record?.package === install.packageName ? finishedVersionOf(record) : null,
    folder: `files.${begun.attempt}`,
    uninstall: actionScripts(folders, 'uninstall').reverse(),
    since: record?.since ?? (lastSince = Math.max(lastSince + 1, Date.now())),
    installed: !entrance && isInstalled(record),
    admission,
    cluster: entrance ? entrance.cluster : record?.cluster,
    bootstrap: entrance?.bootstrap,
  };
  const secrets = run.values.secretsIn([rendering.vars, entrance?.variables]);
  const former = [...new Set(inherited)].filter((secret) => !secrets.includes(secret));
  const fetchTo = rendering.mode === 'getfile' ? fetchFolderOf(run.infra, install) : undefined;
  return {
    place,
    journal,
    replaces: record?.attempt,
    continues,
    home: { place, folder: journal.folder },
    files: filesToSend(rendering, { ...keptOf(rendering, secrets), former }),
    exports: exportsOf(entrance?.variables ?? {}),
    scripts,
    checks: journal.checks,
    checkSource: journal.halves[0],
    ...scriptLimitsOf(run, install),
    locked: true,
    maskOutputs: maskerOfOutputs(run, journal),
    alwaysPauses: fetchTo !== undefined,
    afterScripts: async (session, stored) => {
      // Scripts that left malformed outputs have not finished, and run again next time.
      if (parseOutputs(stored.outputs).mistake) await session.amend(place, { digest: '' });
      requireWellFormed(stored.outputs, scripts.at(-1));
      if (fetchTo !== undefined) {
        await fetchFiles(session.channel, place, fetchTo);
        mkdirSync(fetchTo, { recursive: true, mode: 0o700 });
      }
      maskerOfOutputs(run, journal)?.(stored.outputs);
      return stored.outputs === '' ? {} : { seal: sealOf(run, stored as Stored) };
    },
  };
}

export function maskerOfOutputs(run: Run, { secretOutputs }: InstallRecord): Task['maskOutputs'] {
  if (secretOutputs.length === 0) return undefined;
  return (text) => run.values.markSecret(secretOutputs.map((key) => parseOutputs(text).written.get(key)));
}

const LARGE_BYTES = 16 * 1024 * 1024;

/** What a finished install need not keep: what was fetched, and large files that no later script could use. */
export function unneededPaths({ rendering }: Change, { journal, place }: Task<InstallRecord>): string[] {
  const mayBeUsed = journal.uninstall.length > 0 || journal.checks.length > 0;
  const large = rendering.folders.flatMap(({ source, files }) =>
    files
      .filter(({ size }) => size > LARGE_BYTES && !mayBeUsed)
      .map(({ path }) => pathIn(place, journal.folder, source, path)),
  );
  return [...large, ...(rendering.mode === 'getfile' ? [pathIn(place, 'fetch')] : [])];
}
