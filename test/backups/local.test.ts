// The backup commands on local servers, with a user's packages and a real restic repository.
import { existsSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { testInfra, waitUntil } from '../support/infra.js';
import { describeWith } from '../support/programs.js';

const PASSWORD = `it's "$a" secret`;

const AWAITED = { exitCode: 0, all: expect.stringContaining('The first backup is still to come for notes/a.') };

const PACKAGES = {
  'library/taskservs/notes/package.yaml': {
    version: '1.2.0',
    backup: { save: 'save.sh', restore: 'restore.sh', verify: 'verify.sh' },
  },
  'library/taskservs/notes/default/install.sh': 'touch "$HOME/notes"; echo ran >>"$HOME/installs"',
  'library/taskservs/notes/default/save.sh': 'env >"$HOME/env"; cp "$HOME/notes" "$PROVISIONING_BACKUP/notes"',
  'library/taskservs/notes/default/restore.sh': 'cp "$PROVISIONING_BACKUP/notes" "$HOME/notes"; [ ! -e "$HOME/fails" ]',
  'library/taskservs/notes/default/verify.sh': '! grep corrupt "$PROVISIONING_BACKUP/notes"',
  'library/clusters/store/package.yaml': {
    health: [{ command: '[ ! -e "$HOME/sick" ]', timeout: '2s' }],
    backup: { stream: 'dump', save: 'save.sh', restore: 'restore.sh' },
  },
  'library/clusters/store/default/install.sh': 'touch "$HOME/store"',
  'library/clusters/store/default/save.sh':
    'cat "$HOME/store"; [ ! -e "$HOME/fails" ] || { echo no more >&2; exit 1; }',
  'library/clusters/store/default/restore.sh': 'cat >"$HOME/store"',
};

/** `servers` is hostname → its keys. */
function backedUp(servers, { name = 'demo', ...backups } = {}) {
  const infra = testInfra(PACKAGES, { env: { PASSWORD } });
  const repository = backups.repository ?? join(infra.home, 'repository');
  infra.write({
    'settings.yaml': {
      name,
      defaults_servers: { provider: 'local' },
      servers,
      backups: { repository, password: '${{ env.PASSWORD }}', ...backups },
    },
  });
  return Object.assign(infra, {
    repository,
    put: (hostname, path, text) => writeFiles(infra.on(hostname), { [path]: text }),
    restic: async (...args) =>
      (await execa('restic', ['--no-cache', '-r', repository, ...args], { env: { RESTIC_PASSWORD: PASSWORD } })).stdout,
    snapshots: async () => (await infra.ok('backup list')).items,
    async failure(command) {
      const { exitCode, errors, all } = await infra.json(command);
      expect(exitCode, all).not.toBe(0);
      return errors.map(({ message }) => message).join('\n');
    },
  });
}

describeWith(['restic'], 'backups', () => {
  test('data outlives its server, and the empty successor neither pushes it out nor is restored', async () => {
    const infra = backedUp({ a: { taskservs: ['notes'] } }, { keep: { last: 1 } });
    const applied = await infra.apply();
    expect(await infra.run('status --exit-code')).toMatchObject(AWAITED);
    infra.put('a', 'notes', 'precious');
    const saved = await infra.ok('backup run');
    expect(applied.all + saved.all + infra.readOn('a', 'env')).not.toContain('secret');
    expect(await infra.run('status')).toMatchObject({ exitCode: 0, all: expect.not.stringContaining('still to come') });
    for (const command of ['destroy', 'server replace a --delete-volumes'])
      expect((await infra.run(command)).all).toMatch(/the server a.*; newest backup: notes \d+ seconds? old/);
    await infra.ok('destroy --yes');

    const [snapshot] = await infra.snapshots();
    expect(snapshot).toMatchObject({ infra: 'demo', server: 'a', name: 'notes', version: '1.2.0', type: 'regular' });
    expect(await infra.restic('dump', snapshot.id, '/provisioning-backup/notes')).toBe('precious');

    infra.edit((settings) => (settings.servers = { b: settings.servers.a }));
    await infra.apply();
    expect(await infra.failure('status')).toContain('"provisioning backup restore" gets it back');
    expect(await infra.failure('backup run')).toContain('notes is new on b');
    expect(await infra.failure('backup restore')).toContain('this would make');
    await infra.ok('backup restore --yes');
    expect([infra.readOn('b', 'notes'), infra.readOn('b', 'installs')]).toEqual(['precious', 'ran\nran\n']);
    await infra.ok('status --exit-code');

    // What another repository holds is no backup in this one.
    infra.edit((settings) => (settings.backups.repository += '-new'));
    await infra.apply();
    expect((await infra.ok('status')).backups).toEqual([{ id: 'backup/notes/b', newest: null, reason: null }]);
  });

  test('the first backup may be awaited only while the repository opens, and until max_age is up', async () => {
    const infra = backedUp({ a: { taskservs: ['notes'] } }, { max_age: '1h' });
    await infra.apply();
    const applied = Date.now();
    renameSync(infra.repository, `${infra.repository}-away`);
    expect(await infra.failure('status')).toMatch(/^the repository cannot be opened/);
    renameSync(`${infra.repository}-away`, infra.repository);
    expect(await infra.run('status')).toMatchObject(AWAITED);

    // The time counts from the first apply, and not from this one.
    await waitUntil(() => Date.now() - applied > 9000);
    infra.edit((settings) => (settings.backups.max_age = '8s'));
    await infra.apply();
    expect(await infra.failure('status')).toContain('it has never run');

    infra.edit((settings) => (settings.servers.a.clusters = ['store']));
    infra.edit((settings) => (settings.backups.max_age = '1h'));
    await infra.apply();
    expect((await infra.run('status')).all).toContain('still to come for notes/a and store');
  });

  test('a restore checks first, saves what is there, and can be run again after it has failed halfway', async () => {
    const infra = backedUp({ a: { taskservs: ['notes'] } });
    await infra.apply();
    for (const text of ['first', 'corrupt']) {
      infra.put('a', 'notes', text);
      await infra.ok('backup run notes');
    }
    const [first, corrupt] = await infra.snapshots();
    infra.put('a', 'notes', 'live');
    expect(await infra.failure('backup verify')).toContain('is not usable');
    expect(await infra.failure('backup restore --yes')).toContain('nothing was changed');
    expect(await infra.failure('backup restore')).toContain('would make 1 restore in');
    expect((await infra.run(`backup verify --snapshot ${first.id}`)).stdout).toMatch(/ verified .*\n+1 verified in /);
    expect(infra.readOn('a', 'notes')).toBe('live');

    infra.put('a', 'fails', '');
    expect(await infra.failure(`backup restore --yes --before ${corrupt.time}`)).toContain('the script that restores');
    expect(await infra.failure('backup run')).toContain('a restore of notes did not finish');
    rmSync(infra.on('a', 'fails'));
    await infra.ok(`backup restore --yes --before ${corrupt.time}`);
    expect(infra.readOn('a', 'notes')).toBe('first');
    const former = (await infra.snapshots()).filter(({ type }) => type === 'before-restore');
    expect(await Promise.all(former.map(({ id }) => infra.restic('dump', id, '/provisioning-backup/notes')))).toEqual([
      'live',
      'first',
    ]);

    rmSync(infra.on('a', 'notes'));
    expect(await infra.failure('backup restore --yes')).toContain('what is there now cannot be saved first');
    await infra.ok('backup restore --yes --force');
    expect(infra.readOn('a', 'notes')).toBe('first');
  });

  test('in a cluster one healthy member saves, a stream that fails is no snapshot, and all members restore', async () => {
    const pings = [];
    const monitor = createServer((request, response) => response.end(void pings.push(request.url)));
    await new Promise((resolve) => monitor.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => void monitor.close());
    const infra = backedUp(
      { a: { clusters: ['store'] }, b: { clusters: ['store'] } },
      { ping: `http://127.0.0.1:${monitor.address().port}/ok` },
    );
    await infra.apply();
    for (const hostname of ['a', 'b']) {
      infra.put(hostname, 'store', `from ${hostname}`);
      infra.put(hostname, 'fails', '');
    }
    expect(await infra.failure('backup run')).toBe('the script that saves store failed: no more');
    expect(await infra.failure('status')).toMatch(/failed \d+ seconds? ago: .*no more/);
    expect([await infra.snapshots(), pings]).toEqual([[], []]);

    for (const hostname of ['a', 'b']) rmSync(infra.on(hostname, 'fails'));
    infra.put('a', 'sick', '');
    await infra.ok('backup run');
    expect([(await infra.snapshots()).map(({ server }) => server), pings]).toEqual([['b'], ['/ok']]);
    rmSync(infra.on('a', 'sick'));
    await infra.ok('backup restore store --yes');
    expect([infra.readOn('a', 'store'), infra.readOn('b', 'store')]).toEqual(['from b', 'from b']);
    await infra.ok('status');
  });

  test('a renamed cluster restores with its other members, and leaves one in maintenance alone', async () => {
    const member = (role) => ({ clusters: [{ name: 'store', role }] });
    const infra = backedUp({ a: member('holder'), b: member('worker'), c: member('worker') });
    infra.write({
      'library/clusters/store/package.yaml': {
        ...PACKAGES['library/clusters/store/package.yaml'],
        roles: ['holder', 'worker'],
        backup: { stream: 'dump', save: 'save.sh', restore: 'restore.sh', roles: ['holder'] },
      },
      'library/clusters/store/default/install.sh': 'echo data >"$HOME/store"; echo ran >>"$HOME/installs"',
    });
    await infra.apply();
    await infra.ok('backup run');
    infra.edit((settings) => {
      settings.clusters = { vault: { package: 'store', renamed_from: 'store' } };
      for (const { clusters } of Object.values(settings.servers)) clusters[0].name = 'vault';
    });
    await infra.apply();
    infra.edit(({ servers }) => (servers.c.maintenance = true));
    await infra.ok('backup restore vault --yes');
    expect(['a', 'b', 'c'].map((hostname) => infra.readOn(hostname, 'installs'))).toEqual([
      'ran\nran\n',
      'ran\nran\n',
      'ran\n',
    ]);
  });

  test("--from seeds another infra, with an entry's further paths, and leaves the source's snapshots alone", async () => {
    const production = backedUp({});
    const files = join(production.home, "shared file's");
    const servers = {
      a: { clusters: [{ name: 'store', backup: { paths: [files] } }], taskservs: [{ name: 'notes', backup: false }] },
    };
    production.edit((settings) => (settings.servers = servers));
    await production.apply();
    production.put('a', 'store', 'orders');
    writeFiles(files, { 'kept/one': 'one' });
    await production.ok('backup run');
    const before = await production.snapshots();
    expect(before.map(({ name }) => name)).toEqual(['store']);

    const staging = backedUp(
      { c: servers.a },
      { name: 'staging', repository: production.repository, keep: { last: 1 } },
    );
    await staging.apply();
    rmSync(join(files, 'kept'), { recursive: true });
    writeFileSync(join(files, 'stray'), '');
    expect((await staging.json('backup restore --yes')).errors).toMatchObject([
      { hint: 'With --from, it has those of: demo.' },
    ]);
    await staging.ok('backup restore --yes --from demo');
    expect([staging.readOn('c', 'store'), readdirSync(files, { recursive: true })]).toEqual([
      'orders',
      ['kept', 'kept/one'],
    ]);
    await staging.ok('backup run');
    expect(await production.snapshots()).toEqual(before);
    expect((await staging.snapshots()).map(({ type }) => type)).toEqual(['regular']);
  });

  test('a live lock of another server with the same hostname is left alone, and a folder with the scratch space is refused', async () => {
    const infra = backedUp({ a: { taskservs: ['notes'] } }, { keep: { last: 1 } });
    await infra.apply();
    // To restic, this looks like the lock of a live process elsewhere: its hostname is ours, and its process is not here.
    const other = execa('restic', ['--no-cache', '-r', infra.repository, 'backup', '--stdin'], {
      env: { RESTIC_PASSWORD: PASSWORD },
      reject: false,
    });
    const locks = () => readdirSync(join(infra.repository, 'locks')).filter((name) => /^\w{64}$/.test(name));
    await waitUntil(() => locks().length > 0);
    other.kill('SIGKILL');
    await other;
    await infra.ok('backup run');
    expect(locks()).toHaveLength(1);

    infra.edit((settings) => (settings.servers.a.taskservs = [{ name: 'notes', backup: { paths: [infra.on('a')] } }]));
    await infra.apply();
    expect(await infra.failure('backup run')).toContain('cannot be saved with notes, since it holds');
  });

  test('a wrong password fails apply, and an old backup fails status', async () => {
    const infra = backedUp({ a: { taskservs: ['notes'] } }, { max_age: '1s' });
    await infra.apply();
    await infra.ok('backup run');
    const { errors } = await infra.unplanned('apply', { env: { PASSWORD: 'another one' } });
    expect(errors).toMatchObject([
      { step: 'cluster/backups/a', details: [expect.stringContaining('is not its password')] },
    ]);
    await expect
      .poll(() => infra.json('status'), { timeout: 60_000 })
      .toMatchObject({ errors: [{ message: expect.stringContaining('over its max_age') }] });
  });
});

test('a rehearsal leaves the repository alone', async () => {
  const infra = backedUp({ a: { taskservs: ['notes'] } });
  await infra.apply('--provider local');
  expect(await infra.failure('backup run --provider local')).toContain('a rehearsal has no backups');
  expect(existsSync(infra.repository)).toBe(false);
  expect((await infra.run('destroy --provider local')).all).toContain('delete the server a\n');
});

test.each([
  [{ repository: 'backups' }, 'must be an absolute path, or a restic repository'],
  [{ schedule: '0 3 * * *' }, 'must be a systemd calendar expression'],
  [{ schedule: 'every night' }, 'must be a systemd calendar expression'],
  [{ keep: { dayly: 7 } }, 'daily'],
  [{ ping: 'monitor.example.com' }, 'a URL that starts with'],
])('%j is refused with its line', async (backups, message) => {
  const { exitCode, all } = await backedUp({ a: { taskservs: ['notes'] } }, backups).run('validate');
  expect([exitCode, all]).toEqual([2, expect.stringContaining(message)]);
  expect(all).toMatch(/settings\.yaml:\d+:\d+/);
});

test('one member cannot opt out of data that it shares', async () => {
  const infra = backedUp({ a: { clusters: ['store'] }, b: { clusters: [{ name: 'store', backup: false }] } });
  expect(await infra.failure('validate')).toContain('so all or none of them are backed up');
});
