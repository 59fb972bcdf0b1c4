import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const LABELS = { tier: 'data', note: '{{ 6 * 7 }}', flag: 'no' };

/** A local server, a static one, and one that is reached through it and known by its fingerprint alone. */
async function fleet() {
  const [gate, inner] = await Promise.all([testSshd(), testSshd()]);
  const fingerprint = (await execa('ssh-keygen', ['-lf', `${inner.folder}/host_key.pub`])).stdout.split(' ')[1];
  const behind = staticOn(inner);
  Object.assign(behind.ssh, { bastion: 'gate', host_key: fingerprint });
  const servers = [
    { hostname: 'web-1', provider: 'local', clusters: ['site'] },
    { hostname: 'gate', ...staticOn(gate) },
    { hostname: 'db-1', ...behind, labels: LABELS },
  ];
  const infra = testInfra(
    { 'settings.yaml': { name: 'shop', servers }, 'library/clusters/site/default/install.sh': 'true' },
    { name: "it's 100% mine" },
  );
  await infra.ok('server create');
  async function save(format, name) {
    const { stdout, exitCode, all } = await infra.run(`server list --format ${format}`);
    expect(exitCode, all).toBe(0);
    writeFileSync(join(infra.home, name), `${stdout}\n`);
    return join(infra.home, name);
  }
  return { infra, gate, inner, save, homes: { 'web-1': infra.on('web-1'), gate: gate.home, 'db-1': inner.home } };
}

const run = (program, args, env = {}) =>
  execa(program, args, { stdin: 'ignore', env: { LC_ALL: 'C.UTF-8', SSH_AUTH_SOCK: '', ...env }, reject: false });

describeWith(['sshd', 'ssh'], 'server list --format ssh-config', () => {
  test('OpenSSH reads it, logs in to each server, and refuses a wrong host key', async () => {
    const { infra, gate, inner, save, homes } = await fleet();
    const ssh = async (...args) =>
      run('ssh', ['-F', await save('ssh-config', 'fleet.conf'), '-oBatchMode=yes', ...args]);
    const settings = (await ssh('-G', 'db-1')).stdout.split('\n');
    expect(settings).toEqual(expect.arrayContaining([`port ${inner.port}`, 'hostname 127.0.0.1', 'proxyjump gate']));
    for (const [hostname, home] of Object.entries(homes)) {
      const { stdout, stderr } = await ssh(hostname, 'echo "$HOME"');
      expect(stdout, stderr).toBe(home);
    }

    const shared = [
      '-F',
      join(infra.home, 'fleet.conf'),
      '-oControlMaster=auto',
      `-oControlPath=${infra.home}/control`,
    ];
    await run('ssh', [...shared, '-oControlPersist=60', 'web-1', 'true']);
    expect((await run('ssh', [...shared, '-s', 'web-1', 'sftp'])).stderr).toContain('no SFTP');
    await run('ssh', [...shared, '-O', 'exit', 'web-1']);

    infra.edit(({ servers }) => void (servers[2].ssh.host_key = gate.hostKey));
    expect((await ssh('db-1', 'true')).stderr).toContain('Host key verification failed');
  });

  test('a server that does not exist is left out with a warning', async () => {
    const infra = testInfra({ 'settings.yaml': { name: 'shop', servers: [{ hostname: 'a' }, { hostname: 'b' }] } });
    await infra.ok('server create a');
    const { stdout, stderr } = await infra.run('server list --format ssh-config');
    expect(stdout.match(/^Host .*/gm)).toEqual(['Host a']);
    expect(stderr).toMatch(/left out: .*\bb\b/);
  });
});

describeWith(['sshd', 'ssh', 'ansible-inventory'], 'server list --format ansible', () => {
  test('Ansible finds the groups, reaches each server, and takes labels as text', async () => {
    const { infra, save, homes } = await fleet();
    const inventory = await save('ansible', 'fleet.yaml');
    const env = { HOME: infra.home, ANSIBLE_SSH_ARGS: '-F /dev/null', ANSIBLE_SSH_USETTY: 'false' };
    const listed = await run('ansible-inventory', ['-i', inventory, '--list'], env);
    expect(listed.stderr).toBe('');
    expect(JSON.parse(listed.stdout)).toMatchObject({
      provider_static: { hosts: expect.arrayContaining(['gate', 'db-1']) },
      label_tier_data: { hosts: ['db-1'] },
      cluster_site: { hosts: ['web-1'] },
    });

    const reached = await run('ansible', ['-i', inventory, 'all', '-m', 'raw', '-a', 'echo "$HOME"'], env);
    for (const home of Object.values(homes)) expect(reached.stdout).toContain(home);
    const pinged = await run(
      'ansible',
      ['-i', inventory, 'web-1', '-m', 'ping', '-e', `ansible_remote_tmp=${infra.home}/tmp`],
      env,
    );
    expect(pinged.stdout, pinged.stderr).toContain('"pong"');
    const shown = await run('ansible', ['-i', inventory, 'db-1', '-m', 'debug', '-a', 'var=provisioning_labels'], env);
    expect(JSON.parse(shown.stdout.replace(/^.*=>/, '')).provisioning_labels).toEqual(LABELS);
  });
});
