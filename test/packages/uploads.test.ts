import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const MANIFEST = { vars: { site: { type: 'string', upload: true } }, actions: { show: { script: 'show.sh' } } };
/** Leaves the path, a copy, and the inode of each file. An inode stays the same for a file that was not sent again. */
const INSTALL = `cd "$HOME"; echo "$VAR_SITE" >path; rm -rf copy; cp -RP "$VAR_SITE" copy
find "$VAR_SITE" -type f -printf '%P %i\\n' >inodes`;

function siteInfra({ install = INSTALL, manifest = {}, server = {} } = {}) {
  return testInfra({
    'library/clusters/site/package.yaml': { ...MANIFEST, ...manifest },
    'library/clusters/site/default/install.sh': install,
    'library/clusters/site/default/show.sh': 'stat -c "inode %i" "$VAR_SITE/index.html"',
    'library/clusters/site/default/uninstall.sh': 'cat "$VAR_SITE/index.html" >"$HOME/last"',
    'dist/index.html': 'one',
    'dist/assets/app.js': 'script',
    'settings.yaml': {
      name: 'demo',
      clusters: { site: { vars: { site: 'dist' } } },
      servers: [{ hostname: 'a', provider: 'local', clusters: ['site'], ...server }],
    },
  });
}

const describeTree = async (cwd) =>
  (await execa('sh', ['-c', `find . -printf '%y %p %l\\0' -type f -exec md5sum -z {} + | sort -z`], { cwd })).stdout;
const inodesOn = (infra) =>
  Object.fromEntries(
    infra
      .readOn('a', 'inodes')
      .trim()
      .split('\n')
      .map((line) => line.split(' ')),
  );
const expectCopy = async (infra, copy = infra.on('a', 'copy')) =>
  expect(await describeTree(copy)).toBe(await describeTree(join(infra.folder, 'dist')));

describeWith(['sshd'], 'over SSH', () => {
  test('a folder arrives as it is, whatever its names and contents', async () => {
    const sshd = await testSshd();
    const install = INSTALL.replace('"$HOME"', `'${sshd.home}'`);
    const infra = siteInfra({ install, server: staticOn(sshd) });
    const dist = join(infra.folder, 'dist');
    const names = [
      '-rf',
      "it's $(here)",
      'two\nlines',
      'größe',
      `${'long/'.repeat(60)}${'x'.repeat(200)}`,
      '@a',
      'a\\b',
    ];
    infra.write({
      ...Object.fromEntries(names.map((name) => [`dist/${name}`, name])),
      ...Object.fromEntries(Array.from({ length: 2100 }, (_, index) => [`dist/many/${index}`, String(index)])),
      'dist/page.j2': '{{ not rendered',
      'dist/run.sh': '\ufeff#!/bin/sh\r\n',
      'dist/large': randomBytes(3_000_000),
      'dist/nothing': '',
    });
    chmodSync(join(dist, 'large'), 0o700);
    mkdirSync(join(dist, 'empty'));
    symlinkSync('../index.html', join(dist, 'assets/link'));
    symlinkSync(`/nowhere/${'y'.repeat(150)}`, join(dist, 'outside'));
    infra.write({ 'dist/.git/config': 'history' });
    await infra.apply();
    rmSync(join(dist, '.git'), { recursive: true });
    await expectCopy(infra, join(sshd.home, 'copy'));
    const sent = readFileSync(join(sshd.home, 'path'), 'utf8').trim();
    expect(['large', 'index.html'].map((name) => statSync(join(sent, name)).mode & 0o777)).toEqual([0o755, 0o644]);
    expect((await infra.apply()).changed).toEqual([]);
  });
});

test('its content is part of the digest, and only what has changed is sent', async () => {
  const infra = siteInfra();
  infra.write({ 'dist/gone/file': 'x', 'dist/turns': 'a file' });
  await infra.apply();
  const before = inodesOn(infra);

  renameSync(join(infra.folder, 'dist'), join(infra.folder, 'build'));
  infra.edit((settings) => (settings.clusters.site.vars.site = 'build'));
  expect((await infra.apply()).changed).toEqual([]);
  renameSync(join(infra.folder, 'build'), join(infra.folder, 'dist'));
  infra.edit((settings) => (settings.clusters.site.vars.site = 'dist'));

  for (const name of ['gone', 'turns']) rmSync(join(infra.folder, 'dist', name), { recursive: true });
  infra.write({ 'dist/index.html': 'two', 'dist/turns/into': 'a folder' });
  const { step, digest } = await infra.ok('plan');
  expect(step['cluster/site/a'].reason).toBe('variable site changed');
  infra.write({ 'dist/index.html': 'owt' });
  expect((await infra.ok('plan')).digest).not.toBe(digest);
  await infra.apply();
  await expectCopy(infra);
  expect(inodesOn(infra)['assets/app.js']).toBe(before['assets/app.js']);
  expect((await infra.ok('cluster run site show')).all).toContain(`inode ${inodesOn(infra)['index.html']}`);

  await infra.ok('cluster rollback site');
  expect(readdirSync(infra.on('a', 'copy')).sort()).toEqual(['assets', 'gone', 'index.html', 'turns']);
  expect(infra.readOn('a', 'copy/index.html')).toBe('one');
});

