import { expect, test } from 'vitest';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const a = (vars) => ({ hostname: 'a', network_private_ip: '10.0.0.11', taskservs: [{ name: 'os', vars }] });
const b = { hostname: 'b', network_private_ip: '10.0.0.12', taskservs: ['os', 'own'] };

const files = {
  // Only a container that may run containers may also change its hostname.
  'library/taskservs/own/package.yaml': { include: ['shared/debian.sh'], provides: ['container-runtime'] },
  'library/taskservs/own/default/install.sh': `. ./shared/debian.sh
require_debian
is_installed systemd
listen_address | put_file - /etc/own/address
ls shared | put_file - /etc/own/helpers
`,
};

describeWith(labNeeds, 'the os taskserv', () => {
  const infra = rehearsal(files, { debian: 13 });
  const addressOf = async (name, on) => (await infra.attempt(on, `getent hosts ${name}`)).stdout.split(' ')[0];

  test('lists the servers in /etc/hosts, with no variables', async () => {
    await infra.apply([a({}), b]);
    expect(await addressOf('b', 'a')).toBe('10.0.0.12');
    expect(await addressOf('a', 'b')).toBe('10.0.0.11');
  });

  test("a user's package needs only shared/debian.sh", async () => {
    expect(await infra.sh('b', 'cat /etc/own/address /etc/own/helpers')).toBe('10.0.0.12\ndebian.sh');
  });

  test("waits for apt's lock, then sets the time zone and installs packages", async () => {
    // apt holds this lock for as long as its hook runs.
    const hook = 'touch /run/held; while [ -e /run/held ]; do sleep 0.1; done';
    const holder = infra.sh('a', `apt-get update -o 'APT::Update::Pre-Invoke::=${hook}'`);
    await until('the lock to be held', () => infra.sh('a', 'ls /run/held'));

    infra.declare([a({ timezone: 'Asia/Tokyo', packages: ['openssl', 'conntrack'] }), b]);
    const applying = infra.succeed(['apply']);
    const waiting = `grep -r --include=log "Waiting for apt's lock" /var/lib/provisioning`;
    await Promise.race([applying, until('the script to wait', () => infra.sh('a', waiting))]);
    await infra.sh('a', 'rm /run/held');
    await Promise.all([holder, applying]);

    expect(await infra.sh('a', 'date +%Z')).toBe('JST');
    expect(await infra.sh('a', 'conntrack --version')).toContain('conntrack v');
  });

  test('--verify names and repairs another time zone, a missing package and a wrong address', async () => {
    await infra.sh(
      'a',
      `ln -sf /usr/share/zoneinfo/UTC /etc/localtime
      dpkg --remove conntrack
      hosts=$(sed 's/^10.0.0.12 /10.0.0.66 /' /etc/hosts); echo "$hosts" >/etc/hosts`,
    );
    await infra.expectRepair('taskserv/os/a', [
      'the time zone changed',
      'the package conntrack changed',
      'its lines in /etc/hosts changed',
    ]);
    expect(await infra.sh('a', 'date +%Z; conntrack --version')).toMatch(/^JST\nconntrack v/);
    expect(await addressOf('b', 'a')).toBe('10.0.0.12');
  });

  test('--verify names and repairs a hostname that was changed by hand', async () => {
    await infra.sh('b', 'hostname other; echo other >/etc/hostname');
    await infra.expectRepair('taskserv/os/b', ['the hostname changed']);
    expect(await infra.sh('b', 'uname -n; cat /etc/hostname')).toBe('b\nb');
  });

  test('names a time zone, a package or a system that will not do', async () => {
    expect(await infra.refusal([a({ timezone: 'Asia' }), b])).toContain('There is no time zone Asia');
    expect(await infra.refusal([a({ packages: ['no-such'] }), b])).toContain('Unable to locate package no-such');
    await infra.sh('a', `mv /etc/os-release /root/; printf 'ID=fedora\\nPRETTY_NAME="Fedora 42"\\n' >/etc/os-release`);
    expect(await infra.refusal([a({}), b], 2)).toContain('os does not run on fedora, the system of a');
    await infra.sh('a', 'mv /root/os-release /etc/');
    expect(await infra.sh('a', 'date +%Z')).toBe('JST');
  });

  test("follows the infra's servers over a power cut, and keeps other lines", async () => {
    await infra.sh('a', 'echo 10.0.0.98 by-hand >>/etc/hosts');
    await infra.apply([a({ extra_hosts: { mirror: '10.0.0.99' }, timezone: 'US/Hawaii' }), { ...b, state: 'absent' }]);
    await infra.powerCycle('a');
    expect(await addressOf('mirror', 'a')).toBe('10.0.0.99');
    // On Debian 13, an older name like this one needs another package.
    expect(await infra.sh('a', 'date +%Z')).toBe('HST');
    expect(await addressOf('by-hand', 'a')).toBe('10.0.0.98');
    expect(await infra.sh('a', 'cat /etc/hosts')).not.toContain('10.0.0.12');
    await infra.expectSettled();
  });

  test('uninstalling takes back only its own lines', async () => {
    await infra.apply([{ ...a({}), taskservs: [{ name: 'os', state: 'absent' }] }]);
    expect(await infra.sh('a', 'tail -n +3 /etc/hosts')).toBe('127.0.1.1 a\n10.0.0.98 by-hand');
  });

  test('a second apply changes nothing, and destroy leaves nothing', async () => {
    await infra.expectSettled();
    await infra.expectCleanDestroy();
  });
});
