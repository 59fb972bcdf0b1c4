import { randomUUID } from 'node:crypto';
import { linkSync, readdirSync, readFileSync, rmSync, writeFileSync, type Dirent } from 'node:fs';
import { chmod, lstat, readdir, rmdir, unlink } from 'node:fs/promises';
import { hasCode, ignoring } from '../../src/base/errors/error.js';

const isMissing = (error: unknown): boolean => hasCode(error, 'ENOENT', 'ENOTDIR');

export function unlessJustDeleted(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}

export function readIfThere(path: string): string | undefined {
  return ignoring(['ENOENT', 'ENOTDIR'], () => readFileSync(path, 'utf8'));
}

export function listFolder(folder: string): Dirent[] {
  return ignoring(['ENOENT', 'ENOTDIR'], () => readdirSync(folder, { withFileTypes: true })) ?? [];
}

/** Creates the file atomically, unless it exists. Of several racing callers, only one gets true. */
export function createFile(path: string, text: string): boolean {
  const draft = `${path}.${randomUUID()}`;
  writeFileSync(draft, text, { mode: 0o600 });
  try {
    linkSync(draft, path);
    return true;
  } catch (error) {
    if (hasCode(error, 'EEXIST')) return false;
    throw error;
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Removes a tree, also one with read-only folders. Paths are bytes, since a name need not be UTF-8. */
export async function removeTree(path: Buffer): Promise<void> {
  try {
    if (!(await lstat(path)).isDirectory()) return await unlink(path);
    await chmod(path, 0o700);
    for (const name of await readdir(path, 'buffer')) await removeTree(Buffer.concat([path, Buffer.from('/'), name]));
    await rmdir(path);
  } catch (error) {
    if (!isMissing(error)) throw error;
  }
}
