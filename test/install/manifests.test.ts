import { expect, test } from 'vitest';
import { linesOf, testInfra } from '../support/infra.js';
import { freePort } from '../support/ports.js';

const NOTE = 'echo "$PROVISIONING_NAME" >>"$HOME/order"\n';

/** Name → manifest. Each notes its name, unless `scripts` gives it another script. */
function withTaskservs(manifests, servers, scripts = {}) {
  const files = Object.entries(manifests).flatMap(([name, manifest]) => [
    [`library/taskservs/${name}/package.yaml`, { version: '1.0.0', ...manifest }],
    [`library/taskservs/${name}/default/install.sh`, scripts[name] ?? NOTE],
  ]);
  const infra = testInfra({ ...Object.fromEntries(files), 'settings.yaml': { name: 'deps', servers } });
  return { ...infra, order: (hostname = 'a') => linesOf(infra.on(hostname, 'order')) };
}

const onA = (...taskservs) => [{ hostname: 'a', taskservs }];

test('taskservs run as listed, moved only as far as dependencies demand', async () => {
  const infra = withTaskservs(
    {
      first: {},
      app: { requires: { database: '^1.0.0', base: '*' } },
      other: { after: ['late', 'unlisted'] },
      late: {},
      base: {},
      pg: { provides: ['database'] },
      unlisted: {},
    },
    onA('first', 'app', 'other', 'late'),
  );
  await infra.apply();
  expect(infra.order()).toEqual(['first', 'base', 'pg', 'app', 'late', 'other']);
});

test('`package` runs one package under several names, each of which meets a requirement for it', async () => {
  const infra = withTaskservs(
    { app: { requires: { site: '*' } }, site: {} },
    onA('app', { name: 'blog', package: 'site' }, { name: 'shop', package: 'site' }),
    { site: `${NOTE}echo "name=$PROVISIONING_NAME" >>"$PROVISIONING_OUTPUT"` },
  );
  await infra.apply();
  expect(infra.order()).toEqual(['blog', 'shop', 'app']);
  expect((await infra.json('output')).all).toMatch(/"name": ?"blog"[^]*"name": ?"shop"/);
});

test('a named install brings what it requires, which --force leaves alone', async () => {
  const infra = withTaskservs({ app: { requires: { base: '*' } }, base: {}, other: {} }, onA('other', 'app'));
  await infra.ok('server create');
  await infra.ok('taskserv install app');
  await infra.ok('taskserv install app --force');
  expect(infra.order()).toEqual(['base', 'app', 'app']);
});

test.each([
  [
    'a cycle',
    { x: { requires: { y: '*' } }, y: { after: ['x'] } },
    ['x'],
    'cycle',
    'taskserv/y/a → taskserv/x/a → taskserv/y/a',
    1,
  ],
  [
    'a conflict',
    { x: { conflicts: ['web'] }, y: { provides: ['web'] } },
    ['x', 'y'],
    'conflict',
    'x conflicts with y, which provides web',
    2,
  ],
  [
    'an unmet range',
    { x: { requires: { y: '^2.0.0' } }, y: {} },
    ['x'],
    'version_mismatch',
    'x requires y ^2.0.0, but y has 1.0.0',
    1,
  ],
  ["the settings' range", { x: {} }, [{ name: 'x', version: '>=3' }], 'version_mismatch', 'x >=3 is wanted', 1],
  [
    'two providers',
    { x: { requires: { db: '*' } }, y: { provides: ['db'] }, z: { provides: ['db'] } },
    ['x'],
    'unmet_requirement',
    'several',
    0,
  ],
  [
    'a required one that is absent',
    { x: { requires: { y: '*' } }, y: {} },
    ['x', { name: 'y', state: 'absent' }],
    'unmet_requirement',
    'marked absent',
    1,
  ],
  ['an unknown step', { x: {} }, [{ name: 'x', needs: ['taskserv/x/b'] }], 'unknown_step', 'no step "taskserv/x/b"', 0],
])('%s is refused before anything runs, with both sides', async (_, manifests, listed, code, message, otherSides) => {
  const infra = withTaskservs(manifests, onA(...listed));
  const result = await infra.json('apply');
  expect(result).toMatchObject({ exitCode: 2, errors: [{ code, message: expect.stringContaining(message) }] });
  expect(result.stderr.match(/see also/g) ?? []).toHaveLength(otherSides);
  expect((await infra.run('logs')).stdout).toBe('');
});

