// Remembers the hashes of an upload's files between runs, so that only the changed ones are read.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, type Stats } from 'node:fs';
import { dirname, join } from 'node:path';
import writeFileAtomic from 'write-file-atomic';
import { cacheFolder } from '../../base/cache-folder.js';
import { unlessThrows } from '../../base/errors/error.js';
import { hashFile } from './file.js';

/** A file that is newer than this may change again without a new time, as file systems round theirs. */
const SETTLED_MS = 2000;
/** Reading less than this is as quick as keeping a cache. */
const SMALLEST_BYTES = 8 * 1024 * 1024;

/** Changes whenever the file does, since no program can set its ctime. Undefined for a file that has just changed. */
export function stampOf({ dev, ino, size, mtimeMs, ctimeMs }: Stats): string | undefined {
  return Date.now() - Math.max(ctimeMs, mtimeMs) < SETTLED_MS ? undefined : [dev, ino, size, mtimeMs, ctimeMs].join();
}

/** The hash of each of these files below `top`, in their order. A cache that cannot be used only costs time. */
export function hashesOf(top: string, files: { source: string; size: number; stamp?: string }[]): string[] {
  const hash = (source: string): string => hashFile(source).slice(0, 22);
  if (files.reduce((sum, { size }) => sum + size, 0) < SMALLEST_BYTES) return files.map(({ source }) => hash(source));
  const cache = join(cacheFolder('uploads'), `1-${createHash('sha256').update(top).digest('hex').slice(0, 32)}.json`);
  const known = unlessThrows(() => new Map(JSON.parse(readFileSync(cache, 'utf8')) as [string | undefined, string][]));
  const hashes = files.map(({ source, stamp }) => known?.get(stamp) ?? hash(source));
  if (files.some(({ stamp }) => stamp !== undefined && !known?.has(stamp))) {
    const pairs = files.flatMap(({ stamp }, index) => (stamp === undefined ? [] : [[stamp, hashes[index]]]));
    unlessThrows(() => {
      mkdirSync(dirname(cache), { recursive: true, mode: 0o700 });
      writeFileAtomic.sync(cache, JSON.stringify(pairs), { fsync: false });
    });
  }
  return hashes;
}
