import { createHash, randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { removeFolder } from '../support/folders.js';
import { waitUntil } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { gate, idle, isAlive, logOf, LONG, note, oneServer, start } from './support.js';

const slow = (status) => `echo before\n${note('slow')}${gate()}echo after\nexit ${status}`;
const FAMILY = `sleep 600 & echo $! >"$HOME/child"\n${note('family')}wait`;

describeWith(['sshd'], 'a script whose connection drops', () => {
  test.each(['cut', 'freeze'])('is reattached to after a %s, with its log and status', async (fault) => {
    const server = await oneServer(
      { slow: slow(7), next: note('next') },
      { relayed: true, env: { PROVISIONING_LEASE: '2s' } },
    );
    const run = start(server.infra, 'taskserv install');
    await run.said('| before');
    server.relay[fault]();
    await run.said('reattached');
    server.open();
    const { errors, statuses } = await run.done;
    expect(errors).toMatchObject([{ message: 'install.sh exited with 7', details: ['before', 'after'] }]);
    expect(statuses['taskserv/next/a']).toBe('skipped');
    expect(logOf(server.infra, 'taskserv/slow/a')).toBe('before\nafter\n');
    expect(server.ran()).toEqual(['slow']);
  });

  test('is not repeated if it ends unheard', async () => {
    const server = await oneServer({ slow: slow(0), next: note('next') }, { relayed: true });
    const run = start(server.infra, 'taskserv install');
    await run.said('| before');
    server.relay.freeze();
    server.open();
    await server.reached('next');
    server.relay.cut();
    expect(Object.values((await run.done).statuses)).toEqual(['changed', 'changed']);
    expect(logOf(server.infra, 'taskserv/slow/a')).toBe('before\nafter\n');
    expect(server.ran()).toEqual(['slow', 'next']);
  });

  test('is never a success if it vanishes together with its runner', async () => {
    const { infra, ran } = await oneServer(
      { x: `${note('x')}kill -KILL $PPID $$`, next: note('next') },
      { env: { PROVISIONING_LEASE: '6s' } },
    );
    expect((await infra.json('taskserv install')).errors).toMatchObject([{ code: 'script_vanished' }]);
    expect(ran()).toEqual(['x']);
  });
});

describeWith(['sshd'], 'a script whose operator is killed', () => {
  async function orphaned(taskservs, word = 'slow') {
    const server = await oneServer(taskservs);
    const first = start(server.infra, 'taskserv install');
    await server.reached(word);
    await first.kill('SIGKILL');
    return server;
  }

  test.each([0, 7])('gives the next run its whole log and its status %i', async (status) => {
    const server = await orphaned({ slow: slow(status), next: note('next') });
    const run = start(server.infra, 'taskserv install --lock-timeout 1m');
    await run.said('reattached');
    server.open();
    const { errors } = await run.done;
    expect(errors.map(({ message }) => message)).toEqual(status === 0 ? [] : ['install.sh exited with 7']);
    expect(logOf(server.infra, 'taskserv/slow/a')).toBe('before\nafter\n');
    expect(server.ran()).toEqual(status === 0 ? ['slow', 'next'] : ['slow']);
  });

  test('ends before a changed version of it starts', async () => {
    const server = await orphaned({ slow: `${note('slow')}${gate()}${note('end')}` });
    server.infra.write({ 'library/taskservs/slow/default/install.sh': note('new') });
    const run = start(server.infra, 'taskserv install --lock-timeout 1m');
    await run.said('reattached');
    server.open();
    expect((await run.done).exitCode).toBe(0);
    expect(server.ran()).toEqual(['slow', 'end', 'new']);
  });

  test('is stopped by Ctrl-C in the run that reattached, before that run ends', async () => {
    const server = await orphaned({ x: `trap 'sleep 1; ${note('tidied')}exit 1' TERM\n${FAMILY}` }, 'family');
    const run = start(server.infra, 'taskserv install --lock-timeout 1m');
    await run.said('reattached');
    expect((await run.kill('SIGINT')).exitCode).toBe(130);
    expect(server.ran()).toEqual(['family', 'tidied']);
    expect(isAlive(server.read('child'))).toBe(false);
  });
});

describeWith(['sshd'], 'stopping', () => {
  test.each([
    ['SIGINT', 130],
    ['SIGTERM', 143],
  ])('%s ends the process group, drops what is queued, frees the lock, and exits with %i', async (signal, status) => {
    const server = await oneServer({ x: FAMILY, next: note('next') });
    const run = start(server.infra, 'taskserv install');
    await server.reached('family');
    expect(await run.kill(signal)).toMatchObject({ exitCode: status, ok: false, errors: [{ code: 'interrupted' }] });
    expect(isAlive(server.read('child'))).toBe(false);
    await idle(server);
    expect(server.ran()).toEqual(['family']);
    expect(existsSync(join(server.state, 'taskserv.next'))).toBe(false);
    await server.infra.ok('taskserv install next');
  });

  test('a timeout kills what ignores TERM, and is no success even if the script then exits with 0', async () => {
    const script = `(trap '' TERM; exec sleep 600) & echo $! >"$HOME/child"; trap 'exit 0' TERM; wait`;
    const server = await oneServer({ x: { 'install.sh': script, 'package.yaml': { timeout: '2s' } } });
    expect((await server.infra.json('taskserv install')).errors).toMatchObject([{ code: 'script_timeout' }]);
    await waitUntil(() => !isAlive(server.read('child')));
  });

  test('a daemon outlives a success, a later timeout and the connection', async () => {
    const server = await oneServer({
      daemon: { 'install.sh': `(${gate()}echo alive; ${note('daemon')}) &`, 'package.yaml': { timeout: '1m' } },
      stuck: { 'install.sh': 'sleep 600', 'package.yaml': { timeout: '200ms' } },
    });
    expect(Object.values((await server.infra.json('taskserv install')).statuses)).toEqual(['changed', 'failed']);
    server.open();
    await server.reached('daemon');
  });

  test('retries repeat only the script that failed', async () => {
    const script = `${note('try')}echo attempt; [ "$(grep -c try "$HOME/ran")" = 2 ]`;
    const server = await oneServer({ x: { 'install.sh': script, 'package.yaml': { retries: 3 } }, next: note('next') });
    await server.infra.ok('taskserv install');
    expect(server.ran()).toEqual(['try', 'try', 'next']);
    expect(logOf(server.infra, 'taskserv/x/a')).toBe('attempt\nattempt\n');
  });
});

describeWith(['sshd'], 'at seeded random points', () => {
  const large = randomBytes(200_000);
  const step = (name) => `${note(name)}echo ${name}; sleep 0.02; ${note(`${name}.`)}`;
  const NAMES = ['one', 'two', 'three', 'four', 'five'];
  const taskservs = {
    one: step('one'),
    two: { 'install.sh': step('two'), 'package.yaml': { health: [{ file: '~/ran' }] } },
    three: `${step('three')}echo key=value >"$PROVISIONING_OUTPUT"`,
    four: { 'install.sh': `${step('four')}sha256sum <large >"$HOME/sum"`, large },
    five: step('five'),
  };

  /** Calls `disturb` with byte counts spread over a whole run, and checks that each script ran once, in order. */
  async function atPoints(seed, disturb) {
    const server = await oneServer(taskservs, { relayed: true });
    await server.infra.ok('taskserv install');
    const total = server.relay.bytes;
    // Most of the bytes are the large file's, and most of the events are not.
    const small = total - large.length;
    const points = fc.sample(fc.noBias(fc.integer({ min: 1, max: small })), { seed, numRuns: 8 });
    for (const point of [...points.map((each) => (each > small * 0.8 ? each + large.length : each)), total >> 1]) {
      for (const name of ['state', 'ran', 'sum']) removeFolder(join(server.sshd.home, name));
      await disturb(server, point);
      expect(server.ran(), `after ${point} bytes`).toEqual(NAMES.flatMap((name) => [name, `${name}.`]));
      expect(server.read('sum')).toContain(createHash('sha256').update(large).digest('hex'));
      await idle(server);
    }
  }

  test('a cut connection costs neither the run nor a line of a log', LONG, async () => {
    await atPoints(1, async ({ infra, relay }, point) => {
      relay.cutAfterBytes(point);
      const { stderr, statuses } = await infra.ok('taskserv install');
      relay.cut();
      expect(Object.values(statuses)).toEqual(NAMES.map(() => 'changed'));
      expect(stderr.match(/(?<=\| )\w+/g).sort()).toEqual(NAMES.toSorted());
    });
  });

  test('a killed command is finished by the next', LONG, async () => {
    await atPoints(2, async ({ infra, relay }, point) => {
      const goal = relay.bytes + point;
      const run = start(infra, 'taskserv install');
      const watch = setInterval(() => relay.bytes >= goal && void run.kill('SIGKILL'), 1);
      await run.done.finally(() => clearInterval(watch)).catch(() => undefined);
      await infra.ok('taskserv install --lock-timeout 1m');
    });
  });
});

describeWith(['sshd'], 'a connection that comes back to life', () => {
  /** Returns once the shell that has lost its lock has read all that was on its way. */
  async function thaw({ relay, read }) {
    const shell = read('state/shop/.runs/a/lock.1').split(' ')[3];
    relay.thaw();
    await waitUntil(() => !isAlive(shell));
  }

  test('does not touch the files of the upload that replaced it', async () => {
    const large = randomBytes(3_000_000);
    const server = await oneServer(
      { x: { 'install.sh': `${note('x')}${gate()}sha256sum <large`, large } },
      { relayed: true, env: { PROVISIONING_LEASE: '2s' } },
    );
    server.relay.freezeAfterBytes(1_000_001);
    const run = start(server.infra, 'taskserv install');
    await server.reached('x');
    await thaw(server);
    server.open();
    expect((await run.done).exitCode).toBe(0);
    expect(logOf(server.infra, 'taskserv/x/a')).toContain(createHash('sha256').update(large).digest('hex'));
  });

  test('does not touch the files of the batch that replaced it', async () => {
    const server = await oneServer(
      { x: { 'install.sh': `${note('x')}${gate()}wc -c <data`, data: 'x'.repeat(60_000) } },
      { relayed: true, env: { PROVISIONING_LEASE: '2s' } },
    );
    server.relay.freezeAfterBytes(40_000);
    const run = start(server.infra, 'taskserv install');
    await server.reached('x');
    await thaw(server);
    server.open();
    expect((await run.done).errors).toEqual([]);
    expect(logOf(server.infra, 'taskserv/x/a')).toBe('60000\n');
    expect(server.ran()).toEqual(['x']);
  });
});
