import { rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { removeFolder } from '../support/folders.js';
import { waitUntil } from '../support/infra.js';
import { ring } from './ring.js';

async function installed(size, options = {}) {
  const infra = ring(size, { admits: false, ...options });
  await infra.ok('apply');
  infra.news();
  return infra;
}

function mostAtOnce(lines) {
  let now = 0;
  return Math.max(0, ...lines.map((line) => (now += line.startsWith('begin') ? 1 : -1)));
}

/** Holds the members' scripts until this many have begun. */
async function releaseAt(infra, hostnames, amount, command) {
  for (const hostname of hostnames) writeFileSync(infra.flag(`hold-${hostname}`), '');
  const before = infra.trace().length;
  const running = infra.ok(command);
  await waitUntil(() => infra.trace().length >= before + amount);
  for (const hostname of hostnames) rmSync(infra.flag(`hold-${hostname}`));
  await running;
  return mostAtOnce(infra.news());
}

test('new members install at once; changes roll one at a time, or by a count or a percentage', async () => {
  const infra = ring(4, { admits: false });
  const all = ['n1', 'n2', 'n3', 'n4'];
  expect(await releaseAt(infra, all, 4, 'apply')).toBe(4);
  infra.release(2);
  await infra.apply();
  expect(mostAtOnce(infra.news())).toBe(1);
  infra.edit(({ clusters }) => (clusters.ring = { vars: { release: 3 }, max_unavailable: '50%' }));
  expect(await releaseAt(infra, all, 2, 'apply')).toBe(2);
  expect(await releaseAt(infra, all, 3, 'apply --force --max-unavailable 3')).toBe(3);
});

test('roles install in order', async () => {
  const infra = ring(3, { admits: false, manifest: { roles: ['back', 'front'] } });
  infra.edit(({ servers }) => (servers[0].clusters = [{ name: 'ring', role: 'front' }]));
  await infra.apply();
  expect(infra.news().slice(-2)).toEqual(['begin n1', 'end n1']);
});

test('a rollout stops at its first failure, and a revert then repairs that member first', async () => {
  const infra = await installed(3);
  infra.release(2);
  for (const hostname of ['n1', 'n2', 'n3']) writeFileSync(infra.flag(`fail-${hostname}`), '');
  const failed = await infra.json('apply');
  const [{ step: broken, log }] = failed.errors;
  expect([failed.exitCode, failed.errors.length, infra.news().length, typeof log]).toEqual([1, 1, 1, 'string']);
  expect(failed.steps.filter(({ status }) => status === 'skipped').map(({ reason }) => reason)).toEqual([
    `${broken} failed`,
    `${broken} failed`,
  ]);

  for (const hostname of ['n1', 'n2', 'n3']) rmSync(infra.flag(`fail-${hostname}`));
  infra.release(1);
  expect((await infra.apply()).changed).toEqual([broken]);
  await infra.ok('cluster status');
});

test('an unhealthy member goes first, and blocks the others while it stays so', async () => {
  const infra = await installed(3);
  infra.sicken('n3');
  const status = await infra.json('cluster status ring');
  expect([status.exitCode, status.items.map((item) => item.status)]).toEqual([1, ['healthy', 'healthy', 'unhealthy']]);

  infra.release(2);
  expect((await infra.json('apply --server n1')).errors).toMatchObject([
    { code: 'too_many_unavailable', message: expect.stringContaining('n3 is unhealthy') },
  ]);
  await infra.apply();
  expect(infra.news().slice(0, 2)).toEqual(['begin n3', 'end n3']);
});

test('a member in maintenance counts as unavailable, without failing a run by itself', async () => {
  const infra = await installed(2);
  infra.edit(({ servers }) => (servers[1].maintenance = true));
  await infra.apply();
  infra.release(2);
  expect((await infra.json('apply')).errors[0].message).toContain('n2 is in maintenance');
  await infra.apply('--max-unavailable 2');
  expect(infra.news()).toEqual(['begin n1', 'end n1']);
});

test("a taskserv's change counts against the cluster on its server, which must then recover", async () => {
  const infra = await installed(3, {
    manifest: { health: [{ command: '! test -e "$HOME/sick"', timeout: '3s', interval: '50ms' }] },
  });
  const script = (body) => ({
    'library/taskservs/tune/default/install.sh': `echo begin >>'${infra.flag('trace')}'; ${body}; echo end >>'${infra.flag('trace')}'`,
  });
  infra.write(script('sleep 0.2'));
  infra.edit((settings) => (settings.defaults_servers = { taskservs: ['tune'] }));
  await infra.apply();
  expect(infra.news()).toEqual(['begin', 'end', 'begin', 'end', 'begin', 'end']);

  infra.write(script('touch "$HOME/sick"'));
  expect((await infra.json('apply')).errors).toMatchObject([
    { message: expect.stringContaining('the cluster ring did not recover') },
  ]);
  expect(infra.news()).toEqual(['begin', 'end']);
});

test("a newcomer may wait for a member's update, unless the cluster is short of a member", async () => {
  const infra = ring(2);
  const issue = (word) =>
    infra.write({ 'library/taskservs/ca/default/install.sh': `echo word=${word} >>"$PROVISIONING_OUTPUT"` });
  const vars = { release: '${{ servers.n1.taskservs.ca.outputs.word }}' };
  const join = (hostname) =>
    infra.edit(({ servers }) => servers.push({ hostname, clusters: [{ name: 'ring', vars }] }));
  infra.edit(({ servers }) => (servers[0].taskservs = ['ca']));
  issue('old');
  await infra.apply();

  issue('new');
  join('n3');
  await infra.apply();
  expect(infra.readOn('n3', 'release')).toBe('new\n');

  removeFolder(infra.on('n3', '..'));
  issue('newest');
  expect((await infra.json('apply --yes')).errors).toMatchObject([{ code: 'too_many_unavailable' }]);
});

/** Members let in only the servers that their taskserv `door` lists, as a firewall does. */
async function behindDoors() {
  const infra = ring(3);
  const admit = infra.read('library/clusters/ring/default/admit.sh');
  infra.write({
    'library/clusters/ring/default/admit.sh': `grep -qx "$PROVISIONING_MEMBER_HOSTNAME" "$HOME/door"\n${admit}`,
    'library/taskservs/door/default/guests.j2': '{% for each in servers %}{{ each.hostname }}\n{% endfor %}',
    'library/taskservs/door/default/install.sh': 'sleep 0.3; cp guests "$HOME/door"',
  });
  infra.edit((settings) => (settings.defaults_servers = { taskservs: ['door'] }));
  await infra.apply();
  infra.news();
  return infra;
}

const changeDoor = (infra) =>
  infra.write({ 'library/taskservs/door/default/install.sh': 'cp guests "$HOME/door"; touch "$HOME/new-door"' });

test("a newcomer waits until the members' servers know of it, and the cluster's own update waits for the newcomer", async () => {
  const infra = await behindDoors();
  changeDoor(infra);
  infra.release(2);
  infra.edit(({ servers }) => servers.push({ hostname: 'n4', clusters: ['ring'] }));
  await infra.apply();
  expect(infra.news(/^begin/)[0]).toBe('begin n4');
});

test('a newcomer that takes the place of a dead member is made known to the others too', async () => {
  const infra = await behindDoors();
  removeFolder(infra.on('n3', '..'));
  infra.edit(({ servers }) => (servers[2].hostname = 'n4'));
  await infra.ok('apply --yes');
  expect(infra.news(/^(evict|admit)/)).toEqual(['evict n3 on n1', 'admit n4 on n1']);
});

test('while a member is missing, any other change to such a taskserv still waits for the newcomer', async () => {
  const infra = await behindDoors();
  removeFolder(infra.on('n3', '..'));
  infra.write({
    'library/taskservs/door/default/install.sh': `cp guests "$HOME/door"; echo "door $PROVISIONING_HOSTNAME" >>'${infra.flag('trace')}'`,
  });
  await infra.ok('apply --yes');
  const order = infra.news(/^(door|end)/);
  expect([order.slice(0, 2), order.slice(2).sort()]).toEqual([
    ['door n3', 'end n3'],
    ['door n1', 'door n2'],
  ]);
});

test('two operators cannot change different members at once', async () => {
  const infra = await installed(3);
  infra.release(2);
  writeFileSync(infra.flag('hold-n1'), '');
  const first = infra.ok('apply --server n1');
  await waitUntil(() => infra.trace().includes('begin n1', 6));
  expect(await infra.json('apply --server n2')).toMatchObject({ exitCode: 4, errors: [{ code: 'lock_held' }] });

  const second = infra.run('apply --server n2 --lock-timeout 2m');
  let said = '';
  second.stderr.on('data', (chunk) => (said += chunk));
  await waitUntil(() => said.includes('waiting for the lock'));
  rmSync(infra.flag('hold-n1'));
  await first;
  expect((await second).exitCode).toBe(0);
  expect(infra.news()).toEqual(['begin n1', 'end n1', 'begin n2', 'end n2']);
});

test('--parallel bounds the servers that are worked on at once', async () => {
  const infra = ring(3, { admits: false });
  await infra.ok('server create');
  expect(await releaseAt(infra, ['n1', 'n2', 'n3'], 2, 'cluster install --parallel 2')).toBe(2);
});

test('a taskserv with max_unavailable breaks no second server when it is applied again', async () => {
  const infra = ring(3, { admits: false });
  infra.edit((settings) => {
    settings.defaults_servers = { taskservs: [{ name: 'tune', max_unavailable: 1 }] };
    for (const server of settings.servers) delete server.clusters;
  });
  infra.write({ 'library/taskservs/tune/default/install.sh': 'true' });
  await infra.apply();
  infra.write({ 'library/taskservs/tune/default/install.sh': 'false' });
  await infra.json('apply --server n3');
  expect((await infra.json('apply')).errors.map(({ step }) => step)).toEqual(['taskserv/tune/n3']);
  infra.write({ 'library/taskservs/tune/default/install.sh': 'true; true' });
  expect((await infra.apply()).changed).toHaveLength(3);
});
