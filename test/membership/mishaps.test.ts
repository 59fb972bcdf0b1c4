// What goes wrong when a run is killed, two people work at once, or an upgrade fails.
import { rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { testInfra, staticOn, testSshd, waitUntil } from '../support/infra.js';
import { describeWith } from '../support/programs.js';
import { MEMBERSHIP, ring } from './ring.js';

test('an eviction that is killed is finished by the next run, and only then is the server deleted', async () => {
  const evict = 'echo "$PROVISIONING_MEMBER_HOSTNAME" >>~/evicting; until [ -e ~/go ]; do sleep 0.05; done';
  const infra = ring(2, { files: { 'evict.sh': evict } });
  await infra.apply();
  infra.edit(({ servers }) => (servers[1].state = 'absent'));
  const killed = infra.run('apply --yes');
  await waitUntil(() => infra.readOn('n1', 'evicting'));
  killed.kill('SIGKILL');
  await killed;
  expect(infra.readOn('n2', 'id')).toBeDefined();

  writeFileSync(infra.on('n1', 'go'), '');
  await infra.ok('apply --yes --lock-timeout 1m');
  expect([infra.readOn('n1', 'evicting'), infra.readOn('n2', 'id')]).toEqual([
    expect.stringMatching(/^(n2\n)+$/),
    undefined,
  ]);
  await infra.ok('plan --exit-code');
});

test('two operators who admit different newcomers take turns, and the roster keeps both', async () => {
  const infra = ring(3);
  await infra.ok('server create');
  await infra.ok('cluster install --server n1');
  writeFileSync(infra.flag('hold-n2'), '');
  const first = infra.json('cluster install --server n2');
  await waitUntil(() => infra.trace().includes('begin n2'));
  expect((await infra.json('cluster install --server n3')).exitCode).toBe(4);
  const second = infra.json('cluster install --server n3 --lock-timeout 2m');
  rmSync(infra.flag('hold-n2'));
  expect([(await first).exitCode, (await second).exitCode]).toEqual([0, 0]);
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n1', 'admit n2 on n1', 'admit n3 on n1']);

  infra.edit(({ servers }) => servers.splice(1));
  expect(Object.keys((await infra.ok('plan')).step)).toEqual(
    expect.arrayContaining(['evict/ring/n2', 'evict/ring/n3']),
  );
});

test('a version whose upgrade failed is reverted, and that member goes first', async () => {
  const infra = ring(2);
  await infra.apply();
  const manifest = infra.read('library/clusters/ring/package.yaml');
  infra.write({ 'library/clusters/ring/package.yaml': manifest.replace('1.0.0', '2.0.0') });
  await infra.apply('--server n1');
  writeFileSync(infra.flag('fail-n2'), '');
  expect((await infra.json('apply')).statuses).toMatchObject({
    'cluster/ring/n1': 'unchanged',
    'cluster/ring/n2': 'failed',
  });

  rmSync(infra.flag('fail-n2'));
  infra.write({ 'library/clusters/ring/package.yaml': manifest });
  infra.news();
  await infra.apply('--allow-downgrade');
  expect(infra.news(/^end/)).toEqual(['end n2', 'end n1']);
  await infra.ok('versions --exit-code');
});

describeWith(['sshd'], 'a static member', () => {
  test('whose lines were dropped is known from the roster, and evicted by --prune', async () => {
    const [infra, sshd] = [ring(1), await testSshd()];
    infra.edit(({ servers }) => servers.push({ hostname: 'old', ...staticOn(sshd), clusters: ['ring'] }));
    await infra.apply();
    infra.news();
    infra.edit(({ servers }) => servers.pop());
    expect((await infra.ok('plan')).step['evict/ring/old']).toMatchObject({ action: 'delete' });
    await infra.apply('--prune');
    expect(infra.news()).toEqual(['evict old on n1']);
    await infra.ok('plan --exit-code');
  });
});

test('an account that cannot be asked refuses a bootstrap', async () => {
  const infra = ring(1);
  infra.write({
    'down.mjs': `export default { traits: { ownsServers: true }, open() { throw new Error('no answer'); } };`,
  });
  await infra.ok('server create');
  infra.edit((settings) => (settings.providers = { elsewhere: { type: './down.mjs' } }));
  const { exitCode, step } = await infra.json('cluster install');
  expect([exitCode, step['cluster/ring/n1'].reason]).toEqual([1, expect.stringContaining('elsewhere')]);
  expect(infra.trace()).toEqual([]);
});

test('a newcomer that has got its turn waits while another package changes the only leader', async () => {
  const workers = ['b', 'c', 'd'].map((hostname) => ({ hostname, clusters: [{ name: 'farm', role: 'worker' }] }));
  // This begins while the last worker waits for admit.sh, which takes one at a time.
  const later = { name: 'later', needs: ['cluster/farm/b'] };
  const infra = testInfra({
    'settings.yaml': {
      name: 'demo',
      defaults_servers: { provider: 'local' },
      servers: [{ hostname: 'a', clusters: [{ name: 'farm', role: 'leader' }, later] }, ...workers],
    },
    'library/clusters/farm/package.yaml': { roles: ['leader', 'worker'], health: [{ command: 'true' }] },
    'library/clusters/farm/default/install.sh': 'true',
    'library/clusters/farm/default/admit.sh': 'sleep 1',
    'library/clusters/later/default/install.sh': 'sleep 1',
  });
  expect((await infra.apply()).changed).toEqual(expect.arrayContaining(['cluster/later/a', 'cluster/farm/d']));
});
