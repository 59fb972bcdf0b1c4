import { createReadStream } from 'node:fs';
import { posix } from 'node:path';
import { ProvisioningError } from '../../base/errors/error.js';
import { oncePerObject } from '../../base/memo.js';
import type { PackageFile } from '../../config/library/file.js';
import type { Reply, RunnerChannel } from './channel.js';
import { pathIn } from './place.js';
import * as requests from './requests.js';

/** Files to put in `folder`, below a place. */
export interface Delivery {
  place: string;
  folder: string;
  files: Entry[];
}

type Entry = { path: string; file: PackageFile };

/** Up to this size a file travels inside a request, which saves a process and two round trips. */
const INLINE_BYTES = 64 * 1024;
const REQUEST_BYTES = 256 * 1024;
const REQUEST_FILES = 100;
/** A large file goes in pieces of about this long, so that the lease is renewed between them. */
const PIECE_MS = 2000;
/** Small enough to arrive before the lease runs out, even when many servers share a slow line. */
const FIRST_PIECE_BYTES = 128 * 1024;

export function fitsOneRequest({ files }: Delivery): boolean {
  const isSmall = files.length <= REQUEST_FILES && files.every(({ file }) => file.size <= INLINE_BYTES);
  return isSmall && files.reduce((sum, { file }) => sum + file.size, 0) <= REQUEST_BYTES;
}

/** One request that writes all these deliveries. Large files are left empty, for `stream` to fill. */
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
      if (isInPackage) folders.add(pathIn(place, folder, posix.dirname(path)));
      for (let inner = posix.dirname(path); inner.includes('/'); inner = posix.dirname(inner)) {
        executable.add(pathIn(place, folder, inner));
      }
      if (file.executable) executable.add(target);
      const format = Buffer.isBuffer(file.content) && file.size <= INLINE_BYTES ? formatOf(file.content) : '';
      writes.push({ path: target, format, umask: isInPackage ? '022' : '077' });
    }
  }
  const removeOnFailure = deliveries.map(({ place, folder }) => pathIn(place, folder));
  return requests.writeFiles({ folders: [...folders], files: writes, executable: [...executable], removeOnFailure });
}

/** A printf format of plain ASCII that prints these bytes. */
const formatOf = oncePerObject((bytes: Buffer): string => {
  const escape = (byte: string): string =>
    byte === '%' ? '%%' : `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`;
  return bytes.toString('latin1').replace(/^-|[^\n -&(-[\]-~]|%/g, escape);
});

/** Sends a delivery of any size, without holding it in memory. `locked` is for a caller that holds the lock. */
export async function deliver(
  channel: RunnerChannel,
  delivery: Delivery,
  signal: AbortSignal,
  locked = false,
): Promise<void> {
  const folder = pathIn(delivery.place, delivery.folder);
  for (const [index, files] of splitIntoRequests(delivery.files).entries()) {
    signal.throwIfAborted();
    let command = stagingCommand([{ ...delivery, files }]);
    // Start with a new folder, since a lost connection may still be writing to the files of an earlier try.
    if (index === 0) command = `${requests.removeIfFolder(folder)}; ${command}`;
    requireWritten(await (locked ? channel.requestLocked(command) : channel.request(command)));
  }
  for (const entry of delivery.files) {
    if (entry.file.size > INLINE_BYTES) await stream(channel, delivery, entry, signal);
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

/** Appends a large file as raw bytes. The size of the pieces adapts to the speed of the line. */
async function stream(channel: RunnerChannel, delivery: Delivery, entry: Entry, signal: AbortSignal): Promise<void> {
  const { place, folder } = delivery;
  const { content, size } = entry.file;
  let start = 0;
  let piece = FIRST_PIECE_BYTES;
  while (start < size) {
    signal.throwIfAborted();
    const end = Math.min(start + piece, size);
    const startedAt = performance.now();
    const chunks = Buffer.isBuffer(content) ? [content.subarray(start, end)] : readRange(content.file, start, end);
    requireWritten(await channel.append(pathIn(place, folder, entry.path), pathIn(place, folder), end - start, chunks));
    piece = Math.ceil(piece * Math.min(16, PIECE_MS / (performance.now() - startedAt)));
    start = end;
  }
}

async function* readRange(file: string, start: number, end: number): AsyncGenerator<Buffer> {
  let position = start;
  for await (const chunk of createReadStream(file, { start, end: end - 1, highWaterMark: 512 * 1024 })) {
    position += (chunk as Buffer).length;
    yield chunk as Buffer;
  }
  if (position < end) throw new ProvisioningError('invalid_package', `${file} became shorter while it was being sent`);
}

/** The error for a reply which says that the disk is full. */
export function diskFullIn({ bytes }: Reply): ProvisioningError | undefined {
  if (!/the disk is full|No space left|quota exceeded/i.test(bytes.toString())) return undefined;
  return new ProvisioningError('disk_full', "the server's disk is full", {
    hint: 'Free some space, and run the command again.',
  });
}

export function requireWritten(reply: Reply): void {
  if (reply.status === 0) return;
  const [firstLine] = reply.bytes.toString().trim().split('\n');
  const message = `cannot write to the server's state_dir${firstLine && `: ${firstLine}`}`;
  const hint = 'Set state_dir to a folder that this user can write to, or set "sudo: true".';
  throw diskFullIn(reply) ?? new ProvisioningError('state_unwritable', message, { hint });
}
