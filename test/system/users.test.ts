import { expect, test } from 'vitest';
import { labNeeds } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const server = (users, more) => ({
  hostname: 'a',
  network_private_ip: '10.0.0.11',
  ssh: { user: 'deploy' },
  taskservs: [{ name: 'users', vars: { users }, ...more }],
});

describeWith(labNeeds, 'the users taskserv', () => {
  const infra = rehearsal({}, { debian: 13 });
  const keys = {};

  async function makeKey(name) {
    const file = `${infra.lab.folder}/${name}`;
    await infra.lab.run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', `${name}'s "key" $(id)`, '-f', file]);
    keys[name] = { file, line: `${(await infra.lab.run('cat', [`${file}.pub`])).stdout}\n` };
  }

  /** What the command prints, or false where it fails. */
  async function ssh(user, key, command = 'id -un') {
    const options = ['BatchMode=yes', 'IdentitiesOnly=yes', 'StrictHostKeyChecking=no', 'UserKnownHostsFile=/dev/null'];
    const args = ['-F/dev/null', ...options.map((each) => `-o${each}`), '-i', key.file, `${user}@10.0.0.11`, command];
    const { failed, stdout } = await infra.lab.run('ssh', args, { reject: false });
    return !failed && stdout;
  }

  const team = () => ({
    admin: { keys: [keys.first.line], sudo: true, groups: ['adm', 'ops'] },
    guest: { keys: [keys.second.line], shell: '/bin/sh' },
  });

  test('makes accounts that log in with their own keys', async () => {
    await Promise.all(['first', 'second', 'next'].map(makeKey));
    keys.operator = { file: infra.lab.keyFile, line: infra.lab.publicKey };
    await infra.apply([server(team())]);
    expect(await ssh('admin', keys.first, 'id -Gn; sudo -n id -un')).toBe('admin adm ops\nroot');
    expect(await ssh('guest', keys.second, 'echo $SHELL')).toBe('/bin/sh');
    expect(await ssh('guest', keys.second, 'sudo -n true')).toBe(false);
    expect(await ssh('admin', keys.second)).toBe(false);
  });

  test.each([
    [{ state: 'absent' }, 'does not remove that account'],
    [{ sudo: false }, 'needs its sudo'],
    [{ shell: '/usr/sbin/nologin' }, 'not in /etc/shells'],
    [{ keys: ['ssh-ed25519 AAAA cut'] }, 'Key 1 of deploy is not an SSH public key'],
    [{ keys: [] }, 'so that was kept'],
  ])('does not lock the operator out with %j', async (deploy, message) => {
    expect(await infra.refusal([server({ ...team(), deploy })])).toContain(message);
    expect(await ssh('deploy', keys.operator, 'sudo -n id -un')).toBe('root');
  });

  test("sudo: false takes away what cloud-init gave, and names a rule that is someone else's", async () => {
    await infra.sh(
      'a',
      `cd /etc/sudoers.d
      for name in debian debian2; do
        useradd --groups adm,sudo $name
        printf '# User rules for %s\\n%s ALL=(ALL) NOPASSWD:ALL\\n' $name $name >>90-cloud-init-users
      done
      echo 'debian ALL=(ALL) NOPASSWD: /usr/bin/uptime' >by-hand`,
    );
    const asRoot = async (name) => (await infra.attempt('a', `runuser -u ${name} -- sudo -n id -un`)).stdout;
    const withDebian = (debian) => [server({ ...team(), debian, debian2: { allow_password: true }, deploy: {} })];
    expect(await infra.refusal(withDebian({ sudo: false, groups: ['sudo'] }))).toContain('its group sudo gives sudo');
    expect(await asRoot('debian')).toBe('root');

    expect(await infra.refusal(withDebian({ sudo: false }))).toContain('/usr/bin/uptime');
    await infra.sh('a', 'rm /etc/sudoers.d/by-hand');
    await infra.apply(withDebian({ sudo: false }));
    expect([await asRoot('debian'), await asRoot('debian2')]).toEqual(['', 'root']);
    expect(await infra.sh('a', 'id -Gn debian; sudo -l -U debian || :')).toMatch(/^debian adm\n.*not allowed/);
    expect(await ssh('deploy', keys.operator, 'sudo -n id -un')).toBe('root');
  });

  test('--verify names and repairs a stray key, stray sudo and a new password', async () => {
    await infra.sh(
      'a',
      `cat >>/home/admin/.ssh/authorized_keys
      echo 'debian ALL=(ALL) NOPASSWD:ALL' >>/etc/sudoers.d/90-cloud-init-users
      printf '%s:by-hand\\n' guest debian2 | chpasswd`,
      { input: keys.second.line },
    );
    expect(await ssh('admin', keys.second)).toBe('admin');
    await infra.expectRepair('taskserv/users/a', [
      'the keys of admin changed',
      'the sudo rules of debian changed',
      'the password of guest changed',
    ]);
    expect([await ssh('admin', keys.second), await ssh('admin', keys.first)]).toEqual([false, 'admin']);
    expect((await infra.attempt('a', 'runuser -u debian -- sudo -n true')).failed).toBe(true);
    expect(await infra.sh('a', 'passwd --status guest; passwd --status debian2')).toMatch(/^guest L .*\ndebian2 P /);
  });

  test('does not take sudo from the operator, or restrict the key in use', async () => {
    const deploy = { sudo: true, keys: [`from="192.0.2.1" ${keys.operator.line}`] };
    expect(await infra.refusal([server({ ...team(), deploy })])).toContain('so that was kept');
    expect(await ssh('deploy', keys.operator)).toBe('deploy');
    expect(await infra.refusal([server(team())])).toContain('does not take sudo');
  });

  test("drops the operator's key only once the new one has logged in", async () => {
    const rotated = [server({ ...team(), deploy: { sudo: true, keys: [keys.next.line] } })];
    expect(await infra.refusal(rotated)).toContain('Run this again with a new key');
    expect(await ssh('deploy', keys.operator)).toBe('deploy');

    infra.env.PROVISIONING_SSH_KEY = keys.next.file;
    await infra.apply(rotated);
    expect(await ssh('deploy', keys.operator)).toBe(false);
    expect(await ssh('deploy', keys.next)).toBe('deploy');
  });

  test('shuts out accounts that leave, and keeps their files', async () => {
    await infra.apply([server({ guest: { state: 'absent' }, deploy: { sudo: true, keys: [keys.next.line] } })]);
    expect(await ssh('admin', keys.first)).toBe(false);
    expect(await infra.sh('a', 'sudo -l -U admin || true')).toContain('not allowed');
    expect(await infra.sh('a', 'getent passwd guest || ls /home')).toBe('admin\ndeploy\nguest');
    await infra.expectSettled();
  });

  test('uninstalling takes back all access but that of the operator', async () => {
    const users = { admin: team().admin, deploy: { sudo: true, keys: [keys.next.line] } };
    await infra.apply([server(users)]);
    expect(await ssh('admin', keys.first)).toBe('admin');
    await infra.apply([server(users, { state: 'absent' })]);
    expect(await ssh('admin', keys.first)).toBe(false);
    expect(await ssh('deploy', keys.next, 'sudo -n id -un')).toBe('root');
  });

  test('a second apply changes nothing, and destroy leaves nothing', async () => {
    await infra.expectSettled();
    await infra.expectCleanDestroy();
  });
});
