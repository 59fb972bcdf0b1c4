import fc from 'fast-check';
import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { parseQuantity } from '../../src/bundles/kubernetes/quantity.js';
import { scheduleError } from '../../src/bundles/kubernetes/schedule.js';
import { provisioning, repository } from '../support/command.js';
import { until } from '../support/lab/until.js';
import { describeWith } from '../support/programs.js';
import { API_PROGRAMS, startApiServer } from './api-server.js';
import { containers, idle, liveInfra } from './live-infra.js';
import { awkwardText, everyForm, quantityLike, scheduleLike } from './support.js';

// Some of these run the command ten times, which a busy machine makes slow.
vi.setConfig({ testTimeout: 10 * 60_000 });

const definition = (kind, group, scope = 'Namespaced', metadata = {}) => ({
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: `${kind.toLowerCase()}s.${group}`, ...metadata },
  spec: {
    ...{ group, scope, names: { kind, plural: `${kind.toLowerCase()}s` } },
    versions: [
      {
        ...{ name: 'v1', served: true, storage: true, subresources: { status: {} } },
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
});

describeWith(API_PROGRAMS, 'on a real control plane', () => {
  let server;
  beforeAll(async () => (server = await startApiServer()));
  afterAll(() => server?.stop());

  const infra = (resources, options?) => liveInfra(server, resources, options);
  const create = (object) => server.kubectl(['create', '-f', '-'], JSON.stringify(object));

  test('kubectl applies every short form, and the example, under strict validation', async () => {
    // Gateway API is no part of Kubernetes, so only the route's place is checked here, and not its fields.
    await create(
      definition('HTTPRoute', 'gateway.networking.k8s.io', 'Namespaced', {
        annotations: { 'api-approved.kubernetes.io': 'unapproved' },
      }),
    );
    await until('the definition', async () => (await server.kubectl(['get', 'httproutes']), true));
    const all = await provisioning(['bundle', 'render', 'all'], { cwd: everyForm });
    const example = await provisioning(['bundle', 'render', 'shop', '--input', 'image=localhost/web:1'], {
      cwd: `${repository}examples/bundle`,
    });
    for (const name of ['all', 'shop']) await server.kubectl(['create', 'namespace', name]);
    await until('the account of pods', () => server.get('--namespace=all', 'serviceaccount', 'default'));
    for (const { stdout, all: shown, exitCode } of [all, example]) {
      expect(exitCode, shown).toBe(0);
      const applied = await server.kubectl(['apply', '--server-side', '--validate=strict', '-f', '-'], stdout);
      expect(applied.split('\n')).toHaveLength(stdout.match(/^kind: /gm).length);
    }
    expect(new Set(all.stdout.match(/^kind: .*/gm)).size).toBe(19);
  });

  test('text reaches the cluster as it was written, by way of kubectl or not', async () => {
    const texts = fc.sample(awkwardText, { seed: 9, numRuns: 400 });
    const data = Object.fromEntries([
      ...texts.map((text, index) => [`key-${index}`, text]),
      ['on', 'yes'],
      ['0755', '1e3'],
    ]);
    const files = {
      'map.json': JSON.stringify({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'map' }, data }).replace(
        /[^ -~]/g,
        (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
      ),
    };
    const { cwd, succeed, get } = infra({ map: { file: 'map.json' } }, { files });
    await succeed('apply');
    expect((await get('configmap', 'map')).data).toEqual(data);
    const { stdout } = await provisioning(['bundle', 'render', 'main'], { cwd, stripFinalNewline: false });
    const read = JSON.parse(
      await server.kubectl(
        ['apply', '--dry-run=client', '-o', 'json', '-f', '-'],
        stdout.split('---\n').slice(2).join('---\n').replace('name: map', 'name: copy'),
      ),
    );
    expect(read.data).toEqual(data);
  });

  test('the cluster takes each quantity and schedule that passes offline', async () => {
    const passing = (texts, passes) => [...new Set(fc.sample(texts, { seed: 9, numRuns: 400 }))].filter(passes);
    const amounts = passing(quantityLike, (text) => parseQuantity(text) >= 0);
    const schedules = passing(scheduleLike, (text) => scheduleError(text) === undefined);
    expect(Math.min(amounts.length, schedules.length)).toBeGreaterThan(30);
    const jobOf = (schedule, memory) => {
      const pod = {
        restartPolicy: 'Never',
        containers: [{ name: 'a', image: 'a', resources: { limits: { memory } } }],
      };
      const spec = { schedule, jobTemplate: { spec: { template: { spec: pod } } } };
      return { apiVersion: 'batch/v1', kind: 'CronJob', metadata: { name: 'job' }, spec };
    };
    const items = [...amounts.map((each) => jobOf('@daily', each)), ...schedules.map((each) => jobOf(each, '1'))];
    const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    const created = await server.kubectl(['create', '--dry-run=server', '-f', '-'], list);
    expect(created.split('\n')).toHaveLength(items.length);
  });

  test('a plan changes nothing, a second apply changes nothing, and drift is set back', async () => {
    const { succeed, kubectl, get, namespace, write } = infra({
      map: { kind: 'ConfigMap', data: { a: 'one', b: 'two' } },
      web: idle(),
    });
    expect((await succeed('apply', '--plan')).summary).toEqual({
      space: 'create planned',
      map: 'create planned',
      web: 'create planned',
    });
    expect(await server.get('namespace', namespace)).toBeUndefined();
    expect((await succeed('apply')).summary).toEqual({
      space: 'create changed',
      map: 'create changed',
      web: 'create changed',
    });

    const versions = async () =>
      (await get('configmap/map', 'deployment/web')).items.map(({ metadata }) => metadata.resourceVersion);
    const before = await versions();
    for (const flags of [[], ['--plan']])
      expect(new Set(Object.values((await succeed('apply', ...flags)).summary))).toEqual(new Set(['none unchanged']));
    expect(await versions()).toEqual(before);

    await kubectl(['patch', 'configmap', 'map', '-p', '{"data": {"a": "drifted", "theirs": "kept"}}']);
    write({ map: { kind: 'ConfigMap', data: { a: 'one' } }, web: idle() });
    expect((await succeed('apply', '--plan')).steps.map).toMatchObject({
      action: 'update',
      reason: 'data.a and data.b changed',
    });
    expect((await get('configmap', 'map')).data.a).toBe('drifted');
    expect((await succeed('apply')).summary).toMatchObject({ map: 'update changed', web: 'none unchanged' });
    expect((await get('configmap', 'map')).data).toEqual({ a: 'one', theirs: 'kept' });
  });

  test('a step starts while an unrelated part of the nested bundle that it references is not ready', async () => {
    const inner = {
      resources: {
        server: { kind: 'Deployment', containers: containers({ ports: { http: 80 } }) },
        service: { kind: 'Service', target: 'server' },
      },
    };
    const { bundle, get, kubectl } = infra(
      {
        backend: { bundle: 'inner' },
        address: { kind: 'ConfigMap', data: { ip: '${{ resources.backend.resources.service.spec.clusterIP }}' } },
        last: { kind: 'ConfigMap', needs: ['backend'] },
      },
      { files: { 'bundles/inner.yaml': inner } },
    );
    const applying = bundle('apply');
    const address = await until('the ConfigMap', () => get('configmap', 'address'));
    expect(address.data.ip).toBe((await get('service', 'backend-service')).spec.clusterIP);
    const pod = await until('the pod', async () => (await get('pods'))?.items[0]);
    const status = await bundle('status');
    expect(status.exitCode).toBe(1);
    expect(status.items).toMatchObject({
      address: { state: 'ready' },
      'backend/server': { state: 'in progress' },
      last: { state: 'blocked', reason: 'it waits for backend.server' },
    });

    // What a kubelet would report.
    const running = {
      status: {
        phase: 'Running',
        conditions: [{ type: 'Ready', status: 'True', lastTransitionTime: '2020-01-01T00:00:00Z' }],
      },
    };
    await kubectl(['patch', 'pod', pod.metadata.name, '--subresource=status', '-p', JSON.stringify(running)]);
    expect((await applying).summary).toMatchObject({ 'backend/server': 'create changed', last: 'create changed' });
    expect((await bundle('status')).exitCode).toBe(0);
  });

  test('a changed ConfigMap or Secret rolls its users, and a secret is never shown', async () => {
    const resources = (text) => ({
      map: { kind: 'ConfigMap', data: { text } },
      key: { kind: 'Secret', data: { token: '${{ inputs.token }}' } },
      copy: { kind: 'ConfigMap', data: { url: 'db://${{ resources.key.data.token }}@db' } },
      reader: idle({ mounts: { '/a': 'map' } }),
      holder: idle({ env: { TOKEN: { from: 'key', key: 'token' } } }),
    });
    const { succeed, get, write } = infra(resources('one'), {
      head: { inputs: { token: { type: 'string', secret: true } } },
    });
    const apply = (token, ...flags) => succeed('apply', '--input', `token=${token}`, ...flags);
    await apply('first-token');
    write(resources('two'));
    expect((await apply('first-token')).summary).toMatchObject({ reader: 'update changed', holder: 'none unchanged' });

    const plan = await apply('second-token', '--plan', '--diff');
    expect(plan.steps.holder).toMatchObject({ action: 'update', reason: 'a ConfigMap or Secret that it uses changed' });
    expect(plan.steps.key.diff).toContain('+  token: "*** (new)"');
    expect(plan.steps.copy.diff).toContain('db://***@db');
    for (const token of ['first-token', 'second-token'])
      expect(plan.all).not.toMatch(new RegExp(`${token}|${btoa(token).slice(0, 12)}`));
    expect((await apply('second-token')).summary).toMatchObject({ reader: 'none unchanged', holder: 'update changed' });
    expect((await get('configmap', 'copy')).data.url).toBe('db://second-token@db');
    expect((await get('replicasets', '-l', 'provisioning/workload=deployment.holder')).items).toHaveLength(2);

    write({ copy: { kind: 'ConfigMap', data: { url: 'db://db' } } });
    const withoutSecret = await apply('third-token', '--diff');
    expect(withoutSecret.steps.copy.diff).toContain('db://db');
    expect(withoutSecret.all).not.toContain('second-token');
  });

  test("an object that is not the bundle's is used as external, and never taken over or deleted", async () => {
    const { bundle, succeed, kubectl, get, write, namespace } = infra({});
    await succeed('apply');
    await kubectl(['create', 'secret', 'generic', 'theirs', '--from-literal=token=their-token']);
    const before = await get('secret', 'theirs');

    write({
      theirs: { kind: 'Secret', data: { token: 'ours' } },
      user: idle({ envFrom: ['theirs'] }),
      other: { kind: 'ConfigMap' },
    });
    const refused = await bundle('apply');
    expect(refused).toMatchObject({ exitCode: 1, errors: [{ code: 'not_owned' }] });
    expect(refused.steps).toMatchObject({
      theirs: { status: 'failed' },
      user: { status: 'skipped' },
      other: { status: 'changed' },
    });

    write({
      theirs: { kind: 'Secret', external: true },
      copy: { kind: 'Secret', data: { a: '${{ resources.theirs.data.token }}' } },
    });
    await succeed('apply');
    expect(atob((await get('secret', 'copy')).data.a)).toBe('their-token');

    const deleted = await succeed('delete', '--yes');
    expect(deleted.summary).toEqual({
      space: 'none unchanged',
      copy: 'delete changed',
      '-/ConfigMap/other': 'delete changed',
    });
    expect(deleted.steps.space.reason).toBe(`kept: deleting it would also delete Secret ${namespace}/theirs`);
    expect(await get('secret', 'theirs')).toEqual(before);

    write({ missing: { kind: 'Secret', external: true } });
    expect((await bundle('apply')).errors).toMatchObject([{ code: 'missing_object' }]);
  });

  test('pruning asks first, comes last, and keeps claims unless told', async () => {
    const stays = {
      service: { kind: 'Service', ports: { http: 80 }, target: 'web' },
      web: idle({ ports: { http: 80 } }),
    };
    const store = {
      kind: 'StatefulSet',
      claims: { data: { size: '1Gi' } },
      containers: containers(),
      ready_when: { path: 'status.currentRevision' },
    };
    const { bundle, succeed, get, write, namespace } = infra({
      ...stays,
      old: { kind: 'ConfigMap' },
      disk: { kind: 'PersistentVolumeClaim', size: '1Gi' },
      store,
    });
    await succeed('apply');
    await until('the claim of the StatefulSet', () => get('pvc', 'data-store-0'));
    expect(Object.keys((await succeed('apply', '--prune')).steps).sort()).toEqual([
      'disk',
      'old',
      'service',
      'space',
      'store',
      'web',
    ]);

    write(stays);
    expect((await succeed('apply')).summary['-/ConfigMap/old']).toBe('delete skipped');
    expect((await bundle('apply', '--prune')).exitCode).toBe(2);
    write({ ...stays, broken: { kind: 'ConfigMap', namespace: 'nowhere' } });
    const failed = await bundle('apply', '--prune', '--yes');
    expect([failed.errors[0].code, failed.steps['-/ConfigMap/old'].status]).toEqual(['missing_namespace', 'skipped']);
    expect(await get('configmap', 'old')).toBeDefined();

    write(stays);
    expect((await succeed('apply', '--prune', '--yes')).summary).toMatchObject({
      '-/ConfigMap/old': 'delete changed',
      '-/StatefulSet.apps/store': 'delete changed',
      '-/PersistentVolumeClaim/disk': 'none unchanged',
      '-/PersistentVolumeClaim/data-store-0': 'none unchanged',
    });
    expect(await get('configmap', 'old')).toBeUndefined();
    expect((await succeed('delete', '--yes')).summary).toMatchObject({
      web: 'delete changed',
      space: 'none unchanged',
    });
    expect((await get('pvc')).items).toHaveLength(2);
    await succeed('delete', '--yes', '--delete-volumes');
    expect(await server.get('namespace', namespace)).toBeUndefined();
    expect((await succeed('delete', '--yes')).steps).toEqual({});
  });

  test('a custom resource waits for its definition and its ready_when, and a definition in use stays', async () => {
    const widget = (name) => ({
      apiVersion: 'example.com/v1',
      kind: 'Widget',
      metadata: { name },
      spec: { size: 1 },
    });
    const { bundle, succeed, get } = infra({
      widget: { object: widget('ours'), ready_when: { path: 'status.phase', equals: 'Running' } },
      widgets: { object: definition('Widget', 'example.com', 'Cluster') },
      map: { kind: 'ConfigMap', data: { url: '${{ resources.widget.status.url }}' } },
    });
    expect((await succeed('apply', '--plan')).steps.map).toMatchObject({
      action: 'create',
      reason: 'it depends on resources.widget.status.url',
    });
    const applying = succeed('apply');
    await until('the widget', () => server.get('widgets.example.com', 'ours'));
    expect((await bundle('status')).items.widget).toMatchObject({
      state: 'in progress',
      reason: 'status.phase is not Running yet',
    });
    await server.kubectl([
      'patch',
      'widget',
      'ours',
      '--subresource=status',
      '--type=merge',
      '-p',
      '{"status": {"phase": "Running", "url": "here"}}',
    ]);
    await applying;
    expect((await get('configmap', 'map')).data.url).toBe('here');

    await create(widget('theirs'));
    expect((await succeed('delete', '--yes')).summary).toMatchObject({
      widget: 'delete changed',
      widgets: 'none unchanged',
    });
    expect((await server.get('widgets.example.com')).items.map(({ metadata }) => metadata.name)).toEqual(['theirs']);
  });

  test('a workload that cannot start, or cannot change, says why', async () => {
    const job = (image) => ({ kind: 'Job', containers: containers({ image }), manifest: { spec: { suspend: true } } });
    const quota = {
      object: { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'quota' }, spec: { hard: { pods: 0 } } },
      ready_when: { path: 'status.hard' },
    };
    const { bundle, succeed, write } = infra({ job: job('one') });
    await succeed('apply');
    write({
      job: job('two'),
      quota,
      web: { kind: 'Deployment', containers: containers(), needs: ['quota'], timeout: '1s' },
    });
    const { errors } = await bundle('apply');
    expect(errors.map(({ code }) => code).sort()).toEqual(['immutable_field', 'not_ready']);
    await until('the reason', async () => /exceeded quota/.test((await bundle('status')).items.web.reason));
  });

  test('a user who is confined to one namespace can apply and prune there', async () => {
    const { run, kubectl, namespace, write, get } = infra({});
    await server.kubectl(['create', 'namespace', namespace]);
    await kubectl(['create', 'role', 'maps', '--verb=*', '--resource=configmaps']);
    await kubectl(['create', 'rolebinding', 'maps', '--role=maps', '--user=tenant']);
    const apply = () =>
      run([
        'bundle',
        'apply',
        'main',
        '--prune',
        '--yes',
        '--kubeconfig',
        server.kubeconfigWith({ user: { token: 'tenant-token' } }),
      ]);
    write({ one: { kind: 'ConfigMap' } }, {});
    expect((await apply()).summary).toEqual({ one: 'create changed' });
    write({ two: { kind: 'ConfigMap' } }, {});
    expect((await apply()).summary).toEqual({ two: 'create changed', '-/ConfigMap/one': 'delete changed' });
    expect(await get('configmap', 'one')).toBeUndefined();
  });

  test('bundles in the settings are part of plan, apply and destroy', async () => {
    const settings = { bundles: { main: { kubeconfig: server.kubeconfig, with: { text: '${{ env.TEXT }}' } } } };
    const { run, get, namespace } = infra(
      { map: { kind: 'ConfigMap', data: { text: '${{ inputs.text }}' } } },
      { settings, head: { inputs: { text: { type: 'string' } } } },
    );
    const withText = (TEXT, ...args) => run(args, { env: { KUBECONFIG: '', TEXT } });
    expect(await run(['apply'])).toMatchObject({ exitCode: 2, errors: [{ code: 'unset_variable' }] });
    const plan = await withText('one', 'plan', '--exit-code');
    expect(plan).toMatchObject({ exitCode: 3, summary: { space: 'create planned', map: 'create planned' } });
    expect(await withText('two', 'apply', '--expect-plan', plan.digest)).toMatchObject({
      exitCode: 2,
      errors: [{ code: 'plan_changed' }],
    });
    expect((await withText('one', 'apply', '--expect-plan', plan.digest)).exitCode).toBe(0);
    expect((await get('configmap', 'map')).data.text).toBe('one');
    expect((await withText('one', 'plan', '--exit-code')).exitCode).toBe(0);
    expect((await run(['destroy', '--yes'])).summary).toEqual({ space: 'delete changed', map: 'delete changed' });
    expect(await server.get('namespace', namespace)).toBeUndefined();
  });

  test('`status` counts a bundle as trouble for as long as a resource is not ready', async () => {
    const settings = { bundles: { main: { kubeconfig: server.kubeconfig } } };
    const { run, kubectl } = infra({ web: idle() }, { settings });
    expect((await run(['apply'])).exitCode).toBe(0);
    expect(await run(['status', '--exit-code'])).toMatchObject({ exitCode: 0, errors: [], pending: [] });

    // There is no node, so the pod never starts.
    await kubectl(['scale', 'deployment', 'web', '--replicas=1']);
    expect(await run(['status'])).toMatchObject({
      exitCode: 1,
      errors: [{ step: 'bundle/main', code: 'not_ready', message: expect.stringContaining('web is not ready') }],
    });
  });

  test('one apply installs a cluster, and reaches its API through SSH with the kubeconfig that it put out', async () => {
    const script =
      '{ echo "kubeconfig<<END"; cat kubeconfig; echo END; echo greeting=hello; } >>"$PROVISIONING_OUTPUT"';
    const files = {
      'library/clusters/api/package.yaml': { outputs: { kubeconfig: { secret: true }, greeting: {} } },
      'library/clusters/api/default/install.sh': script,
      'library/clusters/api/default/kubeconfig': readFileSync(server.kubeconfig, 'utf8'),
    };
    const settings = { servers: [{ hostname: 'node', provider: 'local', clusters: ['api'] }], bundles: { main: {} } };
    const map = { kind: 'ConfigMap', data: { text: '${{ clusters.api.outputs.greeting }}' } };
    const { run, get } = infra({ map }, { files, settings, head: { cluster: 'api' } });
    const command = (...args) => run(args, { env: { KUBECONFIG: '' } });
    try {
      expect((await command('plan')).summary).toMatchObject({
        'cluster/api/node': 'create planned',
        map: 'create planned',
      });
      const applied = await command('apply');
      expect(applied.summary, applied.all).toMatchObject({ space: 'create changed', map: 'create changed' });
      expect((await get('configmap', 'map')).data.text).toBe('hello');
      expect((await command('plan', '--exit-code')).exitCode).toBe(0);
    } finally {
      await command('destroy', '--yes');
    }
  });
});
