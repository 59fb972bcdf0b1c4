import { cpSync, existsSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { filesBelow, testInfra, waitUntil } from '../support/infra.js';

const twoServers = () =>
  testInfra({
    'settings.yaml': {
      name: 'pair',
      servers: [
        { hostname: 'web-1', labels: { tier: 'web' } },
        { hostname: 'db-1', labels: { tier: 'data' } },
      ],
    },
  });

const states = async (infra) => (await infra.ok('server list')).items.map(({ state }) => state);

const answers = (port) =>
  new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => (socket.destroy(), resolve(true)));
    socket.on('error', () => resolve(false));
  });

const isRunning = (pid) => existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));

test.each(['init', 'init --class app'])('the schema lines of %s hold in a copy of the folder', async (command) => {
  const infra = testInfra();
  await infra.ok(command);
  await infra.ok('taskserv new motd');
  const schemas = { 'settings.yaml': 'settings', 'library/taskservs/motd/package.yaml': 'package' };
  const expectSchemasIn = (folder) => {
    for (const [file, name] of Object.entries(schemas)) {
      const [, path] = /\$schema=(.*)/.exec(infra.read(file));
      expect(readFileSync(join(folder, file, '..', path), 'utf8')).toBe(
        readFileSync(`${repository}schemas/${name}.schema.json`, 'utf8'),
      );
    }
  };
  const checkout = testFolder();
  cpSync(infra.folder, checkout, { recursive: true });
  expectSchemasIn(checkout);

  const settings = infra.read('settings.yaml');
  infra.write({ '.schemas/settings.schema.json': 'of an older version' });
  await infra.ok('init --schemas');
  expectSchemasIn(infra.folder);
  expect(infra.read('settings.yaml')).toBe(settings);
});

test('an infra that asks for the first release still runs', async () => {
  await testInfra({ 'settings.yaml': { name: 'a', required_version: '^0.1.0' } }).ok('validate');
});

test('init writes an infra on which the two main commands work at once', async () => {
  const infra = testInfra();
  await infra.ok('init');
  expect(infra.read('settings.yaml')).toMatch(/^name: infra-\w{4}$/m);
  await infra.ok('server create');
  await infra.ok('cluster install --mode library-server');
  expect(infra.readOn('web-1', 'hello.txt')).toBe('Hello from web-1, one of 2.\nweb-1 has a script of its own.\n');
  expect(infra.read('.provisioning/.gitignore')).toBe('*\n');
  expect(await infra.json('init')).toMatchObject({ exitCode: 2, errors: [{ code: 'exists' }] });

  await infra.ok('taskserv new motd');
  infra.edit((settings) => (settings.defaults_servers.taskservs = ['motd']));
  await infra.ok('taskserv install motd --server web-2');
  expect(infra.readOn('web-2', 'motd.conf')).toBe('message = installed on web-2\n');
  expect((await infra.ok('taskserv list')).items[0]).toMatchObject({
    name: 'motd',
    library: 'library',
    servers: ['web-1', 'web-2'],
  });
  expect((await infra.run('cluster show hello')).stdout).toMatch(/greeting +string +Default: "Hello"/);
});

test('local servers are made, stopped, started, restarted and deleted', async () => {
  const infra = twoServers();
  expect((await infra.ok('server list')).items[0]).toMatchObject({
    hostname: 'web-1',
    provider: 'local',
    public_ip: null,
    private_ip: null,
    state: 'missing',
  });
  expect((await infra.ok('server create --label tier=web')).statuses).toEqual({ 'server/web-1': 'changed' });
  expect((await infra.ok('server create')).statuses).toEqual({ 'server/web-1': 'unchanged', 'server/db-1': 'changed' });

  await infra.ok('server stop db-*');
  expect(await states(infra)).toEqual(['running', 'stopped']);
  expect((await infra.run('server ssh db-1 -- true')).stderr).toContain('provisioning server start db-1');
  expect((await infra.ok('server start')).statuses).toEqual({ 'server/web-1': 'unchanged', 'server/db-1': 'changed' });
  await infra.ok('server restart web-1');
  expect(await states(infra)).toEqual(['running', 'running']);

  const daemon = (await infra.run(['server', 'ssh', 'web-1', '--', 'nohup sleep 600 >/dev/null 2>&1 & echo $!']))
    .stdout;
  const ports = (await infra.ok('server list')).items.map((item) => item.ssh_port);
  expect(await infra.json('server delete --all')).toMatchObject({
    exitCode: 2,
    errors: [{ code: 'needs_confirmation' }],
  });
  await infra.ok('server delete --all --yes');
  expect(await Promise.all(ports.map(answers))).toEqual([false, false]);
  expect(isRunning(daemon)).toBe(false);
  expect(existsSync(join(infra.folder, '.provisioning/local'))).toBe(false);
  expect((await infra.ok('server delete --all')).statuses).toEqual({
    'server/web-1': 'unchanged',
    'server/db-1': 'unchanged',
  });
});

