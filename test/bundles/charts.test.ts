import { execa } from 'execa';
import { createHash } from 'node:crypto';
import { copyFileSync, cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { Owner } from '../../src/providers/cloud/labels.js';
import { provisioning, repository } from '../support/command.js';
import { testFolder, writeFiles } from '../support/folders.js';
import { until } from '../support/lab/until.js';
import { describeWith, findProgram } from '../support/programs.js';
import { writeSopsFile } from '../support/sops.js';
import { freePort } from '../support/ports.js';
import { API_PROGRAMS, startApiServer } from './api-server.js';
import { idle, liveInfra } from './live-infra.js';
import { pretendNode } from './pretend-node.js';

const CHART = `${repository}test/bundles/fixtures/chart`;
const documents = (...objects) => objects.map((object) => stringify(object)).join('---\n');
const changes = ({ summary }) =>
  Object.fromEntries(Object.entries(summary).filter(([, text]) => text !== 'none unchanged'));
const podSpec = { containers: [{ name: 'main', image: 'localhost/none' }] };

describeWith([...API_PROGRAMS, 'helm'], 'on a real control plane', () => {
  let server, node;
  beforeAll(async () => {
    server = await startApiServer();
    node = pretendNode(server);
  });
  afterAll(async () => {
    await node?.stop();
    await server?.stop();
  });
  const infra = (resources, options?) => liveInfra(server, resources, options);

  describe('manifests', () => {
    test('a Job that deletes itself runs once for each version, and its failure is seen', async () => {
      const job = (image, labels = {}) => ({
        once: {
          object: {
            ...{ apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'once' } },
            spec: {
              ...{ ttlSecondsAfterFinished: 0, backoffLimit: 0 },
              template: {
                metadata: { labels },
                spec: { restartPolicy: 'Never', containers: [{ name: 'main', image }] },
              },
            },
          },
        },
        later: { kind: 'ConfigMap', needs: ['once'] },
      });
      const { succeed, bundle, write, get, namespace } = infra(job('localhost/one', { fails: 'yes' }));
      const failed = await bundle('apply');
      expect(failed.errors).toMatchObject([
        { code: 'resource_failed', message: expect.stringContaining('BackoffLimit') },
      ]);
      expect(await get('configmap', 'later')).toBeUndefined();

      write(job('localhost/one'));
      await succeed('apply');
      await until('the Job to go', async () => !(await get('job', 'once')));
      expect(changes(await succeed('apply', '--prune'))).toEqual({});
      await succeed('status');
      expect(node.ranIn(namespace)).toEqual(['once', 'once']);

      write(job('localhost/two'));
      expect(changes(await succeed('apply'))).toEqual({ once: 'create changed' });
      expect(node.ranIn(namespace)).toHaveLength(3);
    });

    test('what controllers fill in stays, and a field that the cluster added does not block a change', async () => {
      const role = (name, more) => ({
        apiVersion: 'rbac.authorization.k8s.io/v1',
        kind: 'ClusterRole',
        metadata: { name },
        ...more,
      });
      const rules = [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }];
      const secret = (stringData) => ({ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'logins' }, stringData });
      const vendor = (stringData) =>
        documents(
          role('readers', {
            aggregationRule: { clusterRoleSelectors: [{ matchLabels: { part: 'readers' } }] },
            rules: [],
          }),
          role('reader', { metadata: { name: 'reader', labels: { part: 'readers' } }, rules }),
          {
            apiVersion: 'v1',
            kind: 'ConfigMapList',
            items: [{ metadata: { name: 'filled' }, data: { certificate: '' } }],
          },
          secret(stringData),
          {
            ...{ apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler', metadata: { name: 'scaled' } },
            spec: {
              scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'scaled' },
              minReplicas: 2,
              maxReplicas: 3,
            },
          },
        );
      const resources = (more?) => ({
        vendor: { file: 'vendor' },
        worker: idle({}, more && { strategy: { type: 'Recreate' } }),
        set: idle({}, { kind: 'StatefulSet', ...(more && { strategy: { type: 'OnDelete' } }) }),
        scaled: idle({}, { replicas: 1 }),
      });
      const files = { 'vendor/all.yaml': vendor({ current: 'one', retired: 'two' }), 'vendor/README.md': 'no YAML: [' };
      const { succeed, write, get, kubectl, cwd } = infra(resources(), { files });
      await succeed('apply');
      await kubectl([
        'patch',
        'configmap',
        'filled',
        '--field-manager=injector',
        '-p',
        '{"data":{"certificate":"real"}}',
      ]);
      await until('the rules', async () => (await get('clusterrole', 'readers')).rules);
      await kubectl(['wait', 'deployment', 'scaled', '--for=jsonpath={.spec.replicas}=2', '--timeout=60s']);
      // The first release sent stringData, and so did not manage the keys in data.
      const live = await get('secret', 'logins');
      const asReleased = { ...secret({ current: 'one', retired: 'two', older: 'three' }), metadata: live.metadata };
      await kubectl(['apply', '--server-side', '--field-manager=provisioning', '-f', '-'], JSON.stringify(asReleased));

      write(resources(true));
      writeFiles(cwd, { 'vendor/all.yaml': vendor({ current: 'one' }) });
      expect(changes(await succeed('apply'))).toEqual({
        'vendor/secret-logins': 'update changed',
        worker: 'update changed',
        set: 'update changed',
      });
      expect((await get('secret', 'logins')).data).toEqual({ current: btoa('one') });
      expect((await get('deployment', 'worker')).spec.strategy).toEqual({ type: 'Recreate' });
      expect((await get('statefulset', 'set')).spec.updateStrategy).toEqual({ type: 'OnDelete' });
      expect((await get('clusterrole', 'readers')).rules).toEqual(rules);
      expect((await get('configmap', 'filled')).data).toEqual({ certificate: 'real' });
      expect((await get('deployment', 'scaled')).spec.replicas).toBe(2);

      write(resources());
      expect(changes(await succeed('apply'))).toEqual({ worker: 'update changed', set: 'update changed' });
      expect((await get('deployment', 'worker')).spec.strategy.type).toBe('RollingUpdate');
    });

    test('what the cluster refuses is found offline, with its line', async () => {
      const deployment = (spec, pod = {}, container = {}) => ({
        ...{ apiVersion: 'apps/v1', kind: 'Deployment' },
        spec: {
          selector: { matchLabels: { app: 'a' } },
          template: {
            metadata: { labels: { app: 'a' } },
            spec: { containers: [{ ...podSpec.containers[0], ...container }], ...pod },
          },
          ...spec,
        },
      });
      const definition = parse(readFileSync(`${CHART}/crds/widgets.yaml`, 'utf8').replaceAll('shop.', 'strict.'));
      const properties = { size: { type: 'integer' }, colour: { type: 'string', enum: ['red'] } };
      definition.spec.versions[0].schema.openAPIV3Schema = {
        type: 'object',
        properties: { spec: { type: 'object', properties } },
      };
      const widget = (spec) => ({ apiVersion: 'strict.example.com/v1', kind: 'Widget', spec });
      const cases = {
        'which its pods lack': deployment({ selector: { matchLabels: { app: 'b' } } }),
        'only for the type RollingUpdate': deployment({
          strategy: { type: 'Recreate', rollingUpdate: { maxSurge: 1 } },
        }),
        'no restartPolicy but Always': deployment({}, { restartPolicy: 'Never' }),
        'two containers are named': deployment({}, { initContainers: podSpec.containers }),
        'has no volume "data"': deployment({}, {}, { volumeMounts: [{ name: 'data', mountPath: '/data' }] }),
        'needs an image': deployment({}, {}, { image: undefined }),
        '70000 is no port': deployment({}, {}, { ports: [{ containerPort: 70000 }] }),
        'over 15 characters': deployment({}, {}, { ports: [{ containerPort: 80, name: 'a-name-that-is-long' }] }),
        'both value and valueFrom': deployment(
          {},
          {},
          { env: [{ name: 'A', value: 'a', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } }] },
        ),
        'needs just one of': deployment({}, {}, { readinessProbe: { periodSeconds: 1 } }),
        'above its limit': deployment({}, {}, { resources: { requests: { cpu: 2 }, limits: { cpu: '500m' } } }),
        'Never or OnFailure': { apiVersion: 'batch/v1', kind: 'Job', spec: { template: { spec: podSpec } } },
        'several ports needs a name': {
          apiVersion: 'v1',
          kind: 'Service',
          spec: { ports: [{ port: 1, name: 'a' }, { port: 2 }] },
        },
        'is not base64': { apiVersion: 'v1', kind: 'Secret', data: { password: 'plain text' } },
        'may hold only letters': { apiVersion: 'v1', kind: 'ConfigMap', data: { 'a/b': 'c' } },
        'its name must be': { ...definition, spec: { ...definition.spec, group: 'other.example.com' } },
        'unknown key "sise"': widget({ sise: 1 }),
        'must be red': widget({ colour: 'blue' }),
      };
      const objects = Object.values(cases).map((object, index) => ({ ...object, metadata: { name: `bad-${index}` } }));
      const files = Object.fromEntries(objects.map((object, index) => [`vendor/${10 + index}.yaml`, object]));
      const { run } = infra(
        { vendor: { file: 'vendor' } },
        { files: { ...files, 'vendor/definition.yaml': definition } },
      );
      const { errors } = await run(['validate']);
      expect(errors).toMatchObject(
        Object.keys(cases).map((text, index) => ({
          message: expect.stringContaining(text),
          file: expect.stringContaining(`vendor/${10 + index}.yaml`),
          line: expect.any(Number),
        })),
      );

      await server.kubectl(['create', '-f', '-'], JSON.stringify(definition));
      await server.kubectl(['wait', 'crd', definition.metadata.name, '--for=condition=Established']);
      const accepted = await server
        .kubectl(['apply', '--server-side', '--dry-run=server', '-f', '-'], documents(...objects))
        .catch(({ stdout }) => stdout);
      expect(accepted).toBe('');
    });

    test('a kustomization gives its objects, and may fetch nothing', async () => {
      const overlay = {
        resources: ['../base'],
        namePrefix: 'prod-',
        configMapGenerator: [{ name: 'pages', literals: ['a=1'] }],
      };
      const files = {
        'base/kustomization.yaml': { resources: ['account.yaml'] },
        'base/account.yaml': { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'web' } },
        'production/kustomization.yaml': overlay,
      };
      const { succeed, run, get, cwd } = infra({ site: { kustomize: 'production' } }, { files });
      await succeed('apply');
      expect(await get('serviceaccount', 'prod-web')).toBeDefined();

      let requests = 0;
      const remote = createServer((_, response) => response.end(String(requests++))).listen(0, '127.0.0.1');
      onTestFinished(() => void remote.close());
      await new Promise((resolve) => remote.on('listening', resolve));
      // This leads to loopback too, but Go does not exempt it from a proxy.
      const url = `http://0.0.0.0:${remote.address().port}/more.yaml`;
      writeFiles(cwd, { 'production/kustomization.yaml': { ...overlay, resources: [url] } });
      expect((await run(['validate'])).errors).toMatchObject([
        { code: 'render_failed', hint: expect.stringContaining('URL') },
      ]);
      expect(requests).toBe(0);
    });

    test('the last bundle of a cluster outside the infra is not stranded', async () => {
      const kubeconfig = server.kubeconfigWith();
      const bundles = { main: { kubeconfig } };
      const { run, get, cwd, namespace } = infra({ map: { kind: 'ConfigMap' } }, { settings: { bundles } });
      expect((await run(['apply'])).exitCode).toBe(0);
      writeFiles(cwd, { 'settings.yaml': { name: namespace } });
      rmSync(`${cwd}/bundles`, { recursive: true });
      // A user who may list nothing finds nothing, which must not pass for an empty cluster.
      copyFileSync(server.kubeconfigWith({ user: { token: 'tenant-token' } }), kubeconfig);
      expect((await run(['plan'])).summary).toEqual({});
      copyFileSync(server.kubeconfig, kubeconfig);
      expect((await run(['plan'])).summary).toMatchObject({ '-/ConfigMap/map': 'delete skipped' });
      expect((await run(['apply', '--prune', '--yes'])).exitCode).toBe(0);
      expect(await get('namespace', namespace)).toBeUndefined();
    });
  });

  test("destroy deletes a cloud controller's balancers before the servers, and lists its volumes", async () => {
    const files = {
      'library/clusters/api/package.yaml': {
        vars: { cloud_controller: { type: 'boolean' } },
        outputs: { kubeconfig: { secret: true } },
      },
      'library/clusters/api/default/install.sh':
        '{ echo "kubeconfig<<END"; cat kubeconfig; echo END; } >>"$PROVISIONING_OUTPUT"',
      'library/clusters/api/default/kubeconfig': readFileSync(server.kubeconfig, 'utf8'),
    };
    const servers = [
      { hostname: 'node', provider: 'local', clusters: [{ name: 'api', vars: { cloud_controller: true } }] },
    ];
    const { run, cwd } = infra({}, { files, settings: { servers } });
    onTestFinished(() => provisioning(['server', 'delete', '--all', '--yes'], { cwd }));
    expect((await run(['apply'])).exitCode).toBe(0);
    const metadata = { name: 'front', finalizers: ['service.kubernetes.io/load-balancer-cleanup'] };
    const csi = { driver: 'csi.example.com', volumeHandle: 'volume-4711' };
    const made = documents(
      { apiVersion: 'v1', kind: 'Service', metadata, spec: { type: 'LoadBalancer', ports: [{ port: 80 }] } },
      {
        apiVersion: 'v1',
        kind: 'PersistentVolume',
        metadata: { name: 'disk' },
        spec: { capacity: { storage: '10Gi' }, accessModes: ['ReadWriteOnce'], csi },
      },
    );
    await server.kubectl(['create', '-f', '-'], made);

    const destroying = run(['destroy', '--yes']);
    await until('the deletion', async () => (await server.get('service', 'front')).metadata.deletionTimestamp);
    expect((await provisioning(['server', 'list'], { cwd })).stdout).toContain('running');
    await server.kubectl(['patch', 'service', 'front', '--type=merge', '-p', '{"metadata":{"finalizers":null}}']);
    expect(await destroying).toMatchObject({
      summary: { 'service_balancer/api/default/front': 'delete changed', 'server/node': 'delete changed' },
      warnings: [expect.stringContaining('volume-4711 of csi.example.com (10Gi')],
    });
  });

  describe('a chart', () => {
    test('installs, keeps its random values through upgrades, runs hooks in order and only on a change, and is pruned', async () => {
      const token = 'a-made-up-token';
      const chart = (values) => ({
        shop: { chart: CHART, values: { token: '${{ secrets.token }}', ...values } },
        made: { external: true, kind: 'ConfigMap', name: 'shop', needs: ['shop'] },
        copy: { kind: 'ConfigMap', data: { greeting: '${{ resources.made.data.greeting }}' } },
      });
      const { cwd, run, write, get, kubectl, namespace } = infra(chart({}));
      const key = await writeSopsFile(`${cwd}/secrets.sops.yaml`, { token });
      // This helm notes its command line and its environment.
      mkdirSync(`${cwd}/bin`);
      writeFileSync(
        `${cwd}/bin/helm`,
        `#!/bin/sh\n{ echo "$@"; env; } >>${cwd}/seen\nexec ${findProgram('helm')} "$@"\n`,
        { mode: 0o755 },
      );
      const env = { SOPS_AGE_KEY: key, PATH: `${cwd}/bin:${process.env.PATH}` };
      const bundle = (command, ...args) => run(['bundle', command, 'main', ...args], { env });
      const apply = async (...args) => {
        const result = await bundle('apply', ...args);
        expect(result.exitCode, result.all).toBe(0);
        return result;
      };
      const secret = async () =>
        Object.fromEntries(
          Object.entries((await get('secret', 'shop')).data).map(([name, value]) => [name, atob(value)]),
        );

      await apply();
      const first = await secret();
      expect(first).toMatchObject({ token, unset: '', url: `postgres://shop:${first.password}@hello` });
      expect((await get('configmap', 'shop')).data).toMatchObject({ authority: btoa(first['ca.crt']), minor: '34' });
      expect(await get('widgets.shop.example.com', 'shop')).toBeDefined();
      expect(node.ranIn(namespace)).toEqual(['first', 'second', 'third']);
      expect((await get('jobs')).items.map(({ metadata }) => metadata.name)).toEqual(['second', 'third']);
      expect(readFileSync(`${cwd}/seen`, 'utf8')).not.toContain(token);
      expect(changes(await bundle('apply', '--plan', '--prune'))).toEqual({});

      // A deleted Secret comes back as it was, since other objects and data depend on it.
      await kubectl(['delete', 'secret', 'shop']);
      expect((await bundle('status')).items.shop).toMatchObject({ kind: 'Chart', state: 'error' });
      write(chart({ greeting: 'bye', extra: false, failing: true }));
      const failed = await bundle('apply', '--prune', '--yes');
      expect(failed.errors).toMatchObject([{ code: 'resource_failed', step: 'resource/main/shop/pre-upgrade' }]);
      expect((await get('configmap', 'shop')).data.greeting).toBe('hello');
      expect(await get('configmap', 'extra')).toBeDefined();

      write(chart({ greeting: 'bye', extra: false }));
      const { all } = await bundle('apply', '--diff');
      expect(all).toContain('greeting: bye');
      for (const hidden of [token, btoa(token), first.password]) expect(all).not.toContain(hidden);
      await apply('--prune', '--yes');
      expect(await secret()).toEqual({ ...first, url: `postgres://shop:${first.password}@bye` });
      expect(node.ranIn(namespace).slice(3)).toEqual(['second', 'second']);
      expect(await get('configmap', 'extra')).toBeUndefined();
      expect(await get('configmap', 'precious')).toBeDefined();
      expect((await get('configmap', 'copy')).data).toEqual({ greeting: 'bye' });

      write(chart({ greeting: 'bye', extra: false, banner: 'closed' }));
      expect((await bundle('apply', '--plan')).errors).toMatchObject([
        { code: 'random_chart', message: expect.stringContaining('data.settings') },
      ]);

      write({});
      await apply('--prune', '--yes');
      const left = await kubectl(['get', 'secrets,configmaps,jobs', '--output=name']);
      expect(left.split('\n')).toEqual(['configmap/kube-root-ca.crt', 'configmap/precious']);
      expect(await server.get('crd', 'widgets.shop.example.com')).toBeUndefined();
    });
  });
});

