// What a plan promises, and the limits that flags and settings put on a run.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ring } from '../membership/ring.js';
import { testFolder } from '../support/folders.js';
import { linesOf, testInfra } from '../support/infra.js';
import { makeKey } from '../support/sshd.js';

const hosts = (...names) => names.map((hostname) => ({ hostname }));

/** Notes when it starts and ends, in a file that all local servers share. */
const traced = (infra) => `echo + >>'${infra.home}/busy'; sleep 0.3; echo - >>'${infra.home}/busy'`;

function mostAtOnce(infra) {
  const lines = linesOf(join(infra.home, 'busy'));
  rmSync(join(infra.home, 'busy'));
  let busy = 0;
  return Math.max(...lines.map((line) => (busy += line === '+' ? 1 : -1)));
}

test('a reviewed plan can be applied in batches', async () => {
  const infra = ring(2);
  await infra.apply();
  infra.release(2);
  const { digest } = await infra.ok('plan');
  expect((await infra.apply(`--expect-plan ${digest} --batch 1`)).changed).toHaveLength(2);
});

test.each([
  ['that is marked absent', '', (settings) => (settings.servers[1].state = 'absent')],
  ['that is pruned', ' --prune', (settings) => settings.servers.pop()],
])('the digest covers which server goes, for one %s', async (_, flag, drop) => {
  const settings = { name: 'shop', servers: hosts('a', 'b') };
  const infra = testInfra({ 'settings.yaml': settings });
  await infra.apply();
  infra.edit(drop);
  const { digest } = await infra.ok('plan');
  expect((await infra.ok(`plan${flag}`)).digest).toBe(digest);

  infra.write({ 'settings.yaml': settings });
  await infra.ok('server replace b --yes');
  infra.edit(drop);
  expect((await infra.json(`apply --yes --expect-plan ${digest}${flag}`)).errors[0].code).toBe('plan_changed');
});

test("a mistake in a server's own template is refused before any member changes, in the recorded mode", async () => {
  const infra = ring(3);
  infra.write({ 'clusters/ring/n2/default/install.sh': 'true', 'clusters/ring/n2/default/own.j2': 'fine' });
  await infra.apply('--mode library-server');
  infra.write({ 'clusters/ring/n2/default/own.j2': '{{ vars.relaese }}' });
  infra.release(2);
  infra.news();
  for (const command of ['apply --check', 'plan', 'apply', 'cluster install'])
    expect(await infra.json(command), command).toMatchObject({
      exitCode: 2,
      errors: [{ code: 'template_error', line: 1 }],
    });
  expect(infra.news()).toEqual([]);
  await infra.apply('--mode library');
});

test('a member that cannot follow stops the rollout before the others change', async () => {
  const infra = ring(3);
  await infra.apply();
  const manifest = infra.read('library/clusters/ring/package.yaml');
  infra.write({ 'library/clusters/ring/package.yaml': manifest.replace('1.0.0', '3.0.0') });
  await infra.apply('--server n2');
  infra.write({ 'library/clusters/ring/package.yaml': manifest.replace('1.0.0', '2.0.0') });
  infra.news();
  expect((await infra.json('apply')).errors).toMatchObject([{ code: 'downgrade' }]);
  expect(infra.news()).toEqual([]);
});

test("a taskserv's max_unavailable is a share of the servers that are present", async () => {
  const absent = hosts('c', 'd').map((server) => ({ ...server, state: 'absent' }));
  const infra = testInfra({
    'settings.yaml': {
      name: 'shop',
      defaults_servers: { taskservs: ['app'] },
      servers: [...hosts('a', 'b'), ...absent],
    },
    'library/taskservs/app/package.yaml': { max_unavailable: '50%' },
  });
  infra.write({ 'library/taskservs/app/default/install.sh': traced(infra) });
  await infra.apply();
  mostAtOnce(infra);
  await infra.apply('--force');
  expect(mostAtOnce(infra)).toBe(1);
});

test('--parallel limits commands that only look, and --max-unavailable paces an uninstall', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'shop', defaults_servers: { clusters: ['app'] }, servers: hosts('a', 'b', 'c') },
    'library/clusters/app/default/install.sh': 'true',
  });
  infra.write({
    'library/clusters/app/package.yaml': { health: [{ command: traced(infra) }] },
    'library/clusters/app/default/uninstall.sh': traced(infra),
  });
  await infra.apply();
  mostAtOnce(infra);
  await infra.ok('cluster status --parallel 1');
  expect(mostAtOnce(infra)).toBe(1);
  await infra.ok('cluster uninstall app --yes --max-unavailable 1');
  expect(mostAtOnce(infra)).toBe(1);
});

