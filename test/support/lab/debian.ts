import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cached } from './cache.js';
import { LAB_ADDRESS } from './namespace.js';

const script = fileURLToPath(new URL('debian.sh', import.meta.url));
const recipe = readFileSync(script, 'utf8');

export const APT_PORT = 80;

/** A folder with `root.tar`: a minimal Debian 12 whose only apt source is the lab's. */
export function debianRoot() {
  const url = `http://${LAB_ADDRESS}:${APT_PORT}/`;
  return cached('debian', [recipe, url], (cwd) => execa('sh', [script, 'root', url], { cwd }));
}

/** A folder that is an apt repository of packages.txt. */
export async function aptRepository() {
  const lines = readFileSync(new URL('packages.txt', import.meta.url), 'utf8').split('\n');
  const packages = lines.filter((line) => line && !line.startsWith('#')).sort();
  const root = await debianRoot();
  return cached('apt', [root, packages], (cwd) =>
    execa('sh', [script, 'repository', `${root}/status`, ...packages], { cwd }),
  );
}
