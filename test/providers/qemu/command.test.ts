// What needs no system in the guest. test/vm has the rest.
import { chownSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { testFolder, writeFiles } from '../../support/folders.js';
import { testInfra, waitUntil } from '../../support/infra.js';
import { describeWith, findProgram, isRoot } from '../../support/programs.js';
import { makeKey } from '../../support/sshd.js';
import { checksumOf, qemuHome, qemuNeeds, serveImages, tinyDisk } from './support.js';

async function qemuInfra(servers, account = {}) {
  const home = qemuHome();
  const defaults = { provider: 'qemu', plan: '1cpu-32mb', image: 'tiny.raw', ssh: { key: 'key' } };
  const settings = { name: 'shop', providers: { qemu: account }, defaults_servers: defaults, servers };
  const infra = testInfra({ 'settings.yaml': settings }, { env: home.env });
  writeFileSync(join(infra.folder, 'tiny.raw'), tinyDisk());
  writeFileSync(join(infra.folder, 'blank.raw'), Buffer.alloc(2 ** 20));
  await makeKey(join(infra.folder, 'key'));
  // The forwarded port takes connections that nothing answers.
  writeFiles(infra.home, { '.ssh/config': 'ConnectTimeout 1\n' });
  const names = () => home.processes().map(({ name }) => name);

  /** These guests have no SSH, so `server create` is stopped once all of them run. */
  async function create(options = {}) {
    const running = infra.run('server create', options);
    const allRun = async () => (await infra.ok('server list', options)).items.every(({ state }) => state === 'running');
    await waitUntil(() => running.exitCode !== null || allRun());
    running.kill('SIGKILL');
    // Two commands may each have started a switch. The older one then ends.
    await waitUntil(() => names().filter((name) => name === 'switch').length <= 1);
    return running;
  }
  return { ...infra, qemu: home, create, running: () => names().sort() };
}

describeWith(qemuNeeds, 'the qemu provider', () => {
  test('a server that does not boot shows the end of its console, and destroy leaves nothing', async () => {
    const infra = await qemuInfra([{ hostname: 'a', image: 'blank.raw' }]);
    const { exitCode, errors } = await infra.json('server create');
    expect(exitCode).toBe(1);
    expect(errors[0]).toMatchObject({
      code: 'boot_failed',
      details: expect.arrayContaining(['The end of its console:', expect.stringContaining('Booting from Hard Disk')]),
    });
    await infra.ok('destroy --yes');
    expect([infra.qemu.files(), infra.running()]).toEqual([[], []]);
  });

  test('a QEMU that dies ends the wait', async () => {
    const infra = await qemuInfra([{ hostname: 'a' }]);
    const running = infra.run('server create');
    let output = '';
    running.all.on('data', (chunk) => (output += chunk));
    await waitUntil(() => output.includes('waiting: '));
    process.kill(infra.qemu.processes().find(({ name }) => name === 'a').pid, 'SIGTERM');
    expect(await running).toMatchObject({
      exitCode: 1,
      all: expect.stringMatching(/switched off.*terminating on signal/s),
    });
  });

  test('plan refuses addresses that no network holds, and a package that the default image does not suit', async () => {
    const servers = ['10.0.0.5', '192.168.1.5'].map((address, n) => ({
      hostname: `s${n}`,
      network_private_ip: address,
    }));
    const infra = await qemuInfra(servers);
    expect(await infra.run('plan')).toMatchObject({ exitCode: 2, all: expect.stringContaining('No network holds') });
    infra.write({
      'settings.yaml': {
        name: 'shop',
        servers: [{ hostname: 'a', provider: 'qemu', ssh: { key: 'key' }, taskservs: ['old'] }],
      },
      'library/taskservs/old/package.yaml': { platforms: ['debian-12'] },
      'library/taskservs/old/default/install.sh': 'true',
    });
    expect(await infra.run('plan')).toMatchObject({
      exitCode: 2,
      all: expect.stringContaining('not run on debian-13'),
    });
  });

  test('runs as an ordinary user', async () => {
    const infra = await qemuInfra([{ hostname: 'a' }]);
    const prefix = isRoot ? ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'] : [];
    const owned = [join(infra.folder, '..'), infra.folder, join(infra.folder, 'key'), infra.qemu.folder];
    owned.push(...['', '.ssh', '.ssh/config'].map((path) => join(infra.home, path)));
    if (isRoot) for (const path of owned) chownSync(path, 65534, 65534);
    const { all } = await infra.create({ prefix });
    expect(infra.running(), all).toEqual(['a', 'switch']);
    if (!existsSync('/dev/kvm')) expect(all).toContain('QEMU emulates the processor, since this computer has no KVM');
    await infra.ok('destroy --yes', { prefix });
    expect([infra.qemu.files(), infra.running()]).toEqual([[], []]);
  });

  test('a create that is killed at any moment, or runs twice at once, ends with one machine for each server', async () => {
    const storages = [{ name: 'data', size_gb: 1 }];
    const infra = await qemuInfra([{ hostname: 'a', storages }, { hostname: 'b' }]);
    // Each run is killed a little after it has made something new, until nothing new comes.
    for (const delayMs of [0, 10, 30, 60, 100]) {
      const before = String([infra.qemu.files(), infra.running()]);
      if (infra.running().length === 3) break;
      const running = infra.run('server create');
      await waitUntil(() => String([infra.qemu.files(), infra.running()]) !== before);
      await sleep(delayMs);
      running.kill('SIGKILL');
      await running;
    }
    await Promise.all([infra.create(), infra.create()]);
    await waitUntil(() => String(infra.running()) === 'a,b,switch');
    expect((await infra.ok('server list')).items.map(({ state }) => state)).toEqual(['running', 'running']);

    await infra.ok('destroy --yes');
    expect([infra.qemu.files(), infra.running()]).toEqual([[expect.stringMatching(/^volume-/)], []]);
    await infra.ok('destroy --yes --delete-volumes');
    expect(infra.qemu.files()).toEqual([]);
  });

  test('an image is downloaded once, from the mirror, and only kept with the right checksum', async () => {
    const disks = { 'tiny.img': tinyDisk(1) };
    const { url, asked } = await serveImages(disks);
    const images = { tiny: { url: 'https://images.invalid/builds/tiny.img', checksum: checksumOf(tinyDisk()) } };
    const servers = ['a', 'b'].map((hostname) => ({ hostname, image: 'tiny' }));
    const infra = await qemuInfra(servers, { mirror: `${url.replace('//', '//ops:p%40ss@')}/mirror/`, images });
    await infra.ok('plan');
    expect(asked).toEqual([]);

    expect((await infra.json('server create')).errors[0].message).toContain('wrong checksum');
    expect([readdirSync(join(infra.qemu.folder, 'provisioning/images')), infra.running()]).toEqual([[], []]);

    disks['tiny.img'] = tinyDisk();
    asked.length = 0;
    for (const round of [1, 2]) {
      await infra.create();
      expect(infra.running(), `round ${round}`).toEqual(['a', 'b', 'switch']);
      await infra.ok('destroy --yes');
    }
    expect(asked).toEqual(['ops:p@ss /mirror/builds/tiny.img']);
  });

  test('a built-in image is asked of the mirror by its pinned path', async () => {
    const { url, asked } = await serveImages({});
    const infra = await qemuInfra([{ hostname: 'a', image: 'debian-13' }], { mirror: url });
    const [error] = (await infra.json('server create')).errors;
    expect(error).toMatchObject({ code: 'image_unusable', hint: expect.stringContaining('`images`') });
    expect(asked).toEqual([
      expect.stringMatching(/^\/images\/cloud\/trixie\/[\d-]+\/debian-13-genericcloud-.*\.qcow2$/),
    ]);
  });

  test('server replace keeps the server if its next image cannot be had', async () => {
    const { url } = await serveImages({});
    const infra = await qemuInfra([{ hostname: 'a' }], { mirror: url });
    await infra.create();
    const before = infra.qemu.processes();
    infra.edit((settings) => (settings.servers[0].image = 'debian-13'));
    expect(await infra.run('server replace a --yes')).toMatchObject({
      exitCode: 2,
      all: expect.stringContaining('404'),
    });
    expect(infra.qemu.processes()).toEqual(before);
  });

  test('--provider qemu rehearses a cloud infra, with its addresses, disks and user data', async () => {
    const cloud = {
      provider: 'aws',
      zone: 'eu-west-1a',
      plan: 't3.large',
      image: 'ami-0123',
      firewall: [{ port: 22 }],
    };
    const db = { network_private_ip: '10.9.0.11', public_ip: false, ssh: { bastion: '127.0.0.1:1' }, root_size_gb: 7 };
    const servers = [
      { hostname: 'db', ...cloud, ...db, user_data: '#!/bin/sh\n# mine', storages: [{ name: 'data', size_gb: 2 }] },
    ];
    const infra = await qemuInfra(servers, { base_image: 'tiny.raw' });
    infra.edit((settings) => {
      settings.providers.aws = {
        region: 'eu-west-1',
        endpoint: 'http://127.0.0.1:1',
        network: { range: '10.9.0.0/16' },
      };
      settings.defaults_servers = { ssh: { key: 'key' } };
    });
    const options = { env: { PROVISIONING_PROVIDER: 'qemu' } };
    const { all } = await infra.create(options);
    expect((await infra.ok('server list', options)).items, all).toMatchObject([
      { provider: 'qemu', private_ip: '10.9.0.11' },
    ]);
    const [server, volume] = ['server', 'volume'].map((kind) =>
      join(
        infra.qemu.folder,
        'provisioning/qemu',
        infra.qemu.files().find((name) => name.startsWith(kind)),
      ),
    );
    const gigabytes = async (folder) => {
      const { stdout } = await execa('qemu-img', ['info', '-U', '--output=json', join(folder, 'disk.qcow2')]);
      return JSON.parse(stdout)['virtual-size'] / 2 ** 30;
    };
    expect([await gigabytes(server), await gigabytes(volume)]).toEqual([7, 2]);
    expect(readFileSync(join(server, 'seed/user-data'), 'utf8')).toContain('#!/bin/sh\n# mine');
  });

  test('a missing image file is refused before anything is made', async () => {
    const infra = await qemuInfra([{ hostname: 'a' }, { hostname: 'b', image: './gone.qcow2' }]);
    expect(await infra.json('server create')).toMatchObject({
      exitCode: 2,
      errors: [{ message: expect.stringMatching(/gone\.qcow2 is not a file/), line: expect.any(Number) }],
    });
    expect(infra.qemu.files()).toEqual([]);
  });
});

test('a missing QEMU is explained', async () => {
  const infra = await qemuInfra([{ hostname: 'a' }]);
  const PATH = testFolder();
  symlinkSync(findProgram('sh'), join(PATH, 'sh'));
  const { errors } = await infra.json('server create', { env: { PATH } });
  expect(errors).toMatchObject([{ code: 'qemu_missing', hint: expect.stringContaining('apt install qemu-utils') }]);
  expect(infra.qemu.files()).toEqual([]);
});

test.each([
  [{ plan: '2cpu' }, 'no plan "2cpu"'],
  [{ image: 'debain-13' }, 'Did you mean "debian-13"'],
  [{ zone: 'fsn1' }, 'fsn1'],
  [{ network_private_ip: '8.8.8.8' }, '8.8.8.'],
])('%o is refused offline', async (keys, words) => {
  const infra = await qemuInfra([{ hostname: 'a', ...keys }]);
  expect(await infra.run('validate')).toMatchObject({ exitCode: 2, all: expect.stringContaining(words) });
});

test('a rehearsal names each image that it replaces, and what it uses', async () => {
  const infra = testInfra({
    'settings.yaml': {
      name: 'shop',
      defaults_servers: { provider: 'hetzner', zone: 'hel1', plan: 'cpx22', image: 'golden-7' },
      servers: [
        { hostname: 'a' },
        { hostname: 'b' },
        { hostname: 'c', image: 'debian-12' },
        { hostname: 'd', image: 'rocky-9' },
        { hostname: 'e', image: 'old', state: 'absent' },
      ],
    },
  });
  const swaps = async () =>
    (await infra.ok('validate --provider qemu')).warnings.flatMap(
      (text) => /(?<=rehearsal uses ).*?(?=\. )/.exec(text) ?? [],
    );
  expect(await swaps()).toEqual([
    'debian-13 in place of the image golden-7 for a and b',
    'debian-13 in place of the image rocky-9 for d',
  ]);
  infra.edit((settings) => (settings.defaults_servers.image = 'ubuntu-24.04'));
  expect(await swaps()).toEqual(['ubuntu-24.04 in place of the image rocky-9 for d']);
  infra.edit((settings) => (settings.providers = { qemu: { base_image: 'debian-12' } }));
  expect(await swaps()).toEqual([
    'debian-12 in place of the image ubuntu-24.04 for a and b',
    'debian-12 in place of the image rocky-9 for d',
  ]);
});
