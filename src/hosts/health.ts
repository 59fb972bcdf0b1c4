import { toProvisioningError, type ProvisioningError } from '../base/errors/error.js';
import { LastLines } from '../engine/events/lines.js';
import type { Watcher } from './perform.js';
import type { Task } from './task.js';
import { newJobPlace } from '../remote/runner/place.js';
import { isInstalled, type InstallRecord } from '../remote/runner/record.js';
import type { Server } from '../config/settings/infra.js';
import { newRecord, runJob } from './job.js';
import { readKept } from './kept.js';
import type { Workspace } from './workspace.js';

/** Runs the checks of what is installed, in its own environment. Returns the first failure, with what it printed. */
export async function checkHealth(
  workspace: Workspace,
  server: Server,
  place: string,
  record: InstallRecord,
  options: { wait?: boolean; progress?: Watcher['progress'] } = {},
): Promise<ProvisioningError | undefined> {
  if (record.checks.length === 0) return undefined;
  const printed = new LastLines();
  const watcher: Watcher = {
    signal: workspace.signal,
    progress: options.progress ?? (() => undefined),
    output: (bytes) => printed.add(bytes),
  };
  const task: Task = {
    place: newJobPlace(),
    initial: newRecord(),
    home: { place, folder: record.folder },
    scripts: [],
    checks: record.checks,
    checkSource: record.halves[0],
    awaitsHealth: options.wait ?? false,
    locked: false,
  };
  const host = workspace.hosts.of(server);
  const folder = host.folderOf(place);
  try {
    await runJob(workspace, server, task, watcher);
    return undefined;
  } catch (error) {
    workspace.signal.throwIfAborted();
    // Its step may have moved a renamed package from under the check.
    if (host.folderOf(place) !== folder) return checkHealth(workspace, server, place, record, options);
    // What a check prints may hold a secret of the installed version, which this run has not seen.
    await readKept(workspace, server, place, record).catch(() => undefined);
    return toProvisioningError(error).with({ details: printed.lines() });
  }
}

/** For a plan, which cannot know whether its changes repair what is wrong now. */
export function warnOfTrouble({ events }: Workspace, trouble: string): void {
  events.warn(`${trouble}. Unless the planned changes repair that, the real run will stop short`);
}

/** Throws the failure of a health check. A plan with changes pending only warns. */
export function failOrWarn(workspace: Workspace, server: Server, failure: ProvisioningError): void {
  if (!workspace.driver.upstream.hasPending()) throw failure;
  warnOfTrouble(workspace, `on ${server.hostname}, ${failure.message}`);
}

export async function healthyPlaces(workspace: Workspace, server: Server): Promise<string[]> {
  const installed = workspace.hosts.of(server).installs.filter(([, { record }]) => isInstalled(record));
  const failures = await Promise.all(
    installed.map(([place, { record }]) => checkHealth(workspace, server, place, record)),
  );
  return installed.filter((_, index) => !failures[index]).map(([place]) => place);
}
