import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { expect, onTestFinished, test } from 'vitest';
import localProvider from '../../providers/local/index.js';
import { removeFolder, testFolder } from '../support/folders.js';
import { takePort } from '../support/ports.js';
import { describeWith } from '../support/programs.js';
import { eventually, isAlive, openLocal, outputOf, specOf } from './local-support.js';

const claimFile = (local) => local.path('web/run', readdirSync(local.path('web/run'))[0]);
const readJson = (file) => JSON.parse(readFileSync(file, 'utf8'));
const editJson = (file, changes) => writeFileSync(file, JSON.stringify({ ...readJson(file), ...changes }));
const daemonOf = (local) => readJson(claimFile(local)).pid;
const alive = (pids) => Promise.all(pids.map(isAlive));

/** Starts each command as an orphan that holds none of the session's pipes, and returns their process ids. */
async function startOrphans(local, machine, commands) {
  const files = commands.map((_, index) => local.path(machine.hostname, `home/pid-${index}`));
  await outputOf(
    machine,
    commands.map((command, index) => `(${command} pid-${index} >/dev/null 2>&1 </dev/null &)`).join(';'),
  );
  const read = () => files.map((file) => (existsSync(file) ? parseInt(readFileSync(file, 'utf8')) : NaN));
  await eventually(() => read().every(Number.isInteger)).toBe(true);
  return read();
}
const SLEEPER = `sh -c 'echo $$ >$0; exec sleep 600'`;

function bystander(options) {
  const child = execa('sleep', ['600'], { reject: false, ...options });
  onTestFinished(() => void child.kill());
  return child.pid;
}

test('objects to a public address, and to no cloud key', () => {
  expect(localProvider.check({ network_public_ip: '203.0.113.1' }, {}, [])).toMatchObject([
    { key: 'network_public_ip' },
  ]);
  expect(localProvider.check({}, {}, ['network_public_ip'])).toHaveLength(1);
  expect(localProvider.check({ plan: 'large', zone: 'north', image: 'debian' }, {}, [])).toEqual([]);
});

test('listing makes nothing', async () => {
  const local = openLocal();
  expect(await local.provider.list()).toEqual([]);
  expect(readdirSync(local.folder)).toEqual([]);
});

test('keeps its identity, marks, files and port over a stop, and takes another port if it must', async () => {
  const local = openLocal();
  await local.provider.create(specOf('web', { protect: true }));
  const machine = await local.find();
  expect(machine).toMatchObject({
    state: 'running',
    publicIp: '127.0.0.1',
    privateIp: '127.0.0.1',
    marks: { protect: true },
  });
  await outputOf(machine, 'echo kept >file');
  await local.provider.mark(machine, { hostKey: 'SHA256:x' });
  await local.provider.stop(machine);
  expect(await local.find()).toMatchObject({ state: 'stopped', endpoint: undefined });
  await local.provider.start(machine);
  expect(await local.find()).toEqual({ ...machine, marks: { hostKey: 'SHA256:x' } });

  await local.provider.stop(machine);
  const squatter = await takePort(createServer(), machine.endpoint.port);
  onTestFinished(() => void squatter.close());
  await local.provider.start(machine);
  expect(await outputOf(await local.find(), 'cat file')).toBe('kept');
});

test('a server belongs to the infra name that made it', async () => {
  const local = openLocal();
  const machine = await local.create();
  const other = openLocal(local.folder, 'other');
  expect(await other.provider.list()).toEqual([]);
  await expect(other.create()).rejects.toMatchObject({ code: 'local_name_taken' });
  await other.provider.delete(machine);
  expect(await local.find()).toEqual(machine);
});

test('a renamed server keeps its home folder, and the next of its old hostname gets another', async () => {
  const local = openLocal();
  const machine = await local.create();
  await outputOf(machine, 'echo kept >file');
  await local.provider.rename(specOf('shop'), machine);
  expect(await outputOf(await local.create(), 'pwd; ls')).toBe(local.path('web+2/home'));
  await local.provider.stop(await local.find('shop'));
  await local.provider.start(await local.find('shop'));
  expect(await outputOf(await local.find('shop'), 'pwd; cat file')).toBe(`${local.path('web/home')}\nkept`);
  await local.provider.delete(await local.find('shop'));
  await local.create('shop');
  expect(readdirSync(local.path()).sort()).toEqual(['shop', 'web+2']);
});

test('a half-made server is pending, and create finishes it', async () => {
  const local = openLocal();
  mkdirSync(local.path('web'), { recursive: true });
  expect(await local.find()).toMatchObject({ state: 'pending' });
  const machine = await local.create();
  await local.provider.stop(machine);
  for (const name of ['run', 'home', 'id_ed25519']) removeFolder(local.path('web', name));
  expect(await local.find()).toMatchObject({ state: 'pending' });
  await expect(local.provider.stop(machine)).rejects.toMatchObject({ code: 'server_missing' });
  expect(await local.create()).toMatchObject({ state: 'running', id: machine.id });
  expect(await outputOf(await local.find(), 'pwd')).toBe(local.path('web/home'));
});

