import { chmodSync } from 'node:fs';
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { grantsFor, systemFlags } from '../../../providers/container/flags.js';
import container from '../../../providers/container/index.js';
import { Owner, readLabels } from '../../../providers/container/labels.js';
import { freeFor, subnetAround, subnetOf } from '../../../src/providers/cloud/subnet.js';
import { testFolder } from '../../support/folders.js';
import { describeWith, findProgram } from '../../support/programs.js';

const list = async (settings = {}) =>
  (await container.open({ infraName: 'shop', accountName: 'container', settings, declared: [] })).list();

afterEach(() => vi.unstubAllEnvs());

describe('a missing engine', () => {
  test.each([
    [{}, 'Podman or Docker, and neither is on PATH'],
    [{ engine: 'docker' }, 'need docker, which is not on PATH'],
  ])('is explained for %j', async (settings, words) => {
    vi.stubEnv('PATH', testFolder());
    await expect(list(settings)).rejects.toMatchObject({
      code: 'engine_missing',
      message: expect.stringContaining(words),
    });
  });
});

describeWith(['docker'], 'an engine that does not run', () => {
  test('is explained, and Docker is chosen where it is alone', async () => {
    const folder = testFolder({ docker: `#!/bin/sh\nexec ${findProgram('docker')} "$@"\n` });
    chmodSync(`${folder}/docker`, 0o755);
    vi.stubEnv('PATH', folder);
    vi.stubEnv('DOCKER_CONTEXT', undefined);
    vi.stubEnv('DOCKER_HOST', `unix://${folder}/none.sock`);
    await expect(list()).rejects.toMatchObject({ code: 'engine_unreachable', hint: expect.stringContaining('Docker') });
  });
});

describe('check', () => {
  const account = { network: { range: '10.0.0.0/24' } };
  const keysAtFault = (server) => container.check(server, account, []).map(({ key }) => key);

  test.each([
    { hostname: `${'a'.repeat(60)}.example` },
    { network_private_ip: 'db.example' },
    { network_private_ip: '10.0.1.5' },
    { network_private_ip: '10.0.0.255' },
    { ssh: { user: 'a"b' } },
    { storages: [{ name: 'data', size_gb: 1, mount_path: '/data:ro' }] },
    { storages: [{ name: 'data', size_gb: 1, mount_path: 'data' }] },
  ])('objects to %j', (server) => {
    expect(keysAtFault(server)).toEqual(Object.keys(server));
  });

  test('accepts a cloud server, and what is not known yet', () => {
    expect(keysAtFault({ hostname: 'a', network_private_ip: '10.0.0.1', plan: 'cx23', firewall: [] })).toEqual([]);
    expect(keysAtFault({ network_private_ip: undefined })).toEqual([]);
  });
});

describe('ranges', () => {
  test.each([
    [['10.0.0.2', '10.0.0.11'], '10.0.0.0/24'],
    [['10.0.0.2', '10.0.3.11'], '10.0.0.0/22'],
    [['192.168.0.255'], '192.168.0.0/23'],
    [['10.0.0.2', '192.168.0.2'], undefined],
  ])('%j lie in %s', (addresses, range) => {
    expect(subnetAround(addresses)).toBe(range);
  });

  test('hand out each address once, then none', () => {
    const range = subnetOf('192.168.7.8/29');
    const taken = new Set();
    for (let n = 0; n < 6; n++) taken.add(freeFor(`web-${n}`, range, taken));
    expect(taken).toEqual(new Set([9, 10, 11, 12, 13, 14].map((last) => `192.168.7.${last}`)));
    expect(freeFor('one-more', range, taken)).toBeUndefined();
  });
});

describe('labels', () => {
  const owner = (infraName) => new Owner({ infraName, accountName: 'container' });

  test("carry any text through Docker's comma-separated list", () => {
    const survives = fc.property(fc.string({ unit: 'grapheme' }), (marks) => {
      const flags = owner('shop').labelFlags({ marks });
      const listed = [...flags.map((flag) => flag.replace('--label=', '')), 'maintainer=a, b'].join(',');
      expect(readLabels(listed)).toEqual({ version: '1', infra: 'shop', account: 'container', marks });
    });
    fc.assert(survives, { seed: 1 });
  });

  test('names differ where the words are only split differently', () => {
    expect(owner('shop-web').name('1')).not.toBe(owner('shop').name('web-1'));
  });
});

test("no combination of flags reaches the machine's own cgroups", () => {
  for (const engine of ['podman', 'docker'])
    for (const cgroupVersion of [1, 2])
      for (const capabilities of [[], ['packet-filter'], ['container-runtime']]) {
        const flags = systemFlags({ engine, cgroupVersion, limitFlags: [] }, grantsFor(capabilities), []);
        const isPrivate = flags.includes('--cgroupns=private');
        expect(flags.includes('--cap-add=SYS_ADMIN') && !isPrivate).toBe(false);
        expect(flags.includes('--systemd=always') && isPrivate && cgroupVersion === 1).toBe(false);
        expect(flags).not.toContain('--privileged');
      }
});
