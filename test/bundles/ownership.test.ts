import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { API_PROGRAMS, startApiServer } from './api-server.js';
import { containers, idle, liveInfra } from './live-infra.js';

// Some of these run the command ten times, which a busy machine makes slow.
vi.setConfig({ testTimeout: 10 * 60_000 });

const map = (name?) => ({ kind: 'ConfigMap', name });

describeWith(API_PROGRAMS, 'whose objects they are', () => {
  let server;
  beforeAll(async () => (server = await startApiServer()));
  afterAll(() => server?.stop());

  const infra = (resources, options?) => liveInfra(server, resources, options);
  const mapsOf = async (infraName) =>
    ((await server.get('configmaps', '--all-namespaces', '-l', `provisioning/infra=${infraName}`))?.items ?? []).map(
      ({ metadata }) => `${metadata.namespace.replace(infraName, '')}/${metadata.name}`,
    );

  test("uses of one bundle in two namespaces leave each other's objects alone", async () => {
    const { cwd, namespace, bundle, succeed } = infra({});
    const write = (resources) =>
      writeFiles(cwd, {
        'bundles/main.yaml': {
          inputs: { tenant: { type: 'string' } },
          namespace: `${namespace}-\${{ inputs.tenant }}`,
          resources: { space: { kind: 'Namespace', name: `${namespace}-\${{ inputs.tenant }}` }, ...resources },
        },
      });
    write({ old: map() });
    await succeed('apply', '--input', 'tenant=a');
    write({ new: map(), shared: { kind: 'ClusterRole', name: namespace, rules: [] } });
    expect((await succeed('apply', '--input', 'tenant=b', '--prune', '--yes')).summary).toEqual({
      space: 'create changed',
      new: 'create changed',
      shared: 'create changed',
    });
    expect((await bundle('apply', '--input', 'tenant=a')).errors).toMatchObject([
      { code: 'not_owned', message: expect.stringContaining('with tenant=b') },
    ]);
    expect(await mapsOf(namespace)).toEqual(['-a/new', '-a/old', '-b/new']);

    expect(await bundle('delete', '--yes')).toMatchObject({ exitCode: 2, errors: [{ code: 'missing_input' }] });
    const deleted = await succeed('delete', '--input', 'tenant=a', '--yes');
    expect(deleted.warnings).toEqual([expect.stringContaining('with tenant=b is another instance, and stays')]);
    expect(await mapsOf(namespace)).toEqual(['-b/new']);
    expect(await server.get('clusterrole', namespace)).toBeDefined();
  });

  test('a value in every name makes another instance, and one in some names renames', async () => {
    const { run, write, namespace } = infra({}, { head: { inputs: { version: { type: 'string' } } } });
    await server.kubectl(['create', 'namespace', namespace]);
    write({ one: map('${{ env.BRANCH }}'), two: map('${{ env.BRANCH }}-${{ inputs.version }}') }, {});
    const apply = (BRANCH, version) =>
      run(['bundle', 'apply', 'main', '--prune', '--yes', '--input', `version=${version}`], { env: { BRANCH } });
    await apply('a', 1);
    await apply('b', 1);
    await apply('b', 2);
    expect(await mapsOf(namespace)).toEqual(['/a', '/a-1', '/b', '/b-2']);
  });

  test('the objects in the namespace that a file named earlier stay, with a warning', async () => {
    const { cwd, succeed, namespace } = infra({ one: map() });
    await succeed('apply');
    writeFiles(cwd, { 'bundles/main.yaml': { namespace: 'default', resources: { one: map(namespace) } } });
    expect((await succeed('apply', '--prune', '--yes')).warnings).toEqual([
      `the bundle main in the namespace ${namespace} is another instance, and stays`,
    ]);
    expect(await mapsOf(namespace)).toEqual(['default/' + namespace, '/one']);
  });

  test('the instance in the settings moves with them, and spares one that was applied by hand', async () => {
    const { cwd, run, write, namespace, succeed } = infra({}, { head: { inputs: { id: { type: 'string' } } } });
    await server.kubectl(['create', 'namespace', namespace]);
    const store = { kind: 'StatefulSet', replicas: 0, claims: { data: { size: '1Gi' } }, containers: containers() };
    write({ one: map('${{ inputs.id }}'), store: { ...store, name: '${{ inputs.id }}' } }, {});
    const list = (main) => writeFiles(cwd, { 'settings.yaml': { name: namespace, bundles: { main } } });
    await succeed('apply', '--input', 'id=first');
    // Being listed changes the marks, which the templates of its claims could not follow.
    list({ with: { id: 'first' } });
    expect((await run(['apply'])).errors).toEqual([]);
    await succeed('apply', '--input', 'id=by-hand');
    list({ with: { id: 'second' } });
    await run(['apply', '--prune', '--yes']);
    expect(await mapsOf(namespace)).toEqual(['/by-hand', '/second']);

    list({ state: 'absent' });
    expect((await run(['apply'])).exitCode).toBe(2);
    expect((await run(['apply', '--yes'])).summary).toEqual({
      '-/ConfigMap/second': 'delete changed',
      '-/StatefulSet.apps/second': 'delete changed',
    });
    expect(await mapsOf(namespace)).toEqual(['/by-hand']);
    expect((await run(['plan', '--exit-code'])).exitCode).toBe(0);
  });

  test('what a controller makes is not pruned, even with all the marks of its owner', async () => {
    const { succeed, get, kubectl } = infra({ web: idle({ ports: { http: 80 } }), parent: map() });
    await succeed('apply');
    const { labels, annotations, uid } = (await get('configmap', 'parent')).metadata;
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'parent', uid, controller: true }];
    for (const own of [{ name: 'child', ownerReferences }, { name: 'stray' }]) {
      const copy = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { labels, annotations, ...own } };
      await kubectl(['create', '-f', '-'], JSON.stringify(copy));
    }
    expect((await succeed('apply', '--prune', '--yes')).summary).toEqual({
      space: 'none unchanged',
      web: 'none unchanged',
      parent: 'none unchanged',
      '-/ConfigMap/stray': 'delete changed',
    });
    expect(await get('configmap', 'child')).toBeDefined();
  });

  test("a listed bundle waits for another's object, rolls with it, and keeps it from being deleted", async () => {
    const { cwd, run, write, namespace, get } = infra({ shared: { kind: 'ConfigMap', data: { a: 'one' } } });
    const list = (bundles) => writeFiles(cwd, { 'settings.yaml': { name: namespace, bundles } });
    const resources = { shared: { kind: 'ConfigMap', external: true }, web: idle({ envFrom: ['shared'] }) };
    writeFiles(cwd, { 'bundles/user.yaml': { namespace, resources } });
    list({ user: {}, main: {} });
    expect((await run(['plan'])).summary['resource/user/web']).toBe('create planned');
    expect((await run(['apply'])).errors).toEqual([]);
    write({ shared: { kind: 'ConfigMap', data: { a: 'two' } } });
    expect((await run(['plan'])).summary['resource/user/web']).toBe('update planned');
    expect((await run(['apply'])).summary['resource/user/web']).toBe('update changed');

    list({ user: {}, main: { state: 'absent' } });
    const kept = { reason: 'kept: the bundle user uses it' };
    expect((await run(['apply', '--yes'])).steps).toMatchObject({ shared: kept, space: kept });
    expect(await get('configmap', 'shared')).toBeDefined();
    expect((await run(['destroy', '--yes'])).errors).toEqual([]);
    expect(await server.get('namespace', namespace)).toBeUndefined();
  });

  test('a bundle that left the settings is reported and pruned, also as the last one of its cluster', async () => {
    const files = {
      'library/clusters/api/package.yaml': { outputs: { kubeconfig: { secret: true } } },
      'library/clusters/api/default/install.sh':
        '{ echo "kubeconfig<<END"; cat kubeconfig; echo END; } >>"$PROVISIONING_OUTPUT"',
      'library/clusters/api/default/kubeconfig': readFileSync(server.kubeconfig, 'utf8'),
    };
    const { cwd, run, namespace } = infra({}, { files });
    await server.kubectl(['create', 'namespace', namespace]);
    for (const name of ['main', 'other', 'manual'])
      writeFiles(cwd, { [`bundles/${name}.yaml`]: { namespace, cluster: 'api', resources: { [name]: map() } } });
    const servers = [{ hostname: 'node', provider: 'local', clusters: ['api'] }];
    const list = (bundles) => writeFiles(cwd, { 'settings.yaml': { name: namespace, servers, bundles } });
    try {
      list({});
      for (const args of [['plan'], ['apply', '--prune', '--yes']]) {
        const { exitCode, warnings = [] } = await run(args);
        expect([exitCode, warnings]).toEqual([0, []]);
      }
      list({ main: {}, other: {} });
      await run(['apply']);
      await run(['bundle', 'apply', 'manual']);

      list({ other: {} });
      expect((await run(['apply'])).steps['-/ConfigMap/main']).toMatchObject({
        status: 'skipped',
        reason: 'its bundle is no longer in the settings; --prune deletes it',
      });
      list({});
      expect((await run(['plan'])).summary['resource/other/-/ConfigMap/other']).toBe('delete skipped');
      expect(await mapsOf(namespace)).toEqual(['/main', '/manual', '/other']);
      expect((await run(['apply', '--prune', '--yes'])).errors).toEqual([]);
      expect(await mapsOf(namespace)).toEqual(['/manual']);
    } finally {
      await run(['destroy', '--yes']);
    }
  });
});
