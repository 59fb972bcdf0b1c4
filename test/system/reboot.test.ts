import { release } from 'node:os';
import { expect, test } from 'vitest';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

// Containers share the machine's boot id, so a boot is told by when its first process started.
const NOTE = `echo "$PROVISIONING_NAME/$PROVISIONING_SOURCE $(cut -d' ' -f22 /proc/1/stat)" >>/var/trail\n`;
const ASK = `${NOTE}touch "$PROVISIONING_REBOOT"\n`;

// While /var/hold exists, a boot stops short of SSH.
const HOLD = `[Service]
TimeoutStartSec=infinity
ExecStartPre=/bin/sh -c 'while [ -e /var/hold ]; do touch /run/held; sleep 0.1; done'
`;

const files = {
  'library/taskservs/kernel/default/install.sh': ASK,
  'taskservs/kernel/halves/default/install.sh': NOTE,
  'library/taskservs/next/default/install.sh': NOTE,
  // It would exit with 0 when the shutdown ends it.
  'library/taskservs/rude/default/install.sh': `${NOTE}trap 'exit 0' TERM HUP\nsystemctl reboot\nwhile :; do sleep 1 || true; done\n`,
  // What `reboot --force` is to a real server: the container restarts with no orderly shutdown.
  'library/taskservs/abrupt/default/install.sh': `${NOTE}systemctl --force exit 133\nsleep 600\n`,
  'library/taskservs/last/default/install.sh': `${NOTE}systemctl reboot\n`,
};

describeWith(labNeeds, 'a reboot', () => {
  const infra = rehearsal(files);
  const servers = new Map();
  const declare = (hostname, taskservs) => infra.declare([...servers.set(hostname, { hostname, taskservs }).values()]);
  const statuses = ({ steps }) =>
    Object.fromEntries(steps.filter(({ kind }) => kind === 'taskserv').map(({ name, status }) => [name, status]));

  /** The scripts that ran, each with the number of its boot. */
  async function trail(hostname) {
    const lines = (await infra.sh(hostname, 'cat /var/trail')).split('\n').map((line) => line.split(' '));
    const boots = [...new Set(lines.map(([, boot]) => boot))];
    return lines.map(([script, boot]) => `${script} ${boots.indexOf(boot) + 1}`);
  }

  test('that a script asks for comes before the next half and the next package', async () => {
    declare('halves', [{ name: 'kernel', install_mode: 'library-server' }, 'next']);
    expect(statuses(await infra.succeed(['apply']))).toEqual({ kernel: 'changed', next: 'changed' });
    await infra.expectSettled();
    expect(await trail('halves')).toEqual(['kernel/library 1', 'kernel/server 2', 'next/library 2']);
  });

  test('is finished by the next run, if the command is killed during it', async () => {
    declare('killed', ['kernel', 'next']);
    await infra.succeed(['server', 'create']);
    const dropIn = '/etc/systemd/system/ssh.service.d/hold.conf';
    await infra.sh('killed', `touch /var/hold; cat >${dropIn}`, { input: HOLD });

    const first = infra.start(['apply']);
    await Promise.race([first, until('the boot to be held', () => infra.sh('killed', 'ls /run/held'))]);
    first.kill('SIGKILL');
    const { signal, all } = await first;
    expect(signal, all).toBe('SIGKILL');
    expect(await trail('killed')).toEqual(['kernel/library 1']);
    const boot = await infra.sh('killed', `cut -d' ' -f22 /proc/1/stat`);

    const second = infra.start(['apply', '--server', 'killed', '--json']);
    await infra.sh('killed', 'rm /var/hold');
    expect(statuses(JSON.parse((await second).stdout)).next).toBe('changed');
    await infra.expectSettled();
    expect(await trail('killed')).toEqual(['kernel/library 1', 'next/library 2']);
    expect(await infra.sh('killed', `cut -d' ' -f22 /proc/1/stat`)).toBe(boot);
  });

  test.each(['rude', 'abrupt', 'last'])('that a script makes by itself is a failure: %s', async (name) => {
    declare(name, [name, 'next']);
    const result = await infra.fail(['apply', '--server', name]);
    expect(statuses(result)).toEqual({ [name]: 'failed', next: 'skipped' });
    expect(result.all).toContain('PROVISIONING_REBOOT');

    await until('the server', () => infra.sh(name, 'systemctl is-active ssh'));
    const { steps } = await infra.fail(['plan', '--exit-code', '--server', name], 3);
    expect(steps.find((step) => step.name === name && step.kind === 'taskserv').action).not.toBe('none');
    expect(await trail(name)).toEqual([`${name}/library 1`]);
  });

  const bootsOf = (hostnames) => Promise.all(hostnames.map((name) => infra.sh(name, `cut -d' ' -f22 /proc/1/stat`)));

  test('is wanted for a newer kernel of the running flavour, and `server upgrade` makes it', async () => {
    const wantsReboot = async () => (await infra.succeed(['status', '--server', 'halves'])).servers[0].wants_reboot;
    // The flavour is what follows the numbers, such as -cloud-amd64.
    const flavour = release().replace(/^[^-]*(-\d[^-]*)*/, '');
    await infra.sh('halves', `cd /boot; touch vmlinuz-${release()} vmlinuz-1.0.0${flavour} vmlinuz-100.0.0-other`);
    expect(await wantsReboot()).toBe(false);
    await infra.sh('halves', `touch /boot/vmlinuz-100.0.0-1${flavour}`);
    expect(await wantsReboot()).toBe(true);

    const before = await bootsOf(['halves']);
    const { steps, warnings } = await infra.succeed(['server', 'upgrade', 'halves']);
    expect(steps).toMatchObject([{ status: 'changed', reason: 'rebooted' }]);
    expect(await bootsOf(['halves'])).not.toEqual(before);
    // A container comes back with the same kernel, like a server whose boot loader is set to an old one.
    expect(warnings).toContainEqual(expect.stringContaining('halves still wants a reboot'));
    await infra.sh('halves', 'rm /boot/vmlinuz-*');
  });

  test('`server upgrade --batch` stops after a first batch that fails, and otherwise goes on', async () => {
    const hostnames = ['halves', 'killed'];
    const upgrade = ['server', 'upgrade', ...hostnames, '--batch', '1,100%'];
    for (const hostname of hostnames) await infra.sh(hostname, 'touch /run/reboot-required');
    const before = await bootsOf(hostnames);
    const rebooted = async () => (await bootsOf(hostnames)).map((boot, index) => boot !== before[index]);

    const source = '/etc/apt/sources.list.d/broken.list';
    await infra.sh('halves', `echo nonsense >${source}`);
    expect((await infra.fail(upgrade)).errors.map(({ code }) => code)).toContain('rollout_stopped');
    expect(await rebooted()).toEqual([false, false]);

    await infra.sh('halves', `rm ${source}`);
    const { steps, warnings = [] } = await infra.succeed(upgrade);
    expect(steps.filter(({ kind }) => kind === 'server').map(({ batch }) => batch)).toEqual([1, 2]);
    expect(warnings).toEqual([]);
    expect(await rebooted()).toEqual([true, true]);
  });

  test('destroy leaves nothing', () => infra.expectCleanDestroy());
});
