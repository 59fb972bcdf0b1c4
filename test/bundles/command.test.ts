import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { provisioning, repository } from '../support/command.js';
import { testFolder, writeFiles } from '../support/folders.js';
import { writeSopsFile } from '../support/sops.js';

const example = { cwd: `${repository}examples/bundle` };
const IMAGE = ['--input', 'image=localhost/web:1'];
const infra = (bundle, settings = {}) =>
  testFolder({ 'settings.yaml': { name: 'test', ...settings }, 'bundles/main.yaml': bundle });
const json = async (args, options) => {
  const { stdout, exitCode } = await provisioning([...args, '--json'], options);
  return { exitCode, ...JSON.parse(stdout) };
};

test('the example is valid, and renders the same each time', async () => {
  expect((await provisioning(['validate'], example)).exitCode).toBe(0);
  const [one, two] = await Promise.all([1, 2].map(() => provisioning(['bundle', 'render', 'shop', ...IMAGE], example)));
  expect(one).toMatchObject({ exitCode: 0, stderr: '', stdout: two.stdout });
  const objects = parseAllDocuments(one.stdout, { version: '1.1' }).map((document) => document.toJS());
  expect(objects.map(({ kind, metadata }) => `${kind} ${metadata.name}`)).toEqual([
    ...['Namespace shop', 'Secret backend-credentials', 'Deployment backend-server', 'Service backend-service'],
    ...['ConfigMap pages', 'ServiceAccount account', 'ClusterRole reader', 'ClusterRoleBinding reader-binding'],
    ...['Deployment front', 'Service front-service', 'CronJob sweep', 'ResourceQuota quota'],
  ]);
  expect((await json(['bundle', 'render', 'shop', ...IMAGE], example)).items).toEqual(objects);
});

test('--check lists the steps with their nesting, and needs no cluster; all else must be told of one', async () => {
  const { exitCode, steps } = await json(['bundle', 'apply', 'shop', '--check', ...IMAGE], example);
  expect(exitCode).toBe(0);
  expect(steps).toContainEqual(expect.objectContaining({ id: 'resource/shop/backend/server', status: 'planned' }));
  const home = testFolder({ '.kube/config': 'current-context: last-used' });
  expect(await json(['bundle', 'apply', 'shop', ...IMAGE], { ...example, home })).toMatchObject({
    exitCode: 2,
    errors: [{ code: 'no_cluster' }],
  });
});

test.each([
  ['missing_input', ['shop']],
  ['unknown_input', ['shop', ...IMAGE, '--input', 'imgae=a']],
  ['unknown_bundle', ['../settings']],
  ['usage', ['shop', '--input', 'image']],
])('render refuses with %s', async (code, args) => {
  expect(await json(['bundle', 'render', ...args], example)).toMatchObject({ exitCode: 2, errors: [{ code }] });
});

test('validate reports the mistakes of the settings and of all bundles at once', async () => {
  const cwd = infra('resources:\n  a: { kind: Service, target: b }', {
    bundles: { gone: {}, main: { cluster: 'none' } },
  });
  writeFiles(cwd, {
    'bundles/unlisted.yaml': 'resources:\n  a: { kind: ConfigMap, data: { a: "${{ servers.db.public_ip }}" } }',
    'bundles/objects.yaml': { apiVersion: 'v1', kind: 'ConfigMap' },
  });
  const { exitCode, errors } = await json(['validate'], { cwd });
  expect(exitCode).toBe(2);
  expect(errors.map(({ code, file, line }) => `${code} ${file.split('/').at(-1)}:${line}`)).toEqual([
    'unknown_resource main.yaml:2',
    'invalid_reference unlisted.yaml:2',
    'unknown_bundle settings.yaml:3',
    'unknown_cluster settings.yaml:5',
  ]);
});

test('graph shows the resources of a listed bundle', async () => {
  const cwd = infra('resources: { inner: { bundle: inner }, b: { kind: ConfigMap, needs: [inner.a] } }', {
    bundles: { main: {} },
  });
  writeFiles(cwd, { 'bundles/inner.yaml': 'resources: { a: { kind: ConfigMap } }' });
  const { items } = await json(['graph'], { cwd });
  expect(items.find(({ id }) => id === 'resource/main/b').needs).toContain('resource/main/inner/a');
});

