import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { ISOLATED_TIMEOUT_MS, isolationNeeds } from '../providers/isolated.js';
import { CloudscaleSimulator } from '../providers/simulators/cloudscale.js';
import { HetznerSimulator } from '../providers/simulators/hetzner.js';
import { UpCloudSimulator } from '../providers/simulators/upcloud.js';
import { repository } from '../support/command.js';
import { describeReleases } from '../support/released.js';
import { cloudTests } from './clouds.js';

describeReleases(['sshd'], 'clouds', (release) => {
  for (const Simulator of [HetznerSimulator, CloudscaleSimulator, UpCloudSimulator])
    describe(Simulator.type, () => cloudTests(release, Simulator));
});

// moto hands out addresses that look real, so it runs where there is only loopback. The release is built before that.
describeReleases([...isolationNeeds, 'moto_server'], 'AWS, in a network namespace', (release) => {
  test('passes aws.isolated.ts', { timeout: ISOLATED_TIMEOUT_MS }, async () => {
    const enter = ['--net', '--mount', 'sh', '-ec', 'ip link set lo up; exec "$@"', 'sh'];
    const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/compatibility/config.isolated.ts'];
    const { PATH, CI, XDG_CACHE_HOME, PROVISIONING_TEST_DATA } = process.env;
    const { exitCode, all } = await execa('unshare', [...enter, process.execPath, ...vitest], {
      cwd: repository,
      extendEnv: false,
      env: {
        PATH: `${PATH}:/usr/sbin:/sbin`,
        CI,
        XDG_CACHE_HOME,
        PROVISIONING_TEST_DATA,
        NO_COLOR: '1',
        PROVISIONING_TEST_ISOLATED: '1',
        PROVISIONING_TEST_LAUNCHER: release.launcher,
      },
      reject: false,
      all: true,
    });
    expect(exitCode, all).toBe(0);
    expect(all).toMatch(/Tests +\d+ passed/);
  });
});
