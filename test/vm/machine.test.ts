// What only a real kernel, boot and disk can show. The tests share two servers, and build on each other.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { BalancerFolder } from '../../providers/local/balancer/folder.js';
import { packagePath } from '../../src/base/package-root.js';
import { makeFolder, removeFolder, writeFiles } from '../support/folders.js';
import { until } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';
import { makeKey } from '../support/sshd.js';
import { BOOT_MS, startVmLab, vmNeeds } from '../support/vm/lab.js';

const PASSWORD = 'only-for-this-test';
const REDIS = `REDISCLI_AUTH=${PASSWORD} redis-cli`;

describeWith(vmNeeds, 'virtual machines', () => {
  let lab, cwd;
  const run = (line, options) => lab.report(line.split(' '), { cwd, ...options });
  const gigabytesOf = async (hostname, path, user) =>
    (await lab.ssh(hostname, `df --output=size ${path} | tail -n 1`, { user })) / 2 ** 20;

  function settingsWith({ volumeGb, rootGb }) {
    const cache = {
      hostname: 'cache',
      network_private_ip: '10.0.0.11',
      storages: [{ name: 'data', size_gb: volumeGb, mount_path: '/var/lib/redis' }],
      taskservs: ['storage', { name: 'redis', vars: { password: PASSWORD } }],
    };
    const app = {
      hostname: 'app',
      root_size_gb: rootGb,
      user_data: '#cloud-config\nwrite_files: [{ path: /greeting, content: grüezi }]\n',
      ssh: { user: 'debian' },
      taskservs: [{ name: 'users', vars: { users: { ops: { sudo: true, keys: [lab.publicKey] } } } }],
    };
    const defaults = { provider: 'qemu', plan: '1cpu-768mb', ssh: { host_key_checking: 'strict' } };
    return { name: 'demo', providers: lab.providers, defaults_servers: defaults, servers: [cache, app] };
  }
  let settings;
  const save = () => writeFiles(cwd, { 'settings.yaml': settings });

  beforeAll(async () => {
    lab = await startVmLab();
    cwd = makeFolder();
    settings = settingsWith({ volumeGb: 1, rootGb: 3 });
    save();
    await run('apply');
  });
  afterAll(async () => {
    await lab?.stop();
    if (cwd) removeFolder(cwd);
  });

  test("the user's own user data has run, and the host key that came beside it is gone", async () => {
    const script = 'cat /greeting; echo; ssh-keyscan -q 127.0.0.1 | cut -d" " -f3';
    const [greeting, hostKey] = (await lab.ssh('app', script, { user: 'debian' })).split('\n');
    const userData = readFileSync(join(lab.recordOf('app').folder, 'seed/user-data'), 'utf8');
    expect([greeting, hostKey]).toEqual(['grüezi', expect.stringMatching(/^AAAA/)]);
    expect(userData).toContain('ed25519_private');
    expect(userData).not.toContain(hostKey);
  });

  test('servers reach each other on the private network, also after its switch was killed', async () => {
    const ping = `printf 'AUTH ${PASSWORD}\\r\\nPING\\r\\nQUIT\\r\\n' | curl -s --max-time 20 telnet://10.0.0.11:6379`;
    expect(await lab.ssh('app', ping, { user: 'debian' })).toContain('+PONG');
    process.kill(lab.processes().find(({ name }) => name === 'switch').pid, 'SIGKILL');
    await run('server list');
    expect(await lab.ssh('app', ping, { user: 'debian' })).toContain('+PONG');
  });

  test('a load balancer takes the operator and guests to the private address of a target that answers', async () => {
    const { id, address } = lab.recordOf('cache');
    const folder = new BalancerFolder(join(lab.store, 'balancer-test'));
    const services = [{ port: 2222, targetPort: 22, health: { port: 22 } }];
    folder.write({ name: 'front', isPublic: true, protect: false, services });
    folder.addTarget({ id, address });
    const daemon = lab.run(process.execPath, [packagePath('dist/qemu-balancer.js'), folder.path, 'token']);
    try {
      const ends = await until('the balancer', () => lab.ssh('cache', 'echo $SSH_CONNECTION', { port: 2222 }));
      expect(ends).toMatch(/^192\.0\.2\.2 \d+ 10\.0\.0\.11 22$/);
      const greeting = () => lab.ssh('cache', `bash -c 'head -c 7 </dev/tcp/192.0.2.2/2222'`);
      expect(await greeting()).toBe('SSH-2.0');

      folder.write({ name: 'front', protect: false, services: [{ ...services[0], health: { port: 23 } }] });
      await until('the check to fail', async () => (await greeting()) === '');
    } finally {
      await folder.remove();
      await daemon;
    }
  });

  test('redis lets the kernel overcommit memory', async () => {
    expect(await lab.ssh('cache', 'cat /proc/sys/vm/overcommit_memory')).toBe('1');
  });

  test("grown disks have the room, and sudo: false takes sudo from cloud-init's account", async () => {
    await lab.ssh('cache', `${REDIS} set kept yes`);
    expect(await lab.ssh('app', 'sudo -n id -u', { user: 'debian' })).toBe('0');
    // A full disk is the usual reason to grow one.
    const fill = 'fallocate -l $(($(stat -fc "%f * %S" /) - 30000000)) /fill; cat /dev/zero >/rest || true';
    await lab.ssh('app', `sudo sh -c '${fill}'`, { user: 'debian' });
    settings = settingsWith({ volumeGb: 2, rootGb: 5 });
    const app = settings.servers[1];
    app.ssh.user = 'ops';
    app.taskservs[0].vars.users.debian = { sudo: false };
    save();
    await run('apply');
    expect(await gigabytesOf('cache', '/var/lib/redis')).toBeGreaterThan(1.8);
    expect(await gigabytesOf('app', '/', 'ops')).toBeGreaterThan(4.7);
    expect(await lab.ssh('app', 'sudo -n id -u || echo refused', { user: 'debian' })).toBe('refused');
  });

  test('the right key gets in after OpenSSH has shut the operator out for a wrong one', async () => {
    const key = join(cwd, 'wrong');
    await makeKey(key);
    const isShutOut = ({ stderr }) => stderr.includes('exchange_identification');
    await until('the penalty', () => lab.ssh('cache', 'true', { key }).then(() => false, isShutOut));
    await run('plan --exit-code');
  });

  test('redis does not start without its volume, and starts once that comes, long after the boot', async () => {
    const { disk, device } = lab.volumeOf('cache');
    const bootId = () => lab.ssh('cache', 'cat /proc/sys/kernel/random/boot_id');
    const before = await bootId();
    await lab.ssh('cache', 'systemctl stop provisioning-storage redis-server; umount /var/lib/redis || true');
    await lab.monitor('cache', 'device_del', { id: disk });
    await lab.ssh('cache', 'systemd-run --on-active=1 systemctl reboot');
    await until('the reboot', async () => (await bootId()) !== before, BOOT_MS);
    const waited =
      'systemctl is-system-running --wait >/dev/null || true; pgrep -c redis-server || true; ls -A /var/lib/redis';
    expect(await lab.ssh('cache', waited)).toBe('0');
    await run('service status --server cache', { exitCode: 1 });

    await lab.monitor('cache', 'device_add', device);
    await until('redis', async () => (await lab.ssh('cache', `${REDIS} get kept`)) === 'yes');
    expect(await lab.ssh('cache', 'cat /proc/sys/vm/overcommit_memory')).toBe('1');
  });

  test('destroy leaves no process and no file', async () => {
    await run('destroy --yes --delete-volumes');
    expect([lab.files(), lab.processes()]).toEqual([[], []]);
  });
});
