import { execa } from 'execa';
import fc from 'fast-check';
import { symlinkSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { toYaml } from '../../src/bundles/kubernetes/write-yaml.js';
import { defineBundle, renderBundle } from '../../src/api/index.js';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { awkwardText, mistakes, rendered } from './support.js';

test('any value reads back the same in YAML 1.1 and 1.2', () => {
  const { value } = fc.letrec((again) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      awkwardText,
      fc.oneof(fc.integer(), fc.boolean(), fc.constant(null)),
      fc.array(again('value'), { maxLength: 3 }),
      fc.dictionary(awkwardText, again('value'), { maxKeys: 3, noNullPrototype: true }),
    ),
  }));
  const readsBack = (spec) => {
    for (const version of ['1.1', '1.2']) expect(parse(toYaml({ spec }), { version })).toEqual({ spec });
  };
  fc.assert(fc.property(value, readsBack), { seed: 9, numRuns: 500 });
});

test('the digest of a configuration stays as released, so that an upgrade restarts no pod', async () => {
  const data = { word: 'yes', mode: '0755', lines: 'a\n  b\n', spaced: ' a: b ', wide: '東京\u2028', empty: '' };
  const web = { kind: 'Deployment', containers: { a: { image: 'a', mounts: { '/a': 'map' } } } };
  const { objects } = await renderBundle({ resources: { map: { kind: 'ConfigMap', data }, web } });
  expect(objects[1].object.spec.template.metadata.annotations).toEqual({
    'provisioning/configuration': 'aa911847ed8658c7fe65605a12a79679',
  });
});

test('the order in which keys were written does not show', async () => {
  const one = await rendered('resources: { a: { kind: ConfigMap, data: { x: 1, y: 2 }, labels: { b: 1, a: 2 } } }');
  const two = await rendered('resources: { a: { labels: { a: 2, b: 1 }, data: { y: 2, x: 1 }, kind: ConfigMap } }');
  expect(one.yaml).toBe(two.yaml);
});

const WITH_OPEN_VALUES = `
inputs: { pin: { type: string, secret: true, default: hidden-pin } }
resources:
  key: { kind: Secret, data: { password: "\${{ secrets.db.password }}", pin: "\${{ inputs.pin }}", plain: seen } }
  service: { kind: Service, ports: { http: 80 } }
  map:
    kind: ConfigMap
    data:
      url: "http://\${{ resources.service.spec.clusterIP }}:\${{ resources.service.spec.ports[0].port }}"
      password: \${{ resources.key.data.password }}
      plain: \${{ resources.key.data.plain }}`;

test('secrets and live values stay references, and the result says why', async () => {
  const { objects, open, yaml } = await rendered(WITH_OPEN_VALUES);
  expect(objects.map.data).toMatchObject({ url: 'http://${{ resources.service.spec.clusterIP }}:80', plain: 'seen' });
  expect(objects.key.data.password).toBe('${{ secrets.db.password }}');
  expect(yaml).not.toMatch(new RegExp(`hidden-pin|${btoa('hidden-pin')}`));
  expect(open.map(({ resource, reference, needs }) => [resource, reference, needs])).toEqual([
    ['key', 'secrets.db.password', 'secrets'],
    ['key', 'inputs.pin', 'secrets'],
    ['map', 'resources.service.spec.clusterIP', 'cluster'],
    ['map', 'resources.key.data.password', 'secrets'],
  ]);
});

test('on request, secrets are rendered', async () => {
  const { objects, open } = await rendered(WITH_OPEN_VALUES, { secrets: { db: { password: 'pässword' } } });
  expect(Buffer.from(objects.key.data.password, 'base64').toString()).toBe('pässword');
  expect(atob(objects.key.data.pin)).toBe('hidden-pin');
  expect(objects.map.data.password).toBe('pässword');
  expect(open.map(({ needs }) => needs)).toEqual(['cluster']);
});

test('an object is never rendered with a part silently left out', async () => {
  const text = 'resources: { key: { kind: Secret, data: "${{ secrets.db }}" } }';
  expect((await mistakes(text)).map(({ code }) => code)).toEqual(['unknown_value']);
  expect((await rendered(text, { secrets: { db: { pin: 12 } } })).objects.key.data).toEqual({ pin: btoa('12') });
});

