import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { exampleInfra, testInfra } from '../support/infra.js';

test('examples/graph works as its comments say', async () => {
  const infra = exampleInfra('graph');
  const { plan } = await infra.apply();
  expect(plan.step['taskserv/client/app-1'].reason).toBe('new; clusters.ring.outputs.id is not known yet');

  const id = (await infra.run('output clusters.ring.outputs.id')).stdout;
  expect(id).toMatch(/^[0-9a-f]{16}$/);
  expect(['node-1', 'node-2', 'node-3'].map((hostname) => infra.readOn(hostname, 'data/ring'))).toEqual([id, id, id]);
  expect(infra.readOn('node-1', 'data/ring.log').split('\n').sort()).toEqual([
    '',
    'admitted node-2',
    'admitted node-3',
  ]);
  expect(infra.readOn('app-1', 'data/client.conf')).toBe(`${id} 3\n`);
  expect((await infra.apply()).changed).toEqual([]);
  await infra.ok('plan --exit-code');

  // What reads an output that may change is not called unchanged.
  infra.write({ 'library/clusters/ring/default/note': '' });
  const second = await infra.apply();
  expect(second.plan.step['taskserv/client/app-1']).toMatchObject({ action: 'unknown', status: 'planned' });
  expect(second.statuses['taskserv/client/app-1']).toBe('unchanged');

  await infra.ok('destroy --yes');
  expect(existsSync(infra.on('node-1'))).toBe(false);
});

test('graph draws the same edges as text, Mermaid and DOT', async () => {
  const infra = exampleInfra('graph');
  const { items } = await infra.ok('graph');
  expect(items.find(({ id }) => id === 'cluster/ring/node-2').needs).toEqual([
    'taskserv/folders/node-2',
    'cluster/ring/node-1',
  ]);
  const edges = items.flatMap(({ needs }) => needs).length;
  expect((await infra.run('graph')).stdout.match(/←/g)).toHaveLength(edges);
  expect((await infra.run('graph --format mermaid')).stdout.match(/^ {2}s\d+ --> s\d+$/gm)).toHaveLength(edges);
  const dot = (await infra.run('graph --format dot')).stdout;
  expect(dot.match(/ -> /g)).toHaveLength(edges);
  expect(dot).toContain('"cluster/ring/node-1" -> "taskserv/client/app-1";');
});

test('graph joins many members that list each other in one point', async () => {
  const needsOf = async (count) => {
    const servers = Array.from({ length: count }, (_, index) => ({ hostname: `s${index}`, clusters: ['ring'] }));
    const { items } = await testInfra({
      'settings.yaml': { name: 'demo', servers },
      'library/clusters/ring/default/install.sh': 'true',
      'library/clusters/ring/default/peers.j2': '{% for m in cluster.members %}{{ m.ip_addresses.pub }}{% endfor %}',
    }).ok('graph');
    return Object.fromEntries(items.map(({ id, needs }) => [id, needs]));
  };
  expect((await needsOf(20))['cluster/ring/s0']).toHaveLength(20);
  const many = await needsOf(21);
  expect(many['cluster/ring/s0']).toEqual(['server/s0', 'addresses/ring']);
  expect(many['addresses/ring']).toHaveLength(21);
});

const app = () =>
  testInfra(
    {
      'settings.yaml': {
        name: 'plans',
        servers: [{ hostname: 'a', taskservs: [{ name: 'app', vars: { port: 80, password: '${{ env.PASSWORD }}' } }] }],
      },
      'library/taskservs/app/package.yaml': {
        version: '1.0.0',
        vars: { port: { type: 'integer' }, password: { secret: true } },
      },
      'library/taskservs/app/default/app.conf.j2': 'port {{ vars.port }}\npassword {{ vars.password }}\n',
      'library/taskservs/app/default/install.sh': 'cp app.conf "$HOME"',
    },
    { env: { PASSWORD: 'first-password' } },
  );

test('plan says why, and --diff shows rendered text with old and new secrets masked', async () => {
  const infra = app();
  await infra.apply();
  infra.edit(({ servers }) => (servers[0].taskservs[0].vars.port = 81));
  infra.write({
    'library/taskservs/app/package.yaml': infra.read('library/taskservs/app/package.yaml').replace('1.0.0', '1.1.0'),
  });
  const plan = await infra.run('plan --diff --exit-code', { env: { PASSWORD: 'second-password' } });
  expect(plan.exitCode).toBe(3);
  expect(plan.stdout).toContain(
    'version 1.0.0 → 1.1.0; variables port and password changed; app.conf changed; from library',
  );
  expect(plan.stdout).toContain(
    '--- library/app.conf\n+++ library/app.conf\n@@ -1,2 +1,2 @@\n-port 80\n+port 81\n password ***',
  );
  expect(plan.all).not.toMatch(/(first|second)-password/);
  expect(infra.readOn('a', 'app.conf')).toContain('port 80');
});

test('apply --expect-plan runs the plan that was reviewed, and no other', async () => {
  const infra = app();
  await infra.ok(`apply --expect-plan ${(await infra.ok('plan')).digest}`);
  infra.edit(({ servers }) => (servers[0].taskservs[0].vars.port = 81));
  const { digest } = await infra.ok('plan');
  // The same step changes for the same reason, but to another value.
  infra.edit(({ servers }) => (servers[0].taskservs[0].vars.port = 82));
  expect(await infra.json(`apply --expect-plan ${digest}`)).toMatchObject({
    exitCode: 2,
    errors: [{ code: 'plan_changed' }],
  });
  expect(infra.readOn('a', 'app.conf')).toContain('port 80');

  infra.edit(({ servers }) => (servers[0].taskservs[0].vars.port = 81));
  await infra.ok(`apply --expect-plan ${digest}`);
  expect(infra.readOn('a', 'app.conf')).toContain('port 81');
});

test("a plan's digest tells nothing about a secret", async () => {
  const infra = app();
  const digests = await Promise.all(
    ['one-guess', 'another-guess'].map(async (PASSWORD) => (await infra.ok('plan', { env: { PASSWORD } })).digest),
  );
  expect(digests[0]).toBe(digests[1]);
});

test('a template that lists a server still to be made is not called unchanged', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'list', defaults_servers: { taskservs: ['hosts'] }, servers: [{ hostname: 'a' }] },
    'library/taskservs/hosts/default/hosts.j2':
      '{% for each in servers %}{{ each.ip_addresses.pub }} {{ each.hostname }}\n{% endfor %}',
    'library/taskservs/hosts/default/install.sh': 'cp hosts "$HOME"',
  });
  await infra.apply();
  infra.edit(({ servers }) => servers.push({ hostname: 'b' }));
  await infra.apply('--server a');
  expect(infra.readOn('a', 'hosts')).toBe('127.0.0.1 a\n b\n');
  const { plan } = await infra.apply();
  expect(plan.step['taskserv/hosts/a']).toMatchObject({
    status: 'planned',
    reason: 'the address of b is not known yet',
  });
  expect(infra.readOn('a', 'hosts')).toBe('127.0.0.1 a\n127.0.0.1 b\n');
});

test('a stopped server is started by apply, and a server in maintenance is left alone', async () => {
  const infra = app();
  await infra.apply();
  await infra.ok('server stop a');
  infra.edit(({ servers }) => (servers[0].maintenance = true));
  expect((await infra.apply()).statuses).toEqual({ 'server/a': 'skipped', 'taskserv/app/a': 'skipped' });
  infra.edit(({ servers }) => delete servers[0].maintenance);
  expect((await infra.apply()).changed).toEqual(['server/a']);
});
