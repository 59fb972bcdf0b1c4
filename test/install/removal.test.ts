import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { filesBelow, linesOf, staticOn, testInfra, testSshd } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { freePort } from '../support/ports.js';

/** Every script notes what it did in one file, which outlives the servers. */
function withPackages(settings, manifests = {}) {
  const infra = testInfra({ 'settings.yaml': { name: 'removal', ...settings } });
  const trace = join(infra.home, 'trace');
  const note = (sign) =>
    `echo "${sign}$PROVISIONING_NAME@$PROVISIONING_HOSTNAME\${VAR_WORD:+ $VAR_WORD}" >>'${trace}'\n`;
  for (const name of ['base', 'app', 'extra']) {
    infra.write({
      [`library/taskservs/${name}/package.yaml`]: manifests[name] ?? {},
      [`library/taskservs/${name}/default/install.sh`]: `${note('+')}echo v=1 >>"$PROVISIONING_OUTPUT"`,
      [`library/taskservs/${name}/default/uninstall.sh`]: note('-'),
    });
  }
  return {
    ...infra,
    removed: () => linesOf(trace).filter((line) => line.startsWith('-')),
    trace: () => linesOf(trace),
  };
}

test('what has left the settings is listed, and removed only by --prune, even if it has left the library too', async () => {
  const infra = withPackages({
    servers: [{ hostname: 'a', taskservs: ['base', { name: 'extra', vars: { word: 'kept' } }] }, { hostname: 'b' }],
  });
  await infra.apply();
  infra.edit((settings) => (settings.servers = [{ hostname: 'a', taskservs: ['base'] }]));
  rmSync(join(infra.folder, 'library/taskservs/extra'), { recursive: true });

  const held = await infra.apply();
  for (const id of ['taskserv/extra/a', 'server/b'])
    expect(held.plan.step[id]).toMatchObject({
      action: 'delete',
      status: 'skipped',
      reason: expect.stringContaining('--prune'),
    });
  expect([infra.removed(), existsSync(infra.on('b'))]).toEqual([[], true]);
  expect((await infra.json('plan --exit-code')).exitCode).toBe(3);

  const unconfirmed = await infra.json('apply --prune');
  expect(unconfirmed).toMatchObject({
    exitCode: 2,
    errors: [{ message: 'this would make 2 removals in the infra removal' }],
  });
  await infra.ok(`apply --prune --yes --expect-plan ${held.plan.digest}`);
  expect([infra.removed(), existsSync(infra.on('b'))]).toEqual([['-extra@a kept'], false]);
  await infra.ok('plan --exit-code');
});

test('nothing is pruned while something else fails or is unhealthy', async () => {
  const infra = withPackages(
    { servers: [{ hostname: 'a', taskservs: ['base'] }, { hostname: 'b' }] },
    { base: { health: [{ command: '! test -e "$HOME/sick"' }] } },
  );
  await infra.apply();
  infra.edit(({ servers }) => servers.pop());
  infra.write({ '.provisioning/local/a/home/sick': '' });
  const result = await infra.json('apply --prune --yes');
  expect(result).toMatchObject({ exitCode: 1, statuses: { 'server/b': 'skipped' }, errors: [{ code: 'unhealthy' }] });
  expect(existsSync(infra.on('b'))).toBe(true);
});

test("state: absent uninstalls with today's variables, before a package that conflicts with it goes on", async () => {
  const infra = withPackages({ servers: [{ hostname: 'a', taskservs: ['base'] }] }, { app: { conflicts: ['base'] } });
  await infra.apply();
  infra.edit(
    ({ servers }) => (servers[0].taskservs = ['app', { name: 'base', state: 'absent', vars: { word: 'purge' } }]),
  );
  expect((await infra.json('apply')).errors[0].code).toBe('needs_confirmation');
  await infra.apply();
  expect(infra.trace()).toEqual(['+base@a', '-base@a purge', '+app@a']);
  // With nothing left to lose, there is nothing to confirm.
  await infra.ok('apply');
});

test('one apply swaps a package for its rival, and then prunes a newer one', async () => {
  const servers = [{ hostname: 'a', taskservs: ['base', 'extra'] }];
  const infra = withPackages({ servers }, { app: { conflicts: ['base'] } });
  await infra.apply();
  infra.edit(({ servers }) => (servers[0].taskservs = ['app', { name: 'base', state: 'absent' }]));
  await infra.apply('--prune');
  expect(infra.trace()).toEqual(['+base@a', '+extra@a', '-base@a', '+app@a', '-extra@a']);
});