const outputOf = (host, name, key) => `\${{ servers.${host}.taskservs.${name}.outputs.${key} }}`;

test('outputs cross servers, and are read back from servers that are not selected', async () => {
  const scripts = {
    source: 'printf "port=5432\\ntext<<END\\none=1\\n\\ntwo\\nEND\\ntoken=s3cr3t-value\\n" >>"$PROVISIONING_OUTPUT"',
    user: 'printf %s "$VAR_URL|$VAR_TEXT" >"$HOME/got"',
  };
  const vars = {
    url: `\${{ servers.a.private_ip }}:${outputOf('a', 'source', 'port')}`,
    text: outputOf('a', 'source', 'text'),
  };
  const outputs = { port: {}, text: {}, token: { secret: true } };
  const infra = withTaskservs(
    { source: { outputs }, user: {} },
    [{ hostname: 'b', taskservs: [{ name: 'user', vars }] }, ...onA('source')],
    scripts,
  );
  await infra.ok('server create');
  expect((await infra.json('taskserv install user')).errors[0].code).toBe('output_unavailable');
  await infra.ok('apply --server a');
  expect((await infra.apply('--server b')).changed).toEqual(['taskserv/user/b']);
  expect(infra.readOn('b', 'got')).toBe('127.0.0.1:5432|one=1\n\ntwo');

  expect((await infra.run('output servers.a.taskservs.source.outputs.port')).stdout).toBe('5432');
  expect((await infra.ok('output')).outputs.servers.a.taskservs.source.outputs).toEqual({
    port: '5432',
    text: 'one=1\n\ntwo',
    token: '***',
  });
  expect((await infra.run('output servers.a.taskservs.source.outputs.token')).exitCode).toBe(2);
  expect((await infra.run('output servers.a.taskservs.source.outputs.token --show-secrets')).stdout).toBe(
    's3cr3t-value',
  );
});

test('a step waits only for what it references', async () => {
  const infra = withTaskservs(
    { quick: {}, slow: {}, user: {} },
    [
      ...onA('quick', 'slow'),
      { hostname: 'b', taskservs: [{ name: 'user', vars: { v: outputOf('a', 'quick', 'v') } }] },
    ],
    // `slow` can end only once `user`, on the other server, has run.
    {
      quick: 'echo v=1 >>"$PROVISIONING_OUTPUT"',
      slow: 'until [ -e "$HOME/../../b/home/order" ]; do sleep 0.05; done',
    },
  );
  expect((await infra.apply()).changed).toContain('taskserv/slow/a');
});

test('references that cross both ways move a step, and form no cycle', async () => {
  const emit = `${NOTE}echo v=1 >>"$PROVISIONING_OUTPUT"`;
  const pair = (hostname, other) => ({
    hostname,
    taskservs: [{ name: 'user', vars: { v: outputOf(other, 'source', 'v') } }, 'source'],
  });
  const infra = withTaskservs({ source: {}, user: {} }, [pair('a', 'b'), pair('b', 'a')], { source: emit });
  await infra.apply();
  expect([infra.order('a').length, infra.order('b').length]).toEqual([2, 2]);
});

test('a failure skips only what depends on it, and each skipped step names the cause', async () => {
  const infra = withTaskservs(
    { bad: {}, next: {}, fine: {} },
    [...onA('bad', 'next'), { hostname: 'b', taskservs: ['fine', { name: 'next', needs: ['taskserv/next/a'] }] }],
    { bad: 'exit 4' },
  );
  const { exitCode, step } = await infra.json('apply');
  expect(exitCode).toBe(1);
  expect(step['taskserv/fine/b'].status).toBe('changed');
  for (const id of ['taskserv/next/a', 'taskserv/next/b'])
    expect(step[id]).toMatchObject({ status: 'skipped', reason: 'taskserv/bad/a failed' });
  expect(infra.order('a')).toEqual([]);
});

