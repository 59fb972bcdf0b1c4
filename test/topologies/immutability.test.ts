import { expect, test } from 'vitest';
import { SAFE_VALUE } from '../../src/providers/cloud/labels.js';
import { CLASS, errorsOf, FARM, load, SETTINGS, swap } from './support.js';

const containing = (text) => expect.stringContaining(text);
const NEXT = swap(CLASS, 'version: 1.0.0', 'version: 1.1.0');

const machinesOf = ({ servers, topologies }) =>
  [...servers.values()].map((server) => ({ hostname: server.hostname, marks: topologies.marksOf(server) }));

/** What is refused when the files change under servers that were made from `original`. */
async function objections(files, original = {}) {
  const [before, { infra, errors }] = [await load(original), await load(files)];
  expect([...before.errors, ...errors]).toEqual([]);
  const live = infra.topologies.live();
  live.recognise(infra.accounts.get('local'), machinesOf(before.infra));
  return errorsOf(() => live.guard([...infra.servers.values()]));
}

test('labels that servers carry today keep their meaning', async () => {
  expect(machinesOf((await load()).infra)[1].marks).toEqual({
    origin: '1.1tbKOl5PxFyi32T6kI.farm_1.0.0',
    immutable: '1.b3HIlIl',
  });
});

test('the labels fit every provider, however long the name and however many the variables', async () => {
  const name = 'c'.repeat(63);
  const variables = Object.fromEntries([...'abcdefghijkl'].map((key) => [key, { default: 1, immutable: true }]));
  const files = (given) => ({
    [`library/classes/${name}.yaml`]: { version: '1.0.0-release.candidate.1+build', variables, pools: { p: {} } },
    'settings.yaml': { name: 'x', topologies: { t: { class: name, variables: given, pools: { p: {} } } } },
  });
  for (const label of Object.values(machinesOf((await load(files({}))).infra)[0].marks)) {
    expect(label).toMatch(SAFE_VALUE);
    expect(label.length).toBeLessThanOrEqual(60);
  }
  expect(await objections(files({ l: 2 }), files({}))).toMatchObject([{ message: containing('h, i, j, k or l is') }]);
});

test.each([
  [
    'comments, descriptions and the order of keys',
    {
      [FARM]: `# A note\n${swap(swap(CLASS, 'any number', 'a number'), 'type: boolean, default: false', 'default: false, type: boolean, description: Watch')}`,
    },
  ],
  ['other variables', { 'settings.yaml': swap(SETTINGS, 'monitoring: true', 'region: lpg') }],
  ['an edit with a new version', { [FARM]: swap(NEXT, '"true"', '"yes"') }],
  [
    'a new immutable variable',
    { [FARM]: swap(NEXT, 'variables:', 'variables:\n  disk: { default: 1, immutable: true }') },
  ],
  [
    'another cluster',
    {
      [FARM]: `${swap(NEXT, 'site: { package: site }', 'site: {}\n  more: { package: site }')}      - { op: add, path: /clusters/0, value: more }\n`,
    },
  ],
  [
    'another class of the same shape',
    { 'library/classes/ranch.yaml': CLASS, 'settings.yaml': swap(SETTINGS, 'class: farm', 'class: ranch') },
  ],
  [
    'anything, for a topology that is to go',
    { [FARM]: swap(CLASS, '"true"', '"yes"'), 'settings.yaml': `${SETTINGS}    state: absent\n` },
  ],
])('allows %s', async (_, files) => expect(await objections(files)).toEqual([]));

test('refuses an edit to a version in use', async () => {
  expect(await objections({ [FARM]: swap(CLASS, '"true"', '"yes"') })).toEqual([
    {
      code: 'class_changed',
      message: containing(
        'farm 1.0.0 has changed since servers were made from it (blue-control-plane-1, blue-md-0-1 and',
      ),
      hint: containing('give the class a new version'),
      at: ['farm.yaml: version: 1.0.0', 'settings.yaml: class: farm'],
    },
  ]);
});

test.each([
  [
    'for the topology',
    { 'settings.yaml': swap(SETTINGS, 'monitoring: true', 'region: rma') },
    'region: rma',
    '(blue-control-plane-1, ',
  ],
  [
    'for one pool',
    { 'settings.yaml': swap(SETTINGS, 'title: Blue worker', 'region: rma') },
    'region: rma',
    '(blue-md-0-1 and blue-md-0-2)',
  ],
  ['by a new default', { [FARM]: swap(NEXT, 'default: lpg', 'default: rma') }, 'class: farm', 'region is immutable'],
])('refuses a change of an immutable variable %s', async (_, files, line, message) => {
  expect(await objections(files)).toMatchObject([
    { code: 'immutable_variable', message: containing(message), at: [containing(line), containing('immutable: true')] },
  ]);
});

test.each([
  ['role', swap(NEXT, 'role: worker', 'role: control-plane')],
  ['cluster', NEXT.replaceAll('name: site', 'name: page').replace('site: {', 'page: {')],
])('refuses a move that changes the %s', async (_, text) => {
  const message = containing('moving from farm 1.0.0 to farm 1.1.0');
  expect(await objections({ [FARM]: text })).toMatchObject([{ code: 'incompatible_class', message }]);
});

test("refuses to make a pool's servers into those of another role", async () => {
  const files = {
    'settings.yaml': swap(swap(SETTINGS, 'class: worker', 'class: control-plane'), 'replicas: 2', 'replicas: 3'),
  };
  expect(await objections(files)).toMatchObject([
    { code: 'incompatible_class', message: containing('the pool control-plane') },
  ]);
});

test('a server is surplus only if a topology made it', async () => {
  const { infra } = await load();
  const [, { marks }] = machinesOf(infra);
  const live = infra.topologies.live();
  live.recognise(infra.accounts.get('local'), [
    ...['blue-md-0-2', 'blue-md-0-9', 'blue-md-0-10', 'blue-md-0-03', 'blue-gone-3'].map((hostname) => ({
      hostname,
      marks,
    })),
    { hostname: 'blue-md-0-4', marks: {} },
  ]);
  expect(live.surplus.map(({ hostname }) => hostname)).toEqual(['blue-md-0-10', 'blue-md-0-9']);
});

test('a loaded infra cannot be changed, and servers that only a provider knows stay out of it', async () => {
  const { infra } = await load();
  const [server] = infra.servers.values();
  expect(() => (infra.name = 'other')).toThrow(TypeError);
  expect(() => (server.absent = true)).toThrow(TypeError);
  expect(() => server.installs.pop()).toThrow(TypeError);

  const hostnames = [...infra.servers.keys()];
  const live = infra.topologies.live();
  const last = machinesOf(infra).at(-1);
  live.recognise(infra.accounts.get('local'), [{ ...last, hostname: last.hostname.replace(/\d+$/, '99') }]);
  expect([live.surplus.length, [...infra.servers.keys()]]).toEqual([1, hostnames]);
});
