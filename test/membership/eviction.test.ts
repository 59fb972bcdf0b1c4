import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { removeFolder } from '../support/folders.js';
import { waitUntil } from '../support/infra.js';
import { MEMBERSHIP, ring } from './ring.js';

async function formed(size, options = undefined) {
  const infra = ring(size, options);
  await infra.ok('apply');
  infra.news();
  return infra;
}

/** Behind the tool's back, as when a machine is lost. */
async function lose(infra, hostname) {
  await infra.ok(`server stop ${hostname}`);
  removeFolder(join(infra.on(hostname), '..'));
}

const MEMBERS_FILE = { 'members.j2': '{% for member in cluster.members %}{{ member.hostname }} {% endfor %}' };

test('a first member whose server is gone is evicted, after confirmation, and its successor joins', async () => {
  const infra = await formed(3);
  await lose(infra, 'n1');
  expect((await infra.json('apply')).errors).toMatchObject([
    { code: 'needs_confirmation', details: ['evict n1 from the cluster ring'] },
  ]);
  const { plan } = await infra.apply();
  expect(plan.step['evict/ring/n1']).toMatchObject({ action: 'delete', reason: 'its server is gone' });
  expect(infra.news(MEMBERSHIP)).toEqual(['evict n1 on n2', 'admit n1 on n2']);
  expect(infra.readOn('n1', 'id')).toBe(infra.readOn('n2', 'id'));
});

test('a server that was made again outside an apply is known by its id', async () => {
  const infra = await formed(2);
  await lose(infra, 'n2');
  await infra.ok('server create');
  expect((await infra.ok('cluster install --yes')).step['evict/ring/n2'].reason).toBe('its server was replaced');
  expect(infra.news(MEMBERSHIP)).toEqual(['evict n2 on n1', 'admit n2 on n1']);
});

test('being unreachable never evicts; cluster evict does, and the member then joins anew', async () => {
  const infra = await formed(2);
  await infra.ok('server stop n2');
  expect((await infra.json('cluster install --yes')).statuses).toMatchObject({
    'cluster/ring/n1': 'unchanged',
    'server/n2': 'failed',
  });
  expect(infra.news()).toEqual([]);

  await infra.ok('cluster evict ring n2 --yes');
  await infra.ok('server start n2');
  expect((await infra.json('cluster status')).items[1].status).toBe('evicted');
  await infra.apply();
  expect(infra.news(MEMBERSHIP)).toEqual(['evict n2 on n1', 'admit n2 on n1']);
});

test('a member that left the settings stays until --prune, or until someone is to be admitted', async () => {
  const infra = await formed(3);
  infra.edit(({ servers }) => servers.pop());
  expect((await infra.apply()).plan.step['evict/ring/n3']).toMatchObject({ action: 'delete', status: 'skipped' });
  expect(infra.news()).toEqual([]);
  await infra.apply('--prune');
  expect([infra.news(), existsSync(infra.on('n3'))]).toEqual([['evict n3 on n1', 'uninstall n3'], false]);

  infra.edit(({ servers }) => (servers[1].hostname = 'n4'));
  await infra.apply();
  expect([infra.news(MEMBERSHIP), existsSync(infra.on('n2'))]).toEqual([['evict n2 on n1', 'admit n4 on n1'], true]);
});

test('absent, uninstall and delete evict first, through a member that remains; the last to go evict nobody', async () => {
  const infra = await formed(5, { files: MEMBERS_FILE });
  infra.edit(({ servers }) => (servers[0].state = 'absent'));
  await infra.apply();
  expect(infra.news(MEMBERSHIP)).toEqual(['evict n1 on n2', 'uninstall n1']);
  await infra.ok('cluster uninstall ring --server n2 --yes');
  expect(infra.news()).toEqual(['evict n2 on n3', 'uninstall n2']);
  await infra.ok('server delete n3 --yes');
  expect(infra.news()).toEqual(['evict n3 on n4']);
  await infra.ok('destroy --yes');
  expect(infra.news().sort()).toEqual(['uninstall n4', 'uninstall n5']);
});

test('a failed eviction keeps the server, until --skip-evict', async () => {
  const infra = await formed(2, { files: { 'evict.sh': 'exit 1' } });
  expect((await infra.json('server delete n2 --yes')).statuses).toEqual({
    'evict/ring/n2': 'failed',
    'server/n2': 'skipped',
  });
  await infra.ok('server delete n2 --yes --skip-evict');
  infra.edit(({ servers }) => servers.pop());
  await infra.ok('plan --exit-code');
});

test('a healthy member is not evicted while another is down', async () => {
  const infra = await formed(3);
  infra.sicken('n2');
  expect((await infra.json('server delete n3 --yes')).errors).toMatchObject([{ code: 'too_many_unavailable' }]);
  await infra.ok('server delete n2 --yes');
});

