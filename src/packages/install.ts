// Writes one install to its server: the record, the files, the scripts and the health checks.
import { mkdirSync } from 'node:fs';
import { childOf } from '../config/yaml/tree.js';
import type { Io } from '../engine/unit.js';
import { runTaskWithDrain } from '../hosts/drain.js';
import { newRecord } from '../hosts/job.js';
import { readKept } from '../hosts/kept.js';
import { scriptKey, type Task } from '../hosts/task.js';
import type { Workspace } from '../hosts/workspace.js';
import { changedKeys, type InstallDigest } from '../render/digest.js';
import { exportsOf, filesToSend, keptOf, uploadsToSend } from '../render/environment.js';
import { actionScripts, entryScripts, findScript } from '../render/folders.js';
import type { RenderedInstall } from '../render/renderer.js';
import { fetchFiles } from '../remote/runner/download.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { installPlace } from '../remote/runner/place.js';
import {
  finishedVersionOf,
  isInstalled,
  isRanKey,
  type EarlierInstall,
  type InstallRecord,
  type Stored,
} from '../remote/runner/record.js';
import type { Install } from '../config/settings/infra.js';
import { reaches } from '../config/settings/variables.js';
import { outputMasker, requireWellFormed, sealOf, secretOutputsOf } from './outputs.js';
import { fetchFolderOf, scriptLimitsOf, type Packages } from './packages.js';
import { earlierThan } from './releases.js';
import { namesOf } from '../base/text/words.js';

const LARGE_BYTES = 16 * 1024 * 1024;

/** One try at an install, and the record that it replaces. */
export interface Attempt {
  rendering: RenderedInstall;
  record: InstallRecord | undefined;
  wanted: InstallDigest;
  /** True with --force, or to repair drift. The scripts then run even if the last attempt has finished them. */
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
  { workspace, releases }: Packages,
  attempt: Attempt,
  joining: JoinDetails | undefined,
  io: Io,
): Promise<void> {
  const { rendering, record } = attempt;
  const { install } = rendering;
  const { server } = install;
  const task = installTask(workspace, attempt, joining, await formerSecrets(workspace, attempt));
  if (record && isInstalled(record) && !joining) {
    const next = releases.next(rendering, record);
    // A server must keep no copy of a variable that its role no longer gets.
    const earlier = earlierThan(record, next.release).filter((each) => !hasLostVariable(each, install));
    Object.assign(task.initial, next, { earlier });
  }
  const unneeded = unneededPaths(rendering, task);
  if (unneeded.some((path) => path !== 'fetch')) task.initial.lacksFiles = true;
  await runTaskWithDrain(workspace, server, task, io, io.lane);
  if (unneeded.length > 0) await workspace.hosts.of(server).removeFiles(task.place, unneeded);
}

const hasLostVariable = ({ parts }: EarlierInstall, install: Install): boolean =>
  Object.keys(parts.vars).some((name) => !reaches(install, name));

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
  const resumed = { ...task, initial: record, home, retries: mayRetry ? task.retries : 0 };
  await runTaskWithDrain(workspace, server, resumed, io);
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
  // A patch clears a key by setting it to null.
  const entries = Object.entries<unknown>(patch).map(([key, value]) => [key, value ?? null] as const);
  const isStale = entries.some(
    ([key, value]) => JSON.stringify(value) !== JSON.stringify(childOf(stored.record, key) ?? null),
  );
  if (isStale)
    await host.use(io.access, (session) => session.amend(place, Object.fromEntries(entries) as Partial<InstallRecord>));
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
type Description = Pick<
  InstallRecord,
  'mode' | 'checks' | 'services' | 'secretOutputs' | 'requires' | 'hooks' | 'disruptive'
>;

function descriptionOf({ install, mode, checks, services, folders }: RenderedInstall): Description {
  const { hooks: named, disruptive } = install.package?.manifest ?? {};
  const hooks = { drain: findScript(folders, named?.drain), undrain: findScript(folders, named?.undrain) };
  return {
    mode,
    checks,
    services,
    secretOutputs: secretOutputsOf(install),
    requires: namesOf(install.requires),
    hooks: hooks.drain || hooks.undrain ? hooks : undefined,
    disruptive,
  };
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
  const finishedScripts = Object.entries(record ?? {}).filter(([key]) => continues && isRanKey(key));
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
    installedAs: rendering.installedAs,
    rollout: rendering.rollout,
    // The server may have been drained since the record was read.
    drained: workspace.hosts.of(install.server).record(place)?.drained ?? undefined,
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
    uploads: uploadsToSend(rendering),
    exports: exportsOf({ ...joining?.variables, ...(attempt.isForced && { PROVISIONING_REPAIR: '1' }) }),
    scripts,
    checks: initial.checks,
    checkSource: initial.halves[0],
    watches: true,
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
  const losesVariable = hasLostVariable(record, install);
  if (isDone && !losesVariable && !changedKeys(record.parts.vars, wanted.parts.vars).some(isSecret)) return [];
  const { secrets, former = [] } = await readKept(workspace, install.server, installPlace(install), record);
  // A server must keep no copy of a variable that its role no longer gets. Reading them has masked them for this run.
  if (losesVariable) return [];
  return isDone ? secrets : [...secrets, ...former];
}

/** What a finished install need not keep: what was fetched, and large files that no later script could use. */
function unneededPaths({ folders, mode }: RenderedInstall, { initial }: Task<InstallRecord>): string[] {
  const paths = mode === 'getfile' ? ['fetch'] : [];
  if (initial.uninstall.length > 0 || initial.checks.length > 0 || initial.hooks) return paths;
  for (const { source, files } of folders) {
    for (const { path, size } of files) if (size > LARGE_BYTES) paths.push(`${initial.folder}/${source}/${path}`);
  }
  return paths;
}
