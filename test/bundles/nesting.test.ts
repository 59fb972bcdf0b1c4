import { expect, test } from 'vitest';
import { loadBundle, readerOf } from '../../src/bundles/load.js';
import { Problems } from '../../src/base/errors/problems.js';
import { repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { mistakes, rendered } from './support.js';

async function edges(folder, name, inputs) {
  const problems = new Problems();
  const request = {
    name,
    folders: [folder],
    inputs: inputs ?? {},
    mayLackInputs: !inputs,
    read: readerOf([folder]),
    checkReference() {},
    mask() {},
  };
  const { resources } = await loadBundle(request, problems);
  problems.throwIfAny();
  const short = ({ path }) => path.join('.');
  return Object.fromEntries(resources.map((resource) => [short(resource), [...resource.needs].map(short).sort()]));
}

test('a resource of the example waits only for its Namespace and what it names', async () => {
  expect(await edges(`${repository}examples/bundle`, 'shop', undefined)).toEqual({
    shop: [],
    'backend.credentials': ['shop'],
    'backend.server': ['shop'],
    'backend.service': ['shop'],
    pages: ['backend.service', 'shop'],
    account: ['shop'],
    reader: [],
    'reader-binding': ['account', 'reader'],
    front: ['account', 'backend.credentials', 'pages', 'shop'],
    'front-service': ['shop'],
    sweep: ['backend.credentials', 'shop'],
    quota: ['shop'],
  });
});

const INNER = `
inputs:
  secret: { type: string }
  address: { type: string, default: nowhere }
resources:
  given: { kind: Secret, external: true, name: "\${{ inputs.secret }}" }
  user: { kind: Pod, containers: { a: { image: a, envFrom: [given] } } }
  map: { kind: ConfigMap, data: { address: "\${{ inputs.address }}" } }
  idle: { kind: ServiceAccount }`;

test('an input carries its edge only to the resources that use it; needs reach all', async () => {
  const folder = testFolder({
    'bundles/inner.yaml': INNER,
    'bundles/main.yaml': `
resources:
  token: { kind: Secret }
  service: { kind: Service, ports: { http: 80 } }
  one:
    bundle: inner
    with: { secret: "\${{ resources.token.metadata.name }}", address: "\${{ resources.service.spec.clusterIP }}" }
  two: { bundle: inner, with: { secret: token }, needs: [service] }
  last: { kind: ConfigMap, needs: [one] }`,
  });
  expect(await edges(folder, 'main', {})).toMatchObject({
    'one.given': ['token'],
    'one.user': ['one.given', 'token'],
    'one.map': ['service'],
    'one.idle': [],
    'two.given': ['service', 'token'],
    'two.idle': ['service'],
    last: ['one.given', 'one.idle', 'one.map', 'one.user'],
  });
});

test('a custom resource waits for its definition, and a raw pod for what it mounts', async () => {
  const folder = testFolder({
    'bundles/main.yaml': `
resources:
  widget: { object: { apiVersion: example.com/v1, kind: Widget, metadata: { name: a } } }
  pod:
    object:
      apiVersion: v1
      kind: Pod
      metadata: { name: a }
      spec: { containers: [{ name: a }], volumes: [{ name: a, projected: { sources: [{ configMap: { name: map } }] } }] }
  map: { kind: ConfigMap }
  definition:
    object:
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: { name: widgets.example.com }
      spec:
        group: example.com
        scope: Cluster
        names: { kind: Widget, plural: widgets }
        versions: [{ name: v1, served: true, storage: true }]`,
  });
  expect(await edges(folder, 'main', {})).toMatchObject({ widget: ['definition'], pod: ['map'] });
});

test('names and namespaces follow the nesting, at any depth', async () => {
  const files = {
    'bundles/middle.yaml': 'resources: { deep: { bundle: leaf }, own: { bundle: settled } }',
    'bundles/leaf.yaml':
      'resources: { map: { kind: ConfigMap, data: { a: b } }, copy: { kind: ConfigMap, data: { of: "${{ resources.map.metadata.name }}" } } }',
    'bundles/settled.yaml': 'namespace: theirs\nresources: { map: { kind: ConfigMap } }',
  };
  const { objects } = await rendered(
    `
namespace: ours
resources:
  mid: { bundle: middle }
  moved: { bundle: settled, namespace: moved }
  top: { kind: ConfigMap, data: { a: "\${{ resources.mid.resources.deep.resources.copy.data.of }}" } }`,
    { files },
  );
  expect(Object.values(objects).map(({ metadata }) => `${metadata.namespace}/${metadata.name}`)).toEqual([
    'ours/mid-deep-map',
    'ours/mid-deep-copy',
    'theirs/mid-own-map',
    'moved/moved-map',
    'ours/top',
  ]);
  expect(objects.top.data.a).toBe('mid-deep-map');
});

test('inputs take their types and defaults, and what they yield is never expanded', async () => {
  const text = `
inputs:
  count: { type: integer, minimum: 1 }
  args: { type: array, items: { type: string }, default: [] }
  tag: { type: string, default: 1.30 }
resources:
  web: { kind: Deployment, replicas: "\${{ inputs.count }}", containers: { a: { image: "a:\${{ inputs.tag }}", args: "\${{ inputs.args }}" } } }`;
  const { spec } = (await rendered(text, { inputs: { count: '3', args: '["${{ inputs.tag }}"]' } })).objects.web;
  expect(spec.replicas).toBe(3);
  expect(spec.template.spec.containers[0]).toMatchObject({ image: 'a:1.30', args: ['${{ inputs.tag }}'] });
  expect((await mistakes(text)).map(({ code }) => code)).toEqual(['missing_input']);
  expect((await mistakes(text, { inputs: { count: 0 } })).map(({ message }) => message)).toEqual([
    'inputs.count must be >= 1',
  ]);
});

test('with unknown inputs, any value may be open, and all else is still checked', async () => {
  const open = '"${{ inputs.any }}"';
  const text = `
namespace: ${open}
inputs: { any: {} }
resources:
  a: { kind: Deployment, name: ${open}, containers: ${open}, strategy: ${open} }
  b: { kind: Service, target: a }
  c: { kind: CronJob, schedule: ${open}, timeZone: ${open}, volumes: ${open}, containers: { a: { image: ${open}, ports: ${open}, mounts: { /a: own }, probes: { startup: { tcp: http } }, resources: { cpu: ${open} }, envFrom: [${open}] } } }
  d: { kind: Role, rules: [${open}, { resources: ${open}, verbs: ${open} }] }
  e: { kind: Ingress, routes: [{ service: b }] }
  f: { bundle: ${open} }
  g: { kind: Secret, data: ${open}, needs: [f.any] }
  h: { kind: PersistentVolume, size: ${open}, source: ${open}, manifest: ${open} }`;
  expect(await edges(testFolder({ 'bundles/main.yaml': text }), 'main', undefined)).toMatchObject({ e: ['b'] });
  const broken = testFolder({ 'bundles/main.yaml': `${text}\n  i: { kind: Service, target: g }` });
  await expect(edges(broken, 'main', undefined)).rejects.toThrow(/^i: g is a Secret, where a Pod[^\n]*$/);
});
