// Sends an upload. The server starts from a copy of an earlier one, made of hard links, so only what differs travels.
//
//   files.ID/uploads/VARIABLE/content/   the folder, or the one file
//   files.ID/uploads/VARIABLE/index      the upload's hash, then its signatures as JSON. It is written last
import { readFileSync } from 'node:fs';
import { packTar } from 'modern-tar';
import { parseJson } from '../../base/text/json.js';
import { requireUnchanged, type Upload, type UploadEntry } from '../../config/library/upload.js';
import * as requests from './requests.js';
import type { Transfer } from './transfer.js';

/** Files up to this size travel together in archives. A larger one is streamed into its place. */
const SMALL_BYTES = 1024 * 1024;
/** An archive is built in memory, and must unpack well within a lease. */
const ARCHIVE_BYTES = 4 * 1024 * 1024;
const ARCHIVE_ENTRIES = 2000;
const PATHS_PER_REMOVAL = 200;

export async function sendUpload(transfer: Transfer, upload: Upload, place: requests.UploadPlace): Promise<void> {
  const { target } = place;
  const run = (command: string): Promise<string> => transfer.run(requests.orDrop(command, transfer.folder));
  const earlier = await run(requests.startUpload(place, upload.hash));
  if (earlier === 'same') return;

  const before = signaturesIn(earlier);
  if (!before) await run(requests.emptyUpload(target));
  const outdated = [...(before ?? [])].filter(([path, signature]) => upload.signatures.get(path) !== signature);
  for (let at = 0; at < outdated.length; at += PATHS_PER_REMOVAL) {
    const paths = outdated.slice(at, at + PATHS_PER_REMOVAL).map(([path]) => path);
    await run(requests.removeFromUpload(target, paths));
  }

  const missing = upload.entries.filter(({ path }) => before?.get(path) !== upload.signatures.get(path));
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

/** Undefined for an index that is damaged. */
function signaturesIn(index: string): Map<string, string> | undefined {
  if (index === '') return new Map();
  const pairs = parseJson(index.slice(index.indexOf('\n') + 1));
  const isPair = (pair: unknown): boolean => Array.isArray(pair) && typeof pair[0] === 'string';
  return Array.isArray(pairs) && pairs.every(isPair) ? new Map(pairs as [string, string][]) : undefined;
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
