import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { removeFolder } from '../support/folders.js';
import { exampleInfra, filesBelow, linesOf, staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith, isRoot } from '../support/programs.js';
import { freePort } from '../support/ports.js';
import { makeKey, testUser } from '../support/sshd.js';

test('examples/modes works as its comments say', async () => {
  const infra = exampleInfra('modes', { name: 'mon café à Zürich' });
  await infra.ok('server create');
  const first = await infra.ok('cluster install --mode library-server');

  const members = 'web-1 127.0.0.1\nweb-2 127.0.0.1\nweb-3 127.0.0.1\n';
  expect(infra.readOn('web-1', 'site/index.txt')).toBe(`Shop 1.10 on web-1\n${members}`);
  expect(infra.readOn('web-2', 'site/index.txt')).toBe(`Shop's "next" $HOME 1.10 on web-2\n${members}canary\n`);
  expect(infra.readOn('web-3', 'site/index.txt')).toBe(`Shop 1.10 on web-3\n${members}`);
  expect(first.step['cluster/site/web-1']).toMatchObject({
    kind: 'cluster',
    name: 'site',
    server: 'web-1',
    action: 'create',
    status: 'changed',
  });
  expect(first.step['cluster/site/web-1'].reason).toContain('library half only');
  expect(first.servers.map(({ state }) => state)).toEqual(['running', 'running', 'running']);
  // A plain apply keeps the mode in the record.
  expect((await infra.apply()).changed).toEqual([]);
});

const trace = (word) => `echo "${word} $PROVISIONING_SOURCE $PROVISIONING_PROFILE $(id -un)" >>"$HOME/trace"\n`;

async function onSshd(user = undefined, files = {}, server = {}) {
  const sshd = await testSshd({ user });
  const infra = testInfra({
    'settings.yaml': {
      name: 'modes',
      servers: [{ hostname: 'one', ...staticOn(sshd), clusters: ['site'], ...server }],
    },
    'library/clusters/site/default/install.sh': trace('shared'),
    'clusters/site/one/default/install-site.sh': `${trace('own')}mkdir "$PROVISIONING_FETCH/sub"; printf 'a\\0b' >"$PROVISIONING_FETCH/sub/a file"\n`,
    ...files,
  });
  return { sshd, infra, ran: () => linesOf(join(sshd.home, 'trace')).map((line) => line.split(' ')[0]) };
}

