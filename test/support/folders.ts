import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';

/** A new folder that other users can enter. The caller removes it. */
export function makeFolder() {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'prov-')));
  chmodSync(folder, 0o755);
  return folder;
}

/** Starts over if a process that is still ending adds a file meanwhile. Node's own retries do not list a folder again. */
export function removeFolder(folder, attemptsLeft = 20) {
  try {
    rmSync(folder, { recursive: true, force: true });
  } catch (error) {
    if (attemptsLeft === 0 || !['ENOTEMPTY', 'EBUSY'].includes(error.code)) throw error;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    removeFolder(folder, attemptsLeft - 1);
  }
}

/** A new folder that goes when the current test ends. */
export function testFolder(files = {}) {
  const folder = makeFolder();
  onTestFinished(() => removeFolder(folder));
  writeFiles(folder, files);
  return folder;
}

/** Path → text, bytes, or an object to write as YAML. */
export function writeFiles(folder, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    const isRaw = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(join(folder, path), isRaw ? content : stringify(content, { aliasDuplicateObjects: false }));
  }
}
