// Sends an upload. The server starts from a copy of an earlier one, made of hard links, so only what differs travels.
//
//   files.ID/uploads/VARIABLE/content/   the folder, or the one file
//   files.ID/uploads/VARIABLE/index      the upload's hash, then lines of signatures as JSON, of which later ones
//                                        win. It is written last
import { readFileSync } from 'node:fs';
import { packTar } from 'modern-tar';
import { parseJson } from '../../base/text/json.js';
import { requireUnchanged, type Upload, type UploadEntry } from '../../config/library/upload.js';
import * as requests from './requests.js';
import { formatOf, INLINE_BYTES } from './printf.js';
import type { Transfer } from './transfer.js';

/** Files up to this size travel together in archives. A larger one is streamed into its place. */
const SMALL_BYTES = 1024 * 1024;
/** An archive is built in memory, and must unpack well within a lease. */
const ARCHIVE_BYTES = 4 * 1024 * 1024;
const ARCHIVE_ENTRIES = 2000;
const PATHS_PER_REMOVAL = 200;
/** A change of up to so many paths can travel in one request. */
const PATCH_PATHS = 50;
/** After so many small changes the index is written anew. */
const MOST_PATCHES = 50;

export async function sendUpload(transfer: Transfer, upload: Upload, place: requests.UploadPlace): Promise<void> {
  const { target } = place;
  const run = (command: string): Promise<string> => transfer.run(requests.orDrop(command, transfer.folder));
  const earlier = await run(requests.startUpload(place, upload.hash));
  if (earlier === 'same') return;

  const before = signaturesIn(earlier);
  if (!before) await run(requests.emptyUpload(target));
  const outdated = [...(before ?? [])]
    .filter(([path, signature]) => upload.signatures.get(path) !== signature)
    .map(([path]) => path);
  const missing = upload.entries.filter(({ path }) => before?.get(path) !== upload.signatures.get(path));
  const paths = [...new Set([...outdated, ...missing.map(({ path }) => path)])];
  const isSmall = paths.length <= PATCH_PATHS && missing.reduce((sum, { size }) => sum + size, 0) <= INLINE_BYTES;
  if (isSmall && before?.size && earlier.split('\n').length < MOST_PATCHES) {
    // A small change takes one round trip: its files travel in the request, and the index gets one more line.
    const signatures = JSON.stringify(paths.map((path) => [path, upload.signatures.get(path) ?? null]));
    const archive = missing.length > 0 ? formatOf(await archiveOf(missing)) : undefined;
    await run(requests.patchUpload(target, { outdated, archive, hash: upload.hash, signatures }));
    return;
  }

  for (let at = 0; at < outdated.length; at += PATHS_PER_REMOVAL)
    await run(requests.removeFromUpload(target, outdated.slice(at, at + PATHS_PER_REMOVAL)));
  for (const entries of splitIntoArchives(missing)) {
    await transfer.append(`${target}/part.tar`, await archiveOf(entries));
    await run(requests.unpackUpload(target));
  }
  for (const entry of missing) {
    if (entry.size <= SMALL_BYTES) continue;
    await transfer.append(requests.pathInUpload(target, entry.path), { file: entry.source, size: entry.size });
    requireUnchanged(entry);
  }

  await transfer.append(
    `${target}/index.new`,
    Buffer.from(`${upload.hash}\n${JSON.stringify([...upload.signatures])}`),
  );
  await run(requests.finishUpload(target));
}

/** Undefined for an index that is damaged. A null in a later line removes a path. */
function signaturesIn(index: string): Map<string, string> | undefined {
  const signatures = new Map<string, string>();
  const lines = index.split('\n').slice(1).map(parseJson);
  const isPair = (pair: unknown): boolean => Array.isArray(pair) && typeof pair[0] === 'string';
  if (index !== '' && lines.length === 0) return undefined;
  if (!lines.every((pairs) => Array.isArray(pairs) && pairs.every(isPair))) return undefined;
  for (const [path, signature] of lines.flat() as [string, string | null][]) {
    if (signature === null) signatures.delete(path);
    else signatures.set(path, signature);
  }
  return signatures;
}

function splitIntoArchives(entries: UploadEntry[]): UploadEntry[][] {
  const archives: UploadEntry[][] = [];
  let bytes = Infinity;
  for (const entry of entries) {
    if (bytes >= ARCHIVE_BYTES || archives.at(-1)?.length === ARCHIVE_ENTRIES) {
      archives.push([]);
      bytes = 0;
    }
    archives.at(-1)?.push(entry);
    if (entry.size <= SMALL_BYTES) bytes += entry.size;
  }
  return archives;
}

/** A large file is empty here, and so gets its place and mode. */
async function archiveOf(entries: UploadEntry[]): Promise<Buffer> {
  const members = entries.map((entry) => {
    const { path, type, mode, target, source, size } = entry;
    const isInside = type === 'file' && size <= SMALL_BYTES;
    const body = isInside ? readFileSync(source) : Buffer.alloc(0);
    if (isInside) requireUnchanged(entry);
    return { header: { name: path, type, mode, linkname: target, size: body.length }, body };
  });
  const { buffer, byteOffset, byteLength } = await packTar(members);
  return Buffer.from(buffer, byteOffset, byteLength);
}
