import { expect, test } from 'vitest';
import { mistakes, rendered } from './support.js';

const AROUND = `
namespace: shop
inputs: { port: { type: integer, default: 80 } }
resources:
  map: { kind: ConfigMap, data: { key: a, index.html: b } }
  far: { kind: Secret, namespace: other, data: { key: a } }
  disk: { kind: PersistentVolumeClaim, size: 1Gi }
  block: { kind: PersistentVolumeClaim, size: 1Gi, volumeMode: Block }
  account: { kind: ServiceAccount }
  web: { kind: Deployment, containers: { web: { image: a, ports: { http: 80, admin: 81 } } } }
  service: { kind: Service, target: web }
  inner: { bundle: inner }
  gateway: { kind: Gateway, external: true }
`;
const files = { 'bundles/inner.yaml': 'resources: { token: { kind: Secret, data: { key: a } } }' };

const pod = (keys) => `{ kind: Pod, containers: { a: { image: a, ${keys} } } }`;
const workload = (kind, keys) => `{ kind: ${kind}, containers: { a: { image: a } }, ${keys} }`;
const route = (spec) =>
  `{ kind: HTTPRoute, gateway: gateway, routes: [{ service: service, port: http }], manifest: { spec: { ${spec} } } }`;
const map = (reference) => `{ kind: ConfigMap, data: { a: ^"\${{ ${reference} }}" } }`;

