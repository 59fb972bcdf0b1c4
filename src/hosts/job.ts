import type { StepContext } from '../engine/graph/step.js';
import type { Task } from './task.js';
import { PackageFile } from '../config/library/file.js';
import { exportsOf } from '../render/environment.js';
import { interpreterOf } from '../render/folders.js';
import { newJobPlace, randomId } from '../remote/runner/place.js';
import { RECORD_FORMAT, type JobRecord, type Stored } from '../remote/runner/record.js';
import type { Server } from '../config/settings/infra.js';
import { perform, type Watcher } from './perform.js';
import { reboot } from './reboot.js';
import type { Workspace } from './workspace.js';

export const newRecord = (): JobRecord => ({ format: RECORD_FORMAT, attempt: randomId(), state: 'started' });

/** Removes the folder of a job that has ended. One that is left behind is swept up later. */
export async function discardJob({ hosts }: Workspace, server: Server, place: string): Promise<void> {
  await hosts.of(server).removeFiles(place);
}

/** A task for a script that belongs to no package. `name` is its file's, and stands for it in messages. */
export function inlineTask(
  workspace: Workspace,
  server: Server,
  { name, text }: { name: string; text: string },
  { place = newJobPlace(workspace.hosts.runId), initial = newRecord() } = {},
): Task {
  const { pub, priv } = workspace.fleet.addressesOf(server);
  const environment = {
    PROVISIONING_HOSTNAME: server.hostname,
    PROVISIONING_PUBLIC_IP: pub,
    PROVISIONING_PRIVATE_IP: priv,
  };
  const files = Object.entries({ env: exportsOf(environment), [`server/${name}`]: text });
  return {
    place,
    initial,
    home: { place, folder: `files.${initial.attempt}` },
    files: files.map(([path, content]) => ({ path, file: new PackageFile(path, false, Buffer.from(content)) })),
    scripts: [{ source: 'server', name, interpreter: interpreterOf(text) }],
    trace: workspace.debug,
    locked: true,
  };
}

/** Carries a task through on a server, and reboots that if a script asks for it. */
export function runTask<Kind extends JobRecord>(
  { hosts, fleet }: Workspace,
  server: Server,
  task: Task<Kind>,
  watcher: Watcher,
  lane?: Pick<StepContext, 'behind' | 'handOff' | 'caughtUp'>,
): Promise<Stored<Kind>> {
  const host = hosts.of(server);
  return perform(task, { host, watcher, lane, reboot: (boot) => reboot(fleet, host, boot, watcher) });
}

/** As `runTask`, for a task that leaves nothing behind. */
export async function runJob(
  workspace: Workspace,
  server: Server,
  task: Task,
  watcher: Watcher,
): Promise<Stored<JobRecord>> {
  try {
    return await runTask(workspace, server, task, watcher);
  } finally {
    await discardJob(workspace, server, task.place);
  }
}
