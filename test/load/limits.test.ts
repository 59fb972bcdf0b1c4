import { expect, test } from 'vitest';
import { testInfra } from '../support/infra.js';

const lines = (count, line) => Array.from({ length: count }, (_, index) => `${line(index)}\n`).join('');
const settings = (text) => ({ 'settings.yaml': `name: a\n${text}` });
const site = (files, { servers = 1, vars = '{}' } = {}) => ({
  ...settings(`servers:\n${lines(servers, (n) => `- { hostname: a${n}, clusters: [{ name: site, vars: ${vars} }] }`)}`),
  'library/clusters/site/default/install.sh': 'true',
  ...files,
});
const template = (text, options = undefined) => site({ 'library/clusters/site/default/a.j2': text }, options);
const secrets = (text) => site({ 'secrets.sops.yaml': text }, { vars: '{ a: "${{ secrets.a }}" }' });
const schema = (text, value) =>
  site({ 'library/clusters/site/package.yaml': `vars: { a: ${text} }` }, { servers: 50, vars: `{ a: ${value} }` });

// A minute of processor time, 512 MB of heap and 2 GB of data. Running into one ends the command with a signal.
const CAPPED = {
  prefix: ['sh', '-c', 'ulimit -c 0; ulimit -t 60; ulimit -d 2000000; exec "$@"', 'sh'],
  env: { NODE_OPTIONS: '--max-old-space-size=512', LONG: 'a'.repeat(100_000) },
};

test.each([
  ['a huge file', () => settings(`#${'a'.repeat(9e6)}`), 'over the limit of 8 MB'],
  ['a dense file', () => settings(`x-a: [${'a,'.repeat(3e6)}]`), 'over 1000000 tokens'],
  ['a flood of escapes', () => settings(`x-a: "${'\\q'.repeat(3e6)}"`), 'over 1000000 tokens'],
  ['deep nesting', () => settings(`x-a: ${'['.repeat(1e5)}`), 'more than 64 levels'],
  ['aliases of a long text', () => settings(`x-a: &a ${'a'.repeat(1e6)}\nx-b: [${'*a,'.repeat(1e4)}]`), '64 MB'],
  [
    'aliases of many references',
    () => settings(`x-a: &a "${'${{a}}'.repeat(3e4)}"\nx-b: [${'*a,'.repeat(1e4)}]`),
    'over 1000000 values',
  ],
  ['references to a long text', () => settings(`x-a: "${'${{ env.LONG }}'.repeat(1000)}"`), 'grows to over 64 MB'],
  ['a text of many references', () => settings(`x-a: "${'${{a}}'.repeat(40_001)}"`), 'over 40000 references'],
  ['too many servers', () => settings(`servers:\n${lines(20_001, (n) => `- hostname: a${n}`)}`), '20000 servers'],
  ['too many mistakes', () => settings(lines(5000, (n) => `a${n}: 1`)), 'over 1000 mistakes'],
  ['a number without end', () => settings(`defaults_servers: { ssh: { port: ${'1'.repeat(1e6)}x } }`), 'whole number'],
  [
    'bases that double at each step',
    () => ({
      ...settings('extends: [0.yaml]'),
      ...Object.fromEntries([...Array(40).keys()].map((n) => [`${n}.yaml`, `extends: [${n + 1}.yaml, ${n + 1}.yaml]`])),
      '40.yaml': '',
    }),
    'over 200 files',
  ],
  ['huge secrets', () => secrets(`a: ${'a'.repeat(9e6)}`), 'over the limit of 8 MB'],
  ['deep secrets', () => secrets(`a: ${'['.repeat(1e5)}`), 'more than 64 levels'],
  ['a schema that holds itself', () => schema('{ $ref: "#" }', 'a'), 'without end'],
  ['a pattern that never ends', () => schema('{ pattern: "^(a+)+$" }', `${'a'.repeat(60)}b`), 'over 10 seconds'],
  ['a huge template', () => template('a'.repeat(9e6)), 'over the limit of 8 MB'],
  ['a huge result', () => template('{{ "a" * 40000000 }}'), 'result is over 32 MB'],
  [
    'large results on many servers',
    () => template('{{ server.hostname }}{{ "a" * 30000000 }}', { servers: 500 }),
    'over 1 GB in all',
  ],
  [
    'a long loop on many servers',
    () => template('{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}', { servers: 500 }),
    'over 20000000 steps',
  ],
  ['a template that hoards memory', () => template('{{ ("a" * 1200000000) | length }}'), 'memory is over 1 GB'],
])('refuses %s', async (_, files, cause) => {
  const { exitCode, errors } = await testInfra(files()).json('validate', CAPPED);
  expect([exitCode, errors.at(-1).message]).toEqual([2, expect.stringContaining(cause)]);
});

test('a template that is stopped by the clock leaves the next ones working', async () => {
  const infra = testInfra({
    ...template('{{ ("a" * 60) is match("(a+)+b") }}', { servers: 50 }),
    'library/clusters/site/default/b.j2': '{{ server.hostname }} {{ vars.missing }}',
  });
  expect((await infra.json('validate', CAPPED)).errors.map(({ message }) => message)).toEqual([
    expect.stringContaining('over 10 seconds'),
    'vars.missing is undefined',
  ]);
});