test('server stop keeps to --max-unavailable', async () => {
  const infra = ring(3);
  await infra.apply();
  const { errors } = await infra.json('server stop n1 n2 --max-unavailable 1');
  expect(errors).toMatchObject([{ code: 'too_many_unavailable' }]);
  const { items } = await infra.ok('server list');
  expect(items.map(({ state }) => state).sort()).toEqual(['running', 'running', 'stopped']);
});

test.each([
  ['apply --check --expect-plan 00', '--check cannot be combined with --expect-plan'],
  ['plan --check --exit-code', '--check cannot be combined with --exit-code'],
  ['logs --remote --run 1', '--remote cannot be combined with --run'],
  ['init other --provider hetzner', 'only with --class'],
  ['apply --bootstrap n1', 'with an admit.sh'],
  ['output servers.n1.public_ip --server n2', 'not among the selected servers'],
])('a flag that would have no effect is refused: %s', async (command, message) => {
  const { exitCode, errors } = await ring(2, { admits: false }).unplanned(command);
  expect([exitCode, errors[0].message]).toEqual([2, expect.stringContaining(message)]);
});

test('the list before a removal names every server, however long it is', async () => {
  const names = ['p1', 'p2', 'p3', 'p4', 'p5', 'p6'];
  const infra = testInfra({
    'settings.yaml': { name: 'shop', defaults_servers: { taskservs: names }, servers: hosts('a', 'b', 'c') },
    ...Object.fromEntries(names.map((name) => [`library/taskservs/${name}/default/install.sh`, 'true'])),
  });
  await infra.apply();
  const [{ details }] = (await infra.json('destroy')).errors;
  expect(details.slice(15)).toEqual([
    ...['a', 'b', 'c'].map((host) => `delete the server ${host}`),
    expect.stringContaining('3 more'),
  ]);
});

/** An infra on a provider of its own, whose servers exist and are stopped. */
function onOwnProvider(servers, traits = {}, existing = servers) {
  const machines = existing.map(({ hostname }) => ({ id: hostname, hostname, state: 'stopped', marks: {} }));
  return testInfra({
    'settings.yaml': {
      name: 'shop',
      providers: { own: { type: './own.mjs' } },
      defaults_servers: { provider: 'own' },
      servers,
    },
    'own.mjs': `let machines = ${JSON.stringify(machines)};
export default { traits: ${JSON.stringify({ ownsServers: true, ...traits })}, open: () => ({
  create() {}, start() {}, stop() {}, mark() {},
  list: async () => machines,
  delete: async () => void (machines = []),
  release: async () => { throw new Error('the network is in use'); },
}) };`,
  });
}

test('a failure to remove what the servers shared still reports the deleted servers', async () => {
  expect(await onOwnProvider(hosts('a')).json('destroy --yes')).toMatchObject({
    exitCode: 1,
    statuses: { 'server/a': 'changed', 'account/own': 'failed' },
  });
});

test("plan warns where one person's login would be the only one of a shared server", async () => {
  const key = join(testFolder(), 'key');
  const shared = { firewall: [], ssh_keys: [await makeKey(key)] };
  const servers = [
    { hostname: 'a', ...shared },
    { hostname: 'b', ...shared, ssh: { user: 'bob' } },
    { hostname: 'c', firewall: [] },
    { hostname: 'exists', ...shared },
  ];
  const infra = onOwnProvider(servers, { needsOperatorKey: true }, servers.slice(3));
  const { warnings } = await infra.json('plan', { env: { PROVISIONING_SSH_USER: 'bob', PROVISIONING_SSH_KEY: key } });
  expect(warnings).toEqual([expect.stringContaining('makes bob the login of a, and only')]);
});

test('plan warns once of the cloud servers that no firewall guards', async () => {
  const guarded = [{ firewall: [] }, { taskservs: ['firewall'] }, { public_ip: false }];
  const servers = [...hosts('a', 'b'), ...guarded.map((keys, index) => ({ hostname: `closed-${index}`, ...keys }))];
  const { warnings } = await onOwnProvider(servers, { needsOperatorKey: true }).json('plan');
  expect(warnings).toEqual([expect.stringContaining('no firewall guards a and b:')]);
});
