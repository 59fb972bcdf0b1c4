import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { CLASS, FARM, load, SETTINGS, swap } from './support.js';

const containing = (text) => expect.stringContaining(text);
const settings = (from, to) => ({ 'settings.yaml': swap(SETTINGS, from, to) });
const farm = (from, to) => ({ [FARM]: swap(CLASS, from, to) });
const withTopology = (blue, more = {}) => ({
  'settings.yaml': { name: 'x', topologies: { blue: { class: 'farm', variables: { title: 'T' }, ...blue } }, ...more },
});

describe('expansion', () => {
  test('makes ordinary servers and clusters, with patches and the variables of each pool', async () => {
    const { infra, servers, errors } = await load();
    expect(errors).toEqual([]);
    expect(Object.keys(servers)).toEqual(['blue-control-plane-1', 'blue-md-0-1', 'blue-md-0-2']);
    expect(servers['blue-control-plane-1'].labels).toEqual({ region: 'lpg' });
    expect(servers['blue-md-0-2']).toEqual({
      hostname: 'blue-md-0-2',
      provider: 'local',
      labels: { region: 'lpg', monitored: 'true' },
      clusters: [{ name: 'blue-site', role: 'worker', vars: { title: 'Blue worker' } }],
    });
    expect(infra.clusters.get('blue-site')).toMatchObject({ package: { name: 'site' }, members: { length: 3 } });
    expect(infra.warnings).toEqual([]);
  });

  test('a pool that cannot be empty is there without being listed, and no other', async () => {
    expect(Object.keys((await load(withTopology({}))).servers)).toEqual(['blue-control-plane-1']);
  });

  test("the topology's and the pool's own keys win, and their packages join the class's", async () => {
    const server = { labels: { region: 'own' }, clusters: [{ name: 'site', vars: { title: 'Own' } }] };
    const pools = { worker: { server: { labels: { more: 1 }, clusters: ['other'] } } };
    const clusters = { 'blue-site': { max_unavailable: 2 }, other: { package: 'site', vars: { title: 'O' } } };
    const { infra, servers, errors } = await load(withTopology({ server, pools }, { clusters }));
    expect(errors).toEqual([]);
    expect(servers['blue-worker-1']).toMatchObject({
      labels: { region: 'own', more: '1' },
      clusters: [{ name: 'blue-site', role: 'worker', vars: { title: 'Own' } }, { name: 'other' }],
    });
    expect(infra.settings.clusters['blue-site']).toEqual({ package: 'site', max_unavailable: 2 });
  });

  test('patches apply in order where their conditions hold, and defaults come after them', async () => {
    const more = `
  - { when: "\${{ vars.region }}", in: [rma], patch: [{ op: add, path: /labels/never, value: x }] }
  - { providers: [hetzner], patch: [{ op: add, path: /labels/never, value: x }] }
  - when: "\${{ vars.region }}"
    in: [lpg]
    pools: [worker]
    patch:
      - { op: move, from: /labels/monitored, path: "/labels/n\${{ pool.index }}" }
      - { op: replace, path: /labels/region, value: rma }
  - { clusters: [site], patch: [{ op: add, path: /retries, value: 4 }] }
defaults: { zone: "\${{ server.labels.region }}1", plan: small, labels: { region: ignored, of: "\${{ topology.name }}" } }
`;
    const { infra, servers, errors } = await load({
      [FARM]: CLASS + more,
      ...settings('provider: local', 'provider: local\n  plan: inherited'),
    });
    expect(errors).toEqual([]);
    expect(servers['blue-control-plane-1']).toMatchObject({ zone: 'lpg1', plan: 'inherited' });
    expect(servers['blue-md-0-2'].zone).toBe('rma1');
    expect(servers['blue-md-0-2'].labels).toEqual({ region: 'rma', n2: 'true', of: 'blue' });
    expect(infra.settings.clusters['blue-site'].retries).toBe(4);
  });

  test("a reference in a variable stays one, and text is never expanded twice, nor a class's cluster renamed twice", async () => {
    const { servers, errors } = await load({
      ...farm(
        'role: control-plane, vars: { title: "',
        'role: control-plane, vars: { title: "${{ clusters.site.outputs.a }} ',
      ),
      'settings.yaml': swap(swap(SETTINGS, 'Blue\n', '${{ secrets.title }}\n'), 'Blue worker', '"$${{ vars.region }}"'),
    });
    expect(errors).toEqual([]);
    expect(servers['blue-control-plane-1'].clusters[0].vars.title.paths).toEqual([
      ['clusters', 'blue-site', 'outputs', 'a'],
      ['secrets', 'title'],
    ]);
    expect(servers['blue-md-0-1'].clusters[0].vars.title).toBe('${{ vars.region }}');
  });

  test('a variable from the environment takes its type from the class', async () => {
    onTestFinished(() => void vi.unstubAllEnvs());
    const files = settings('monitoring: true', 'monitoring: ${{ env.WATCH }}');
    expect((await load(files)).infra.unset.map(({ path }) => path)).toEqual([['env', 'WATCH']]);
    vi.stubEnv('WATCH', 'false');
    expect((await load(files)).servers['blue-md-0-1'].labels).toEqual({ region: 'lpg' });
  });

  test('an absent topology has no servers, whatever its pools need', async () => {
    const { infra, servers, errors } = await load(withTopology({ state: 'absent' }));
    expect([servers, errors, infra.warnings]).toEqual([{}, [], []]);
  });
});