// ^ marks where the error must point.
test.each([
  ['unknown_resource', /no resource "mop".*Did you mean "map"/, pod('envFrom: [^mop]')],
  ['unknown_resource', /no resource "tokn" in inner.*"token"/, pod('envFrom: [^inner.tokn]')],
  ['unknown_resource', /no resource "token".*"inner.token"/, pod('envFrom: [^token]')],
  ['unknown_resource', /no resource "nope"/, '{ kind: ConfigMap, needs: [^nope] }'],
  ['unknown_resource', /no resource "tokn" in inner/, map('resources.inner.resources.tokn.data.key')],
  ['invalid_reference', /Write resources.inner.resources.NAME/, map('resources.inner.token.data.key')],
  ['invalid_reference', /no field "clusterIp".*"clusterIP"/, map('resources.service.spec.clusterIp')],
  ['invalid_reference', /no key "index".*data\["index.html"\]/, map('resources.map.data.index.html')],
  ['invalid_reference', /one key of the Secret/, map('resources.far.data')],
  ['invalid_reference', /no such input.*"port"/, map('inputs.prot')],
  ['invalid_reference', /unknown name "resource"/, map('resource.map.data.key')],
  ['invalid_reference', /a name cannot come from secrets.a/, '{ kind: ConfigMap, name: ^"${{ secrets.a }}" }'],
  ['unknown_key', /"replica".*"replicas"/, workload('Deployment', '^replica: 2')],
  ['unknown_key', /"mount".*"mounts"/, pod('^mount: { /a: map }')],
  ['unknown_data_key', /map has no key "kye".*"key"/, pod('env: { A: { from: map, key: ^kye } }')],
  ['unknown_data_key', /map has no key "b"/, pod('mounts: { /a: { from: map, subPath: ^b } }')],
  ['unknown_port', /web has no port "htp".*"http"/, '{ kind: Service, target: web, ports: { htp: ^80 } }'],
  ['unknown_port', /no port "http"/, pod('probes: { readiness: { http: ^http } }')],
  ['unknown_port', /service has no port "82"/, '{ kind: Ingress, routes: [{ service: service, port: ^82 }] }'],
  ['unknown_port', /which port.*http, admin/, '{ kind: Ingress, routes: [{ ^service: service }] }'],
  ['other_namespace', /far is in the namespace other, not in shop/, pod('env: { A: { from: ^far, key: key } }')],
  ['other_namespace', /far is in the namespace other/, pod('envFrom: [^far]')],
  ['other_namespace', /far is in the namespace other/, pod('mounts: { /a: ^far }')],
  ['other_namespace', /web is in the namespace shop/, '{ kind: Service, namespace: other, target: ^web }'],
  ['wrong_kind', /account is a ServiceAccount, where a ConfigMap/, pod('mounts: { /a: ^account }')],
  ['wrong_kind', /block is a block device/, pod('mounts: { /a: ^block }')],
  ['wrong_kind', /disk is no block device/, pod('devices: { /dev/a: ^disk }')],
  ['wrong_kind', /disk is a PersistentVolumeClaim/, pod('envFrom: [^disk]')],
  ['wrong_kind', /inner is a group/, pod('envFrom: [^inner]')],
  ['invalid_quantity', /memory cannot be "1GB"/, pod('resources: { memory: ^1GB }')],
  ['invalid_quantity', /Did you mean 512Mi/, pod('resources: { memory: ^512m }')],
  ['invalid_quantity', /REQUEST -> LIMIT/, pod('resources: { cpu: ^1 -> 2 -> 3 }')],
  ['invalid_quantity', /size cannot be "-1Gi"/, '{ kind: PersistentVolumeClaim, size: ^-1Gi }'],
  ['request_above_limit', /request 1Gi is above its limit 1G/, pod('resources: { memory: ^1Gi -> 1G }')],
  ['invalid_value', /must be <= 65535/, pod('ports: { http: ^70000 }')],
  ['invalid_value', /up to 15 lower-case/, pod('ports: { ^a-very-long-port-name: 80 }')],
  ['duplicate_port', /80\/TCP twice/, pod('ports: { a: 80, b: ^80 }')],
  ['invalid_name', /name of a ConfigMap/, '{ kind: ConfigMap, name: ^My_Map }'],
  ['invalid_name', /starting with a letter/, '{ kind: Service, target: web, name: ^1st }'],
  ['invalid_name', /up to 52/, workload('CronJob', `schedule: "@daily", name: ^${'a'.repeat(53)}`)],
  ['invalid_name', /name of a Namespace/, '{ kind: ConfigMap, namespace: ^a.b }'],
  ['invalid_name', /label a cannot be "two words"/, '{ kind: ConfigMap, labels: { a: ^two words } }'],
  ['invalid_schedule', /"24" is no hour/, workload('CronJob', 'schedule: ^"0 24 * * *"')],
  ['invalid_schedule', /6 fields/, workload('CronJob', 'schedule: ^"0 0 3 * * *"')],
  ['invalid_time_zone', /"Europe\/Zurich"/, workload('CronJob', 'schedule: "@daily", timeZone: ^Europe/Zuerich')],
  ['invalid_value', /only for a RollingUpdate/, workload('Deployment', 'strategy: { type: Recreate, maxSurge: ^1 }')],
  ['invalid_value', /needs the key "image"/, '{ kind: Pod, containers: { a: ^{ args: [a] } } }'],
  ['invalid_value', /no short form.*"Deployment"/, '{ kind: ^Deploymnet }'],
  ['invalid_value', /"gte" is no verb/, '{ kind: Role, rules: [{ resources: [Pod], verbs: [^gte] }] }'],
  ['unknown_kind', /no kind pods.*"Pod"/, '{ kind: Role, rules: [{ resources: [^pods], verbs: [get] }] }'],
  [
    'unknown_kind',
    /Its apiVersion is apps\/v1/,
    '{ object: { apiVersion: v1, kind: ^Deployment, metadata: { name: a } } }',
  ],
  ['unknown_key', /"minReadySecond"/, workload('Deployment', 'manifest: { spec: { ^minReadySecond: 1 } }')],
  ['invalid_value', /spec.paused must be true or false/, workload('Deployment', 'manifest: { spec: { paused: ^2 } }')],
  ['invalid_value', /must be Always, IfNotPresent or Never/, pod('manifest: { imagePullPolicy: ^Sometimes }')],
  [
    'invalid_value',
    /a quantity/,
    '{ object: { apiVersion: v1, kind: ResourceQuota, metadata: { name: a }, spec: { hard: { pods: ^x } } } }',
  ],
  ['unknown_key', /"hostname".*"hostnames"/, route('^hostname: [a]')],
  ['invalid_value', /must be Exact, PathPrefix or/, route('rules: [{ matches: [{ path: { type: ^Prefix } }] }]')],
  ['invalid_value', /needs the key "name"/, route('rules: [{ backendRefs: [^{ port: 80 }] }]')],
  ['invalid_value', /field status.podIp.*"status.podIP"/, pod('env: { A: { field: ^status.podIp } }')],
  [
    'unknown_kind',
    /no stable version.*Use batch\/v1,/,
    '{ object: { apiVersion: ^batch/v1beta1, kind: CronJob, metadata: { name: a } } }',
  ],
  ['invalid_value', /ready_when needs/, '{ kind: ConfigMap, ready_when: { path: ^"a b" } }'],
  ['unreadable_file', /does not exist/, '{ kind: Secret, files: { a: ^nowhere } }'],
  ['unreadable_file', /does not exist/, '{ file: ^nowhere.yaml }'],
  ['unknown_bundle', /"iner".*"inner"/, '{ bundle: ^iner }'],
  ['unknown_input', /inner has no input "a"/, '{ bundle: inner, with: { ^a: 1 } }'],
])('%s: %s', async (code, wording, marked) => {
  const line = `  subject: ${marked}`;
  const errors = await mistakes(AROUND + line.replace('^', ''), { files });
  expect(
    errors.map((error) => error.code),
    errors.join('\n'),
  ).toEqual([code]);
  expect(`${errors[0].message} ${errors[0].hint}`).toMatch(wording);
  expect(errors[0].position).toMatchObject({ line: AROUND.split('\n').length, column: line.indexOf('^') + 1 });
});