test('a secret is rendered only on request, and a missing one is refused before any cluster is asked', async () => {
  const cwd = infra('resources: { key: { kind: Secret, data: { a: "${{ secrets.token }}" } } }');
  const env = { SOPS_AGE_KEY: await writeSopsFile(join(cwd, 'secrets.sops.yaml'), { token: 'very-secret' }) };
  const plain = await provisioning(['bundle', 'render', 'main'], { cwd, env });
  expect(plain.stdout).toContain('${{ secrets.token }}');
  expect(plain.stderr).toContain('--show-secrets');
  expect((await provisioning(['bundle', 'render', 'main', '--show-secrets'], { cwd, env })).stdout).toContain(
    btoa('very-secret'),
  );

  writeFiles(cwd, { 'bundles/main.yaml': 'resources: { key: { kind: Secret, data: { a: "${{ secrets.other }}" } } }' });
  const { exitCode, errors } = await json(['bundle', 'apply', 'main', '--check'], { cwd, env });
  expect([exitCode, errors[0].line]).toEqual([2, 1]);
});

test('a folder gets one file per object, and loses only those of an earlier rendering', async () => {
  const cwd = infra('resources: { key: { kind: Secret }, old: { kind: ConfigMap } }');
  const render = () => provisioning(['bundle', 'render', 'main', '--output', 'out'], { cwd });
  writeFiles(cwd, { 'out/009-theirs.yaml': 'theirs' });
  await render();
  expect(statSync(join(cwd, 'out/001-key.yaml')).mode & 0o077).toBe(0);
  writeFiles(cwd, { 'bundles/main.yaml': 'resources: { map: { kind: ConfigMap } }' });
  await render();
  expect(readdirSync(join(cwd, 'out'))).toEqual(['001-map.yaml', '009-theirs.yaml']);

  writeFiles(cwd, { 'out/001-map.yaml': 'edited' });
  expect((await render()).exitCode).toBe(2);
  expect(readFileSync(join(cwd, 'out/001-map.yaml'), 'utf8')).toBe('edited');
});

test('a rehearsal on another provider leaves a bundle on an outside cluster alone', async () => {
  const cwd = infra('resources: { map: { kind: ConfigMap } }', { bundles: { main: { kubeconfig: 'never-read' } } });
  for (const command of ['apply', 'destroy']) {
    const report = await json([command, '--provider', 'local'], { cwd });
    expect(report).toMatchObject({ exitCode: 0, steps: [], warnings: [expect.stringContaining('leaves it out')] });
  }
});

test('a cluster that the infra lacks is refused where the bundle names it', async () => {
  const cwd = infra('cluster: mian\nresources: {}', {
    servers: [{ hostname: 'node', provider: 'local', clusters: ['main'] }],
  });
  writeFiles(cwd, { 'library/clusters/main/default/install.sh': 'true' });
  expect(await json(['bundle', 'apply', 'main'], { cwd })).toMatchObject({
    exitCode: 2,
    errors: [{ code: 'unknown_cluster', hint: 'Did you mean "main"?', line: 1, column: 10 }],
  });
});

test('listed bundles on one cluster have edges to each other, and may not make one object or a cycle', async () => {
  const [own, theirs] = [{ kind: 'ConfigMap' }, { kind: 'ConfigMap', external: true }];
  const cwd = infra(
    { resources: { a: own, b: theirs } },
    { bundles: { main: {}, other: {}, far: { context: 'far' } } },
  );
  const graphWith = (resources) => {
    writeFiles(cwd, { 'bundles/other.yaml': { resources }, 'bundles/far.yaml': { resources: { a: own } } });
    return json(['graph'], { cwd });
  };
  const { items } = await graphWith({ b: own });
  expect(items.find(({ id }) => id === 'resource/main/b').needs).toContain('resource/other/b');
  expect(await graphWith({ a: own })).toMatchObject({
    exitCode: 2,
    errors: [
      { code: 'duplicate_object', message: 'the bundles main and other both make ConfigMap default/a', line: 2 },
    ],
  });
  writeFiles(cwd, { 'bundles/main.yaml': { resources: { a: { ...own, needs: ['b'] }, b: theirs } } });
  expect((await graphWith({ a: theirs, b: { ...own, needs: ['a'] } })).errors).toMatchObject([{ code: 'cycle' }]);
});