test('a half-deleted server never comes back, and a late delete spares its successor', async () => {
  const local = openLocal();
  const old = await local.create();
  await outputOf(old, 'touch old');
  editJson(local.path('web/server.json'), { deleting: true });
  expect(await local.find()).toMatchObject({ state: 'pending' });
  await expect(local.provider.start(old)).rejects.toMatchObject({ code: 'server_missing' });
  const successor = await local.create();
  await local.provider.delete(old);
  expect(successor.id).not.toBe(old.id);
  expect(await outputOf(successor, 'ls')).toBe('');
});

test.each([
  ['{"version": 1, "hostKey": hush', 'is damaged'],
  ['null', 'is damaged'],
  ['{"version": 2}', 'newer version'],
])('explains the record %s', async (text, message) => {
  const local = openLocal(testFolder({ '.provisioning/local/web/server.json': text }));
  await expect(local.provider.list()).rejects.toThrow(message);
  rmSync(local.path('web/server.json'));
});

describeWith(['ps'], 'processes', () => {
  test('racing creates yield one daemon', async () => {
    const local = openLocal();
    const machines = await Promise.all([1, 2, 3].map(() => openLocal(local.folder).create()));
    expect(machines).toEqual([machines[0], machines[0], machines[0]]);
    const daemons = async () =>
      (await execa('ps', ['axww'])).stdout.split('\n').filter((line) => line.includes(local.folder));
    await eventually(daemons).toHaveLength(1);
  });

  // The second round takes the way of systems that have no /proc.
  test.each([process.platform, 'freebsd'])(
    'on %s, a reused process id is neither running nor ended',
    async (platform) => {
      const real = Object.getOwnPropertyDescriptor(process, 'platform');
      const local = openLocal();
      const machine = await local.create();
      const orphans = await startOrphans(local, machine, [`nohup ${SLEEPER}`]);
      Object.defineProperty(process, 'platform', { value: platform });
      onTestFinished(() => void Object.defineProperty(process, 'platform', real));
      expect(await local.find()).toMatchObject({ state: 'running' });

      const daemon = daemonOf(local);
      process.kill(daemon, 'SIGKILL');
      await eventually(() => isAlive(daemon)).toBe(false);
      const squatter = createServer((socket) => socket.end('SSH-2.0-other\r\n'));
      await takePort(squatter, machine.endpoint.port);
      onTestFinished(() => void squatter.close());
      const stranger = bystander();
      editJson(claimFile(local), { pid: stranger });
      expect(await local.find()).toMatchObject({ state: 'stopped' });
      await local.provider.stop(machine);
      expect(await alive([stranger, ...orphans])).toEqual([true, false]);
    },
  );

  test('a copy of the folder is a stopped server of its own', async () => {
    const original = openLocal();
    const machine = await original.create();
    const copy = openLocal();
    cpSync(original.folder, copy.folder, { recursive: true });
    expect(await copy.find()).toMatchObject({ state: 'stopped' });
    await copy.provider.start(await copy.find());
    expect(await outputOf(await copy.find(), 'pwd')).toBe(copy.path('web/home'));
    await copy.provider.delete(await copy.find());
    expect(await outputOf(machine, 'pwd')).toBe(original.path('web/home'));
  });

  test.each([
    ['removed', (path) => removeFolder(path)],
    ['moved', (path) => renameSync(path, `${path}-moved`)],
  ])('a daemon whose folder is %s ends itself and its processes', async (_how, change) => {
    const local = openLocal();
    const pids = [...(await startOrphans(local, await local.create(), [`nohup ${SLEEPER}`])), daemonOf(local)];
    change(join(local.folder, '.provisioning'));
    await eventually(() => alive(pids)).toEqual([false, false]);
  });

  test('delete leaves no file, follows no link, and bears being repeated', async () => {
    const outside = testFolder({ 'folder/file': 'kept' });
    const local = openLocal();
    const machine = await local.create();
    const daemon = daemonOf(local);
    await outputOf(
      machine,
      `mkdir -p a/b; touch a/b/c "$(printf 'odd\\377')"; ln -s ${outside}/folder a/link; chmod 0 a/b; chmod 500 a .`,
    );
    await local.provider.delete(machine);
    await local.provider.delete(machine);
    await local.provider.release();
    expect(readdirSync(join(local.folder, '.provisioning'))).toEqual([]);
    expect(readFileSync(join(outside, 'folder/file'), 'utf8')).toBe('kept');
    expect(await isAlive(daemon)).toBe(false);
  });
});

describeWith(['ps', 'setsid'], 'stop', () => {
  test('ends all that was started on the server, and nothing else', async () => {
    const local = openLocal();
    const [machine, neighbour] = await Promise.all([local.create(), local.create('other')]);
    const spared = [bystander({ cwd: local.path('web/home') }), ...(await startOrphans(local, neighbour, [SLEEPER]))];
    const doomed = await startOrphans(local, machine, [
      `nohup ${SLEEPER}`,
      `setsid ${SLEEPER}`,
      `env -i setsid ${SLEEPER}`,
      `setsid sh -c 'trap "" TERM; echo $$ >$0; while :; do sleep 1; done'`,
      `sh -c 'trap "touch polite; exit" TERM; echo $$ >$0; sleep 600 & wait'`,
    ]);
    doomed.push(daemonOf(local));
    await local.provider.stop(machine);
    expect(await alive(doomed)).toEqual(doomed.map(() => false));
    expect(await alive(spared)).toEqual([true, true]);
    expect(existsSync(local.path('web/home/polite'))).toBe(true);
  });
});
