import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { linesOf, staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith, isRoot } from '../support/programs.js';
import { freePort } from '../support/ports.js';
import { makeKey, testUser } from '../support/sshd.js';
import { note, oneServer, start, taskservFiles } from './support.js';

const occurrences = (text, part) => text.split(part).length - 1;

describeWith(['sshd'], 'reaching a server', () => {
  test('a Host alias stands in for an address', async () => {
    const { infra, sshd, ran } = await oneServer(
      { x: note('x') },
      { server: { network_public_ip: undefined, ssh: undefined } },
    );
    const config = `Host a\nHostName ${sshd.host}\nPort ${sshd.port}\nUser ${sshd.user}\nIdentityFile ${sshd.keyFile}\n`;
    writeFiles(infra.home, { '.ssh/config': config });
    await infra.ok('apply');
    expect(ran()).toEqual(['x']);
  });

  test('the key may come from the environment, without its final newline, and is never shown', async () => {
    const { infra, sshd } = await oneServer({ x: 'cat "$HOME/../key"' });
    infra.edit(({ servers: [a] }) => (a.ssh = { ...a.ssh, key: undefined, private_key: '${{ env.DEPLOY_KEY }}' }));
    const key = readFileSync(sshd.keyFile, 'utf8').trim();
    const { all } = await infra.ok('apply', { env: { DEPLOY_KEY: key } });
    expect(all).toContain('| ***');
    expect(all).not.toContain(key.split('\n')[2]);
  });

  test('40 servers are reached through one login to a bastion with default limits', async () => {
    const [bastion, inner] = await Promise.all([testSshd({ options: ['MaxStartups 10:30:100'] }), testSshd()]);
    const hostnames = Array.from({ length: 40 }, (_, index) => `web-${index}`);
    const { ssh, ...common } = staticOn(inner);
    const behind = { ...common, ssh: { ...ssh, bastion: 'gate' }, taskservs: ['x'] };
    const servers = [
      { hostname: 'gate', ...staticOn(bastion) },
      ...hostnames.map((hostname) => ({ hostname, ...behind })),
    ];
    const infra = testInfra({
      'settings.yaml': { name: 'shop', servers },
      ...taskservFiles({ x: note('$PROVISIONING_HOSTNAME') }),
    });
    await infra.ok('taskserv install');
    expect(linesOf(join(inner.home, 'ran')).sort()).toEqual(hostnames.sort());
    expect(occurrences(bastion.log(), 'Accepted publickey')).toBe(1);
  });

  test('a first-seen key is pinned, unless checking is strict; a changed one stops the server until it is trusted', async () => {
    const { infra, sshd, ran } = await oneServer({ x: note('x') });
    infra.edit(({ servers: [a] }) => (a.ssh.host_key_checking = 'strict'));
    expect((await infra.json('apply')).errors).toMatchObject([{ code: 'host_key_unknown' }]);
    infra.edit(({ servers: [a] }) => delete a.ssh.host_key_checking);
    expect((await infra.ok('plan')).warnings).toEqual([expect.stringContaining('SHA256:')]);
    expect(infra.read('known_hosts')).toContain(sshd.hostKey);

    infra.write({
      known_hosts: infra.read('known_hosts').replace(sshd.hostKey, await makeKey(join(infra.home, 'old'))),
    });
    const { errors } = await infra.json('apply');
    expect(errors).toMatchObject([{ code: 'host_key_changed' }]);
    expect(occurrences(sshd.log(), 'Accepted publickey')).toBe(1);

    await infra.ok(/provisioning (server trust .*)$/.exec(errors[0].hint)[1]);
    await infra.ok('apply');
    expect(ran()).toEqual(['x']);
  });
});

