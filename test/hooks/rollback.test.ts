import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { orderIn, shop, update } from './shop.js';

const statusesOf = ({ statuses }) => ['n1', 'n2'].map((hostname) => statuses[`cluster/shop/${hostname}`]);

test('`rollback` puts the release before back, rolling and only once, and the plan then shows the new one', async () => {
  const infra = shop(2);
  await infra.apply();
  expect((await infra.json('cluster rollback shop')).errors[0].code).toBe('no_earlier_install');
  for (const name of ['two', 'three']) {
    infra.release(name);
    await infra.apply();
  }
  // A repair is no release, and so is not what a rollback undoes.
  await infra.apply('--force');
  infra.write({ 'library/clusters/shop/default/install.sh': 'exit 1' });
  infra.news();

  expect(statusesOf(await infra.ok('cluster rollback shop --plan'))).toEqual(['planned', 'planned']);
  await infra.ok('cluster rollback shop');
  const notes = infra.news();
  expect(notes).toEqual(orderIn(notes).flatMap((hostname) => update('two', hostname)));
  expect(infra.releases()).toEqual(['two', 'two']);
  expect(statusesOf(await infra.ok('cluster rollback shop'))).toEqual(['unchanged', 'unchanged']);
  expect((await infra.ok('plan')).step['cluster/shop/n1'].reason).toContain('variable release changed');
});

test('`rollback` after a rollout that stopped leaves alone the members that it never reached', async () => {
  const infra = shop(2);
  await infra.apply();
  infra.release('two');
  await infra.apply();
  infra.release('broken');
  await infra.json('apply --server n2');
  expect(statusesOf(await infra.ok('cluster rollback shop'))).toEqual(['unchanged', 'changed']);
  expect([infra.releases(), infra.drained()]).toEqual([
    ['two', 'two'],
    [false, false],
  ]);
});

test('on_failure: rollback takes a failed update back there, and on the members that have it already', async () => {
  const infra = shop(3, { on_failure: 'rollback' });
  await infra.apply();
  infra.release('two');
  await infra.apply('--server n1');
  infra.edit(({ servers }) => (servers[2].clusters = [{ name: 'shop', needs: ['cluster/shop/n2'] }]));
  writeFileSync(infra.flag('fail', 'install two n3'), '');
  infra.news();

  const { exitCode, errors, statuses } = await infra.json('apply');
  expect(exitCode).toBe(1);
  expect(errors).toMatchObject([{ step: 'cluster/shop/n3', message: expect.stringContaining('rolled back') }]);
  expect(statuses).toMatchObject({ 'rollback/cluster/shop/n1': 'changed', 'rollback/cluster/shop/n2': 'changed' });
  expect(infra.news().slice(0, 7)).toEqual([
    ...update('two', 'n2'),
    'drain n3',
    'install two n3',
    'install one n3',
    'undrain n3',
  ]);
  expect([infra.releases(), infra.drained()]).toEqual([
    ['one', 'one', 'one'],
    [false, false, false],
  ]);
  expect((await infra.run('status')).stdout).toMatch(/cluster\/shop\/\* +n1, n2 and .*: update, after a rollback: /);
  expect((await infra.json('status')).installs.filter((each) => each.rolled_back)).toHaveLength(3);

  infra.release('one');
  expect((await infra.run('status')).stdout).not.toContain('rollback');
  expect((await infra.apply()).changed).toEqual([]);
});

test('the settings override the manifest, and a taskserv rolls back too', async () => {
  const infra = shop(1, { on_failure: 'rollback' });
  infra.edit(({ clusters }) => (clusters.shop.on_failure = 'stop'));
  infra.write({ 'library/taskservs/gate/default/install.sh': '#!/bin/bash\n[[ -n $HOME ]] && echo old >"$HOME/gate"' });
  await infra.apply();
  infra.write({ 'library/taskservs/gate/default/install.sh': 'echo new >"$HOME/gate"' });
  infra.release('broken');
  await infra.json('apply');
  expect(infra.releases()).toEqual(['broken']);
  expect((await infra.ok('taskserv rollback gate')).warnings).toEqual([expect.stringContaining('n1 stays drained')]);
  expect(infra.readOn('n1', 'gate')).toBe('old\n');
});

test('a release in stages is undone as one, whatever labels have changed, by the undrain hook that it brought', async () => {
  const infra = shop(2);
  const manifest = infra.read('library/taskservs/gate/package.yaml');
  infra.write({ 'library/taskservs/gate/package.yaml': {} });
  await infra.apply();
  infra.write({
    'library/taskservs/gate/package.yaml': `${manifest}disruptive: true\n`,
    'library/taskservs/gate/default/install.sh': ':',
  });
  await infra.apply('--server n1');
  await infra.apply('--server n2');
  infra.edit(({ servers }) => (servers[0].labels = { tier: 'web' }));
  await infra.ok('taskserv install gate --force --server n1');

  const { statuses, warnings } = await infra.ok('taskserv rollback gate');
  expect([Object.values(statuses), warnings, infra.drained()]).toEqual([
    ['changed', 'changed'],
    undefined,
    [false, false],
  ]);
  expect((await infra.ok('plan')).step['taskserv/gate/n1'].reason).toBe('install.sh changed');
});

test("a workflow's failed install is undone by its own rollback, if it asks for that", async () => {
  const infra = shop(2);
  const deploy = { run: 'cluster install shop', rollback: { run: 'cluster rollback shop' }, rollback_if_failed: true };
  infra.write({ 'workflows/release.yaml': { on_failure: 'rollback', operations: { deploy } } });
  await infra.apply();
  infra.release('broken');
  expect(await infra.json('workflow run release')).toMatchObject({ status: 'rolled_back', not_rolled_back: [] });
  expect([infra.releases(), infra.drained()]).toEqual([
    ['one', 'one'],
    [false, false],
  ]);
});
