import { createHash, randomBytes } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { removeFolder, writeFiles } from '../support/folders.js';
import { waitUntil } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { testUser } from '../support/sshd.js';
import { gate, isAlive, logOf, note, oneServer, start } from './support.js';

const everyByte = Buffer.from(Array.from({ length: 1024 }, (_, index) => index % 256));
const DATA = {
  'every byte': everyByte,
  "odd/it's $HOME *.txt": '-n %s %% \\n \\c \\0101 \r\n',
  'odd/empty': '',
  'at-the-limit': randomBytes(64 * 1024),
  large: randomBytes(1_500_001),
};
const TEXT = `it's "$HOME" \`id\` \\n !! é\n\tsecond line`;

const BUSYBOX = `cp "$(command -v busybox)" "$1/busybox"
mount -t tmpfs -o mode=755 none /usr/bin
for name in sh cat chmod dd df find grep head id mkdir mkfifo mv rm rmdir setsid sha256sum sleep tail wc; do
  "$1/busybox" ln -s "$1/busybox" "/usr/bin/$name"
done`;

const KINDS = {
  OpenSSH: [[], () => ({})],
  Dropbear: [['root', 'dropbear'], async () => ({ dropbear: true, user: await testUser('plain') })],
  tcsh: [['root', 'tcsh'], async () => ({ user: await testUser('tcsh', { shell: 'tcsh' }) })],
  fish: [['root', 'fish'], async () => ({ user: await testUser('fish', { shell: 'fish' }) })],
  'bash as sh, with a chatty .bashrc': [
    ['root', 'bash'],
    async () => ({ user: await testUser('bash', { shell: 'bash' }), mounts: 'mount --bind /bin/bash /bin/sh' }),
  ],
  'busybox alone': [['root', 'busybox'], async () => ({ user: await testUser('plain'), mounts: BUSYBOX })],
  'no SFTP, MaxSessions 1, and noexec': [
    ['root'],
    () => ({
      options: ['MaxSessions 1', 'DisableForwarding yes', 'PermitTTY no'],
      mounts: 'mount --bind /tmp /tmp; mount -o remount,bind,noexec /tmp',
    }),
  ],
};

for (const [kind, [needs, options]] of Object.entries(KINDS)) {
  describeWith(['sshd', ...needs], kind, () => {
    test('carries files, variables, outputs and logs, reattaches, and stops a script on time', async () => {
      const server = await oneServer(
        {
          files: {
            'install.sh': `sha256sum ${Object.keys(DATA)
              .map((path) => `"${path.replace('$', '\\$')}"`)
              .join(' ')}
printf %s "$VAR_TEXT" >"$HOME/text"; echo answer=42 >>"$PROVISIONING_OUTPUT"`,
            'package.yaml': { outputs: { answer: {} }, health: [{ file: '~/text' }] },
            ...DATA,
          },
          slow: `echo before >/dev/stderr\n${note('slow')}${gate()}echo "after $VAR_ANSWER" >/dev/stdout`,
          stuck: `sleep 600 & echo $! >"$HOME/child"; wait`,
        },
        {
          sshd: await options(),
          relayed: true,
          server: {
            taskservs: [
              { name: 'files', vars: { text: TEXT } },
              { name: 'slow', vars: { answer: '${{ servers.a.taskservs.files.outputs.answer }}' } },
              { name: 'stuck', timeout: '1s' },
            ],
          },
        },
      );
      const { infra, sshd, relay } = server;
      const chatter = `echo Welcome; echo 'mind the gap' >&2; printf 'no newline'\n`;
      writeFiles(sshd.home, { '.bashrc': chatter, '.cshrc': 'echo -n Welcome\n' });

      const run = start(infra, 'taskserv install');
      await run.said('| before');
      relay.cut();
      await run.said('reattached');
      server.open();
      const { statuses, errors, all } = await run.done;

      expect(statuses, all).toEqual({
        'taskserv/files/a': 'changed',
        'taskserv/slow/a': 'changed',
        'taskserv/stuck/a': 'failed',
      });
      const sums = Object.entries(DATA).map(
        ([path, bytes]) => `${createHash('sha256').update(bytes).digest('hex')}  ${path}\n`,
      );
      expect(logOf(infra, 'taskserv/files/a')).toBe(sums.join(''));
      expect(server.read('text')).toBe(TEXT);
      expect(logOf(infra, 'taskserv/slow/a')).toBe('before\nafter 42\n');
      expect(server.ran()).toEqual(['slow']);
      expect(errors).toMatchObject([{ code: 'script_timeout' }]);
      expect(isAlive(server.read('child'))).toBe(false);
      const again = await infra.ok('taskserv install files slow');
      expect(Object.values(again.statuses)).toEqual(['unchanged', 'unchanged']);
    });
  });
}

