import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cloudInfra } from '../providers/contract/command.js';
import { HetznerSimulator } from '../providers/simulators/hetzner.js';
import { writeFiles } from '../support/folders.js';
import { linesOf, staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const library = (platforms) => ({
  'library/taskservs/any/default/install.sh': 'echo any >>~/trace',
  'library/taskservs/picky/default/install.sh': 'echo picky >>~/trace',
  'library/taskservs/picky/package.yaml': { platforms },
});

/** A real sshd whose sessions see this /etc/os-release. */
const systemWith = (text) =>
  testSshd({ mounts: `printf '${text}' >"$1/os-release"; mount --bind "$1/os-release" /etc/os-release` });

describeWith(['sshd', 'root'], 'platforms, on servers that exist', () => {
  const ROCKY = 'NAME="Rocky Linux"\\nID="rocky"\\nID_LIKE="rhel centos fedora"\\nVERSION_ID="9.4"';

  test('another system is refused before any server changes, by plan as by apply', async () => {
    const [debian, rocky] = await Promise.all([systemWith('ID=debian\\nVERSION_ID="13"\\n'), systemWith(ROCKY)]);
    const servers = [
      { hostname: 'a', ...staticOn(debian), taskservs: ['any', 'picky'] },
      { hostname: 'b', ...staticOn(rocky), taskservs: ['any', 'picky'] },
    ];
    const infra = testInfra({ 'settings.yaml': { name: 'shop', servers }, ...library(['debian-12', 'debian-13']) });
    const error = {
      code: 'wrong_platform',
      message: 'picky does not run on rocky-9.4, the system of b',
      file: expect.any(String),
    };
    for (const line of ['plan', 'apply', 'taskserv install'])
      expect(await infra.json(line)).toMatchObject({ exitCode: 2, errors: [error] });
    expect([debian, rocky].flatMap(({ home }) => linesOf(join(home, 'trace')))).toEqual([]);

    await infra.ok('taskserv install any');
    for (const platforms of [
      ['debian-*', 'rocky-9.*'],
      ['debian-1[23]', 'like-rhel'],
    ]) {
      infra.write(library(platforms));
      await infra.apply();
    }
    expect(linesOf(join(rocky.home, 'trace')).slice(0, 2)).toEqual(['any', 'picky']);

    // What is there can still be removed.
    infra.write(library(['ubuntu-*']));
    await infra.ok('taskserv uninstall picky --yes');
  });
});

describeWith(['sshd'], 'platforms, on new servers', () => {
  test('an image that names another system costs no server', async () => {
    const web = { hostname: 'web', image: 'ubuntu-24.04', taskservs: ['picky'] };
    const { sim, folder, run } = await cloudInfra(HetznerSimulator, [web]);
    writeFiles(folder, library(['debian-*']));
    for (const line of ['apply', 'server create'])
      expect(await run(line)).toMatchObject({ exitCode: 2, all: expect.stringContaining('not run on ubuntu-24.04') });
    expect(await sim.servers()).toEqual([]);
  });

  test('any other new server is checked before its first install', async () => {
    const servers = [{ hostname: 'a', provider: 'local', taskservs: ['any', 'picky'] }];
    const infra = testInfra({ 'settings.yaml': { name: 'shop', servers }, ...library(['plan9-4']) });
    const { exitCode, errors } = await infra.unplanned('apply');
    expect([exitCode, errors[0].code]).toEqual([1, 'wrong_platform']);
    expect(() => readFileSync(infra.on('a', 'trace'))).toThrow('ENOENT');
  });
});

test('a package that requires a container runtime gets containerd, as it did before there was docker', async () => {
  const infra = testInfra({
    'library/taskservs/runner/package.yaml': { requires: { 'container-runtime': '*' } },
    'library/taskservs/runner/default/install.sh': 'true',
    'settings.yaml': { name: 'demo', servers: [{ hostname: 'a', provider: 'container', taskservs: ['runner'] }] },
  });
  expect((await infra.ok('apply --check')).step).toHaveProperty(['taskserv/containerd/a']);
});