describeWith(['sshd'], 'readiness', () => {
  test('a wrong key fails without waiting for the deadline', async () => {
    const { infra } = await oneServer({ x: 'true' }, { server: { running_timeout: '1h' } });
    await makeKey(join(infra.home, 'wrong'));
    infra.edit(({ servers: [a] }) => (a.ssh.key = '~/wrong'));
    const { errors, stderr } = await infra.json('apply');
    expect(errors).toMatchObject([{ code: 'ssh_login_refused' }]);
    expect(stderr).not.toContain('waiting');
  });

  test.each([
    ['without sudo', false],
    ['with sudo', true],
  ])('an account that gets no shell fails at once with what it was told, %s', async (_, sudo) => {
    const options = [`ForceCommand echo 'Please log in as the user "admin".'; exit 142`];
    const user = sudo && isRoot ? await testUser('plain') : undefined;
    const { infra } = await oneServer(
      { x: 'true' },
      { sshd: { options, user }, server: { running_timeout: '10s', sudo } },
    );
    const { errors } = await infra.json('apply');
    expect(errors).toMatchObject([
      { code: 'ssh_login_refused', message: expect.stringContaining('Please log in as the user "admin".') },
    ]);
  });

  test('the deadline reports the last error', async () => {
    const { infra } = await oneServer({ x: 'true' }, { server: { running_timeout: '1s' } });
    const port = await freePort();
    infra.edit(({ servers: [a] }) => (a.ssh.port = port));
    const { errors, statuses } = await infra.json('apply');
    expect(errors).toMatchObject([{ code: 'not_ready', message: expect.stringMatching(/after 1s: .*refused/i) }]);
    expect(statuses['taskserv/x/a']).toBe('skipped');
  });
});

describeWith(['sshd', 'root'], 'cloud-init', () => {
  const mounts = `mount -t tmpfs none /run; mkdir /run/sshd /run/cloud-init; touch /run/cloud-init/enabled
mount -t tmpfs -o mode=755 none /usr/local/bin
printf '#!/bin/sh\\necho "status: $(cat "$HOME/status" || echo done)"\\n' >/usr/local/bin/cloud-init
chmod 755 /usr/local/bin/cloud-init`;

  test.each(['running', 'not started'])('is waited for while it is %s', async (status) => {
    const { infra, sshd, ran } = await oneServer({ x: note('x') }, { sshd: { mounts } });
    writeFiles(sshd.home, { status });
    const run = start(infra, 'apply');
    await run.said('waiting: cloud-init is still running');
    expect(ran()).toEqual([]);
    rmSync(join(sshd.home, 'status'));
    expect((await run.done).exitCode).toBe(0);
    expect(ran()).toEqual(['x']);
  });

  test('counts against the deadline', async () => {
    const { infra, sshd } = await oneServer({ x: 'true' }, { sshd: { mounts }, server: { running_timeout: '1s' } });
    writeFiles(sshd.home, { status: 'running' });
    const { errors } = await infra.json('apply');
    expect(errors).toMatchObject([{ message: 'not ready after 1s: cloud-init is still running' }]);
  });
});

describeWith(['sshd'], 'a reboot request', () => {
  test('restarts a local server once for each script that asks, and not again for a health check that failed', async () => {
    const script = (word) => `${note(word)}touch "$PROVISIONING_REBOOT"`;
    const infra = testInfra({
      'settings.yaml': {
        name: 'shop',
        servers: [
          { hostname: 'a', provider: 'local', taskservs: [{ name: 'x', install_mode: 'library-server' }, 'y'] },
        ],
      },
      'taskservs/x/a/default/install.sh': script('server'),
      ...taskservFiles({
        x: { 'install.sh': script('library'), 'package.yaml': { health: [{ file: '~/well', timeout: '1s' }] } },
        y: note('y'),
      }),
    });
    const first = await infra.json('apply');
    expect(first.errors).toMatchObject([{ code: 'unhealthy' }]);
    expect(occurrences(first.stderr, '] rebooting')).toBe(2);
    writeFiles(infra.on('a'), { well: '' });
    expect((await infra.ok('apply')).stderr).not.toContain('rebooting');
    expect(linesOf(infra.on('a', 'ran'))).toEqual(['library', 'server', 'y']);
  });
});
