import { symlinkSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

const SITE = { 'library/clusters/site/default/install.sh': 'true' };

async function mistakes(files, command = 'validate') {
  const infra = testInfra(files);
  const { exitCode, errors } = await infra.json(command);
  expect(exitCode).toBe(2);
  return errors.map((error) => ({
    ...error,
    at: `${relative(infra.folder, error.file ?? infra.folder)}:${error.line}:${error.column}`,
  }));
}

/** What a template sees of the variables, through `--check`. */
async function variables(settings, files = {}, env = {}) {
  const infra = testInfra({
    'settings.yaml': settings,
    ...SITE,
    'library/clusters/site/default/vars.j2': '{{ vars | tojson }}',
    ...files,
  });
  await infra.ok('cluster install --check', { env });
  return JSON.parse(infra.read('.provisioning/created/on-server/a/site/library/vars'));
}

const withVars = (vars) =>
  `name: t\nservers:\n  - hostname: a\n    clean_created_clusters: no\n    clusters:\n      - name: site\n        vars: ${vars}\n`;

test('all mistakes are reported at once, each with its place and a hint', async () => {
  const found = await mistakes({
    ...SITE,
    'library/clusters/page/default/install.sh': 'true',
    'library/clusters/page/default/index.j2': 'fine\n  {{ vars.titel }}',
    'settings.yaml': `name: shop
defaults_server: {}
servers:
  - hostname: a
    network_private_ip: 10.0.0.1
    clusters: [{ name: site, install_mode: libary }, page]
  - hostname: b
    network_private_ip: 10.0.0.1
    clusters: [{ name: site, profile: big }, sote]
  - hostname: A
  - hostname: ../etc
  - hostname: c
    provider: statik
  - hostname: d
    taskservs: [../../x]
    ssh: { port: many }
`,
  });
  expect(found.map(({ at, code }) => [at, code])).toEqual([
    ['library/clusters/page/default/index.j2:2:6', 'template_error'],
    ['settings.yaml:2:1', 'unknown_key'],
    ['settings.yaml:6:44', 'invalid_value'],
    ['settings.yaml:8:25', 'duplicate'],
    ['settings.yaml:9:39', 'unknown_profile'],
    ['settings.yaml:9:46', 'unknown_package'],
    ['settings.yaml:10:15', 'duplicate'],
    ['settings.yaml:11:15', 'invalid_value'],
    ['settings.yaml:13:15', 'unknown_provider'],
    ['settings.yaml:15:17', 'invalid_value'],
    ['settings.yaml:16:18', 'invalid_value'],
  ]);
  expect(found[0].message).toBe('vars.titel is undefined');
  expect([1, 2, 5, 8].map((index) => /"(.*?)"/.exec(found[index].hint)[1])).toEqual([
    'defaults_servers',
    'library',
    'site',
    'static',
  ]);
});

test.each([
  ['taskservs: [os]', 'It belongs under defaults_servers or servers.'],
  [
    'provider: local',
    'Did you mean "providers"? It belongs under defaults_servers, servers, load_balancers.NAME or dns.NAME.',
  ],
  ['token: a', 'It belongs under providers.NAME.'],
  ['servers: [{ hostname: a, user: me }]', 'It belongs under ssh.'],
  ['servers: [{ hostname: a, ssh: { labels: {} } }]', 'It belongs further out, beside "ssh".'],
])('a key in the wrong place is shown its own: %s', async (line, hint) => {
  const { errors } = await testInfra({ 'settings.yaml': `name: a\n${line}\n` }).json('validate');
  expect(errors).toMatchObject([{ code: 'unknown_key', hint }]);
});

test('the text shows the line itself, with a caret', async () => {
  const { stderr, stdout } = await testInfra({ 'settings.yaml': 'name: a\nsevers: []\n' }).run('server create');
  expect(stdout).toBe('');
  expect(stderr).toBe(
    'error: unknown key "severs"\n  settings.yaml:2:1\n   2 │ severs: []\n     │ ^\n  Did you mean "servers"?',
  );
});

test.each([
  ['a tab', 'name: a\nservers:\n\t- hostname: a\n', 'indented with a tab'],
  ['a duplicate key', 'name: a\nname: b\n', 'written twice'],
  ['an unquoted reference in braces', 'name: a\nservers:\n  - { hostname: ${{ env.A }} }\n', 'needs quotes'],
  ['two documents', 'name: a\n---\nname: b\n', 'more than one YAML document'],
  ['a list', '- a\n', 'must hold a map'],
  ['no name', 'servers: []\n', 'need a "name"'],
  ['an expression', 'name: a\nclusters: { b: { vars: { c: "${{ 1 + 1 }}" } } }\n', 'is not a reference'],
  ['an output as a hostname', 'name: a\nservers: [{ hostname: "${{ secrets.a }}" }]\n', 'can refer only to env.NAME'],
  ['a newer tool', 'name: a\nrequired_version: ^9.0.0\n', 'needs provisioning ^9.0.0'],
  ['an alias that holds itself', 'name: a\nx-a: &a [*a]\n', 'levels deep'],
  [
    'a billion laughs',
    `name: a\nx-0: &x0 [a]\n${[...Array(12).keys()].map((n) => `x-${n + 1}: &x${n + 1} [${`*x${n},`.repeat(9)}]`).join('\n')}`,
    'expands to over',
  ],
  ['a NUL', 'name: a\ncreated_clusters_dirpath: "a\\0"\n', 'NUL character'],
  ['a no-break space', 'name: a\nservers:\u00a0[]\n', 'no-break space'],
  ['broken JSON with tabs', '{\n\t"servers": [}\n', 'flow sequence'],
  ['a merge conflict', '<<<<<<< HEAD\nname: a\n=======\nname: b\n>>>>>>> other\n', 'merge conflict'],
  ['bytes that are not text', Buffer.from([0x6e, 0xff, 0xfe, 0x00]), 'not UTF-8, nor UTF-16 with a BOM'],
])('%s is refused by name', async (_, settings, message) => {
  expect((await mistakes({ 'settings.yaml': settings })).map((error) => error.message)).toContainEqual(
    expect.stringContaining(message),
  );
});

test('curly quotes around a name are called that', async () => {
  expect((await mistakes({ 'settings.yaml': 'name: “shop”\n' }))[0].hint).toContain('curly');
});

test('a scalar that would not print back as typed stays text', async () => {
  const vars =
    '{ a: 1.30, b: 0755, c: 12345678901234567890, d: 1.5, e: true, f: no, g: "7", h: 1e3, i: null, j: 0x1f, k: -0 }';
  expect(await variables(withVars(vars))).toEqual({
    a: '1.30',
    b: '0755',
    c: '12345678901234567890',
    d: 1.5,
    e: true,
    f: 'no',
    g: '7',
    h: '1e3',
    i: null,
    j: '0x1f',
    k: '-0',
  });
});

test("a manifest's schema decides the type, and gives defaults", async () => {
  const manifest = `vars:
  ratio: { type: number, minimum: 0.50 }
  port: { type: integer }
  tag: { type: string }
  on: { type: boolean }
  size: { type: integer, default: 3 }
  deep: { type: object, default: { a: 1, b: 2 } }
`;
  const settings = withVars('{ ratio: 1.50, port: "${{ env.PORT }}", tag: 123, on: Yes, size: , deep: { b: 3 } }');
  expect(await variables(settings, { 'library/clusters/site/package.yaml': manifest }, { PORT: '80' })).toEqual({
    ratio: 1.5,
    port: 80,
    tag: '123',
    on: true,
    size: 3,
    deep: { a: 1, b: 3 },
  });
});

test('variables are checked against the manifest', async () => {
  const manifest =
    'vars:\n  port: { type: integer, minimum: 1 }\n  title: { type: string }\n  valueOf: { typ: string }\n';
  const found = await mistakes({
    ...SITE,
    'library/clusters/site/package.yaml': manifest,
    'settings.yaml': withVars('{ port: 0, titel: x }'),
  });
  expect(found.map(({ code, at }) => [code, at])).toEqual([
    ['invalid_schema', 'library/clusters/site/package.yaml:4:12'],
    ['missing_variable', 'settings.yaml:6:15'],
    ['invalid_value', 'settings.yaml:7:23'],
    ['unknown_variable', 'settings.yaml:7:26'],
  ]);
});

test('extends merges under the file, the cluster under the entry, and the defaults before the server', async () => {
  const base = {
    name: 'base',
    defaults_servers: {
      clean_created_clusters: false,
      clusters: [{ name: 'site', vars: { c: 'defaults', d: 'defaults' } }],
    },
    clusters: { site: { vars: { a: 'base', b: 'base' } } },
  };
  const own = {
    name: 'staging',
    extends: ['shared/base.yaml'],
    clusters: { site: { vars: { b: 'own', c: 'own' } } },
    servers: [{ hostname: 'a', clusters: [{ name: 'site', vars: { d: 'server' } }] }],
  };
  expect(await variables(own, { 'shared/base.yaml': base })).toEqual({
    a: 'base',
    b: 'own',
    c: 'defaults',
    d: 'server',
  });
  expect((await mistakes({ 'base.yaml': base, 'settings.yaml': { extends: ['base.yaml'] } }))[0].message).toContain(
    'need a "name"',
  );
  expect(
    (await mistakes({ 'base.yaml': 'extends: [settings.yaml]', 'settings.yaml': 'name: a\nextends: [base.yaml]' }))[0]
      .code,
  ).toBe('cycle');
  expect((await mistakes({ 'base.yaml': '\nsever: 1', 'settings.yaml': 'name: a\nextends: [base.yaml]' }))[0].at).toBe(
    'base.yaml:2:1',
  );
});

test.each([
  ['a BOM and CRLF', (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`],
  ['UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
  ['big-endian UTF-16', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
  ['document marks and empty keys', (text) => `---\n${text}providers:\nclusters:\n...\n`],
])('settings saved with %s read the same', async (_, save) => {
  const text = `x-shared: &shared { word: é, n: 1 }\n${withVars('\n          <<: *shared\n          n: 2\n          block: |\n            one\n            two')}`;
  expect(await variables(save(text))).toEqual({ word: 'é', n: 2, block: 'one\ntwo\n' });
});

test('what is not known yet is named, and all that does not depend on it is still checked', async () => {
  const infra = testInfra({
    ...SITE,
    'library/clusters/site/default/a.j2': '{{ vars.token.part }}',
    'settings.yaml': withVars('{ token: "${{ env.TOKEN }}" }'),
  });
  expect((await infra.ok('validate')).unknown).toEqual([{ value: 'env.TOKEN', steps: ['cluster/site/a'] }]);
  infra.write({ 'library/clusters/site/default/a.j2': '{{ vars.token }}\n{{ vars.other }}' });
  expect((await infra.json('validate')).errors).toMatchObject([{ code: 'template_error', line: 2 }]);

  infra.write({ 'library/clusters/site/default/a.j2': '' });
  expect(await infra.json('apply')).toMatchObject({ exitCode: 2, errors: [{ code: 'unset_variable', line: 7 }] });
  await infra.ok('server create');
});

test('references that can never have a value are found', async () => {
  const vars =
    '{ a: "${{ servers.b.public_ip }}", b: "${{ clusters.site.outputs.idd }}", c: "${{ secret.x }}", d: "${{ servers.a.ip }}" }';
  const found = await mistakes({
    ...SITE,
    'library/clusters/site/package.yaml': 'outputs: { id: {} }',
    'settings.yaml': withVars(vars),
  });
  expect(found.map(({ message }) => message.split(': ')[1])).toEqual([
    'there is no server "b"',
    'site declares no output "idd"',
    'unknown name "secret"',
    'a server has no "ip"',
  ]);
});

test('a package cannot reach outside its library', async () => {
  const infra = testInfra({
    ...SITE,
    'settings.yaml': withVars('{}'),
    'library/clusters/site/package.yaml': 'include: [../settings.yaml]',
  });
  expect((await infra.json('validate')).errors[0].message).toContain('not a path inside a library');
  infra.write({ 'library/clusters/site/package.yaml': '' });
  symlinkSync(infra.home, join(infra.folder, 'library/clusters/site/default/keys'));
  expect((await infra.json('validate')).errors[0].message).toContain('leads out of the infra');
});

test('a privileged package is refused on a local server, and a stray folder gets a warning', async () => {
  const infra = testInfra({ ...SITE, 'settings.yaml': withVars('{}'), 'clusters/site/ghost/default/install.sh': '' });
  expect((await infra.ok('validate')).warnings).toEqual([expect.stringContaining('clusters/site/ghost')]);
  infra.write({ 'library/clusters/site/package.yaml': 'privileged: true' });
  expect(await infra.json('apply')).toMatchObject({ exitCode: 2, errors: [{ code: 'privileged_on_local' }] });
});

test.each([
  ['runs too long', '{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}', 'steps'],
  ['asks for gigabytes', '{{ "a" * 4000000000 }}', 'is over'],
  ['calls itself', '{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}', /recursion|deeply/],
  ['quotes a missing value', 'rm -r {{ vars.folder | quote }}', 'vars.folder is undefined'],
  ['quotes none', 'rm -r {{ none | quote }}', 'this filter is given none'],
  ['joins a missing port', '{{ 1 | host_port(vars.port) }}', 'vars.port is undefined'],
  ['has too much in its tags', '{{ a | b }}'.repeat(110_000), 'over 500000 words'],
  ['is cut short', '{% if %}', 'syntax error'],
])('a template that %s is refused', async (_, template, message) => {
  const [found] = await mistakes({
    ...SITE,
    'library/clusters/site/default/a.j2': template,
    'settings.yaml': withVars('{}'),
  });
  expect(found.message).toMatch(message);
});

test('a schema does not judge the stand-in for an unknown address, and templates still see it', async () => {
  const peers = { type: 'array', uniqueItems: true, items: { type: 'string', pattern: '^10\\.' } };
  const vars = { peers: ['${{ servers.a.private_ip }}:80', '${{ servers.b.private_ip }}:80'] };
  const servers = [
    { hostname: 'a', clean_created_clusters: false, taskservs: [{ name: 'app', vars }] },
    { hostname: 'b' },
  ];
  const infra = testInfra({
    'settings.yaml': { name: 'shop', servers },
    'library/taskservs/app/package.yaml': { vars: { peers } },
    'library/taskservs/app/default/install.sh.j2': '# {{ vars.peers | join(" ") }}',
  });
  await infra.ok('apply --check');
  expect(infra.read('.provisioning/created/on-server/a/app/library/install.sh')).toBe('# 127.0.0.1:80 127.0.0.1:80');
});

test('quote makes one word of a map, and waits for one that is not known yet', async () => {
  const infra = testInfra({
    ...SITE,
    'library/clusters/site/default/a.j2': '{{ vars.map | quote }} {{ "::1" | host_port(80) }}',
    'library/clusters/site/default/b.j2': '{{ 1 | quote }}\n{{ vars.later.key | quote }}',
    'library/clusters/site/package.yaml': 'vars: { map: { type: object }, later: { type: object } }',
    'settings.yaml': withVars('{ map: { a: [1, { b: c }] }, later: "${{ env.LATER }}" }'),
  });
  await infra.ok('cluster install --check');
  expect(infra.read('.provisioning/created/on-server/a/site/library/a')).toBe(`'{"a":[1,{"b":"c"}]}' [::1]:80`);
});

test('a server that a mistake has dropped does not make its cluster look unused', async () => {
  const settings = {
    name: 'shop',
    clusters: { site: {} },
    servers: [{ hostname: 'a', provider: 'nosuch', clusters: ['site'] }],
  };
  const { errors, warnings } = await testInfra({ ...SITE, 'settings.yaml': settings }).json('validate');
  expect([errors.length, warnings]).toEqual([1, undefined]);
});

test('a cluster that is named as a taskserv is pointed out', async () => {
  const infra = testInfra({
    'settings.yaml': { name: 'x', servers: [{ hostname: 'a', provider: 'local', clusters: ['shop'] }] },
    'library/clusters/shop/default/install.sh': 'true',
  });
  const { exitCode, all } = await infra.run('taskserv install shop --check');
  expect([exitCode, all]).toEqual([2, expect.stringContaining('It is a cluster')]);
  expect(all).not.toContain('warning');
});

test('every missing secret of one value is named', async () => {
  const env = { ID: '${{ secrets.s3.id }}', KEY: '${{ secrets.s3.key }}' };
  const settings = {
    name: 'a',
    servers: [{ hostname: 'a', clusters: ['site'] }],
    clusters: { site: { vars: { env } } },
  };
  const errors = await mistakes({ 'settings.yaml': settings, ...SITE });
  expect(errors.map(({ message }) => message)).toEqual(['There is no secret s3.id', 'There is no secret s3.key']);
});

test('every missing secret of a provider is named', async () => {
  const login = { username: '${{ secrets.cloud.user }}', password: '${{ secrets.cloud.password }}' };
  const settings = {
    name: 'a',
    providers: { upcloud: { ...login, endpoint: 'http://127.0.0.1:1' } },
    servers: [{ hostname: 'a', provider: 'upcloud', zone: 'de-fra1', plan: '1xCPU-1GB', image: 'debian-13' }],
  };
  const errors = await mistakes({ 'settings.yaml': settings }, 'plan');
  expect(errors.map(({ message }) => message)).toEqual([
    'There is no secret cloud.user',
    'There is no secret cloud.password',
  ]);
});