test('only the workloads that use a changed ConfigMap get another pod template', async () => {
  const templates = async (text) => {
    const { objects } = await rendered(`
resources:
  map: { kind: ConfigMap, data: { a: ${text} } }
  user: { kind: Deployment, containers: { a: { image: a, mounts: { /a: map } } } }
  other: { kind: Deployment, containers: { a: { image: a } } }`);
    return [objects.user.spec.template, objects.other.spec.template];
  };
  const [before, after] = [await templates('one'), await templates('two')];
  expect(after[0]).not.toEqual(before[0]);
  expect(after[1]).toEqual(before[1]);
});

test('a program can define, nest and render bundles', async () => {
  const inner = defineBundle({
    inputs: { text: { type: 'string' } },
    resources: { map: { kind: 'ConfigMap', data: { text: '${{ inputs.text }}' } } },
  });
  const outer = defineBundle({ namespace: 'shop', resources: { in: { bundle: 'inner', with: { text: 'yes' } } } });
  expect((await renderBundle(outer, { bundles: { inner } })).yaml).toBe(
    '---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: in-map\n  namespace: shop\ndata:\n  text: "yes"\n',
  );
});

test('the compiler refuses unknown keys, unknown names and names of the wrong kind', async () => {
  const program = (resource) =>
    `defineBundle({ resources: {
    map: { kind: 'ConfigMap', data: { port: 80 } }, account: { kind: 'ServiceAccount' }, inner: { bundle: 'inner' },
    view: { kind: 'ClusterRole', external: true }, raw: { object: { kind: 'Secret', anything: [{ a: 1 }] } },
    web: { kind: 'Deployment', containers: { web: { image: 'web', ports: { http: 80 } } } }, subject: ${resource} } });`.replaceAll(
      '\n',
      '',
    );
  const pod = (keys, own = '') => `{ kind: 'Pod', ${own} containers: { a: { image: 'a', ${keys} } } }`;
  const good = [
    pod(
      "envFrom: ['map', 'raw', { from: 'inner.token', prefix: 'A' }], env: { A: 1, B: { from: 'map', key: 'port' } }",
    ),
    pod(
      "mounts: { '/a': 'own', '/b': { from: 'map', readOnly: true } }, args: ['-p', 80]",
      'volumes: { own: { emptyDir: {} } },',
    ),
    "{ kind: 'Service', target: 'web', ports: { http: '${{ inputs.port }}' }, needs: ['inner'], manifest: { spec: { a: 1 } } }",
    "{ kind: 'RoleBinding', role: 'view', subjects: ['account', { user: 'a' }] }",
    "{ kind: 'Ingress', routes: [{ service: 'inner.service', path: '/a' }] }",
  ];
  const bad = [
    pod("envFrom: ['mop']"),
    pod("mounts: { '/a': 'account' }"),
    pod("imagePullPolicy: 'Sometimes'"),
    pod('comand: []'),
    pod('', 'replicas: 2,'),
    "{ kind: 'Service', target: 'map' }",
    "{ kind: 'Deployment' }",
    "{ kind: 'Deploymnet' }",
  ];
  const lines = [
    `import { defineBundle } from '${repository}src/bundles/definition.js';`,
    ...[...good, ...bad].map(program),
  ];
  const folder = testFolder({ 'program.mts': lines.join('\n') });
  symlinkSync(`${repository}node_modules`, `${folder}/node_modules`);
  const options = '--noEmit --strict --skipLibCheck --module nodenext --target es2023 --pretty false'.split(' ');
  const { stdout } = await execa(`${repository}node_modules/.bin/tsc`, [...options, 'program.mts'], {
    cwd: folder,
    reject: false,
  });
  const refused = new Set([...stdout.matchAll(/^program\.mts\((\d+),/gm)].map(([, line]) => Number(line)));
  expect([...refused], stdout.slice(0, 3000)).toEqual(bad.map((_, index) => index + good.length + 2));
});
