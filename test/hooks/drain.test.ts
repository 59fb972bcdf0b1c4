import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { orderIn, shop, update } from './shop.js';

test('a release migrates once and first, and then drains, updates and undrains one server at a time', async () => {
  const infra = shop(2);
  await infra.apply();
  expect(infra.news().toSorted()).toEqual(['install one n1', 'install one n2', 'migrate one']);
  expect(infra.trace()[0]).toBe('migrate one');

  infra.release('two');
  const { plan } = await infra.apply();
  expect(plan.step['cluster/shop/n1'].reason).toBe('variable release changed; before_rollout runs first');
  const notes = infra.news();
  expect(notes).toEqual(['migrate two', ...orderIn(notes).flatMap((hostname) => update('two', hostname))]);

  infra.edit(({ servers }) => servers.unshift({ hostname: 'n0' }));
  await infra.apply();
  expect(infra.news()).toEqual(expect.not.arrayContaining(['migrate two']));
  expect(infra.readOn('n0', 'release')).toBe('two\n');
});

test('a before_rollout that fails changes no member, and one that has run for a canary does not run again', async () => {
  const infra = shop(2);
  await infra.apply();
  infra.news();
  infra.release('two');
  writeFileSync(infra.flag('fail', 'migrate two'), '');
  const { errors } = await infra.json('apply');
  expect(errors).toMatchObject([{ code: 'script_failed', message: expect.stringContaining('before_rollout failed') }]);
  expect(infra.news()).toEqual(['migrate two']);

  rmSync(infra.flag('fail', 'migrate two'));
  await infra.apply('--server n2');
  await infra.apply();
  expect(infra.news()).toEqual(['migrate two', ...update('two', 'n2'), ...update('two', 'n1')]);
});

test('a server drains before it is restarted, stopped, replaced or deleted, and before a reboot that a script asks for', async () => {
  const infra = shop(2);
  await infra.apply();
  infra.news();
  await infra.ok('server restart n1');
  expect(infra.news()).toEqual(['drain n1', 'undrain n1']);
  await infra.ok('server stop n1');
  expect(infra.news()).toEqual(['drain n1']);
  await infra.ok('server start n1');
  expect(infra.news()).toEqual(['undrain n1']);
  await infra.ok('server stop n1');
  await infra.apply();
  expect(infra.news()).toEqual(['drain n1', 'undrain n1']);

  infra.write({ 'library/taskservs/kernel/default/install.sh': 'touch "$PROVISIONING_REBOOT"' });
  infra.edit(({ servers }) => (servers[1].taskservs = ['kernel']));
  await infra.apply();
  expect(infra.news()).toEqual(['drain n2', 'undrain n2']);

  await infra.ok('server replace n1 --yes');
  expect(infra.news()).toEqual(['drain n1', 'install one n1']);
  await infra.ok('server delete n2 --yes');
  expect(infra.news()).toEqual(['drain n2']);
});

test('a drain that fails stops the change and is taken back, unless it is skipped', async () => {
  const infra = shop(1);
  await infra.apply();
  infra.news();
  infra.release('two');
  writeFileSync(infra.flag('fail', 'drain n1'), '');
  const { errors, plan } = await infra.json('apply');
  expect(plan.warnings).toEqual(['updating shop on n1 means an outage, since no other server runs shop']);
  expect(errors).toMatchObject([
    { message: expect.stringContaining('gate did not drain'), hint: expect.stringContaining('--skip-drain') },
  ]);
  expect([infra.releases(), infra.drained()]).toEqual([['one'], [false]]);
  await infra.apply('--skip-drain');
  expect(infra.releases()).toEqual(['two']);
});

test('a server whose update has broken it stays drained until it is repaired', async () => {
  const infra = shop(1);
  await infra.apply();
  infra.release('broken');
  expect((await infra.json('apply')).warnings).toEqual([expect.stringContaining('n1 stays drained')]);
  expect(infra.drained()).toEqual([true]);
  expect((await infra.json('status')).installs.map(({ health }) => health)).toEqual(['drained', 'unfinished']);
  infra.release('two');
  await infra.apply();
  expect(infra.drained()).toEqual([false]);
});

test('a hook or an action whose script is missing is found offline', async () => {
  const infra = shop(1, { hooks: { drain: 'migrat.sh' }, actions: { redo: { script: 'install.sh' } } });
  const { errors, exitCode } = await infra.json('validate');
  expect(exitCode).toBe(2);
  expect(errors).toEqual(
    expect.arrayContaining([
      expect.objectContaining({
        message: expect.stringContaining('has no migrat.sh'),
        hint: expect.stringContaining('migrate.sh'),
        line: expect.any(Number),
      }),
      expect.objectContaining({ message: expect.stringContaining('install.sh cannot be an action') }),
    ]),
  );
});

test('before_rollout runs on the first role, even where a later one is down and goes first', async () => {
  const infra = shop(2, { roles: ['migrate', 'app'] });
  infra.write({ 'library/clusters/shop/default/migrate.sh': 'test "$PROVISIONING_ROLE" = migrate' });
  infra.edit(({ servers }) => (servers[1].clusters = [{ name: 'shop', role: 'app' }]));
  await infra.apply();
  infra.news();
  writeFileSync(infra.on('n2', 'release'), 'broken');
  infra.release('two');
  await infra.apply();
  expect(orderIn(infra.news())).toEqual(['n2', 'n1']);
});

test('the last member drains too, where a new server takes its place', async () => {
  const infra = shop(1, { hooks: { drain: 'drain.sh' } });
  infra.write({ 'library/clusters/shop/default/drain.sh': `touch '${infra.flag('saw', 'drain')}'` });
  await infra.apply();
  infra.edit((settings) => (settings.servers = [{ hostname: 'n1', state: 'absent' }, { hostname: 'n2' }]));
  await infra.apply();
  expect(existsSync(infra.flag('saw', 'drain'))).toBe(true);
});