test("a capability's provider can be swapped for one that conflicts with it", async () => {
  const manifests = {
    base: { provides: ['runtime'] },
    extra: { provides: ['runtime'], conflicts: ['base'] },
    app: { requires: { runtime: '*' } },
  };
  const infra = withPackages({ servers: [{ hostname: 'a', taskservs: ['base', 'app'] }] }, manifests);
  await infra.apply();
  infra.edit(({ servers }) => (servers[0].taskservs = [{ name: 'base', state: 'absent' }, 'extra', 'app']));
  await infra.apply();
  expect(infra.trace()).toEqual(['+base@a', '+app@a', '-base@a', '+extra@a']);
});

test('destroy goes in reverse order, also across servers', async () => {
  const user = { name: 'extra', vars: { v: '${{ servers.a.taskservs.app.outputs.v }}' } };
  const infra = withPackages(
    {
      servers: [
        { hostname: 'a', taskservs: ['app'] },
        { hostname: 'b', taskservs: [user] },
      ],
    },
    { app: { requires: { base: '*' } } },
  );
  await infra.apply();
  await infra.ok('destroy --yes');
  expect(infra.trace()).toEqual(['+base@a', '+app@a', '+extra@b', '-extra@b', '-app@a', '-base@a']);
  expect((await infra.ok('destroy')).steps).toEqual([]);
});

test('uninstall refuses what is still required, and a failed one is tried again', async () => {
  const infra = withPackages(
    { servers: [{ hostname: 'a', taskservs: ['app'] }] },
    { app: { requires: { base: '*' } } },
  );
  await infra.apply();
  expect((await infra.json('taskserv uninstall base --yes')).errors[0].code).toBe('still_required');
  infra.write({ 'library/taskservs/app/default/uninstall.sh': 'exit 6' });
  expect((await infra.json('taskserv uninstall app --yes')).errors[0].message).toBe('uninstall.sh exited with 6');
  expect((await infra.ok('plan')).step['taskserv/app/a'].reason).toContain('its removal did not finish');
  infra.write({ 'library/taskservs/app/default/uninstall.sh': 'true' });
  await infra.ok('taskserv uninstall --all --yes');
  expect(infra.removed()).toEqual(['-base@a']);
  expect((await infra.ok('taskserv uninstall app')).statuses).toEqual({ 'taskserv/app/a': 'unchanged' });
});

test('protect refuses every deletion, and outlives its YAML', async () => {
  const infra = withPackages({ servers: [{ hostname: 'a', protect: true, taskservs: ['base'] }, { hostname: 'b' }] });
  await infra.apply();
  const refused = { exitCode: 2, errors: [{ code: 'protected' }] };
  for (const command of ['destroy', 'server delete a', 'server replace a'])
    expect(await infra.json(`${command} --yes`), command).toMatchObject(refused);
  infra.edit((settings) => {
    settings.servers.shift();
    settings.defaults_servers = { protect: false };
  });
  expect(await infra.json('apply --prune --yes')).toMatchObject(refused);
  expect([infra.removed(), existsSync(infra.on('a')), existsSync(infra.on('b'))]).toEqual([[], true, true]);

  infra.edit(({ servers }) => servers.push({ hostname: 'a', protect: false, state: 'absent' }));
  await infra.apply();
  expect(existsSync(infra.on('a'))).toBe(false);
});

test('the servers of another infra are never touched', async () => {
  const infra = withPackages({ servers: [{ hostname: 'a' }] });
  await infra.apply();
  infra.write({ 'settings.yaml': { name: 'another', servers: [] } });
  expect((await infra.ok('destroy --yes')).steps).toEqual([]);
  expect(existsSync(infra.on('a'))).toBe(true);
});

describeWith(['sshd'], 'a static server', () => {
  test('leaves through state: absent, which takes its packages and records', async () => {
    const sshd = await testSshd();
    const infra = withPackages({ servers: [{ hostname: 'a', ...staticOn(sshd), taskservs: ['base', 'app'] }] });
    await infra.apply();
    infra.edit(({ servers }) => Object.assign(servers[0], { state: 'absent', taskservs: [] }));
    await infra.apply();
    expect(infra.removed()).toEqual(['-app@a', '-base@a']);
    expect(filesBelow(join(sshd.home, 'state/removal/a'))).toEqual({});
    await infra.ok('plan --exit-code');
  });

  test('that cannot be reached fails plan and destroy', async () => {
    const sshd = await testSshd();
    const closed = staticOn(sshd, { host: sshd.host, port: await freePort() });
    const infra = withPackages({ servers: [{ hostname: 'a', ...closed, taskservs: ['base'] }] });
    for (const command of ['plan --exit-code', 'destroy --yes'])
      expect(await infra.json(command)).toMatchObject({ exitCode: 1, errors: [{ code: 'ssh_unreachable' }] });
    infra.edit(({ servers }) => Object.assign(servers[0], { state: 'absent', taskservs: [] }));
    expect(await infra.json('apply --yes')).toMatchObject({ exitCode: 1, errors: [{ code: 'ssh_unreachable' }] });
  });
});
