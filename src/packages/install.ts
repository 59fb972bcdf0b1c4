// Writes one install to its server: the record, the files, the scripts and the health checks.
import { mkdirSync } from 'node:fs';
import { childOf } from '../config/yaml/tree.js';
import type { Io } from '../engine/unit.js';
import { newRecord, runTask } from '../hosts/job.js';
import { readKept } from '../hosts/kept.js';
import { scriptKey, type Task } from '../hosts/task.js';
import type { Workspace } from '../hosts/workspace.js';
import { changedKeys, type InstallDigest } from '../render/digest.js';
import { exportsOf, filesToSend, keptOf } from '../render/environment.js';
import { actionScripts, entryScripts } from '../render/folders.js';
import type { RenderedInstall } from '../render/renderer.js';
import { fetchFiles } from '../remote/runner/download.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { installPlace } from '../remote/runner/place.js';
import { finishedVersionOf, isInstalled, type InstallRecord, type Stored } from '../remote/runner/record.js';
import { reaches } from '../config/settings/variables.js';
import { outputMasker, requireWellFormed, sealOf, secretOutputsOf } from './outputs.js';
import { fetchFolderOf, scriptLimitsOf } from './packages.js';
import { namesOf } from '../base/text/words.js';

const LARGE_BYTES = 16 * 1024 * 1024;

/** One try at an install, and the record that it replaces. */
export interface Attempt {
  rendering: RenderedInstall;
  record: InstallRecord | undefined;
  wanted: InstallDigest;
  isForced: boolean;
}

/** How a newcomer gets into its cluster. */
export interface JoinDetails {
  admission: string;
  cluster: string | undefined;
  bootstrap: boolean;
  /** PROVISIONING_BOOTSTRAP, or what admit.sh handed over. */
  variables: Record<string, string>;
}

/** Records are ordered by `since`, so no two installs of one run get the same. */
let lastSince = 0;

export async function runInstall(
  workspace: Workspace,
  attempt: Attempt,
  joining: JoinDetails | undefined,
  io: Io,
): Promise<void> {
  const { server } = attempt.rendering.install;
  const task = installTask(workspace, attempt, joining, await formerSecrets(workspace, attempt));
  await runTask(workspace, server, task, io, io.lane);
  const unneeded = unneededPaths(attempt.rendering, task);
  if (unneeded.length > 0) await workspace.hosts.of(server).removeFiles(task.place, unneeded);
}

/** Carries on the attempt whose script this run found still going, as if it had started that itself. */
export async function takeOver(
  workspace: Workspace,
  attempt: Attempt,
  record: InstallRecord,
  io: Io,
  { mayRetry = true },
): Promise<void> {
  const { server } = attempt.rendering.install;
  await io.caughtUp();
  const task = installTask(workspace, attempt, undefined, []);
  await readKept(workspace, server, task.place, record);
  const home = { place: task.place, folder: record.folder };
  await runTask(workspace, server, { ...task, initial: record, home, retries: mayRetry ? task.retries : 0 }, io);
}

/** For an unchanged install: brings its record's description up to date. */
export async function refreshRecord(workspace: Workspace, { rendering }: Attempt, io: Io): Promise<void> {
  const { server } = rendering.install;
  const host = workspace.hosts.of(server);
  const place = installPlace(rendering.install);
  const stored = host.records?.get(place) as Stored;
  const patch: Partial<InstallRecord> = descriptionOf(rendering);
  if (stored.outputs !== '' && !stored.record.seal) {
    // The record is from before outputs were sealed. Reading the kept secrets tells which outputs contain one.
    await readKept(workspace, server, place, stored.record);
    patch.seal = sealOf(workspace, stored);
  }
  const isStale = Object.entries(patch).some(
    ([key, value]) => value !== undefined && JSON.stringify(value) !== JSON.stringify(childOf(stored.record, key)),
  );
  if (isStale) await host.use(io.access, (session) => session.amend(place, patch));
  // The next step on this server may queue behind the one before this.
  io.lane?.handOff(io.lane.behind());
}

/** Whether the last attempt was at this very install, so that the scripts which it finished need not run again. */
export function canResume({ record, wanted, isForced }: Attempt, admission: string | undefined): boolean {
  if (record?.state !== 'started' || record.removing || isForced) return false;
  return record.digest === wanted.digest && record.admission === admission;
}

export function hasRunAll({ rendering, record }: Attempt): boolean {
  return entryScripts(rendering.install, rendering.folders).every((script) => record?.[`ran:${scriptKey(script)}`]);
}

