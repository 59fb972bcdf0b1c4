// Runs lib/agent.sh of the package `backups`, from the files that its server has, as the server's timer does.
import { hasCode, ProvisioningError } from '../base/errors/error.js';
import { BACKUPS } from '../config/settings/backups.js';
import type { Install, Server } from '../config/settings/infra.js';
import { LastLines } from '../engine/events/lines.js';
import { newRecord, runJob } from '../hosts/job.js';
import { readKept } from '../hosts/kept.js';
import type { Watcher } from '../hosts/perform.js';
import type { Task } from '../hosts/task.js';
import type { Workspace } from '../hosts/workspace.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { installPlace, newJobPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import { exportsOf } from '../render/environment.js';

const PLACE = installPlace({ kind: 'cluster', name: BACKUPS });

type JobCommand =
  'run' | 'verify' | 'fetch' | 'save-before' | 'begin' | 'restore' | 'save-after' | 'finish' | 'abandon';

/** Works on the data of one install, under its server's lock. Returns the id of the snapshot that it made, if any. */
export async function tellAgent(
  workspace: Workspace,
  install: Install,
  command: JobCommand,
  watcher: Watcher,
  variables: Record<string, string> = {},
): Promise<string | undefined> {
  const { server } = install;
  const place = installPlace(install);
  const record = await workspace.hosts.of(server).use({ lock: true }, (session) => session.stored(place)?.record);
  if (!record) throw notInstalled(install.name, server);
  await readKept(workspace, server, place, record);
  const outputs = await run(workspace, server, { ...variables, BACKUP_COMMAND: command, BACKUP_PLACE: place }, watcher);
  return parseOutputs(outputs).values.get('snapshot');
}

/** Only reads, and takes no lock. Returns what the agent printed. */
export async function askAgent(workspace: Workspace, server: Server, command: 'list' | 'status'): Promise<string> {
  const chunks: Buffer[] = [];
  const watcher: Watcher = {
    signal: workspace.signal,
    progress: () => undefined,
    output: (bytes) => chunks.push(bytes),
  };
  await run(workspace, server, { BACKUP_COMMAND: command }, watcher);
  return Buffer.concat(chunks).toString();
}

async function run(
  workspace: Workspace,
  server: Server,
  variables: Record<string, string>,
  watcher: Watcher,
): Promise<string> {
  const record = await workspace.hosts.of(server).use({}, (session) => session.stored(PLACE)?.record);
  const folder = record && lastGoodFolder(record);
  if (folder === undefined) throw notInstalled(BACKUPS, server);
  await readKept(workspace, server, PLACE, { folder });
  const locked = 'BACKUP_PLACE' in variables;
  const task: Task = {
    place: newJobPlace(locked ? workspace.hosts.runId : undefined),
    initial: newRecord(),
    home: { place: PLACE, folder },
    exports: exportsOf(variables),
    scripts: [{ source: 'library', name: 'lib/agent.sh', interpreter: ['sh'] }],
    locked,
  };
  const printed = new LastLines();
  const output = (bytes: Buffer): void => {
    printed.add(bytes);
    watcher.output(bytes);
  };
  try {
    return (await runJob(workspace, server, task, { signal: watcher.signal, progress: () => undefined, output }))
      .outputs;
  } catch (error) {
    const reason = printed.lines().at(-1);
    if (!hasCode(error, 'script_failed') || reason === undefined) throw error;
    throw new ProvisioningError('backup_failed', reason);
  }
}

/** After a failed change, such as to a wrong password, the timer goes on with the settings before. */
const lastGoodFolder = (record: InstallRecord): string | undefined =>
  record.state === 'done' ? record.folder : record.earlier?.[0]?.folder;

const notInstalled = (name: string, { hostname }: Server): ProvisioningError =>
  new ProvisioningError('not_installed', `${name} is not installed on ${hostname}`, {
    hint: 'Run "provisioning apply" first.',
  });