test('malformed outputs fail the step, whose script then runs again', async () => {
  const infra = withTaskservs({ x: {}, y: {} }, onA('x', 'y'), {
    x: `${NOTE}echo "no equals sign" >>"$PROVISIONING_OUTPUT"`,
  });
  for (let run = 0; run < 2; run++)
    expect((await infra.json('apply')).errors).toMatchObject([{ code: 'invalid_output' }]);
  expect(infra.order()).toEqual(['x', 'x']);
});

test("retries and timeouts come from the manifest, and the settings' entry overrides them", async () => {
  const scripts = { flaky: `${NOTE}[ "$(wc -l <"$HOME/order")" -ge 3 ]`, slow: 'sleep 600' };
  const infra = withTaskservs(
    { flaky: { retries: 1 }, slow: { timeout: '1h' } },
    onA({ name: 'flaky', retries: 2 }, { name: 'slow', timeout: '200ms' }),
    scripts,
  );
  const { statuses, errors } = await infra.json('apply');
  expect(statuses['taskserv/flaky/a']).toBe('changed');
  expect(errors).toMatchObject([{ code: 'script_timeout', step: 'taskserv/slow/a' }]);
});

test('an install is done only when its checks pass, and its script is not repeated for them', async () => {
  const health = [{ command: 'echo "no $VAR_FILE yet"; test -e "$HOME/$VAR_FILE"', timeout: '2s', interval: '50ms' }];
  const infra = withTaskservs({ x: { vars: { file: { default: 'up' } }, health } }, onA('x'));
  expect((await infra.json('apply')).errors).toMatchObject([{ code: 'unhealthy', details: ['no up yet'] }]);
  expect((await infra.ok('plan')).step['taskserv/x/a'].reason).toBe('its last run did not finish');
  infra.write({ '.provisioning/local/a/home/up': '' });
  expect((await infra.apply()).changed).toEqual(['taskserv/x/a']);
  expect(infra.order()).toEqual(['x']);
});

test('http, tcp and file checks take their values from the variables', async () => {
  const serve = `nohup "${process.execPath}" -e 'require("http").createServer((q, r) => r.writeHead(q.url === "/ok" ? 200 : 500).end()).listen(process.env.VAR_PORT, "127.0.0.1")' >/dev/null 2>&1 &`;
  const port = await freePort();
  const checks = (path, timeout) => [
    { tcp: '${{ vars.port }}' },
    { file: '~/order' },
    { http: `http://\${{ server.private_ip }}:\${{ vars.port }}${path}`, timeout },
  ];
  const infra = withTaskservs(
    { x: { health: checks('/ok', '60s') }, y: { health: checks('/bad', '1s') } },
    onA({ name: 'x', vars: { port } }, { name: 'y', vars: { port } }),
    { x: NOTE + serve },
  );
  const { statuses, errors } = await infra.json('apply');
  expect(statuses['taskserv/x/a']).toBe('changed');
  expect(errors[0].message).toBe(`health check "http http://127.0.0.1:${port}/bad" did not pass within 1s`);
});

test('libraries are searched in order, and includes come along', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'libs', library_paths: ['vendor'], servers: onA('x', 'y') },
    'library/taskservs/x/default/install.sh': NOTE,
    'vendor/taskservs/x/default/install.sh': 'exit 1',
    'vendor/taskservs/y/package.yaml': { include: ['shared/note.sh'] },
    'vendor/taskservs/y/default/install.sh': '. ./shared/note.sh',
    'vendor/shared/note.sh': NOTE,
  });
  const { plan } = await infra.apply();
  expect([plan.step['taskserv/x/a'].library, plan.step['taskserv/y/a'].library]).toEqual(['library', 'vendor']);
  expect(linesOf(infra.on('a', 'order'))).toEqual(['x', 'y']);
});