describe('a mistake points to both files', () => {
  test.each([
    [
      'invalid_value',
      settings('monitoring: true', 'region: mars'),
      'must be lpg or rma, not "mars"',
      'region: mars',
      'region: { type',
    ],
    [
      'unknown_variable',
      settings('monitoring: true', 'monitorin: true'),
      'no variable "monitorin"',
      'monitorin: true',
      'variables:',
    ],
    ['missing_variable', settings('      title: Blue\n', ''), 'needs the variable "title"', 'blue:', 'title: { type'],
    [
      'invalid_value',
      settings('{ replicas: 1 }', '{ replicas: 2 }'),
      'must be 1, 3 or 5, not 2',
      '{ replicas: 2 }',
      'enum: [1, 3, 5]',
    ],
    ['over_limit', { ...settings('replicas: 2 ', 'replicas: 999999999 ') }, 'at most 20000', '999999999'],
    ['unknown_pool', settings('class: worker', 'class: wroker'), 'no pool "wroker"', 'class: wroker', 'pools:'],
    ['version_mismatch', settings('^1.0.0', '^2.0.0'), 'has 1.0.0', '^2.0.0', 'version: 1.0.0'],
    ['unknown_class', settings('class: farm', 'class: fram'), 'no class "fram"', 'class: fram'],
    [
      'invalid_reference',
      settings('monitoring: true', 'monitoring: ${{ secrets.m }}'),
      'known too late',
      'secrets.m',
      'when:',
    ],
    [
      'invalid_value',
      { ...farm('labels: { region: "${{ vars.region }}" }', 'root_size_gb: ${{ vars.title }}') },
      'server.root_size_gb must be a whole number',
      'title: Blue',
      'root_size_gb:',
    ],
  ])('%s in the settings (%#)', async (code, files, message, ...lines) => {
    const names = ['settings.yaml', 'farm.yaml'];
    const { errors } = await load(files);
    expect(errors).toMatchObject([{ code, message: containing(message), at: lines.map((line) => containing(line)) }]);
    expect(errors[0].at.map((line) => line.split(':')[0])).toEqual(names.slice(0, lines.length));
  });

  test.each([
    ['unknown_key', farm('labels: { region', 'lables: { region'), 'lables:', 'control-plane: { replicas: 1 }'],
    ['unknown_role', farm('role: worker', 'role: wroker'), 'role: wroker', 'md-0:'],
    ['unknown_package', farm('package: site', 'package: sight'), 'package: sight', 'blue:'],
    ['invalid_patch', farm('/labels/monitored', '/lables/monitored'), '/lables/monitored', 'md-0:'],
    ['invalid_value', farm('/labels/monitored', '/hostname'), '/hostname', 'md-0:'],
    ['invalid_server', farm('/labels/monitored', '/network_public_ip'), '/network_public_ip', 'md-0:'],
  ])('%s in the class (%#)', async (code, files, inClass, inSettings) => {
    expect((await load(files)).errors).toMatchObject([
      { code, at: [containing(inClass), `settings.yaml: ${inSettings}`] },
    ]);
  });
});

test.each([
  ['there is no vars.monitorin here', farm('vars.monitoring', 'vars.monitorin')],
  ['`when` must be one reference', farm('when: ${{ vars.monitoring }}', 'when: ${{ vars.region }} == lpg')],
  ['the class has no pool "md-0"', farm('pools: [worker]', 'pools: [md-0]')],
  ['add needs a `value`', farm(', value: "true"', '')],
  ['"labels/monitored" is not a path', farm('/labels/monitored', 'labels/monitored')],
  ['"1.0" is not a semantic version', farm('version: 1.0.0', 'version: 1.0')],
  ['version cannot hold a reference', farm('version: 1.0.0', 'version: ${{ env.V }}')],
  ['both secret and immutable', farm('immutable: true', 'immutable: true, secret: true')],
  ['the schema of variables.title is invalid', farm('title: { type: string }', 'title: { typ: string }')],
  ['the file must be a map', { [FARM]: '[]' }],
  ['needs the key "pools"', { [FARM]: 'version: 1.0.0' }],
  ['the topology blue needs a "class"', withTopology({ class: undefined })],
  ['variables must be a map', withTopology({ variables: '${{ secrets.all }}' })],
  ['creates no servers', withTopology({ server: { provider: 'static' } })],
  ['two servers have the hostname', withTopology({}, { servers: [{ hostname: 'blue-control-plane-1' }] })],
  ['unknown key "lables"', withTopology({ pools: { worker: { replicas: 0, server: { lables: {} } } } })],
  ['"a.b" cannot be a key', withTopology({ pools: { 'a.b': { class: 'worker' } } })],
  [
    'a pool cannot set it',
    {
      [FARM]: swap(
        swap(CLASS, '{ package: site }', '{ retries: "${{ vars.tries }}" }'),
        'variables:',
        'variables:\n  tries: { default: 1 }',
      ),
      ...settings('title: Blue worker', 'tries: 2'),
    },
  ],
  [
    'two pools would name their servers a-b-c-N',
    {
      'settings.yaml': {
        name: 'x',
        topologies: {
          a: { class: 'farm', variables: { title: 'A' }, pools: { 'b-c': { class: 'worker', replicas: 0 } } },
          'a-b': { class: 'farm', variables: { title: 'B' }, pools: { c: { class: 'worker' } } },
        },
      },
    },
  ],
])('refuses: %s', async (message, files) => {
  expect((await load(files)).errors).toMatchObject([{ message: containing(message) }]);
});
