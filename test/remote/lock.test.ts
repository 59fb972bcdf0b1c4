import { existsSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { linesOf, staticOn, testInfra, testSshd, waitUntil } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { gate, idle, note, oneServer, start, taskservFiles } from './support.js';

const TASKSERVS = { slow: `${note('slow')}${gate()}`, next: note('next') };

describeWith(['sshd'], 'the lock', () => {
  test('turns a second run away with status 4, names its holder, and lets others look', async () => {
    const server = await oneServer(TASKSERVS);
    const { infra } = server;
    const holder = start(infra, 'apply', { env: { USER: 'deploy', CI_JOB_URL: 'https://ci.example/jobs/7' } });
    await server.reached('slow');

    for (const command of [
      'apply',
      'taskserv install next --lock-timeout 300ms',
      'taskserv uninstall slow --all --yes',
    ]) {
      const { exitCode, errors } = await infra.json(command);
      expect({ command, exitCode, errors }).toMatchObject({ command, exitCode: 4, errors: [{ code: 'lock_held' }] });
      expect(errors[0].message).toContain(`a is locked by deploy@${hostname()} (pid ${holder.pid}, since 20`);
      expect(errors[0].message).toContain('https://ci.example/jobs/7');
    }
    await infra.ok('plan');
    const waiter = start(infra, 'apply --lock-timeout 2m');
    await waiter.said('waiting for the lock');
    server.open();

    expect((await holder.done).exitCode).toBe(0);
    expect(await waiter.done).toMatchObject({ exitCode: 0, statuses: { 'taskserv/next/a': 'unchanged' } });
    expect(server.ran()).toEqual(['slow', 'next']);
  });

  test('is per infra', async () => {
    const server = await oneServer(TASKSERVS);
    start(server.infra, 'apply');
    await server.reached('slow');
    server.infra.edit((settings) => (settings.name = 'other'));
    await server.infra.ok('taskserv install next');
  });

  test('is renewed for as long as its holder runs', async () => {
    const server = await oneServer(TASKSERVS, { env: { PROVISIONING_LEASE: '12s' } });
    start(server.infra, 'apply');
    await server.reached('slow');
    const expiry = () => Number(server.read('state/shop/.runs/a/lock.1').split(' ')[1]);
    const first = expiry();
    await waitUntil(() => expiry() > first);
    expect((await server.infra.json('apply')).exitCode).toBe(4);
  });

  test('ends with a killed holder, long before its lease, and the queued step does not start', async () => {
    const server = await oneServer(TASKSERVS, { env: { PROVISIONING_LEASE: '1h' } });
    const holder = start(server.infra, 'apply');
    await server.reached('slow');
    await holder.kill('SIGKILL');
    const successor = start(server.infra, 'taskserv install slow --lock-timeout 1m');
    await successor.said('reattached');
    server.open();
    expect((await successor.done).exitCode).toBe(0);
    expect(server.ran()).toEqual(['slow']);
    expect(existsSync(join(server.state, 'taskserv.next'))).toBe(false);
  });

  test('ends with a half-open connection, and the queued step does not start', async () => {
    const server = await oneServer(
      { slow: `${note('slow')}${gate()}sleep 3.1`, next: note('next') },
      { relayed: true, env: { PROVISIONING_LEASE: '2s' } },
    );
    const holder = start(server.infra, 'apply');
    await server.reached('slow');
    server.relay.freeze();
    await holder.kill('SIGKILL');
    server.open();
    await idle(server);
    expect(server.ran()).toEqual(['slow']);
    const { statuses } = await server.infra.ok('taskserv install');
    expect(statuses).toEqual({ 'taskserv/slow/a': 'unchanged', 'taskserv/next/a': 'changed' });
  });

  test('is not used by a holder that wakes up after it has lost it', async () => {
    const server = await oneServer({ ...TASKSERVS, other: `${note('other')}${gate('go-on')}` });
    const sleeper = start(server.infra, 'taskserv install slow next', { env: { PROVISIONING_LEASE: '2s' } });
    await server.reached('slow');
    void sleeper.kill('SIGSTOP');
    const successor = start(server.infra, 'taskserv install other --lock-timeout 1m');
    await successor.said('reattached');
    server.open();
    await server.reached('other');
    expect((await sleeper.kill('SIGCONT')).exitCode).toBe(4);
    server.open('go-on');
    expect((await successor.done).exitCode).toBe(0);
    expect(server.ran()).toEqual(['slow', 'other']);
  });

  test('lets runs over the same servers take turns, whatever order they list them in', async () => {
    const sshd = await testSshd();
    const infraFor = (run, hostnames) =>
      testInfra({
        'settings.yaml': {
          name: 'shop',
          defaults_servers: staticOn(sshd),
          servers: hostnames.map((hostname) => ({ hostname, taskservs: ['x'] })),
        },
        ...taskservFiles({ x: `${note(run)}sleep 0.2; ${note(run)}` }),
      });
    const orders = { first: 'abcd', second: 'dcba', third: 'cadb' };
    const applies = Object.entries(orders).map(([run, order]) =>
      infraFor(run, [...order]).unplanned('apply --lock-timeout 2m'),
    );
    for (const { exitCode, all } of await Promise.all(applies)) expect(exitCode, all).toBe(0);
    const ran = linesOf(join(sshd.home, 'ran'));
    expect(ran).toHaveLength(24);
    expect(ran.filter((run, index) => run !== ran[index - 1]).sort()).toEqual(Object.keys(orders));
  });

  test('refuses a PROVISIONING_LEASE that is no duration', async () => {
    const { infra } = await oneServer(TASKSERVS, { env: { PROVISIONING_LEASE: 'soon' } });
    const { exitCode, errors } = await infra.json('taskserv install next');
    expect({ exitCode, message: errors[0]?.message }).toEqual({
      exitCode: 2,
      message: expect.stringContaining('PROVISIONING_LEASE'),
    });
  });
});

describeWith(['sshd'], 'a queued step', () => {
  test.each([
    ['fails', 'exit 3', 'script_failed'],
    [
      'is unhealthy',
      { 'install.sh': 'true', 'package.yaml': { health: [{ command: 'false', timeout: '200ms' }] } },
      'unhealthy',
    ],
    ['writes malformed outputs', 'echo nonsense >"$PROVISIONING_OUTPUT"', 'invalid_output'],
    ['writes too many outputs', 'yes a=b | head -c 2000000 >"$PROVISIONING_OUTPUT"', 'over_limit'],
  ])('never starts if the one before it %s', async (_, first, code) => {
    const server = await oneServer({ first, next: note('next') });
    const { errors, statuses } = await server.infra.json('taskserv install');
    expect(errors).toMatchObject([{ code }]);
    expect(statuses).toEqual({ 'taskserv/first/a': 'failed', 'taskserv/next/a': 'skipped' });
    await idle(server);
    expect(server.ran()).toEqual([]);
    expect(existsSync(join(server.state, 'taskserv.next'))).toBe(false);
  });
});