/** The parts of a record that say what is installed, and are no reason to run anything. */
type Description = Pick<InstallRecord, 'mode' | 'checks' | 'services' | 'secretOutputs' | 'requires'>;

function descriptionOf({ install, mode, checks, services }: RenderedInstall): Description {
  return { mode, checks, services, secretOutputs: secretOutputsOf(install), requires: namesOf(install.requires) };
}

function installTask(
  workspace: Workspace,
  attempt: Attempt,
  joining: JoinDetails | undefined,
  inherited: string[],
): Task<InstallRecord> {
  const { rendering, record, wanted } = attempt;
  const { install, folders } = rendering;
  const place = installPlace(install);
  const scripts = entryScripts(install, folders);
  const { admission, cluster } = joining ?? record ?? {};
  const continues = canResume(attempt, admission);
  const finishedScripts = Object.entries(record ?? {}).filter(([key]) => continues && key.startsWith('ran:'));
  const begun = newRecord();
  lastSince = Math.max(lastSince + 1, Date.now());
  const initial: InstallRecord = {
    package: install.packageName,
    previousVersion: record?.package === install.packageName ? finishedVersionOf(record) : null,
    folder: `files.${begun.attempt}`,
    uninstall: actionScripts(folders, 'uninstall').reverse(),
    since: record?.since ?? lastSince,
    installed: !joining && isInstalled(record),
    admission,
    cluster,
    bootstrap: joining?.bootstrap,
    ...begun,
    ...wanted,
    ...descriptionOf(rendering),
    ...Object.fromEntries(finishedScripts),
    // A reboot that was asked for stays due, whatever has changed since.
    ...(record?.state === 'started' && record.reboot && { reboot: record.reboot }),
  };
  const secrets = workspace.values.secretsIn([rendering.vars, joining?.variables]);
  const former = [...new Set(inherited)].filter((secret) => !secrets.includes(secret));
  const fetchTo = rendering.mode === 'getfile' ? fetchFolderOf(workspace.infra, install) : undefined;
  return {
    place,
    initial,
    replaces: record?.attempt,
    continues,
    home: { place, folder: initial.folder },
    files: filesToSend(rendering, { ...keptOf(rendering, secrets), former }),
    exports: exportsOf(joining?.variables ?? {}),
    scripts,
    checks: initial.checks,
    checkSource: initial.halves[0],
    ...scriptLimitsOf(workspace, install),
    locked: true,
    maskOutputs: outputMasker(workspace, initial.secretOutputs),
    alwaysPauses: fetchTo !== undefined,
    afterScripts: async (session, stored) => {
      // Clearing the digest has the scripts run again next time, since they have left malformed outputs.
      if (parseOutputs(stored.outputs).mistake) await session.amend(place, { digest: '' });
      requireWellFormed(stored.outputs, scripts.at(-1));
      if (fetchTo !== undefined) {
        await fetchFiles(session.channel, place, fetchTo);
        mkdirSync(fetchTo, { recursive: true, mode: 0o700 });
      }
      return stored.outputs === '' ? {} : { seal: sealOf(workspace, stored as Stored) };
    },
  };
}

/**
 * The secrets of the install that is replaced, which the server keeps for masking the new log. A continued log holds
 * what the attempt before printed, and a script that rotates a secret may print the old one.
 */
async function formerSecrets(workspace: Workspace, { record, wanted, rendering }: Attempt): Promise<string[]> {
  if (!record) return [];
  const { install, vars } = rendering;
  const isDone = record.state === 'done';
  const isSecret = (name: string): boolean => workspace.values.secretsIn(vars[name]).length > 0;
  const losesVariable = Object.keys(record.parts.vars).some((name) => !reaches(install, name));
  if (isDone && !losesVariable && !changedKeys(record.parts.vars, wanted.parts.vars).some(isSecret)) return [];
  const { secrets, former = [] } = await readKept(workspace, install.server, installPlace(install), record);
  // A server must keep no copy of a variable that its role no longer gets. Reading them has masked them for this run.
  if (losesVariable) return [];
  return isDone ? secrets : [...secrets, ...former];
}

/** What a finished install need not keep: what was fetched, and large files that no later script could use. */
function unneededPaths({ folders, mode }: RenderedInstall, { initial }: Task<InstallRecord>): string[] {
  const paths = mode === 'getfile' ? ['fetch'] : [];
  if (initial.uninstall.length > 0 || initial.checks.length > 0) return paths;
  for (const { source, files } of folders) {
    for (const { path, size } of files) if (size > LARGE_BYTES) paths.push(`${initial.folder}/${source}/${path}`);
  }
  return paths;
}
