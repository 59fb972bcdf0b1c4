import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { exampleInfra, linesOf, testInfra, waitUntil } from '../support/infra.js';
import { CLASS, FARM, SETTINGS, swap } from './support.js';

/** Members that are admitted and evicted, with their records in a place that only the class names. */
function ring(replicas) {
  const infra = testInfra();
  const log = join(infra.home, 'log');
  const note = (what) => `echo "${what}" >>'${log}'\n`;
  infra.write({
    'settings.yaml': { name: 'x', topologies: { t: { class: 'ring', pools: { node: { replicas } } } } },
    'library/classes/ring.yaml': {
      version: '1.0.0',
      clusters: { ring: {} },
      pools: { node: { replicas: { minimum: 1 }, server: { clusters: ['ring'], state_dir: '~/records' } } },
    },
    'library/clusters/ring/default/install.sh': 'true\n',
    'library/clusters/ring/default/admit.sh': 'true\n',
    'library/clusters/ring/default/evict.sh': `[ ! -e '${log}'.$PROVISIONING_MEMBER_HOSTNAME ]\n${note('evict $PROVISIONING_MEMBER_HOSTNAME')}`,
    'library/clusters/ring/default/uninstall.sh': note('uninstall $PROVISIONING_HOSTNAME'),
  });
  return { infra, log };
}

test('a lower number, written by hand, evicts and deletes the highest first, with no --prune', async () => {
  const { infra, log } = ring(4);
  await infra.ok('apply');
  infra.edit((settings) => void (settings.topologies.t.pools.node.replicas = 1));
  expect(await infra.json('apply')).toMatchObject({ exitCode: 2, errors: [{ code: 'needs_confirmation' }] });

  const obstacle = `${log}.t-node-3`;
  writeFileSync(obstacle, '');
  expect((await infra.json('apply --yes')).exitCode).toBe(1);
  expect([1, 2, 3, 4].map((n) => existsSync(infra.on(`t-node-${n}`)))).toEqual([true, true, true, false]);

  rmSync(obstacle);
  const { step } = await infra.apply();
  expect(step['server/t-node-2']).toMatchObject({ action: 'delete', reason: 'its pool has fewer replicas now' });
  expect(linesOf(log)).toEqual([4, 3, 2].flatMap((n) => [`evict t-node-${n}`, `uninstall t-node-${n}`]));

  infra.edit((settings) => void (settings.topologies.t.state = 'absent'));
  expect((await infra.ok('apply --yes')).statuses).toEqual({
    'cluster/t-ring/t-node-1': 'changed',
    'server/t-node-1': 'changed',
  });
});

test('a replaced server stays in its topology, and a selector can name one beyond the number', async () => {
  const { infra, log } = ring(3);
  await infra.ok('apply');
  expect((await infra.ok('server replace t-node-3 --yes')).step['server/t-node-3'].action).toBe('replace');
  infra.edit((settings) => void (settings.topologies.t.pools.node.replicas = 1));
  await infra.ok('apply --yes --server t-node-3');
  expect([2, 3].map((n) => existsSync(infra.on(`t-node-${n}`)))).toEqual([true, false]);
  expect(linesOf(log)).toEqual(['evict t-node-3', 'evict t-node-3', 'uninstall t-node-3']);
});

test('a class in use cannot change, and a new version of it is planned and applied in place', async () => {
  const infra = exampleInfra('topology');
  infra.write({ 'settings.yaml': swap(SETTINGS, 'replicas: 2 ', 'replicas: 0 ') });
  await infra.ok('apply');
  const [written, edited] = [infra.read('settings.yaml'), swap(CLASS, 'title: "${{', 'title: "New ${{')];
  infra.write({ [FARM]: edited });
  for (const line of ['topology scale blue --pool md-0 --replicas 1', 'server replace --all --yes'])
    expect(await infra.json(line)).toMatchObject({
      exitCode: 2,
      errors: [{ code: 'class_changed', related: [{ line: 10 }] }],
    });
  expect(infra.read('settings.yaml')).toBe(written);

  infra.write({ [FARM]: swap(edited, '1.0.0', '1.1.0') });
  const { plan } = await infra.apply();
  expect(plan.step['server/blue-control-plane-1']).toMatchObject({
    action: 'update',
    reason: 'class farm 1.0.0 → farm 1.1.0',
  });
  expect(infra.readOn('blue-control-plane-1', 'site')).toBe('control-plane: New Blue\n');

  // The new version is now the one in use, and yet nothing stands in the way of leaving.
  infra.write({ [FARM]: swap(CLASS, '1.0.0', '1.1.0') });
  expect((await infra.json('plan')).errors).toMatchObject([{ code: 'class_changed' }]);
  expect((await infra.ok('destroy --yes')).statuses['server/blue-control-plane-1']).toBe('changed');
});

test.each([
  ['blue --pool control-plane --replicas 2', 2, 'must be 1, 3 or 5, not 2'],
  ['blue --pool worker --replicas 2', 2, 'has no pool "worker"'],
  ['bleu --pool md-0 --replicas 2', 2, 'Did you mean "blue"?'],
  ['blue --pool md-0', 2, 'needs --pool and --replicas'],
  ['blue --pool md-0 --replicas 3 --check', 0, 'blue-md-0-3'],
])('topology scale %s leaves the file as it was', async (line, exitCode, text) => {
  const infra = exampleInfra('topology');
  expect(await infra.run(`topology scale ${line}`)).toMatchObject({ exitCode, all: expect.stringContaining(text) });
  expect(infra.read('settings.yaml')).toBe(SETTINGS);
});

