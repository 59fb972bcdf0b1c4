import { closeSync, openSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const MB = 1024 * 1024;
const server = (vars, more) => ({
  hostname: 'a',
  storages: [{ name: 'volume', size_gb: 1, mount_path: '/srv/volume' }],
  taskservs: ['mounting', { name: 'storage', vars, ...more }],
});

const files = {
  // A container server may mount only with this capability.
  'library/taskservs/mounting/package.yaml': { provides: ['container-runtime'] },
  'library/taskservs/mounting/default/install.sh': `cd /etc/systemd
mkdir -p system-generators system/redis-server.service.d
install "$OLDPWD/generator.sh" system-generators/systemd-fstab-generator
# The real check needs a device unit, which a container does not have.
printf '[Unit]\\nDefaultDependencies=no\\n[Service]\\nType=oneshot\\nExecStart=true\\n' >system/systemd-fsck@.service
# Debian's unit for Redis wants a user namespace, which systemd cannot set up in a container that runs containers.
printf '[Service]\\nPrivateUsers=no\\n' >system/redis-server.service.d/lab.conf
`,
  // Has systemd make mount units of /etc/fstab, as on a real machine. It skips disks where /sys is read-only, so it is
  // shown an empty one.
  'library/taskservs/mounting/default/generator.sh': `#!/bin/sh
exec unshare --mount sh -c 'mount -t tmpfs empty /sys && exec "$0" "$@"' /lib/systemd/system-generators/systemd-fstab-generator "$@"
`,
};

describeWith([...labNeeds, 'losetup'], 'the storage taskserv', () => {
  const infra = rehearsal(files, { debian: 13 });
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

  test('--verify names and repairs an unmounted volume, a read-only one and a lost line of /etc/fstab', async () => {
    await infra.sh(
      'a',
      `umount /srv/moved; mount -o remount,ro ${disks.xfs.device} /srv/logs; sed -i '/ xfs /d' /etc/fstab`,
    );
    await infra.expectRepair('taskserv/storage/a', [
      'the mount at /srv/moved changed',
      'the mount at /srv/logs changed',
      'its lines in /etc/fstab changed',
    ]);
    expect(await mounted('/srv/moved')).toBe(`${disks.ext4.device} ext4`);
    expect(await infra.sh('a', 'findmnt -no OPTIONS /srv/logs; findmnt --fstab -no FSTYPE /srv/logs')).toMatch(
      /^rw,.*\nxfs$/,
    );
  });

  test('waits for a disk that grows later than its size_gb', async () => {
    const [xfs, ext4] = both('/srv/moved');
    const applying = infra.apply([server({ disks: [{ ...xfs, size_gb: 2 }, ext4] })]);
    const waiting = `grep -r --include=log 'to grow to 2 GiB' /var/lib/provisioning`;
    await Promise.race([applying, until('the script to wait', () => infra.sh('a', waiting))]);
    truncateSync(disks.xfs.file, 2048 * MB);
    await execa('/sbin/losetup', ['--set-capacity', disks.xfs.device]);
    await applying;
    expect(Number(await infra.sh('a', 'findmnt -nbo SIZE /srv/logs'))).toBeGreaterThan(1900 * MB);
  });

  test('uninstalling unmounts, and a new install finds the data', async () => {
    await infra.apply([server({ disks: both('/srv/moved') }, { state: 'absent' })]);
    expect(await infra.sh('a', 'cat /etc/fstab; ls /srv/moved /srv/logs')).not.toMatch(/file$|nofail/m);
    await infra.apply([server({ disks: both() })]);
    expect(await infra.sh('a', 'cat /srv/data/file /srv/logs/file')).toBe('kept\nkept');
  });

  const LINKS = '/dev/disk/by-id/scsi-0HC_Volume_';
  /** Makes a disk's link, as udev does when it is attached. A boot removes it. */
  const plug = (name) => infra.sh('a', `mkdir -p /dev/disk/by-id; ln -s ${disks[name].device} ${LINKS}${name}`);
  const redis = (words) => infra.sh('a', `REDISCLI_AUTH=the-password redis-cli ${words}`);
  const psql = (query) => infra.sh('a', `runuser -u postgres -- psql -qAtc '${query}'`);
  const status = async (exitCode) => (await infra.fail(['service', 'status', 'storage'], exitCode)).all;

  test("Redis leaves the kernel's settings alone in a container, even where it could write them", async () => {
    // The container provider shows this plain file in place of the setting.
    await infra.sh('a', 'echo 0 >/run/sysctl/overcommit_memory');
    await Promise.all(['ext4', 'xfs'].map(plug));
    const host = server({
      disks: [
        { device: `${LINKS}ext4`, mount_path: '/var/lib/redis' },
        { device: `${LINKS}xfs`, mount_path: '/var/lib/postgresql', filesystem: 'xfs' },
      ],
    });
    host.taskservs.push('postgres', { name: 'redis', vars: { password: 'the-password' } });
    expect((await infra.apply([host])).all).toContain('which only its host can set');
    expect(await infra.sh('a', 'cat /proc/sys/vm/overcommit_memory; grep -rl overcommit /etc/sysctl.d || :')).toBe('0');
  });

  test('nothing starts without its volume, and each service starts once its own has come', async () => {
    await redis('set greeting hello');
    await psql('CREATE TABLE t AS SELECT 42');
    await infra.sh('a', 'sync -f /var/lib/redis');
    await infra.powerCycle('a');
    await infra.attempt('a', 'systemctl is-system-running --wait');
    expect((await infra.attempt('a', 'systemctl start redis-server')).all).toContain('dependency');
    expect(await infra.sh('a', 'pgrep -l "redis|postgres" || find /var/lib/redis -mindepth 1')).toBe('');
    expect(await status(1)).toContain(`/var/lib/postgresql is not mounted: its disk ${LINKS}xfs is missing`);

    await plug('ext4');
    await until('Redis', async () => (await redis('get greeting')) === 'hello');
    expect(await mounted('/var/lib/postgresql')).toBe('');
    await plug('xfs');
    expect(await until('PostgreSQL', () => psql('TABLE t'))).toBe('42');
    await status(0);
  });

  test('an unmounted volume shows in the status, and stays so until the service is restarted', async () => {
    await infra.sh('a', 'systemctl stop redis-server; umount /var/lib/redis');
    expect(await status(1)).toContain('/var/lib/redis is not mounted');
    expect((await infra.fail(['taskserv', 'install', 'redis', '--force'])).all).toContain(
      'redis keeps data on the volume at /var/lib/redis, which is not mounted',
    );
    expect(await infra.sh('a', 'ls -A /var/lib/redis')).toBe('');

    await infra.succeed(['service', 'restart', 'storage']);
    await until('Redis', async () => (await redis('get greeting')) === 'hello');
    await infra.succeed(['apply']);
  });

  test('a second apply changes nothing, and destroy leaves nothing', async () => {
    await infra.expectSettled();
    await infra.expectCleanDestroy();
  });
});