test('server ssh behaves like ssh, and server exec groups what is alike', async () => {
  const infra = twoServers();
  await infra.ok('server create');
  const piped = await infra.run('server ssh db-1 -- tr a-z A-Z; echo oops >&2; exit 9', { input: 'in\n' });
  expect([piped.stdout, piped.stderr, piped.exitCode]).toEqual(['IN', 'oops', 9]);

  expect((await infra.run('server exec -- echo same')).stdout).toBe('web-1, db-1:\n  | same');
  const mixed = await infra.json(['server', 'exec', '--', 'case $HOME in *db-1*) echo no; exit 5;; esac']);
  expect(mixed.exitCode).toBe(1);
  expect(mixed.items).toMatchObject([
    { hostname: 'web-1', exit_status: 0 },
    { hostname: 'db-1', exit_status: 5, output: 'no\n' },
  ]);
});

test('a create that is killed is finished by the next, with no duplicate', async () => {
  const infra = twoServers();
  const killed = infra.run('server create');
  await waitUntil(() => existsSync(join(infra.folder, '.provisioning/local/web-1')));
  killed.kill('SIGKILL');
  await killed;
  await infra.ok('server create');
  expect(await states(infra)).toEqual(['running', 'running']);
  await infra.ok('destroy --yes');
  expect(Object.keys(filesBelow(join(infra.folder, '.provisioning/local')))).toEqual([]);
});

test('--check lists the steps, and makes and dials nothing', async () => {
  const infra = testInfra({
    'settings.yaml': {
      name: 'dry',
      defaults_servers: { clusters: ['site'], clean_created_clusters: false },
      servers: [{ hostname: 'a' }],
    },
    'library/clusters/site/default/install.sh.j2': 'echo {{ server.ip_addresses.pub }}',
  });
  expect((await infra.ok('server create --check')).statuses).toEqual({ 'server/a': 'planned' });
  expect((await infra.ok('--check cluster install')).statuses).toEqual({ 'cluster/site/a': 'planned' });
  for (const command of [
    'apply',
    'destroy',
    'server delete a',
    'server replace a',
    'server stop a',
    'cluster uninstall site',
  ]) {
    expect(new Set(Object.values((await infra.ok(`${command} --check`)).statuses)), command).toEqual(
      new Set(['planned']),
    );
  }
  expect(infra.read('.provisioning/created/on-server/a/site/library/install.sh')).toBe('echo 127.0.0.1');
  expect(await states(infra)).toEqual(['missing']);
  expect((await infra.json('cluster install')).errors[0]).toMatchObject({ code: 'server_missing', step: 'server/a' });
});

test.each([
  ['server stop', 'name a server, or pass --all'],
  ['server delete', 'name a server, or pass --all'],
  ['server replace', 'name a server, or pass --all'],
  ['cluster uninstall', 'or pass --all'],
  ['server create --server wbe-1', 'no server matches "wbe-1"'],
  ['server list --label tier=none', 'no selected server has the label tier=none'],
  ['cluster install nope', 'no server lists the cluster "nope"'],
  ['cluster install --mode libary', 'must be one of library, server'],
  ['server create --parallel 0', 'a whole number above 0'],
  ['server list --force', 'server list does not take --force'],
  ['sever list', "unknown command 'sever'"],
  ['validate --infra elsewhere', 'there is no settings.yaml'],
])('%s is bad usage, also as JSON', async (command, message) => {
  const result = await twoServers().json(command);
  expect(result).toMatchObject({ exitCode: 2, ok: false, steps: [] });
  expect(result.errors[0].message).toContain(message);
});

test('the infra is found through --infra, PROVISIONING_INFRA, or upward', async () => {
  const infra = twoServers();
  infra.write({ 'deep/er/file': '' });
  await infra.ok('validate', { cwd: join(infra.folder, 'deep/er') });
  await infra.ok('validate', { cwd: infra.home, env: { PROVISIONING_INFRA: infra.folder } });
  await infra.ok(['--infra', infra.folder, 'validate'], { cwd: infra.home, env: { PROVISIONING_INFRA: '/nowhere' } });
});

test('a static server is never deleted or stopped', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 's', servers: [{ hostname: 'a', provider: 'static', network_public_ip: '127.0.0.1' }] },
  });
  for (const verb of ['delete', 'stop', 'replace']) {
    expect(await infra.json(`server ${verb} a --yes`)).toMatchObject({
      exitCode: 2,
      errors: [{ code: 'not_supported' }],
    });
  }
  expect(await states(infra)).toEqual(['unknown']);
});
