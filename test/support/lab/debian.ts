import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { execa } from 'execa';
import { cached } from './cache.js';
import { LAB_ADDRESS } from './namespace.js';

const script = fileURLToPath(new URL('debian.sh', import.meta.url));
const recipe = readFileSync(script, 'utf8');

const SUITES = { 12: 'bookworm', 13: 'trixie' };

/** The major version of PostgreSQL in each release. */
export const POSTGRES = { 12: 15, 13: 17 };

export const APT_PORT = 80;

/** The release of Debian that servers run where a test asks for `wanted`. PROVISIONING_TEST_DEBIAN wins over it. */
export function debianRelease(wanted = 12) {
  const release = Number(process.env.PROVISIONING_TEST_DEBIAN || wanted);
  if (!SUITES[release]) throw new Error(`The lab has only Debian ${Object.keys(SUITES).join(' and ')}`);
  return release;
}

/** A folder with `root.tar`: a minimal Debian whose only apt source is the lab's. */
export function debianRoot(debian = debianRelease()) {
  const url = `http://${LAB_ADDRESS}:${APT_PORT}/`;
  return cached(`debian-${debian}`, [recipe, url], (cwd) =>
    execa('sh', [script, SUITES[debian], 'root', url], { cwd }),
  );
}

/** A folder that is an apt repository of packages.txt. */
export async function aptRepository(debian = debianRelease()) {
  const lines = readFileSync(new URL('packages.txt', import.meta.url), 'utf8').split('\n');
  const packages = lines
    .filter((line) => line && !line.startsWith('#'))
    .map((line) => line.split(' '))
    .filter(([, only]) => !only || Number(only) === debian)
    .map(([name]) => name)
    .sort();
  const root = await debianRoot(debian);
  return cached(`apt-${debian}`, [root, packages], (cwd) =>
    execa('sh', [script, SUITES[debian], 'repository', `${root}/status`, ...packages], { cwd }),
  );
}
