import { execa } from 'execa';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { describeWith } from '../support/programs.js';

/** moto hands out addresses that look real. So it runs, with all that talks to it, where there is only loopback. */
describeWith(['root', 'moto_server', 'unshare', 'ip', 'sshd'], 'AWS, in a network namespace', () => {
  test.concurrent.each(['contract', 'kills'])('passes aws/%s.isolated.ts', { timeout: 20 * 60_000 }, async (file) => {
    const vitest = [
      'node_modules/vitest/vitest.mjs',
      'run',
      '--config',
      'test/providers/aws/vitest.config.js',
      `${file}.isolated`,
    ];
    const isolated = ['--net', 'sh', '-ec', 'ip link set lo up; exec "$@"', 'sh', process.execPath, ...vitest];
    const { exitCode, all } = await execa('unshare', isolated, {
      cwd: repository,
      extendEnv: false,
      env: {
        PATH: `${process.env.PATH}:/usr/sbin:/sbin`,
        CI: process.env.CI,
        XDG_CACHE_HOME: process.env.XDG_CACHE_HOME,
        NO_COLOR: '1',
      },
      reject: false,
      all: true,
    });
    expect(exitCode, all).toBe(0);
    expect(all).toMatch(/Tests +\d+ passed/);
  });
});
