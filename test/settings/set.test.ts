import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { withValue } from '../../src/config/yaml/edit.js';
import { Source } from '../../src/config/yaml/source.js';
import { testInfra } from '../support/infra.js';

const SETTINGS = `name: shop # ours\r
defaults_servers: { provider: local }\r
x-shared: &shared { tier: app, size: s }\r
servers:\r
  - hostname: a\r
    labels: *shared\r
    taskservs: [app]\r
  - hostname: b\r
    taskservs:\r
      - name: app\r
        vars:\r
          version:   1.30   # pinned\r
          port: 80\r
          note: |\r
            two\r
            lines\r
          token: \${{ env.HOME }}\r
`;

const VARS = {
  version: { type: 'string', default: '1' },
  port: { type: 'integer', default: 1 },
  note: { default: '' },
  token: { default: '' },
};

const shop = (files = {}) =>
  testInfra({
    'settings.yaml': SETTINGS,
    'library/taskservs/app/package.yaml': { vars: VARS },
    'library/taskservs/app/default/install.sh': 'printf %s "$VAR_VERSION" >~/version',
    ...files,
  });

const B = 'servers.b.taskservs.app.vars';

test.each([
  [`${B}.version`, '1.31', '1.30 ', '"1.31" '],
  [`${B}.version`, 'v2.0-rc.1', '1.30 ', 'v2.0-rc.1 '],
  [`${B}.port`, '8080', 'port: 80', 'port: 8080'],
  [`${B}.note`, 'a: #b', '|\r\n            two\r\n            lines', '"a: #b"'],
  ['servers[1].protect', 'true', 'HOME }}\r\n', 'HOME }}\r\n    protect: true\r\n'],
  ['servers.a.taskservs.app.vars.port', '81', '[app]', '[{ name: app, vars: { port: 81 } }]'],
])('set %s %s changes nothing else', async (path, value, from, to) => {
  const infra = shop();
  expect(await infra.ok(['set', path, value, '--check'])).toMatchObject({ changed: true });
  expect(infra.read('settings.yaml')).toBe(SETTINGS);
  expect(await infra.ok(['set', path, value])).toMatchObject({ changed: true });
  expect(infra.read('settings.yaml')).toBe(SETTINGS.replace(from, to));
  expect(await infra.ok(['set', path, value])).toMatchObject({ changed: false });
});

test.each([
  [`${B}.port`, 'eighty', /must be a whole number/],
  [`${B}.verison`, '2', /Did you mean "version"/],
  [`${B}.token`, 'x', /comes from a reference/],
  [B, 'x', /a map or a list/],
  ['servers.c.protect', 'true', /no server "c"/],
  ['servers.b.taskservs.ap.vars.port', '1', /no item "ap".*Did you mean "app"/s],
  ['servers.a.labels.tier', 'db', /anchor/],
  ['name.first', 'x', /name is no map/],
  ['a b', 'x', /is not a path/],
])('set %s %s is refused', async (path, value, message) => {
  const infra = shop();
  expect(await infra.run(['set', path, value])).toMatchObject({ exitCode: 2, all: expect.stringMatching(message) });
  expect(infra.read('settings.yaml')).toBe(SETTINGS);
});

test('set repairs one mistake of two, and overrides an inherited server', async () => {
  const infra = shop({ 'settings.yaml': SETTINGS.replace('port: 80', 'port: x').replace('[app]', '[gone]') });
  await infra.ok(`set ${B}.port 80`);
  infra.write({ 'settings.yaml': SETTINGS.replace('hostname: a', 'hostname: a\r\n    provider: locl') });
  await infra.ok('set servers.a.provider local');
  infra.write({ 'base.yaml': SETTINGS, 'settings.yaml': 'name: own\nextends: [base.yaml]\n' });
  await infra.ok('set servers.b.maintenance true');
  expect([infra.read('base.yaml'), parse(infra.read('settings.yaml')).servers]).toEqual([
    SETTINGS,
    { b: { maintenance: true } },
  ]);
});

test('a workflow sets a version, and then installs it', async () => {
  const operations = { pin: { run: `set ${B}.version \${{ inputs.to }}` }, ship: { run: 'apply', needs: ['pin'] } };
  const infra = shop({ 'workflows/release.yaml': { inputs: { to: { type: 'string' } }, operations } });
  await infra.ok(['workflow', 'run', 'release', '--input', 'to=2 "$(b)"']);
  expect(infra.readOn('b', 'version')).toBe('2 "$(b)"');
});

test('any text is written so that it reads back the same', () => {
  const layouts = ['a:\n  b: old # c\nz: 1\n', 'a: { b: old }\nz: 1', 'a:\nz: 1\n', '{"a": {}, "z": 1}'];
  const readsBack = fc.property(
    fc.constantFrom(...layouts),
    fc.string({ unit: 'binary' }).filter((value) => !value.includes('\0')),
    (text, value) => {
      expect(parse(withValue(new Source('settings.yaml', text), ['a', 'b'], value))).toEqual({ a: { b: value }, z: 1 });
    },
  );
  fc.assert(readsBack, {
    seed: 1,
    numRuns: 300,
    examples: ['', 'null', '~', '1e3', '0x1f', '.inf', '- a', 'a:'].map((value) => [layouts[0], value]),
  });
});
