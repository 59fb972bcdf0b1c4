import { closeSync, openSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { labNeeds } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const MB = 1024 * 1024;
const server = (vars, more) => ({
  hostname: 'a',
  storages: [{ name: 'volume', size_gb: 1, mount_path: '/srv/volume' }],
  taskservs: ['mounting', { name: 'storage', vars, ...more }],
});

// A container server may mount only with this capability.
const files = {
  'library/taskservs/mounting/package.yaml': { provides: ['container-runtime'] },
  'library/taskservs/mounting/default/install.sh': 'true\n',
};

describeWith([...labNeeds, 'losetup'], 'the storage taskserv', () => {
  const infra = rehearsal(files);
  const disks = {};

  /** A loop device on a new file. It goes once this process and the servers have closed it, also if they are killed. */
  async function makeDisk(name, megabytes) {
    const file = `${infra.lab.folder}/${name}.img`;
    writeFileSync(file, '');
    truncateSync(file, megabytes * MB);
    const { stdout: device } = await execa('/sbin/losetup', ['--find', '--show', file]);
    disks[name] = { file, device, handle: openSync(device) };
    await execa('/sbin/losetup', ['--detach', device]);
  }

  beforeAll(async () => {
    await makeDisk('ext4', 32);
    await makeDisk('xfs', 320);
    await makeDisk('used', 130);
    const devices = Object.values(disks).map(({ device }) => device);
    const file = `${infra.lab.folder}/etc/containers.conf`;
    writeFileSync(file, readFileSync(file, 'utf8').replace('[containers]', `$&\ndevices = ${JSON.stringify(devices)}`));
  });
  afterAll(() => Object.values(disks).forEach(({ handle }) => closeSync(handle)));

  const both = (ext4Path = '/srv/data') => [
    { device: disks.xfs.device, mount_path: '/srv/logs/', filesystem: 'xfs' },
    { device: disks.ext4.device, mount_path: ext4Path },
  ];
  const withUsed = (more, vars) => [
    server({ disks: [...both(), { device: disks.used.device, mount_path: '/srv/used', ...more }], ...vars }),
  ];
  const mounted = (path) => infra.attempt('a', `findmnt -no SOURCE,FSTYPE --raw ${path}`).then(({ stdout }) => stdout);
  const onUsed = (command) => infra.sh('a', `disk=${disks.used.device}; ${command}`);
  const blank = () => onUsed('blkdiscard --force $disk');

  test('accepts a volume that is mounted already, with no variables', async () => {
    await infra.apply([server({})]);
    expect(await infra.sh('a', 'cat /etc/fstab')).not.toContain('/srv');
  });

  test('formats empty disks, and mounts them from /etc/fstab', async () => {
    await infra.apply([server({ disks: both() })]);
    await infra.sh('a', 'echo kept | tee /srv/data/file /srv/logs/file; umount /srv/data /srv/logs');
    // A container has no udev to make these links.
    const link = 'ln -s $disk /dev/disk/by-uuid/$(blkid -p -s UUID -o value $disk)';
    const devices = `${disks.ext4.device} ${disks.xfs.device}`;
    await infra.sh('a', `mkdir -p /dev/disk/by-uuid; for disk in ${devices}; do ${link}; done; mount --all`);
    expect(await mounted('/srv/data')).toBe(`${disks.ext4.device} ext4`);
    expect(await mounted('/srv/logs')).toBe(`${disks.xfs.device} xfs`);
  });

  test.each([
    ['another file system', 'mkfs.ext4 -q $disk', 'holds ext4, not xfs'],
    ['a partition table', `printf '\\125\\252' | dd of=$disk bs=1 seek=510`, 'holds data (dos)'],
    ['swap', 'mkswap $disk', 'holds data (swap)'],
    ['raw data', 'echo ledger | dd of=$disk bs=1M seek=5', 'holds data of no known format'],
    ['raw data at its end', 'echo ledger | dd of=$disk bs=1M seek=129', 'holds data of no known format'],
  ])('leaves every byte of a disk that holds %s', async (name, fill, message) => {
    await blank();
    const before = await onUsed(`${fill} >&2; cksum $disk`);
    const assume_empty = name.startsWith('raw') ? [] : ['/srv/used'];
    expect(await infra.refusal(withUsed({ filesystem: 'xfs' }, { assume_empty }))).toContain(message);
    expect(await onUsed('cksum $disk')).toBe(before);
  });

  test('does not mount over files, or over another mount', async () => {
    await blank();
    await infra.sh('a', 'mkdir /srv/full; touch /srv/full/file');
    expect(await infra.refusal(withUsed({ mount_path: '/srv/full' }))).toContain('/srv/full holds files');
    expect(await infra.refusal(withUsed({ mount_path: '/run' }))).toContain('is mounted at /run');
    expect(await onUsed('wipefs --no-act $disk')).toBe('');
  });

  test('formats noise only on an EBS volume, or when told to', async () => {
    const device = '/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_vol01';
    // The same bytes each time, since random ones can look like a signature.
    const noise = 'head -c 130M /dev/zero | openssl enc -aes-128-ctr -K 00 -iv 00 >$disk';
    await onUsed(`mkdir -p /dev/disk/by-id; ln -s $disk ${device}; ${noise}`);
    expect(await infra.refusal(withUsed({}))).toContain('no known format');
    await infra.apply(withUsed({ device }));
    expect(await mounted('/srv/used')).toBe(`${disks.used.device} ext4`);

    await onUsed('umount /srv/used; blkdiscard --force $disk; echo ledger | dd of=$disk bs=1M seek=5');
    expect(await infra.refusal(withUsed({ device, filesystem: 'ext4' }))).toContain('no known format');
    await infra.apply(withUsed({}, { assume_empty: ['/srv/used'] }));
    expect(await mounted('/srv/used')).toBe(`${disks.used.device} ext4`);
  });

  test('moves a mount, drops one, and grows a file system with its disk', async () => {
    truncateSync(disks.xfs.file, 640 * MB);
    await execa('/sbin/losetup', ['--set-capacity', disks.xfs.device]);
    await infra.apply([server({ disks: both('/srv/moved') })]);
    expect(await infra.sh('a', 'cat /srv/moved/file /srv/logs/file')).toBe('kept\nkept');
    expect([await mounted('/srv/data'), await mounted('/srv/used')]).toEqual(['', '']);
    expect(Number(await infra.sh('a', 'findmnt -nbo SIZE /srv/logs'))).toBeGreaterThan(500 * MB);
  });

  test('uninstalling unmounts, and a new install finds the data', async () => {
    await infra.apply([server({ disks: both('/srv/moved') }, { state: 'absent' })]);
    expect(await infra.sh('a', 'cat /etc/fstab; ls /srv/moved /srv/logs')).not.toMatch(/file$|nofail/m);
    await infra.apply([server({ disks: both() })]);
    expect(await infra.sh('a', 'cat /srv/data/file /srv/logs/file')).toBe('kept\nkept');
  });

  test('a second apply changes nothing, and destroy leaves nothing', async () => {
    await infra.expectSettled();
    await infra.expectCleanDestroy();
  });
});
