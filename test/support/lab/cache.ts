import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';

const cacheFolder = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'provisioning-tests');

/** The folder that `build(folder)` filled. It runs once per machine and `recipe`, however many processes ask. */
export async function cached(name, recipe, build) {
  const key = createHash('sha256').update(JSON.stringify(recipe)).digest('hex').slice(0, 12);
  const folder = join(cacheFolder, `${name}-${key}`);
  const done = `${folder}.done`;
  const isBuilt = () => existsSync(done) && existsSync(folder);
  if (isBuilt()) return folder;

  mkdirSync(cacheFolder, { recursive: true });
  // The lock lasts as long as this pipe, so a killed test does not keep it.
  const lock = execa('flock', [join(cacheFolder, `${name}.lock`), 'sh', '-c', 'echo; exec cat']);
  await Promise.race([once(lock.stdout, 'data'), lock]);
  try {
    if (isBuilt()) return folder;
    for (const path of [done, folder]) rmSync(path, { recursive: true, force: true });
    mkdirSync(folder);
    await build(folder);
    writeFileSync(done, '');
    return folder;
  } finally {
    lock.stdin.end();
    await lock;
  }
}