describeWith(['sshd'], 'on OpenSSH', () => {
  describe.each(isRoot ? ['root', 'ordinary'] : ['ordinary'])('as the %s user', (who) => {
    const login = async () => (isRoot && who === 'ordinary' ? testUser('plain') : userInfo().username);

    test.each([
      ['library', ['shared library']],
      ['server', ['own server']],
      ['library-server', ['shared library', 'own server']],
      ['server-library', ['own server', 'shared library']],
      ['getfile', ['own server']],
    ])('mode %s runs its folders once, in order', async (mode, expected) => {
      const user = await login();
      const { sshd, infra } = await onSshd(user);
      expect((await infra.ok(`cluster install --mode ${mode}`)).statuses).toEqual({ 'cluster/site/one': 'changed' });
      expect((await infra.ok('cluster create')).statuses).toEqual({ 'cluster/site/one': 'unchanged' });
      expect(linesOf(join(sshd.home, 'trace'))).toEqual(expected.map((line) => `${line} default ${user}`));
      expect(filesBelow(join(infra.folder, 'fetched'))).toEqual(
        mode === 'getfile' ? { 'one/site/sub/a file': 'a\0b' } : {},
      );
    });

    test('a failing script shows its server, name, status, last lines and log, and stops the second half', async () => {
      const script = 'seq 1 40; echo broken >&2; exit 3';
      const { infra, ran } = await onSshd(await login(), { 'library/clusters/site/default/install.sh': script });
      const { exitCode, stderr, stdout } = await infra.run('cluster install --mode library-server');
      expect(exitCode).toBe(1);
      expect(stderr).toMatch(
        /cluster\/site\/one failed: install\.sh \(library\) exited with 3\n( {2}│ \d+\n){9} {2}│ broken\n {2}Log: /,
      );
      expect(stdout).toContain('1 failed');
      expect(linesOf(join(infra.folder, /Log: (.*)/.exec(stderr)[1]))).toHaveLength(41);
      expect(ran()).toEqual([]);
    });

    test('a refused connection and a wrong key fail their own servers only', async () => {
      const { sshd, infra, ran } = await onSshd(await login());
      await makeKey(join(infra.folder, 'other'));
      const base = { ...staticOn(sshd), clusters: ['site'] };
      const port = await freePort();
      infra.edit(({ servers }) =>
        servers.unshift(
          { ...base, hostname: 'closed', ssh: { ...base.ssh, port }, running_timeout: '1s' },
          { ...base, hostname: 'locked', ssh: { ...base.ssh, key: 'other' } },
          { hostname: 'nowhere', provider: 'static', network_private_ip: '127.0.0.1', clusters: ['site'] },
        ),
      );
      const result = await infra.json('cluster install');
      expect(result.exitCode).toBe(1);
      expect(result.errors.map(({ step, code }) => [step, code])).toEqual([
        ['server/closed', 'not_ready'],
        ['server/locked', 'ssh_login_refused'],
        ['server/nowhere', 'no_address'],
      ]);
      expect(result.errors[0].message).toMatch(/refused/i);
      expect(result.step['cluster/site/closed']).toMatchObject({ status: 'skipped', reason: 'server/closed failed' });
      expect(ran()).toEqual(['shared']);
    });
  });

  test('when either half changes both run again, and --force runs them anyway', async () => {
    const { infra, ran } = await onSshd();
    await infra.ok('cluster install --mode library-server');
    infra.write({ 'clusters/site/one/default/extra.txt': 'new' });
    expect((await infra.ok('cluster install')).steps[0]).toMatchObject({
      action: 'update',
      reason: 'server/extra.txt changed',
    });
    expect((await infra.ok('cluster install --force')).steps[0].reason).toBe('forced');
    expect(ran()).toEqual(['shared', 'own', 'shared', 'own', 'shared', 'own']);
  });

  test("the digest covers run bits and the server's own addresses, and is salted", async () => {
    const { sshd, infra } = await onSshd();
    const reason = async () => (await infra.ok('cluster install')).steps[0].reason;
    const digest = () => JSON.parse(linesOf(join(sshd.home, 'state/modes/one/cluster.site/record'))[0]).digest;
    await reason();
    const first = digest();
    await infra.ok('cluster uninstall site --yes');
    await reason();
    expect(digest()).not.toBe(first);
    chmodSync(join(infra.folder, 'library/clusters/site/default/install.sh'), 0o755);
    expect(await reason()).toBe('install.sh changed');
    infra.edit(({ servers }) => (servers[0].network_private_ip = '127.0.0.2'));
    expect(await reason()).toBe('its address changed');
  });

  test('a half that succeeded is not repeated when the other is tried again', async () => {
    const { sshd, infra, ran } = await onSshd(undefined, {
      'clusters/site/one/default/install-site.sh': `test -e "$HOME/ok"\n${trace('own')}`,
    });
    expect((await infra.json('cluster install --mode library-server')).exitCode).toBe(1);
    writeFileSync(join(sshd.home, 'ok'), '');
    await infra.ok('cluster install');
    expect(ran()).toEqual(['shared', 'own']);
  });

  test('--mode overrides the settings, and an empty mode names none', async () => {
    const { infra, ran } = await onSshd(undefined, {}, { clusters: [{ name: 'site', install_mode: '', profile: '' }] });
    await infra.ok(['cluster', 'install', '--mode', '']);
    infra.edit(({ servers }) => (servers[0].clusters[0].install_mode = 'server-library'));
    await infra.ok('--mode server cluster install');
    await infra.ok('cluster install');
    expect(ran()).toEqual(['shared', 'own', 'own', 'shared']);
  });

  test('a combined mode is remembered before the server has a folder of its own', async () => {
    const { infra, ran } = await onSshd();
    rmSync(join(infra.folder, 'clusters'), { recursive: true });
    await infra.ok('cluster install');
    expect((await infra.ok('cluster install --mode library-server')).steps[0].status).toBe('unchanged');
    infra.write({ 'clusters/site/one/default/install.sh': trace('own') });
    await infra.ok('cluster install');
    expect(ran()).toEqual(['shared', 'shared', 'own']);
  });

  test('mode server needs no library package, but does need its folder', async () => {
    const { infra, ran } = await onSshd();
    rmSync(join(infra.folder, 'library'), { recursive: true });
    await infra.ok('server create');
    await infra.ok('cluster install --mode server');
    expect((await infra.apply()).changed).toEqual([]);
    expect((await infra.json('cluster install --mode library')).errors[0].code).toBe('unknown_package');
    rmSync(join(infra.folder, 'clusters/site/one/default'), { recursive: true });
    expect(await infra.json('cluster install --mode getfile')).toMatchObject({
      exitCode: 2,
      errors: [{ code: 'missing_folder' }],
    });
    expect(ran()).toEqual(['own']);
  });

  test('getfile runs again when its target is missing, and keeps what it fetched private', async () => {
    const clusters = [{ name: 'site', install_mode: 'getfile', target_save_path: 'out/here' }];
    const { infra, ran } = await onSshd(undefined, {}, { clusters });
    await infra.ok('cluster install');
    rmSync(join(infra.folder, 'out'), { recursive: true });
    expect((await infra.apply()).changed).toEqual(['cluster/site/one']);
    expect(statSync(join(infra.folder, 'out/here/sub/a file')).mode & 0o077).toBe(0);
    expect(ran()).toEqual(['own', 'own']);
  });

  test('a profile picks the subfolder of both halves', async () => {
    const files = {
      'library/clusters/site/big/install.sh': trace('big'),
      'clusters/site/one/big/install.sh': trace('own-big'),
    };
    const { sshd, infra } = await onSshd(undefined, files, { clusters: [{ name: 'site', profile: 'big' }] });
    await infra.ok('cluster install --mode library-server');
    expect(linesOf(join(sshd.home, 'trace')).map((line) => line.split(' ', 3).join(' '))).toEqual([
      'big library big',
      'own-big server big',
    ]);
  });

  test('--iptype private dials the private address, and never files it as the public one', async () => {
    const script = 'echo "pub=$PROVISIONING_PUBLIC_IP priv=$PROVISIONING_PRIVATE_IP" >"$HOME/ips"';
    const server = { network_public_ip: '127.0.0.9', network_private_ip: '127.0.0.1' };
    const { sshd, infra } = await onSshd(undefined, { 'library/clusters/site/default/install.sh': script }, server);
    await infra.ok('cluster install --iptype private');
    expect(linesOf(join(sshd.home, 'ips'))).toEqual(['pub=127.0.0.9 priv=127.0.0.1']);
    expect((await infra.run('server ip one --iptype private')).stdout).toBe('127.0.0.1');
  });

  test('text reaches the script and the template unchanged, and is never executed', async () => {
    const text = `it's "quoted" $(touch "$HOME/ran") \`touch "$HOME/ran"\` {{ 7*7 }} {% raw %} \\n %s -e\nline two\r\n\tnaïve 日本語 🎉\n\n`;
    const files = {
      'library/clusters/site/default/t.html.j2': '{{ vars.text }}',
      'library/clusters/site/default/install.sh':
        'printf %s "$VAR_TEXT" >"$HOME/env"; printf %s "$VAR_MY_LIST" >"$HOME/list"; cp t.html "$HOME"',
    };
    const vars = { text: '${{ env.TEXT }}', 'my-list': [1, { a: '$${{ b }}' }] };
    const { sshd, infra } = await onSshd(undefined, files, { clusters: [{ name: 'site', vars }] });
    await infra.ok('cluster install', { env: { TEXT: `${text}\${{ env.HOME }}` } });
    for (const file of ['env', 't.html'])
      expect(readFileSync(join(sshd.home, file), 'utf8')).toBe(`${text}\${{ env.HOME }}`);
    expect(readFileSync(join(sshd.home, 'list'), 'utf8')).toBe('[1,{"a":"${{ b }}"}]');
    expect(existsSync(join(sshd.home, 'ran'))).toBe(false);
  });

  test('a script runs by its shebang, loses its BOM and CRLF, and data files arrive as they are', async () => {
    const files = {
      'library/clusters/site/default/install.sh':
        '\ufeff#!/usr/bin/env bash\r\nfalse\r\nwords=(a b)\r\n./bin/tool >"$HOME/out"\r\ncp "data file" "$HOME/data"\r\n',
      'library/clusters/site/default/data file': '\ufeffa\r\nb\r\n',
    };
    const { sshd, infra } = await onSshd(undefined, files);
    mkdirSync(join(infra.folder, 'library/clusters/site/default/bin'));
    writeFileSync(join(infra.folder, 'library/clusters/site/default/bin/tool'), '#!/bin/sh\r\necho tool\r\n', {
      mode: 0o755,
    });
    await infra.ok('cluster install');
    expect(readFileSync(join(sshd.home, 'out'), 'utf8')).toBe('tool\n');
    expect(readFileSync(join(sshd.home, 'data'), 'utf8')).toBe('\ufeffa\r\nb\r\n');
  });

  test('without a shebang the first failing command ends the script, and --debug traces it', async () => {
    const { infra, ran } = await onSshd(undefined, {
      'library/clusters/site/default/install.sh': `false\n${trace('late')}`,
    });
    const { exitCode, stderr } = await infra.run('cluster install --debug');
    expect([exitCode, ran()]).toEqual([1, []]);
    expect(stderr).toContain('[cluster/site/one] | + false');
  });

  test('rendered files are kept only on request, and cleaning spares what the tool did not make', async () => {
    const { infra } = await onSshd(
      undefined,
      { 'library/clusters/site/default/a.txt.j2': '{{ server.hostname }}' },
      { clean_created_clusters: 'no' },
    );
    infra.edit((settings) => (settings.created_clusters_dirpath = './made'));
    await infra.ok('cluster install --mode library-server');
    expect(infra.read('made/on-server/one/site/library/a.txt')).toBe('one');
    expect(infra.read('made/on-server/one/site/server/install-site.sh')).toContain('own');

    infra.write({ 'made/on-server/one/site/library/mine.txt': 'mine' });
    infra.edit(({ servers }) => (servers[0].clean_created_clusters = 'yes'));
    await infra.ok('cluster install');
    expect(filesBelow(join(infra.folder, 'made'))).toEqual({ 'on-server/one/site/library/mine.txt': 'mine' });
  });

  test('logs reads this machine, or what the server kept', async () => {
    const { infra } = await onSshd(undefined, {
      'library/clusters/site/default/install.sh': 'echo hello; echo world >&2',
    });
    await infra.ok('cluster install');
    expect((await infra.run('logs site')).stdout).toBe('hello\nworld');
    removeFolder(join(infra.folder, '.provisioning'));
    expect((await infra.ok('logs --server one')).items).toMatchObject([
      { step: 'cluster/site/one', source: 'server', text: 'hello\nworld\n' },
    ]);
    expect((await infra.run('logs nothing')).exitCode).toBe(2);
  });

  test('shell opens the rendered folder with its environment, and leaves no record or file', async () => {
    const files = { 'library/clusters/site/default/a.txt.j2': '{{ vars.word }}\n' };
    const { sshd, infra } = await onSshd(undefined, files, {
      clusters: [{ name: 'site', vars: { word: 'rendered' } }],
    });
    const shell = await infra.run('cluster shell site', {
      input: 'cat a.txt; echo "$VAR_WORD $PROVISIONING_HOSTNAME"; exit 7\n',
    });
    expect([shell.stdout, shell.exitCode]).toEqual(['rendered\nrendered one', 7]);
    expect(filesBelow(join(sshd.home, 'state'))).toEqual({});
  });

  test('a copy of an applied infra, without .provisioning, plans no changes', async () => {
    const { infra } = await onSshd();
    await infra.apply('--mode library-server');
    const copy = testInfra(
      Object.fromEntries(
        Object.entries(filesBelow(infra.folder)).filter(([path]) => !path.startsWith('.provisioning')),
      ),
    );
    expect((await copy.ok('plan --exit-code')).statuses).toEqual({
      'server/one': 'unchanged',
      'cluster/site/one': 'unchanged',
    });
    expect(existsSync(join(copy.folder, '.provisioning'))).toBe(false);
  });
});