describeWith(['sshd'], 'a script', () => {
  test('runs by its shebang, in a private folder, with no terminal and no input', async () => {
    const { infra, state } = await oneServer({
      plain: `[ ! -t 0 ] && [ ! -t 1 ]; cat; stat -c '%n %a' . conf conf/deep conf/deep/file tool; ./tool`,
      crlf: '\ufeff#!/usr/bin/env bash\r\nfalse\r\n[[ -n $BASH ]] && echo bash\r\n',
      strict: 'false\necho never',
    });
    const folder = 'library/taskservs/plain/default';
    infra.write({ [`${folder}/conf/deep/file`]: 'x', [`${folder}/tool`]: '#!/bin/sh\necho tool' });
    chmodSync(join(infra.folder, folder, 'tool'), 0o755);

    const { errors } = await infra.json('taskserv install');

    expect(logOf(infra, 'taskserv/plain/a')).toBe(
      '. 700\nconf 755\nconf/deep 755\nconf/deep/file 644\ntool 755\ntool\n',
    );
    expect(logOf(infra, 'taskserv/crlf/a')).toBe('bash\n');
    expect(errors).toMatchObject([{ code: 'script_failed', message: 'install.sh exited with 1' }]);
    expect(statSync(state).mode & 0o777).toBe(0o700);
  });

  test('keeps its whole log when it opens /dev/stderr, also with a daemon left behind', async () => {
    const server = await oneServer({
      x: `echo one; echo two >/dev/stderr; (${gate()} echo late; ${note('daemon')}) & seq 50000 | tee /dev/stderr >/dev/null; exit 3`,
    });
    const { errors } = await server.infra.json('taskserv install');
    const numbers = Array.from({ length: 50_000 }, (_, index) => `${index + 1}\n`).join('');
    expect(logOf(server.infra, 'taskserv/x/a') === `one\ntwo\n${numbers}`).toBe(true);
    expect(errors[0].message).toBe('install.sh exited with 3');
    server.open();
    await server.reached('daemon');
  });
});

describeWith(['sshd', 'root'], 'a full disk', () => {
  async function smallDisk(taskservs, mountOptions = 'size=2m') {
    const mounts = `mkdir "$1/state"; mount -t tmpfs -o ${mountOptions} none "$1/state"`;
    const server = await oneServer(taskservs, { sshd: { mounts } });
    const disk = server.inside(join(server.sshd.home, 'state'));
    const leave = (bytes) => writeFileSync(join(disk, 'filler'), Buffer.alloc(2 * 1024 * 1024 - bytes));
    const held = () => readdirSync(disk, { recursive: true }).filter((path) => path.startsWith('shop/a/'));
    return { ...server, disk, leave, held };
  }

  test('is named at whichever write meets it, leaves no record, and is got over', async () => {
    const server = await smallDisk({ x: note('x') });
    // The lock, three files, the worker's mark and the record take a page each.
    for (let pages = 0; pages < 6; pages++) {
      removeFolder(join(server.disk, 'shop'));
      server.leave(pages * 4096);
      const { errors, exitCode } = await server.infra.json('taskserv install');
      expect({ pages, exitCode, errors }).toMatchObject({ pages, exitCode: 1, errors: [{ code: 'disk_full' }] });
      await waitUntil(() => server.held().length === 0);
    }
    expect(server.ran()).toEqual([]);
    rmSync(join(server.disk, 'filler'));
    await server.infra.ok('taskserv install');
    expect(server.ran()).toEqual(['x']);
  });

  test('gets back the space of a file that did not fit', async () => {
    const server = await smallDisk({ x: { 'install.sh': note('x'), large: randomBytes(6_000_000) } });
    expect((await server.infra.json('taskserv install')).errors).toMatchObject([{ code: 'disk_full' }]);
    expect(server.held()).toEqual([]);
  });

  test('is named when the script fills it', async () => {
    const { infra } = await smallDisk({ x: 'head -c 3000000 /dev/zero' });
    const { errors } = await infra.json('taskserv install');
    expect(errors).toMatchObject([{ code: 'disk_full', message: expect.stringContaining('install.sh exited with 1') }]);
    expect((await infra.ok('plan')).step['taskserv/x/a'].action).toBe('create');
  });

  test('is named when it has run out of inodes', async () => {
    const { infra } = await smallDisk({ x: 'true' }, 'size=20m,nr_inodes=4');
    expect((await infra.json('taskserv install')).errors).toMatchObject([{ code: 'disk_full' }]);
  });

  test('is told from a read-only one', async () => {
    const { infra, inside, sshd } = await smallDisk({ x: 'true' }, 'size=20m,ro');
    const { errors } = await infra.json('taskserv install');
    expect(errors).toMatchObject([{ code: 'state_unwritable', message: expect.stringContaining('Read-only') }]);
    expect(existsSync(inside(join(sshd.home, 'state/shop')))).toBe(false);
  });
});
