import { join } from 'node:path';
import { makeFolder, removeFolder } from '../support/folders.js';
import { cleanRepository, runIn } from './support.js';

/** Packs a copy, since packing builds, and other tests may be running the checkout's own build. */
export default async function pack({ provide }) {
  const folder = makeFolder();
  await cleanRepository(folder);
  await runIn(folder, ['npm', 'ci', '--ignore-scripts']);
  const { stdout } = await runIn(folder, ['npm', 'pack', '--silent']);
  provide('tarball', join(folder, stdout.split('\n').at(-1)));
  provide('gitUrl', `git+file://${folder}`);
  return () => removeFolder(folder);
}