test.each(['alive', 'dead'])(
  'server replace rejoins a first member that is %s, and ships nothing else',
  async (state) => {
    const infra = await formed(3);
    const id = infra.readOn('n1', 'id');
    if (state === 'dead') await infra.ok('server stop n1');
    infra.release(2);
    const { step, warnings } = await infra.ok('server replace n1 --yes');
    expect(step['server/n1']).toMatchObject({ action: 'replace', status: 'changed' });
    expect(infra.news()).toEqual(['evict n1 on n2', 'admit n1 on n2', 'begin n1', 'end n1']);
    expect([infra.readOn('n1', 'id'), infra.readOn('n2', 'release')]).toEqual([id, '1\n']);
    expect(warnings).toContainEqual(expect.stringContaining('cluster/ring/n2 has another change pending'));
  },
);

test('server replace does ship a change in membership, and keeps the install mode', async () => {
  const infra = ring(3, { files: MEMBERS_FILE });
  infra.write({ 'clusters/ring/n1/default/install.sh': 'touch "$HOME/own"' });
  await infra.ok('apply --mode library-server');
  await lose(infra, 'n3');
  infra.edit(({ servers }) => servers.pop());
  infra.news();
  await infra.ok('server replace n1 --yes');
  expect(infra.news(/^(evict|admit|end)/)).toEqual([
    'evict n3 on n1',
    'evict n1 on n2',
    'admit n1 on n2',
    'end n1',
    'end n2',
  ]);
  expect(existsSync(infra.on('n1', 'own'))).toBe(true);
});

test('server replace can be run again after a kill', async () => {
  const infra = await formed(2);
  writeFileSync(infra.flag('hold-n1'), '');
  const killed = infra.run('server replace n1 --yes');
  await waitUntil(() => infra.trace().at(-1) === 'begin n1');
  killed.kill('SIGKILL');
  await killed;
  rmSync(infra.flag('hold-n1'));
  await infra.ok('server replace n1 --yes');
  expect(infra.news(/^bootstrap/)).toEqual([]);
  expect(infra.readOn('n1', 'id')).toBe(infra.readOn('n2', 'id'));
  await infra.ok('plan --exit-code');
});

test('the only leader is replaced only if a new cluster is asked for', async () => {
  const infra = await formed(1);
  expect(await infra.json('server replace n1 --yes')).toMatchObject({ exitCode: 2, errors: [{ code: 'no_leader' }] });
  await infra.ok('server replace n1 --yes --bootstrap n1');
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n1']);
});

test('when all members are swapped in one apply, the new ones join and then the old are evicted', async () => {
  const infra = await formed(1);
  infra.edit(({ servers }) => {
    servers[0].state = 'absent';
    servers.push({ hostname: 'n2', clusters: ['ring'] });
  });
  await infra.apply();
  expect(infra.news(MEMBERSHIP)).toEqual(['admit n2 on n1', 'evict n1 on n2', 'uninstall n1']);
});

test('several servers are replaced one at a time, and none if a later one would be refused', async () => {
  const infra = await formed(2);
  await infra.ok('server replace --all --yes');
  expect(infra.news(/^(evict|end)/)).toEqual(['evict n1 on n2', 'end n1', 'evict n2 on n1', 'end n2']);

  infra.edit((settings) => {
    settings.clusters.lone = { package: 'ring', vars: { release: 1 } };
    settings.servers.push({ hostname: 'n3', clusters: ['lone'] });
  });
  await infra.ok('apply');
  infra.news();
  expect(await infra.json('server replace --all --yes')).toMatchObject({
    exitCode: 2,
    errors: [{ code: 'no_leader' }],
  });
  expect(infra.news()).toEqual([]);
});

test('a dead member is no other leader, even with --skip-evict', async () => {
  const infra = await formed(2);
  await lose(infra, 'n2');
  infra.edit(({ servers }) => servers.pop());
  expect(await infra.json('server replace n1 --yes --skip-evict')).toMatchObject({
    exitCode: 2,
    errors: [{ code: 'no_leader' }],
  });
});

test('of several servers to replace, one that is missing comes first', async () => {
  const infra = await formed(2);
  await infra.ok('server delete n2 --yes');
  infra.news();
  await infra.ok('server replace --all --yes');
  expect(infra.news(/^end/)).toEqual(['end n2', 'end n1']);
});

test('several servers that are down are all replaced, and one that is left down fails the command', async () => {
  const infra = await formed(4);
  await infra.ok('server stop n1 n3 --max-unavailable 2');
  infra.news();
  await infra.ok('server replace n1 n3 --yes');
  expect(infra.news(/^(evict|end)/)).toEqual(['evict n1 on n2', 'evict n3 on n2', 'end n1', 'end n3']);

  await infra.ok('server stop n1 n3 --max-unavailable 2');
  expect(await infra.json('server replace n1 --yes')).toMatchObject({
    exitCode: 1,
    statuses: { 'cluster/ring/n1': 'changed', 'server/n3': 'failed' },
  });
});