describeWith(['helm'], 'with no cluster', () => {
  const command = async (cwd, args, env?) => {
    const { stdout, exitCode } = await provisioning([...args, '--json'], { cwd, env });
    return { errors: [], warnings: [], ...JSON.parse(stdout), exitCode };
  };

  test('mistakes in a chart are found at its entry, and a missing helm is named', async () => {
    const resources = { wrong: { chart: CHART, values: { greeting: [] } }, lost: { chart: 'charts/none' } };
    const cwd = testFolder({ 'settings.yaml': { name: 'demo' }, 'bundles/main.yaml': { resources } });
    expect((await command(cwd, ['validate'])).errors).toMatchObject([
      { code: 'render_failed', line: 3, details: expect.arrayContaining([expect.stringContaining('greeting')]) },
      { code: 'unreadable_file', line: 7 },
    ]);
    expect((await command(cwd, ['validate'], { PATH: cwd })).errors[0]).toMatchObject({
      code: 'missing_program',
      line: 3,
    });
  });

  test('the example is valid before its charts are pinned', async () => {
    const { exitCode, warnings } = await command(`${repository}examples/kubernetes`, ['validate']);
    const bundle = readFileSync(`${repository}examples/kubernetes/bundles/platform.yaml`, 'utf8');
    expect(bundle).toContain(`network: ${new Owner('platform', 'hetzner').name('network')}`);
    expect([exitCode, warnings.filter((text) => text.includes('does not pin'))]).toMatchObject([0, { length: 4 }]);
  });

  test('a chart from a repository is pinned and cached, and validate never fetches it', async () => {
    const published = testFolder();
    const publish = async (version, greeting) => {
      cpSync(CHART, `${published}/shop`, { recursive: true });
      writeFiles(published, { 'shop/values.yaml': { greeting } });
      await execa('helm', ['package', 'shop', `--version=${version}`], { cwd: published });
      await execa('helm', ['repo', 'index', '.'], { cwd: published });
    };
    let requests = 0;
    const remote = createServer(({ url }, response) => {
      requests++;
      response.end(readFileSync(published + url));
    });
    await new Promise((resolve) => remote.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => void remote.close());
    const chart = { repository: `http://127.0.0.1:${remote.address().port}`, name: 'shop', version: '^1.0.0' };
    const cwd = testFolder({
      'settings.yaml': { name: 'demo' },
      'bundles/main.yaml': { resources: { shop: { chart } } },
    });
    const render = () => command(cwd, ['bundle', 'render', 'main']);
    const greeting = async () => (await render()).items.find(({ data }) => data?.greeting).data.greeting;
    const forget = () => rmSync(`${cwd}/.cache/provisioning`, { recursive: true });

    await publish('1.0.0', 'old');
    expect((await render()).errors).toMatchObject([
      { code: 'chart_unavailable', hint: expect.stringContaining('library update') },
    ]);
    expect((await command(cwd, ['library', 'update'])).items).toMatchObject([{ version: '1.0.0', change: 'new' }]);
    await publish('1.1.0', 'new');
    forget();
    requests = 0;
    expect(await command(cwd, ['validate'])).toMatchObject({
      exitCode: 0,
      warnings: [expect.stringContaining('not been fetched')],
    });
    expect(requests).toBe(0);
    expect(await greeting()).toBe('old');
    requests = 0;
    expect(await greeting()).toBe('old');
    expect(requests).toBe(0);

    await publish('1.0.0', 'tampered');
    forget();
    expect((await render()).errors).toMatchObject([{ code: 'pin_mismatch' }]);
    expect((await command(cwd, ['library', 'update'])).items).toMatchObject([
      { version: '1.1.0', change: 'was 1.0.0' },
    ]);
    expect(await greeting()).toBe('new');
  });
});

