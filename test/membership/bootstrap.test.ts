import { rmSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { filesBelow, waitUntil } from '../support/infra.js';
import { MEMBERSHIP, ring } from './ring.js';

const refusal = async (infra, command) => {
  const { errors, exitCode } = await infra.json(command);
  expect([exitCode, infra.news(/^(begin|bootstrap)/)]).toEqual([1, []]);
  return errors.find(({ code }) => code === 'bootstrap_refused')?.message;
};

test('the first member bootstraps, and the others are admitted one at a time, with masked JOIN values', async () => {
  const infra = ring(3);
  const { all } = await infra.apply();
  const [second, third] = infra
    .trace()
    .filter((line) => line.startsWith('admit'))
    .map((line) => line.split(' ')[1]);
  expect(infra.trace()).toEqual([
    'begin n1',
    'bootstrap n1',
    'end n1',
    ...[second, third].flatMap((host) => [`admit ${host} on n1`, `begin ${host}`, `end ${host}`]),
  ]);
  const id = infra.readOn('n1', 'id').trim();
  expect([infra.readOn('n2', 'id').trim(), infra.readOn('n3', 'id').trim()]).toEqual([id, id]);
  expect(all).toContain('id=***');
  expect(all + JSON.stringify(filesBelow(`${infra.folder}/.provisioning/runs`))).not.toContain(id);

  // An update is neither a bootstrap nor an admission.
  infra.news();
  await infra.apply('--force');
  expect(infra.news(MEMBERSHIP)).toEqual([]);
});

test('later roles are admitted after the first, and install side by side', async () => {
  const infra = ring(3, { manifest: { roles: ['lead', 'work'] } });
  infra.edit(({ servers }) =>
    servers.slice(0, 2).forEach((server) => (server.clusters = [{ name: 'ring', role: 'work' }])),
  );
  for (const hostname of ['n1', 'n2']) writeFileSync(infra.flag(`hold-${hostname}`), '');
  const running = infra.ok('apply');
  await waitUntil(() => infra.trace().includes('begin n1') && infra.trace().includes('begin n2'));
  for (const hostname of ['n1', 'n2']) rmSync(infra.flag(`hold-${hostname}`));
  await running;
  expect(infra.news(MEMBERSHIP).sort()).toEqual(['admit n1 on n3', 'admit n2 on n3', 'bootstrap n3']);

  infra.edit(({ servers }) => (servers[0].clusters[0].role = 'lead'));
  expect((await infra.json('plan')).errors[0].code).toBe('role_changed');
});

test('unreachable is not empty, whatever the selectors', async () => {
  const infra = ring(2);
  await infra.ok('server create n1');
  expect(await refusal(infra, 'cluster install --server n1')).toContain('n2 does not exist');
  await infra.ok('server create');
  await infra.ok('server stop n2');
  expect(await refusal(infra, 'cluster install --server n1')).toContain('n2 cannot be reached');
  await infra.ok('cluster install --server n1 --bootstrap n1');
  // The same command again is no second start.
  await infra.ok('cluster install --server n1 --bootstrap n1');
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n1']);
});

test('data that probe.sh finds on any member refuses a bootstrap', async () => {
  const infra = ring(2);
  await infra.ok('server create');
  infra.write({ '.provisioning/local/n2/home/id': 'older' });
  expect(await refusal(infra, 'apply')).toContain('probe.sh found its data on n2');
});

test('a record on a server that has left the settings, or dropped the cluster, refuses a bootstrap', async () => {
  const infra = ring(1);
  await infra.apply();
  infra.news();
  infra.edit((settings) => (settings.servers = [{ hostname: 'n2', clusters: ['ring'] }]));
  expect(await refusal(infra, 'apply --yes')).toContain('n1 has a record of it');
  infra.edit(({ servers }) => servers.push({ hostname: 'n1' }));
  expect(await refusal(infra, 'plan')).toContain('n1 has a record of it');
});

test('an unfinished bootstrap resumes on the same server, even once another is listed first', async () => {
  const infra = ring(2);
  writeFileSync(infra.flag('fail-n1'), '');
  expect((await infra.json('apply')).step['cluster/ring/n2']).toMatchObject({
    status: 'skipped',
    reason: 'cluster/ring/n1 failed',
  });
  rmSync(infra.flag('fail-n1'));
  infra.edit(({ servers }) => servers.reverse());
  await infra.apply();
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n1', 'admit n2 on n1']);
});

test.each(['n1', 'n2'])(
  'a command killed while %s installs is finished by the next, with no script repeated',
  async (held) => {
    const infra = ring(2);
    writeFileSync(infra.flag(`hold-${held}`), '');
    const killed = infra.run('apply');
    await waitUntil(() => infra.trace().includes(`begin ${held}`));
    killed.kill('SIGKILL');
    await killed;
    const next = infra.run('apply');
    let said = '';
    next.stderr.on('data', (chunk) => (said += chunk));
    await waitUntil(() => said.includes('reattached'));
    rmSync(infra.flag(`hold-${held}`));
    expect((await next).exitCode, said).toBe(0);
    expect(infra.trace()).toEqual(['begin n1', 'bootstrap n1', 'end n1', 'admit n2 on n1', 'begin n2', 'end n2']);
    await infra.ok('plan --exit-code');
  },
);

test('a new member that is listed first joins, and a newcomer that failed is admitted again', async () => {
  const infra = ring(1);
  await infra.apply();
  infra.edit(({ servers }) => servers.unshift({ hostname: 'n0', clusters: ['ring'] }));
  writeFileSync(infra.flag('fail-n0'), '');
  expect((await infra.json('apply')).exitCode).toBe(1);
  rmSync(infra.flag('fail-n0'));
  await infra.apply();
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n1', 'admit n0 on n1', 'admit n0 on n1']);
  expect(infra.readOn('n0', 'id')).toBe(infra.readOn('n1', 'id'));
});

test('the leader is a healthy member, and with none nobody is admitted', async () => {
  const infra = ring(2);
  await infra.apply();
  infra.news();
  infra.edit(({ servers }) => servers.push({ hostname: 'n3', clusters: ['ring'] }));
  infra.sicken('n1');
  infra.sicken('n2');
  expect((await infra.json('apply')).errors).toMatchObject([{ code: 'no_leader' }]);
  rmSync(infra.on('n2', 'sick'));
  await infra.apply();
  expect(infra.news(MEMBERSHIP)).toEqual(['admit n3 on n2']);
});

test('an action runs on a leader or where it is told, takes a file and variables, and brings files back', async () => {
  const backup =
    'echo "$PROVISIONING_HOSTNAME $VAR_RELEASE $(cat "${PROVISIONING_FILE:-/dev/null}")" >"$PROVISIONING_FETCH/out"';
  const infra = ring(2, { files: { 'backup.sh': backup } });
  await infra.apply();
  infra.sicken('n1');
  await infra.ok('cluster run ring backup');
  expect(infra.read('fetched/n2/ring/out')).toBe('n2 1 \n');
  infra.write({ 'a file': 'sent' });
  await infra.ok([
    'cluster',
    'run',
    'ring',
    'backup',
    '--server',
    'n1',
    '--file',
    'a file',
    '--var',
    'release=9',
    '--output',
    'here',
  ]);
  expect(infra.read('here/out')).toBe('n1 9 sent\n');
  expect(await infra.json('cluster run ring bakup')).toMatchObject({
    exitCode: 2,
    errors: [{ hint: 'Did you mean "backup"?' }],
  });
  expect((await infra.json('cluster run ring evict')).exitCode).toBe(2);
});

test('a founder that never finished joins the cluster that --bootstrap started meanwhile', async () => {
  const infra = ring(2);
  writeFileSync(infra.flag('fail-n1'), '');
  await infra.json('apply');
  await infra.ok('server stop n1');
  await infra.ok('cluster install --server n2 --bootstrap n2');
  rmSync(infra.flag('fail-n1'));
  await infra.apply();
  expect(infra.news(MEMBERSHIP)).toEqual(['bootstrap n2', 'admit n1 on n2']);
});

test('an owned server that has left the settings must answer and probe empty too', async () => {
  const infra = ring(2);
  await infra.ok('server create');
  await infra.ok('server stop n2');
  infra.edit(({ servers }) => servers.pop());
  expect(await refusal(infra, 'apply')).toContain('n2 cannot be reached');
  await infra.ok('server start n2');
  infra.write({ '.provisioning/local/n2/home/id': 'older' });
  expect(await refusal(infra, 'apply')).toContain('probe.sh found its data on n2');
});

test('a member in maintenance refuses a bootstrap, and a declared output of admit.sh is not masked', async () => {
  const infra = ring(2, { manifest: { outputs: { id: {} } } });
  await infra.ok('server create');
  infra.edit(({ servers }) => (servers[1].maintenance = true));
  expect(await refusal(infra, 'apply')).toContain('n2 is in maintenance');
  infra.edit(({ servers }) => delete servers[1].maintenance);
  expect((await infra.apply()).all).toContain(`id=${infra.readOn('n1', 'id')}`);
});