test('topology scale edits nothing while another run holds a lock', async () => {
  const { infra, log } = ring(1);
  await infra.ok('apply');
  const script = `touch '${log}'; until [ ! -e '${log}' ]; do sleep 0.05; done`;
  infra.write({ 'workflows/hold.yaml': { operations: { hold: { script } } } });
  const written = infra.read('settings.yaml');
  const holder = infra.run('workflow run hold');
  await waitUntil(() => existsSync(log));
  const scale = 'topology scale t --pool node --replicas 2';
  expect(await infra.json(scale)).toMatchObject({ exitCode: 4, errors: [{ code: 'lock_held' }] });
  expect([infra.read('settings.yaml'), existsSync(infra.on('t-node-2'))]).toEqual([written, false]);

  rmSync(log);
  expect((await holder).exitCode).toBe(0);
  await infra.ok(scale);
  expect(infra.read('settings.yaml')).toBe(swap(written, 'replicas: 1', 'replicas: 2'));
});

test('topology scale in a rehearsal makes the servers, and does not edit the settings', async () => {
  const { infra } = ring(1);
  const written = infra.read('settings.yaml');
  const { statuses, warnings } = await infra.ok('topology scale t --pool node --replicas 2 --provider local');
  expect(statuses['cluster/t-ring/t-node-2']).toBe('changed');
  expect(warnings).toContain('this is a rehearsal, so the settings are not edited');
  expect(infra.read('settings.yaml')).toBe(written);
});

test('a changed label reaches the servers that exist, and replaces none', async () => {
  const { infra } = ring(2);
  infra.write({ 'library/clusters/ring/default/install.sh.j2': 'echo {{ server.labels.tier }} >>"$HOME/tiers"' });
  rmSync(join(infra.folder, 'library/clusters/ring/default/install.sh'));
  const label = (tier) => infra.edit(({ topologies }) => void (topologies.t.server = { labels: { tier } }));
  label('basic');
  await infra.ok('apply');
  label('gold');
  const { steps } = await infra.apply();
  expect(steps.map(({ action }) => action).filter((action) => action !== 'none' && action !== 'update')).toEqual([]);
  expect([1, 2].map((n) => infra.readOn(`t-node-${n}`, 'tiers'))).toEqual(Array(2).fill('basic\ngold\n'));
  expect((await infra.ok('server list --label tier=gold')).items).toHaveLength(2);
  await infra.ok('plan --exit-code');
});

test.each([
  {
    code: 'immutable_variable',
    hint: 'Put the old value back, and add a second topology with the new one.',
    refused: (infra) => infra.edit(({ topologies }) => void (topologies.blue.variables.region = 'rma')),
    second: { class: 'farm', variables: { title: 'Green', region: 'rma' } },
  },
  {
    code: 'incompatible_class',
    hint: 'Undo the change, and add a second topology of the new kind, from a copy of farm 1.1.0 under another name.',
    refused: (infra) => {
      const next = swap(CLASS, '1.0.0', '1.1.0').replaceAll('name: site', 'name: page').replace('site: {', 'page: {');
      infra.write({ [FARM]: next, 'library/classes/ranch.yaml': next });
    },
    second: { class: 'ranch', variables: { title: 'Green' } },
  },
])('the hint of $code leads out, although a pool cannot be empty', async ({ code, hint, refused, second }) => {
  const infra = exampleInfra('topology');
  const original = { 'settings.yaml': swap(SETTINGS, 'replicas: 2 ', 'replicas: 0 '), [FARM]: CLASS };
  infra.write(original);
  await infra.ok('apply');
  refused(infra);
  expect((await infra.json('apply')).errors).toMatchObject([
    { code, hint: `${hint} Move the work over, then add "state: absent" to topologies.blue and apply.` },
  ]);

  infra.write(original);
  infra.edit(({ topologies }) => void (topologies.green = second));
  await infra.ok('apply');
  infra.edit(({ topologies }) => void (topologies.blue.state = 'absent'));
  await infra.ok('apply --yes');
  expect((await infra.ok('server list')).items).toMatchObject([
    { hostname: 'green-control-plane-1', state: 'running' },
  ]);
});

test('class list and class show describe the library', async () => {
  const infra = exampleInfra('topology');
  infra.write({ 'library/classes/broken.yaml': 'version: 1' });
  const { items, stderr } = await infra.ok('class list');
  expect(items.map(({ name }) => name)).toEqual(['app', 'etcd', 'farm', 'quick-start', 'web']);
  expect(items[2]).toMatchObject({ version: '1.0.0', library: 'library', topologies: ['blue'] });
  expect(stderr).toContain('the class broken has mistakes');
  const { stdout } = await infra.run('class show farm');
  expect(stdout).toMatch(/control-plane +1, 3 or 5 +1/);
  expect(stdout).toMatch(/region +string +One of lpg or rma\. Default: "lpg"\. Immutable\./);
  const atHetzner = await infra.run('class show quick-start --provider hetzner');
  expect(atHetzner.stdout).toMatch(/Server defaults +zone: \$\{\{ vars.region }}, plan: cx33, image: debian-12/);
});

test('a secret variable is masked in a line that an error quotes', async () => {
  const { all } = await testInfra({
    'settings.yaml': 'name: x\ntopologies: { t: { class: web, variables: { certificate: very-private, prot: 1 } } }',
  }).run('validate');
  expect(all).toContain('no variable "prot"');
  expect(all).not.toContain('very-private');
});