describeWith(['helm', 'docker-registry', 'openssl'], 'with an OCI registry', () => {
  test('a chart is pinned, and then needs the registry no more', async () => {
    const folder = testFolder();
    const address = `127.0.0.1:${await freePort()}`;
    const certificate = '-keyout key -out cert -subj /CN=registry -addext subjectAltName=IP:127.0.0.1';
    await execa('openssl', `req -x509 -newkey rsa:2048 -nodes ${certificate}`.split(' '), { cwd: folder });
    const http = { addr: address, tls: { certificate: 'cert', key: 'key' } };
    writeFiles(folder, { 'config.yaml': { version: 0.1, storage: { inmemory: {} }, http } });
    const registry = execa('docker-registry', ['serve', 'config.yaml'], { cwd: folder, reject: false });
    onTestFinished(() => void registry.kill());
    const env = { SSL_CERT_FILE: `${folder}/cert` };
    const helm = (...args) => execa('helm', args, { cwd: folder, env: { ...env, HOME: folder } });
    await helm('package', CHART, '--version=1.2.3');
    await until('the registry', () => helm('push', 'shop-1.2.3.tgz', `oci://${address}/charts`));

    const chart = { repository: `oci://${address}/charts`, name: 'shop', version: '1.2.3' };
    const cwd = testFolder({
      'settings.yaml': { name: 'demo' },
      'bundles/main.yaml': { resources: { shop: { chart } } },
    });
    const { exitCode, all } = await provisioning(['library', 'update'], { cwd, env });
    expect(exitCode, all).toBe(0);
    const sha256 = createHash('sha256')
      .update(readFileSync(`${folder}/shop-1.2.3.tgz`))
      .digest('hex');
    expect(parse(readFileSync(`${cwd}/provisioning.lock`, 'utf8')).charts).toMatchObject([{ sha256 }]);
    registry.kill();
    await registry;
    expect((await provisioning(['bundle', 'render', 'main'], { cwd })).stdout).toContain('greeting');
  });
});
