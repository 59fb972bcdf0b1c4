import type { Task } from '../hosts/task.js';
import { PackageFile } from '../library/file.js';
import { exportsOf } from '../render/environment.js';
import { interpreterOf } from '../render/halves.js';
import { newJobPlace, pathIn, randomId } from '../runner/place.js';
import { RECORD_FORMAT, type Journal } from '../runner/record.js';
import type { Server } from '../settings/infra.js';
import type { Run, Workspace } from './run.js';

export const newJournal = (): Journal => ({ format: RECORD_FORMAT, attempt: randomId(), state: 'started' });

/** Removes the folder of a job that has ended. One that is left behind is swept up later. */
export async function discardJob({ hosts }: Workspace, server: Server, place: string): Promise<void> {
  await hosts.of(server).discard(`rm -rf ${pathIn(place)}`);
}

/** A task for a script that belongs to no package. `name` is its file's, and stands for it in messages. */
export function inlineTask(
  run: Run,
  server: Server,
  { name, text }: { name: string; text: string },
  { place = newJobPlace(run.hosts.runId), journal = newJournal() } = {},
): Task {
  const { pub, priv } = run.fleet.addressesOf(server);
  const environment = {
    PROVISIONING_HOSTNAME: server.hostname,
    PROVISIONING_PUBLIC_IP: pub,
    PROVISIONING_PRIVATE_IP: priv,
  };
  const files = Object.entries({ env: exportsOf(environment), [`server/${name}`]: text });
  return {
    place,
    journal,
    home: { place, folder: `files.${journal.attempt}` },
    files: files.map(([path, content]) => ({ path, file: new PackageFile(path, false, Buffer.from(content)) })),
    scripts: [{ source: 'server', name, interpreter: interpreterOf(text) }],
    trace: run.options.debug,
    locked: true,
  };
}
