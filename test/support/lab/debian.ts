import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cached } from './cache.js';
import { LAB_ADDRESS } from './namespace.js';

const script = fileURLToPath(new URL('debian.sh', import.meta.url));
const recipe = readFileSync(script, 'utf8');

const SUITES = { 12: 'bookworm', 13: 'trixie' };

export const APT_PORT = 80;

/** The release of Debian that servers run, unless a test asks for another. */
export const DEBIAN = Number(process.env.PROVISIONING_TEST_DEBIAN || 12);
if (!SUITES[DEBIAN]) throw new Error(`PROVISIONING_TEST_DEBIAN must be ${Object.keys(SUITES).join(' or ')}`);

/** A folder with `root.tar`: a minimal Debian whose only apt source is the lab's. */
export function debianRoot(debian = DEBIAN) {
  const url = `http://${LAB_ADDRESS}:${APT_PORT}/`;
  return cached(`debian-${debian}`, [recipe, url], (cwd) => execa('sh', [script, SUITES[debian], 'root', url], { cwd }));
}

/** A folder that is an apt repository of packages.txt. */
export async function aptRepository(debian = DEBIAN) {
  const lines = readFileSync(new URL('packages.txt', import.meta.url), 'utf8').split('\n');
  const packages = lines.filter((line) => line && !line.startsWith('#')).sort();
  const root = await debianRoot(debian);
  return cached(`apt-${debian}`, [root, packages], (cwd) =>
    execa('sh', [script, SUITES[debian], 'repository', `${root}/status`, ...packages], { cwd }),
  );
}