test('all mistakes come at once, and using a broken resource is no second one', async () => {
  const errors = await mistakes(`resources:
  broken: { kind: Deployment }
  service: { kind: Service, target: broken, ports: { http: 80 } }
  gone: { bundle: gone }
  pod: ${pod('envFrom: [gone.token], resources: { cpu: lots }')}
  map: { kind: ConfigMap, data: { a: "\${{ resources.gone.resources.a.b }}" }, manifest: { dta: {} } }`);
  expect(errors.map(({ code, position }) => [code, position.line])).toEqual([
    ['invalid_value', 2],
    ['unknown_bundle', 4],
    ['invalid_quantity', 5],
    ['unknown_key', 6],
  ]);
});

test('two objects with one identity are refused, also across nesting and forms', async () => {
  const text = `resources:
  inner: { bundle: inner }
  raw: { object: { apiVersion: v1, kind: Secret, metadata: { name: inner-token } } }`;
  const [error, ...others] = await mistakes(text, { files });
  expect(others).toEqual([]);
  expect(error.message).toBe('inner.token and raw are both Secret default/inner-token');
  expect([error.position.line, error.related[0].file]).toEqual([3, expect.stringMatching(/inner\.yaml$/)]);
});

test('a cycle through nesting is shown as its path', async () => {
  const inner =
    'inputs: { text: { type: string } }\nresources: { map: { kind: ConfigMap, data: { a: "${{ inputs.text }}" } } }';
  const text = `resources:
  inner: { bundle: inner, with: { text: "\${{ resources.outer.data.a }}" } }
  outer: { kind: ConfigMap, data: { a: "\${{ resources.inner.resources.map.data.a }}" } }`;
  const errors = await mistakes(text, { files: { 'bundles/inner.yaml': inner } });
  expect(errors.map(({ message }) => message)).toEqual([
    'these resources wait for each other: inner.map → outer → inner.map',
  ]);
  expect(errors[0].position.line).toBe(2);
});

test('bundles that hold each other are refused', async () => {
  const loop = await mistakes('resources: { a: { bundle: other } }', {
    files: { 'bundles/other.yaml': 'resources: { b: { bundle: main } }' },
  });
  expect(loop.map(({ message }) => message)).toEqual(['these bundles hold each other: main → other → main']);
});

/** `main` and the bundles below it. Each has the input `a`, and all but the last have `resources(next)`. */
function tower(height, resources) {
  const bundle = (level) => ({
    inputs: { a: { default: 'text' } },
    resources: level < height ? resources(`l${level + 1}`) : {},
  });
  const below = Array.from({ length: height }, (_, index) => [`bundles/l${index + 1}.yaml`, bundle(index + 1)]);
  return [bundle(0), { files: Object.fromEntries(below) }];
}

/** Each ConfigMap has the keys that `keys` makes of a reference to `field` in the one before. */
function chain(field, keys) {
  const next = (index) => keys(index === 0 ? 'a' : `\${{ resources.m${index - 1}.${field} }}`.repeat(2));
  const maps = Array.from({ length: 40 }, (_, index) => [`m${index}`, { kind: 'ConfigMap', ...next(index) }]);
  return [{ resources: Object.fromEntries(maps) }];
}

const A = '${{ inputs.a }}';

test.each([
  ['depth', 'nests over 32 levels deep', tower(33, (bundle) => ({ a: { bundle } }))],
  ['width', 'expands to over 10000 resources', tower(30, (bundle) => ({ a: { bundle }, b: { bundle } }))],
  ['text', 'expands to over 32 MB', tower(30, (bundle) => ({ a: { bundle, with: { a: A.repeat(9) } } }))],
  ['list', 'expands to over 32 MB', tower(30, (bundle) => ({ a: { bundle, with: { a: Array(9).fill(A) } } }))],
  ['field', 'expands to over 32 MB', chain('metadata.annotations.a', (a) => ({ annotations: { a } }))],
  ['name', 'expands to over 32 MB', chain('metadata.name', (name) => ({ name }))],
])('a runaway %s is refused: it %s', async (_, complaint, bundle) => {
  expect(await mistakes(...bundle)).toMatchObject([
    { code: 'over_limit', message: `the bundle main ${complaint}`, position: { line: expect.any(Number) } },
  ]);
});

test('a mistake in a file of objects points into that file', async () => {
  const file =
    'apiVersion: v1\nkind: ConfigMap\nmetadata: { name: a }\n---\napiVersion: v1\nkind: Service\nmetadata: { name: a }\nspec: { prots: [] }';
  const [error] = await mistakes('resources: { all: { file: all.yaml } }', { files: { 'all.yaml': file } });
  expect(error.position).toMatchObject({ file: expect.stringMatching(/all\.yaml$/), line: 8, column: 9 });
});

test('check_schema: false lets a field of a newer Kubernetes through', async () => {
  const { objects } = await rendered(
    `resources: { web: ${workload('Pod', 'check_schema: false, manifest: { spec: { future: 1 } }')} }`,
  );
  expect(objects.web.spec.future).toBe(1);
});
