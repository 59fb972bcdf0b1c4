import { createReadStream } from 'node:fs';
import { posix } from 'node:path';
import { ProvisioningError } from '../errors/error.js';
import type { PackageFile } from '../library/file.js';
import type { Reply, RunnerChannel } from './channel.js';
import { pathIn } from './place.js';

/** Files to put in `folder`, below a place. */
export interface Delivery {
  place: string;
  folder: string;
  files: { path: string; file: PackageFile }[];
}

/** Up to this size a file travels inside a request, which saves a process and two round trips. */
const INLINE_BYTES = 64 * 1024;
const REQUEST_BYTES = 256 * 1024;
const REQUEST_FILES = 100;
/** A large file goes in pieces of about this long, so that the lease is renewed between them. */
const PIECE_MS = 2000;
/** Small enough to pass within a lease when many servers share a slow line. */
const FIRST_PIECE_BYTES = 128 * 1024;

export function fitsOneRequest({ files }: Delivery): boolean {
  const isSmall = files.length <= REQUEST_FILES && files.every(({ file }) => file.size <= INLINE_BYTES);
  return isSmall && files.reduce((sum, { file }) => sum + file.size, 0) <= REQUEST_BYTES;
}

/** One command for all of them, with one mkdir. Large files are left empty. */
export function stagingCommand(deliveries: Delivery[]): string {
  const [folders, opened, writes] = [new Set<string>(), new Set<string>(), [] as string[]];
  for (const { place, folder, files } of deliveries) {
    folders.add(pathIn(place, 'fetch')).add(pathIn(place, folder));
    for (const { path, file } of files) {
      const target = pathIn(place, folder, path);
      if (path.includes('/')) folders.add(pathIn(place, folder, posix.dirname(path)));
      for (let inner = posix.dirname(path); inner.includes('/'); inner = posix.dirname(inner)) {
        opened.add(pathIn(place, folder, inner));
      }
      const isInline = Buffer.isBuffer(file.content) && file.size <= INLINE_BYTES;
      // A package's files and subfolders get the usual modes, which `cp` passes on. The folders above them keep others out.
      writes.push(
        `umask ${path.includes('/') ? '022' : '077'} && printf '${isInline ? formatOf(file.content) : ''}' >${target}`,
      );
      if (file.executable) opened.add(target);
    }
  }
  const commands = [
    `mkdir -p ${[...folders].join(' ')}`,
    ...writes,
    ...(opened.size > 0 ? [`chmod 755 ${[...opened].join(' ')}`] : []),
  ];
  const undo = deliveries.map(({ place, folder }) => `p_drop ${pathIn(place, folder)}`);
  return `${commands.join(' &&\n')} && umask 077 || { umask 077; p_space; { ${undo.join('; ')}; } 2>/dev/null; false; }`;
}

const formats = new WeakMap<Buffer, string>();

/** A printf format of plain ASCII that prints these bytes. */
function formatOf(bytes: Buffer): string {
  let format = formats.get(bytes);
  if (format === undefined) {
    format = bytes
      .toString('latin1')
      .replace(/^-|[^\n -&(-[\]-~]|%/g, (byte) =>
        byte === '%' ? '%%' : `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`,
      );
    formats.set(bytes, format);
  }
  return format;
}

/** Sends a delivery of any size, without holding it in memory. `locked` is for a caller that holds the lock. */
export async function deliver(
  channel: RunnerChannel,
  delivery: Delivery,
  signal: AbortSignal,
  locked = false,
): Promise<void> {
  let group: Delivery['files'] = [];
  let bytes = 0;
  const folder = pathIn(delivery.place, delivery.folder);
  // A connection that was given up may still be writing to the files of an earlier try.
  let clearing = `if [ -d ${folder} ]; then rm -rf ${folder}; fi; `;
  for (const [index, entry] of delivery.files.entries()) {
    group.push(entry);
    bytes += entry.file.size <= INLINE_BYTES ? entry.file.size : 0;
    if (group.length < REQUEST_FILES && bytes < REQUEST_BYTES && index < delivery.files.length - 1) continue;
    signal.throwIfAborted();
    const command = clearing + stagingCommand([{ ...delivery, files: group }]);
    requireWritten(await (locked ? channel.requestLocked(command) : channel.request(command)));
    [group, bytes, clearing] = [[], 0, ''];
  }
  for (const { path, file } of delivery.files.filter((entry) => entry.file.size > INLINE_BYTES)) {
    await stream(channel, pathIn(delivery.place, delivery.folder, path), folder, file, signal);
  }
}

async function stream(
  channel: RunnerChannel,
  target: string,
  folder: string,
  file: PackageFile,
  signal: AbortSignal,
): Promise<void> {
  for (let offset = 0, piece = FIRST_PIECE_BYTES; offset < file.size;) {
    signal.throwIfAborted();
    const [start, end, startedAt] = [offset, Math.min(offset + piece, file.size), performance.now()];
    const { content } = file;
    const chunks = (): AsyncIterable<Buffer> | Buffer[] =>
      Buffer.isBuffer(content) ? [content.subarray(start, end)] : readRange(content.file, start, end);
    requireWritten(await channel.append(target, folder, end - start, chunks));
    piece = Math.ceil(piece * Math.min(16, PIECE_MS / (performance.now() - startedAt)));
    offset = end;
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
  const said = reply.bytes.toString().trim();
  throw (
    diskFullIn(reply) ??
    new ProvisioningError(
      'state_unwritable',
      `cannot write to the server's state_dir${said && `: ${said.split('\n')[0]}`}`,
      {
        hint: 'Set state_dir to a folder that this user can write to, or set "sudo: true".',
      },
    )
  );
}
