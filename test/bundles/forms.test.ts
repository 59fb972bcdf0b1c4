import { beforeAll, expect, test } from 'vitest';
import { renderBundle } from '../../src/api/index.js';
import { byResource, everyForm, rendered } from './support.js';

let objects;
beforeAll(async () => ({ objects } = byResource(await renderBundle('all', { folder: everyForm }))));

test('a container gets its ports, variables, mounts, probes and resources', () => {
  expect(objects.web.spec.template.spec.containers).toEqual([
    {
      name: 'web',
      image: 'localhost/web:1',
      imagePullPolicy: 'Never',
      command: ['httpd'],
      args: ['-f', '-p', '8080'],
      workingDir: '/www',
      ports: [
        { name: 'http', containerPort: 8080 },
        { name: 'dns', containerPort: 5353, protocol: 'UDP', hostPort: 53 },
        { name: 'rpc', containerPort: 9000 },
      ],
      env: [
        { name: 'WORKERS', value: '4' },
        { name: 'MODE', valueFrom: { configMapKeyRef: { name: 'settings', key: 'MODE' } } },
        { name: 'TOKEN', valueFrom: { secretKeyRef: { name: 'credentials', key: 'token' } } },
        { name: 'EXTRA', valueFrom: { configMapKeyRef: { name: 'settings', key: 'absent', optional: true } } },
        { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
      ],
      envFrom: [
        { configMapRef: { name: 'settings' } },
        { prefix: 'SECRET_', secretRef: { name: 'credentials', optional: true } },
      ],
      volumeMounts: [
        { name: 'settings', mountPath: '/etc/app' },
        { name: 'settings', mountPath: '/etc/app.conf', subPath: 'app.conf', readOnly: true },
        { name: 'uploads', mountPath: '/uploads' },
      ],
      startupProbe: { tcpSocket: { port: 'http' }, failureThreshold: 30 },
      readinessProbe: { httpGet: { path: '/ready', port: 'http', scheme: 'HTTP' }, periodSeconds: 2 },
      livenessProbe: { grpc: { port: 9000 } },
      resources: {
        requests: { cpu: '0.1', memory: '64Mi' },
        limits: { cpu: '1', memory: '64Mi', 'ephemeral-storage': '1Gi' },
      },
      securityContext: { readOnlyRootFilesystem: true },
      stdin: true,
    },
  ]);
});

test('a pod gets each volume once, and its init containers in the written order', () => {
  const { volumes, initContainers } = objects.web.spec.template.spec;
  expect(volumes).toEqual([
    { name: 'scratch', emptyDir: { sizeLimit: '1Gi' } },
    { name: 'keys', secret: { secretName: 'credentials', defaultMode: 0o400 } },
    { name: 'settings', configMap: { name: 'settings' } },
    { name: 'uploads', persistentVolumeClaim: { claimName: 'uploads' } },
  ]);
  expect(initContainers.map(({ name }) => name)).toEqual(['second-by-name', 'first-by-name']);
  expect(objects.once.spec.containers[0].volumeDevices).toEqual([{ name: 'raw', devicePath: '/dev/disk' }]);
  expect(objects.store.spec.template.spec.volumes).toBeUndefined();
  expect(objects.store.spec.volumeClaimTemplates[0].metadata.name).toBe('data');
});

test('a selector holds only the identity of its workload', () => {
  const selector = { 'provisioning/workload': 'deployment.web' };
  expect(objects.web.spec.selector).toEqual({ matchLabels: selector });
  expect(objects.web.spec.template.metadata.labels).toEqual({ ...selector, team: 'web', tier: 'front' });
  expect(objects['web-service'].spec.selector).toEqual(selector);
});

test('a Service takes protocols, and without ports also numbers, from its target', () => {
  expect(objects['web-service'].spec.ports).toEqual([
    { name: 'http', port: 80, targetPort: 'http', nodePort: 30080 },
    { name: 'dns', port: 53, targetPort: 'dns', protocol: 'UDP' },
  ]);
  expect(objects.peers.spec).toMatchObject({ clusterIP: 'None', ports: [{ port: 7000, targetPort: 'peer' }] });
  expect(objects.alias.spec).toEqual({ type: 'ExternalName', externalName: 'db.example.com' });
});

test('a rule is split by API group, so that it allows no more than it names', () => {
  expect(objects['local-reader'].rules).toEqual([
    { apiGroups: [''], resources: ['pods', 'pods/log', 'endpoints'], verbs: ['get'] },
    { apiGroups: ['networking.k8s.io'], resources: ['ingresses', 'networkpolicies'], verbs: ['get'] },
    { apiGroups: [''], resources: ['configmaps'], resourceNames: ['settings'], verbs: ['*'] },
    { apiGroups: ['example.com'], resources: ['widgets'], resourceNames: ['settings'], verbs: ['*'] },
  ]);
  expect(objects.viewing.roleRef).toMatchObject({ kind: 'ClusterRole', name: 'view' });
  expect(objects.view).toBeUndefined();
});

test('routes find the numbers of their ports', () => {
  expect(objects.entrance.spec.rules[1]).toEqual({
    host: '*.shop.example.com',
    http: {
      paths: [
        { path: '/', pathType: 'Prefix', backend: { service: { name: 'web-service', port: { number: 80 } } } },
        { path: '/peer', pathType: 'Exact', backend: { service: { name: 'peers', port: { number: 7000 } } } },
      ],
    },
  });
  expect(objects.route.spec).toEqual({
    parentRefs: [{ name: 'public', namespace: 'gateways', sectionName: 'https' }],
    hostnames: ['shop.example.com'],
    rules: [
      { matches: [{ path: { type: 'PathPrefix', value: '/api' } }], backendRefs: [{ name: 'web-service', port: 80 }] },
    ],
  });
});

test('strategies, schedules and claims land where Kubernetes wants them', () => {
  expect(objects.web.spec.strategy).toEqual({
    type: 'RollingUpdate',
    rollingUpdate: { maxSurge: '50%', maxUnavailable: 0 },
  });
  expect(objects.store.spec.updateStrategy).toEqual({ type: 'RollingUpdate', rollingUpdate: { partition: 1 } });
  expect(objects.agent.spec.updateStrategy).toEqual({ type: 'OnDelete' });
  expect(objects.sweep.spec).toMatchObject({ timeZone: 'Asia/Kolkata', suspend: true });
  expect(objects.migrate.spec.template.spec.restartPolicy).toBe('Never');
  expect(objects.raw.spec).toMatchObject({ volumeName: 'all-disk', storageClassName: '', volumeMode: 'Block' });
});

test('data stays as it was typed, and files arrive byte for byte', async () => {
  expect(objects.settings.data).toEqual({ MODE: 'on', UMASK: '0755', VERSION: '1.30', 'app.conf': 'port = 8080\n' });
  const bytes = Buffer.from([0xff, 0, 1]);
  const text = '\ufeffa\r\n${{ not.a.reference }}';
  const files = { 'a.bin': bytes, 'a.txt': text };
  const both = 'files: { bin: a.bin, txt: a.txt }';
  const made = await rendered(`resources: { map: { kind: ConfigMap, ${both} }, key: { kind: Secret, ${both} } }`, {
    files,
  });
  expect(made.objects.map).toMatchObject({ data: { txt: text }, binaryData: { bin: bytes.toString('base64') } });
  expect(made.objects.key.data).toEqual({ bin: bytes.toString('base64'), txt: Buffer.from(text).toString('base64') });
});

test('manifest merges maps and named items, replaces other lists, and removes with null', async () => {
  const made = await rendered(`
resources:
  web:
    kind: Pod
    nodeSelector: { disk: ssd }
    containers:
      a: { image: one, args: [x, y], env: { A: 1, B: 2 } }
      b: { image: two }
    manifest:
      metadata: { name: renamed }
      spec:
        nodeSelector: null
        containers: [{ name: a, args: [z], env: [{ name: B, value: 3 }] }, { name: c, image: three }]
  map: { kind: ConfigMap, data: { pod: "\${{ resources.web.metadata.name }}" } }`);
  const env = [
    { name: 'A', value: '1' },
    { name: 'B', value: '3' },
  ];
  expect(made.objects.web.spec).toEqual({
    containers: [
      { name: 'a', image: 'one', args: ['z'], env },
      { name: 'b', image: 'two' },
      { name: 'c', image: 'three' },
    ],
  });
  expect(made.objects.map.data.pod).toBe('renamed');
});

test('a file is read as kubectl reads it, and only gains a namespace', async () => {
  const file = `
apiVersion: example.com/v1
kind: Widget
metadata: { name: one.a }
spec: { flag: yes, text: "yes", mode: 0644, ratio: 0.50, version: 1.2.3, template: "\${{ theirs }}", none: null }
---
# nothing
---
kind: List
items:
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: two }, data: { key: value } }
  - { apiVersion: v1, kind: Namespace, metadata: { name: three } }`;
  const made = await rendered(
    `
namespace: three
resources:
  theirs: { file: theirs.yaml }
  job: { kind: Job, needs: [theirs.widget-one.a], containers: { a: { image: a, envFrom: [theirs.configmap-two] } } }`,
    { files: { 'theirs.yaml': file } },
  );
  expect(Object.keys(made.objects)).toEqual([
    'theirs.namespace-three',
    'theirs.widget-one.a',
    'theirs.configmap-two',
    'job',
  ]);
  expect(made.objects['theirs.widget-one.a']).toEqual({
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: { name: 'one.a', namespace: 'three' },
    spec: { flag: true, text: 'yes', mode: 0o644, ratio: 0.5, version: '1.2.3', template: '${{ theirs }}', none: null },
  });
  expect(made.objects['theirs.namespace-three'].metadata).toEqual({ name: 'three' });
});

test('a long name still gives a valid selector, and a distinct one', async () => {
  const workload = (end) => `{ kind: Deployment, name: ${'a'.repeat(70)}${end}, containers: { a: { image: a } } }`;
  const made = await rendered(`resources: { one: ${workload(1)}, two: ${workload(2)} }`);
  const [one, two] = Object.values(made.objects).map(({ spec }) => spec.selector.matchLabels['provisioning/workload']);
  expect(one).toHaveLength(63);
  expect(one).not.toBe(two);
});
