import { readFileSync } from 'node:fs';
import { execa } from 'execa';
import { repository } from '../support/command.js';

export const isolationNeeds = ['root', 'unshare', 'ip', 'sshd'];
export const ISOLATED_TIMEOUT_MS = 20 * 60_000;

/** Runs the tests of NAME.isolated.ts with only loopback, mounts of their own, and none of this machine's credentials. */
export async function runIsolated(name) {
  const vitest = [
    'node_modules/vitest/vitest.mjs',
    'run',
    '--config',
    'test/providers/isolated.config.js',
    `${name}.isolated`,
  ];
  const enter = ['--net', '--mount', 'sh', '-ec', 'ip link set lo up; exec "$@"', 'sh'];
  const { PATH, CI, XDG_CACHE_HOME, PROVISIONING_TEST_DATA, PROVISIONING_TEST_ALL } = process.env;
  return execa('unshare', [...enter, process.execPath, ...vitest], {
    cwd: repository,
    extendEnv: false,
    env: {
      PATH: `${PATH}:/usr/sbin:/sbin`,
      CI,
      XDG_CACHE_HOME,
      PROVISIONING_TEST_DATA,
      PROVISIONING_TEST_ALL,
      NO_COLOR: '1',
      PROVISIONING_TEST_ISOLATED: '1',
    },
    reject: false,
    all: true,
  });
}

export function assertIsolated() {
  const routes = readFileSync('/proc/self/net/route', 'utf8').trim().split('\n').slice(1);
  if (!process.env.PROVISIONING_TEST_ISOLATED || routes.length > 0)
    throw new Error('This runs only through runIsolated');
}
