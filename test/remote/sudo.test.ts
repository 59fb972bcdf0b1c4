import { existsSync, statSync } from 'node:fs';
import { expect, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { testUser } from '../support/sshd.js';
import { logOf, oneServer, OWN_SYSTEM } from './support.js';

const PASSWORD = `p4ss w'rd "$x"`;

async function serverWith({ sudoers = '', doas = '', server = {}, script = 'id -un', language = undefined }) {
  const user = await testUser('sudo');
  const mounts = `${OWN_SYSTEM}
cat >/etc/sudoers <<'END'
Defaults !fqdn, !syslog, !lecture
${sudoers.replaceAll('USER', user)}
END
echo '${doas.replaceAll('USER', user)}' >/etc/doas.conf
chpasswd <<'END'
${user}:${PASSWORD}
END`;
  return oneServer(
    { x: script },
    {
      sshd: { user, mounts, options: language ? [`SetEnv LANG=C.UTF-8 LANGUAGE=${language}`] : [] },
      server: { sudo: undefined, state_dir: undefined, ...server },
    },
  );
}

const NOPASSWD = 'USER ALL=(ALL) NOPASSWD: ALL';
const ASKS = 'USER ALL=(ALL) ALL';
const withPassword = { sudo_password: '${{ env.PASSWORD }}' };

describeWith(['sshd', 'root', 'sudo', 'doas'], 'becoming root', () => {
  test.each([
    ['sudo', { sudoers: NOPASSWD }],
    ['sudo with use_pty', { sudoers: `Defaults use_pty\n${NOPASSWD}` }],
    ['sudo that asks', { sudoers: ASKS, server: withPassword }],
    ['sudo that does not want the password given', { sudoers: NOPASSWD, server: withPassword }],
    ['doas where sudo would ask', { sudoers: ASKS, doas: 'permit nopass USER' }],
    ['doas by name', { doas: 'permit nopass USER', server: { sudo: 'doas' } }],
  ])('works with %s', async (_, setup) => {
    const { infra, inside } = await serverWith(setup);
    const { all } = await infra.ok('apply --debug', { env: { PASSWORD } });
    expect(logOf(infra, 'taskserv/x/a')).toBe('+ id -un\nroot\n');
    expect(all).not.toContain('p4ss');
    expect(statSync(inside('/var/lib/provisioning/shop/a'))).toMatchObject({ uid: 0, mode: 0o40700 });
  });

  test("a script finds /usr/local/bin where sudo's PATH lacks it, and keeps the login's language", async () => {
    const sudoers = `Defaults secure_path=/sbin:/bin:/usr/sbin:/usr/bin\n${NOPASSWD}`;
    const { infra } = await serverWith({ sudoers, language: 'de', script: 'echo "$PATH $LANGUAGE"' });
    await infra.ok('apply');
    expect(logOf(infra, 'taskserv/x/a')).toBe('/sbin:/bin:/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin de\n');
  });

  test.each([
    ['requiretty, in German', { sudoers: `Defaults requiretty\n${NOPASSWD}`, language: 'de' }, /a tty/, /!requiretty/],
    ['a password that is not given', { sudoers: ASKS }, /wants a password/, /sudo_password/],
    ['a wrong password', { sudoers: ASKS, server: withPassword }, /refused the password/, /sudo_password/],
    ['requiretty', { sudoers: `Defaults requiretty\n${NOPASSWD}` }, /tty/, /!requiretty/],
    ['a doas that asks', { doas: 'permit USER', server: { sudo: 'doas' } }, /doas/, /permit nopass prov-sudo/],
    ['an account that may not', { sudoers: 'Defaults !authenticate' }, /sudoers/, /sudo: false/],
  ])('names the fix for %s', async (_, setup, message, hint) => {
    const { infra, inside } = await serverWith(setup);
    const { errors, exitCode } = await infra.json('apply', { env: { PASSWORD: 'not-this-one' } });
    expect(errors).toMatchObject([
      { code: 'sudo_failed', message: expect.stringMatching(message), hint: expect.stringMatching(hint) },
    ]);
    expect(exitCode).toBe(1);
    expect(existsSync(inside('/var/lib/provisioning'))).toBe(false);
  });

  test.each([
    [true, '/var/lib/provisioning/shop/a'],
    [false, '.local/state/provisioning/shop/a'],
  ])('records made with sudo: %s are not mistaken for an empty server without it', async (sudo, folder) => {
    const { infra } = await serverWith({ sudoers: NOPASSWD, server: { sudo } });
    await infra.ok('apply');
    infra.edit(({ servers: [a] }) => (a.sudo = !sudo));
    for (const command of ['plan', 'apply']) {
      const { errors, exitCode } = await infra.json(command);
      expect(errors[0]).toMatchObject({
        code: 'records_elsewhere',
        message: expect.stringContaining(`${folder}, not`),
      });
      expect(exitCode).toBe(1);
    }
    infra.edit(({ servers: [a] }) => (a.sudo = sudo));
    expect((await infra.ok('apply')).statuses['taskserv/x/a']).toBe('unchanged');
  });
});