test('small changes in a row each arrive, whatever their names and bytes', async () => {
  const infra = siteInfra();
  await infra.apply();
  const before = inodesOn(infra);
  const changes = [
    () => infra.write({ "dist/it's %s\n$(here)": randomBytes(2000), 'dist/-n/new': '\\0%' }),
    () => rmSync(join(infra.folder, 'dist/-n'), { recursive: true }),
    () => infra.write({ 'dist/-n/new': '\\0%' }),
    () => infra.write({ 'dist/index.html': randomBytes(100_000) }),
    () => infra.write({ 'dist/index.html': 'small again' }),
  ];
  for (const change of changes) {
    change();
    await infra.apply();
    await expectCopy(infra);
  }
  expect(inodesOn(infra)['assets/app.js']).toBe(before['assets/app.js']);
});

test('a change that keeps the size and the time of a file is seen, also with a damaged cache of hashes', async () => {
  const infra = siteInfra();
  const [file, cache] = [join(infra.folder, 'dist/index.html'), join(infra.folder, 'cache')];
  const options = { env: { XDG_CACHE_HOME: cache } };
  infra.write({ 'dist/large': randomBytes(9_000_000) });
  utimesSync(file, 1e9, 1e9);
  // Only the hashes of files that have not changed for two seconds are kept.
  await sleep(2100);
  await infra.ok('apply', options);
  const [name] = readdirSync(join(cache, 'provisioning/uploads'));
  await infra.ok('plan --exit-code', options);

  infra.write({ 'dist/index.html': 'two' });
  utimesSync(file, 1e9, 1e9);
  await sleep(2100);
  await infra.ok('apply', options);
  await expectCopy(infra);
  infra.write({ [`cache/provisioning/uploads/${name}`]: '[["torn' });
  await infra.ok('plan --exit-code', options);
});

test.each([
  'echo more >>"$VAR_SITE/assets/app.js"',
  'mv "$VAR_SITE/assets" "$HOME/taken$$"',
  'chmod 600 "$VAR_SITE/assets/app.js"',
])('what a script has done to its copy does not reach the next one: %s', async (damage) => {
  const infra = siteInfra({ install: `${INSTALL}\nstat -c %a "$VAR_SITE/assets/app.js" >mode; sleep 0.05; ${damage}` });
  await infra.apply();
  infra.write({ 'dist/index.html': 'two' });
  await infra.apply();
  await expectCopy(infra);
  expect(infra.readOn('a', 'mode')).toBe('644\n');
});

test('one file keeps its name, and what before_rollout got is not sent again', async () => {
  const infra = siteInfra({ manifest: { hooks: { before_rollout: 'first.sh' } } });
  infra.write({ 'library/clusters/site/default/first.sh': 'stat -c " %i" "$VAR_SITE" >"$HOME/first"' });
  infra.edit((settings) => (settings.clusters.site.vars.site = 'dist/index.html'));
  await infra.apply();
  expect(infra.readOn('a', 'path')).toMatch(/\/index\.html\n$/);
  expect(infra.readOn('a', 'copy')).toBe('one');
  expect(infra.readOn('a', 'inodes')).toBe(infra.readOn('a', 'first'));
  expect((await infra.run(['cluster', 'shell', 'site', '--', 'cat "$VAR_SITE"'])).stdout).toBe('one');
});

test('an upload that holds the infra leaves it out', async () => {
  const infra = siteInfra();
  infra.edit((settings) => (settings.clusters.site.vars.site = '..'));
  await infra.apply();
  expect(readdirSync(infra.on('a', 'copy'))).toEqual(['operator']);
});

test('a checkout without the upload can still remove the package', async () => {
  const infra = siteInfra();
  await infra.apply();
  rmSync(join(infra.folder, 'dist'), { recursive: true });
  infra.edit((settings) => (settings.servers[0].clusters = [{ name: 'site', state: 'absent' }]));
  await infra.apply();
  expect(infra.readOn('a', 'last')).toBe('one');
  infra.edit((settings) => (settings.servers[0].clusters = ['site']));
  await infra.ok('destroy --yes');
});

test.each([
  [{ site: 'dsit' }, {}, 'vars.site names dsit, which does not exist', 'settings.yaml'],
  [{ site: '${{ servers.a.public_ip }}' }, {}, 'vars.site is an upload, so it can refer only to env', 'settings.yaml'],
  [{ site: '.' }, {}, "vars.site names the infra's own folder", 'settings.yaml'],
  [{ site: '/dev/null' }, {}, '/dev/null is neither a file, a folder nor a link', 'settings.yaml'],
  [{}, { default: '~/.ssh' }, "its default can only be ''", 'package.yaml'],
  [{ site: 1 }, { type: 'integer' }, 'it needs "type: string"', 'package.yaml'],
])('%j with %j is refused offline', async (vars, schema, message, file) => {
  const infra = siteInfra({ manifest: { vars: { site: { ...MANIFEST.vars.site, ...schema } } } });
  infra.edit((settings) => (settings.clusters.site.vars = vars));
  const { exitCode, all } = await infra.run('validate');
  expect(exitCode).toBe(2);
  expect(all).toContain(message);
  expect(all).toMatch(new RegExp(`${file}:\\d+:\\d+`));
});
