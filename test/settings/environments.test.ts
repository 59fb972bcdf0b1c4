import { expect, test } from 'vitest';
import { linesOf, testInfra } from '../support/infra.js';

const SAY = { 'library/taskservs/say/default/install.sh': 'echo "$VAR_WORD" >~/said' };

/** Production, beside a staging whose servers are written as given. */
function production(servers, own, files = {}) {
  const staging = { name: 'staging', defaults_servers: { provider: 'local' }, servers };
  const settings = `name: production\nextends: [../staging/settings.yaml]\n${own}`;
  return testInfra({ '../staging/settings.yaml': staging, 'settings.yaml': settings, ...SAY, ...files });
}

const hostnamesOf = async (infra) => (await infra.ok('server list')).items.map(({ hostname }) => hostname);

const STAGING = {
  'a map': {
    db: { taskservs: [{ name: 'say', vars: { word: 'hello' } }], labels: { size: 's', tier: 'data' } },
    scratch: {},
  },
  'a list': [
    { hostname: 'db', taskservs: [{ name: 'say', vars: { word: 'hello' } }], labels: { size: 's', tier: 'data' } },
    { hostname: 'scratch' },
  ],
};

test.each(Object.keys(STAGING))('a map of servers changes, adds and drops servers of %s', async (form) => {
  const infra = production(STAGING[form], 'servers:\n  db: { labels: { size: l } }\n  web:\n  scratch: null\n');
  expect(await hostnamesOf(infra)).toEqual(['db', 'web']);
  const { changed } = await infra.apply('--label size=l --label tier=data');
  expect(changed).toEqual(['server/db', 'taskserv/say/db']);
  expect(infra.readOn('db', 'said')).toBe('hello\n');
});

test('a list takes the place of an inherited map, and a file in between can drop a server', async () => {
  expect(await hostnamesOf(production(STAGING['a map'], 'servers: [{ hostname: only }]'))).toEqual(['only']);
  const layered = production(STAGING['a list'], '', {
    'small.yaml': 'servers: { scratch: ~ }',
    'settings.yaml': 'name: p\nextends: [../staging/settings.yaml, small.yaml]',
  });
  expect(await hostnamesOf(layered)).toEqual(['db']);
});

test.each([
  [
    'scrach: null',
    { message: 'there is no server "scrach" to drop', hint: 'Did you mean "scratch"?', line: 4, column: 3 },
  ],
  ['db: { lables: {} }', { code: 'unknown_key', hint: expect.stringContaining('"labels"'), line: 4, column: 9 }],
  ['DB: {}', { code: 'duplicate', line: 4, column: 3 }],
  ['a b: {}', { message: '"a b" cannot be a key of servers', line: 4 }],
  ['web: { provider: hetzner }', { message: expect.stringContaining('needs `zone`'), line: 4, column: 3 }],
])('%s is a mistake', async (line, error) => {
  const { exitCode, errors } = await production(STAGING['a list'], `servers:\n  ${line}\n`).json('validate');
  expect(exitCode).toBe(2);
  expect(errors).toContainEqual(expect.objectContaining(error));
});

test('workflows are found in the infra, then through extends, then in the libraries', async () => {
  const saying = (word) => ({ operations: { say: { local: `echo ${word} >>said` } } });
  const infra = production({}, 'library_paths: [../common]', {
    'workflows/a.yaml': saying('own'),
    '../staging/workflows/a.yaml': saying('hidden'),
    '../staging/workflows/b.yaml': saying('staging'),
    '../staging/workflows/reset.yaml': { operations: { wipe: { script: 'true', servers: ['only-in-staging'] } } },
    '../common/workflows/b.yaml': saying('hidden'),
    '../common/workflows/c.yaml': saying('common'),
  });
  await infra.ok('validate');
  expect((await infra.ok('workflow list')).items.map(({ name }) => name)).toEqual(['a', 'b', 'c', 'reset']);
  for (const name of ['a', 'b', 'c']) await infra.ok(`workflow run ${name}`);
  expect(linesOf(`${infra.folder}/said`)).toEqual(['own', 'staging', 'common']);
});

test("an inherited bundle finds its files, and the infra's own take their place", async () => {
  const object = (name) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
  const infra = production({}, '', {
    '../staging/bundles/site.yaml': { resources: { one: { file: 'one.yaml' }, two: { file: 'two.yaml' } } },
    '../staging/one.yaml': object('shared'),
    '../staging/two.yaml': object('hidden'),
    'two.yaml': object('own'),
  });
  const { stdout, all } = await infra.run('bundle render site');
  expect(stdout.match(/name: (shared|hidden|own)/g), all).toEqual(['name: shared', 'name: own']);
});

test.each(['{{ secrets.db.password }}', '"{{ secrets.db.password }}"', '${secrets.db.password}'])(
  '%s is told how a reference is written',
  async (text) => {
    const infra = production(
      {},
      `servers:\n  a:\n    taskservs:\n      - name: say\n        vars:\n          word: ${text}\n`,
    );
    expect((await infra.run('validate')).all).toMatch(
      /settings.yaml:8.*Did you mean \$\{\{ secrets.db.password \}\}\?/s,
    );
  },
);
