import { posix } from 'node:path';
import type { PackageFile } from '../../config/library/file.js';
import type { Upload } from '../../config/library/upload.js';
import type { RunnerChannel } from './channel.js';
import { pathIn } from './place.js';
import { formatOf, INLINE_BYTES } from './printf.js';
import * as requests from './requests.js';
import { Transfer } from './transfer.js';

/** Files to put in `folder`, below a place. */
export interface Delivery {
  place: string;
  folder: string;
  files: Entry[];
  /** `owner` is the install's name. Its earlier uploads on the server save sending what has not changed. */
  uploads?: { owner: string; variable: string; upload: Upload }[];
}

/** A path that ends in a slash stands for an empty folder. */
type Entry = { path: string; file: PackageFile };

const REQUEST_BYTES = 256 * 1024;
const REQUEST_FILES = 100;

export function fitsOneRequest({ files, uploads = [] }: Delivery): boolean {
  if (uploads.length > 0) return false;
  const isSmall = files.length <= REQUEST_FILES && files.every(({ file }) => file.size <= INLINE_BYTES);
  return isSmall && files.reduce((sum, { file }) => sum + file.size, 0) <= REQUEST_BYTES;
}

/** One request that writes all these deliveries. Large files are left empty, for `deliver` to fill. */
export function stagingCommand(deliveries: Delivery[]): string {
  const folders = new Set<string>();
  const executable = new Set<string>();
  const writes: requests.Layout['files'] = [];
  for (const { place, folder, files } of deliveries) {
    folders.add(pathIn(place, 'fetch')).add(pathIn(place, folder));
    for (const { path, file } of files) {
      const target = pathIn(place, folder, path);
      // A package's own files, below library/ or server/, get the usual modes, since scripts copy them with `cp`.
      // The folders above them stay private, and so do the files at the top, such as `env`.
      const isInPackage = path.includes('/');
      const parent = path.slice(0, Math.max(0, path.lastIndexOf('/')));
      if (isInPackage) folders.add(pathIn(place, folder, parent));
      for (let inner = parent; inner.includes('/'); inner = posix.dirname(inner)) {
        executable.add(pathIn(place, folder, inner));
      }
      if (path.endsWith('/')) continue;
      if (file.executable) executable.add(target);
      const format = Buffer.isBuffer(file.content) && file.size <= INLINE_BYTES ? formatOf(file.content) : '';
      writes.push({ path: target, format, umask: isInPackage ? '022' : '077' });
    }
  }
  const removeOnFailure = deliveries.map(({ place, folder }) => pathIn(place, folder));
  return requests.writeFiles({ folders: [...folders], files: writes, executable: [...executable], removeOnFailure });
}

/** Sends a delivery of any size, without holding it in memory. `locked` is for a caller that holds the lock. */
export async function deliver(
  channel: RunnerChannel,
  delivery: Delivery,
  signal: AbortSignal,
  locked = false,
): Promise<void> {
  const { place, uploads = [] } = delivery;
  const folder = pathIn(place, delivery.folder);
  const transfer = new Transfer(channel, folder, signal, locked);
  for (const [index, files] of splitIntoRequests(delivery.files).entries()) {
    const command = stagingCommand([{ ...delivery, files }]);
    // Start with a new folder, since a lost connection may still be writing to the files of an earlier try.
    await transfer.run(index === 0 ? `${requests.removeIfFolder(folder)}; ${command}` : command);
  }
  for (const { path, file } of delivery.files) {
    if (file.size > INLINE_BYTES) await transfer.append(pathIn(place, delivery.folder, path), file.content);
  }
  for (const { owner, variable, upload } of uploads) {
    const { sendUpload } = await import('./uploads.js');
    const target = pathIn(place, delivery.folder, 'uploads', variable);
    await sendUpload(transfer, upload, { target, owner, variable });
  }
}

function splitIntoRequests(files: Entry[]): Entry[][] {
  const groups: Entry[][] = [];
  let group: Entry[] = [];
  let bytes = 0;
  for (const entry of files) {
    group.push(entry);
    if (entry.file.size <= INLINE_BYTES) bytes += entry.file.size;
    if (group.length < REQUEST_FILES && bytes < REQUEST_BYTES) continue;
    groups.push(group);
    group = [];
    bytes = 0;
  }
  return group.length > 0 ? [...groups, group] : groups;
}
