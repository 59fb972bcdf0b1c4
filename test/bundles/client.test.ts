import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Api } from '../../src/bundles/kubernetes/api.js';
import { Client } from '../../src/bundles/kubernetes/client.js';
import { BUILT_IN_KINDS } from '../../src/bundles/kubernetes/kinds.js';
import { accessFrom, parseKubeconfig, readKubeconfig } from '../../src/bundles/kubernetes/kubeconfig.js';
import { parseQuantity } from '../../src/bundles/kubernetes/quantity.js';
import { scheduleError, isTimeZone } from '../../src/bundles/kubernetes/schedule.js';
import { startRelay } from '../support/relay.js';
import { testFolder } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { API_PROGRAMS, startApiServer } from './api-server.js';

describeWith(API_PROGRAMS, 'against a real API server', () => {
  let server;
  beforeAll(async () => (server = await startApiServer()));
  afterAll(() => server?.stop());

  function open(kubeconfig = server.kubeconfig, dial?) {
    const masked = [];
    const operator = { warn() {}, mask: (secret) => masked.push(secret) };
    const client = new Client(
      accessFrom([readKubeconfig(kubeconfig)], undefined),
      operator,
      new AbortController().signal,
      dial,
    );
    onTestFinished(() => client.close());
    return Object.assign(new Api(client), { masked });
  }
  const DEFAULT = { apiVersion: 'v1', kind: 'Namespace', name: 'default' };
  const reaches = async (api) => expect((await api.get(DEFAULT)).metadata.name).toBe('default');

  test('logs in with certificates, tokens and files beside the kubeconfig', async () => {
    writeFileSync(join(server.folder, 'token'), 'admin-token\n');
    const users = [
      { token: 'admin-token' },
      { tokenFile: 'token' },
      { 'client-certificate': 'admin.crt', 'client-key': 'admin.key' },
    ];
    const cluster = {
      'certificate-authority-data': '',
      'certificate-authority': 'ca.crt',
      'tls-server-name': 'kubernetes',
    };
    for (const user of users) await reaches(open(server.kubeconfigWith({ user, cluster })));
    const wrong = open(server.kubeconfigWith({ user: { token: 'wrong' } }));
    await expect(wrong.get(DEFAULT)).rejects.toMatchObject({ code: 'kubernetes_login_failed' });
    const asNobody = open(server.kubeconfigWith({ user: { token: 'admin-token', as: 'nobody' } }));
    await expect(asNobody.get(DEFAULT)).rejects.toMatchObject({ code: 'kubernetes_forbidden' });
  });

  test('asks a credential plugin once, and again when its token has run out', async () => {
    const script = `#!/bin/sh
if [ -e "$1" ]; then token=$GOOD; else token=stale; fi
echo "$KUBERNETES_EXEC_INFO" >>"$1"
echo "{\\"status\\": {\\"token\\": \\"$token\\"}}"`;
    const folder = testFolder({ plugin: script });
    chmodSync(join(folder, 'plugin'), 0o755);
    const exec = {
      apiVersion: 'client.authentication.k8s.io/v1',
      command: join(folder, 'plugin'),
      args: [join(folder, 'calls')],
      env: [{ name: 'GOOD', value: 'admin-token' }],
    };
    const api = open(server.kubeconfigWith({ user: { exec } }));
    await Promise.all([reaches(api), reaches(api), reaches(api)]);
    const calls = readFileSync(join(folder, 'calls'), 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(calls).toEqual(
      Array(2).fill({ apiVersion: exec.apiVersion, kind: 'ExecCredential', spec: { interactive: false } }),
    );
    expect(api.masked).toContain('admin-token');

    const missing = open(
      server.kubeconfigWith({ user: { exec: { command: join(folder, 'none'), installHint: 'Install it.' } } }),
    );
    await expect(missing.get(DEFAULT)).rejects.toMatchObject({
      message: expect.stringContaining('is not installed'),
      hint: 'Install it.',
    });
  });

  test('refuses a server whose certificate does not fit, unless told to', async () => {
    for (const cluster of [{ 'certificate-authority-data': '' }, { 'tls-server-name': 'another' }]) {
      await expect(open(server.kubeconfigWith({ cluster })).get(DEFAULT)).rejects.toThrow(/cannot reach.*cert/);
    }
    await reaches(
      open(server.kubeconfigWith({ cluster: { 'certificate-authority-data': '', 'insecure-skip-tls-verify': true } })),
    );
  });

  test('goes through the given dialer alone, and carries on after a cut', async () => {
    const relay = await startRelay({ host: '127.0.0.1', port: server.port });
    onTestFinished(() => relay.stop());
    const asked = [];
    const dial = async (...address) => (asked.push(address.join(':')), connect(relay.port, relay.host));
    const api = open(server.kubeconfigWith({ cluster: { server: 'https://kubernetes:6443' } }), dial);
    await reaches(api);
    relay.cutAfterBytes(50);
    await reaches(api);
    expect(asked).toEqual(['kubernetes:6443', 'kubernetes:6443']);
  });

  test('many requests at once share a few connections', async () => {
    let connections = 0;
    const api = open(server.kubeconfig, async () => (connections++, connect(server.port, '127.0.0.1')));
    await Promise.all(Array.from({ length: 200 }, () => reaches(api)));
    expect(connections).toBeLessThanOrEqual(32);
  });

  test('does not apply onto an object that appeared after it looked', async () => {
    const identity = { apiVersion: 'v1', kind: 'ConfigMap', name: 'raced', namespace: 'default' };
    await server.kubectl(['create', 'configmap', 'raced', '--from-literal=a=theirs']);
    const object = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'raced' }, data: { a: 'ours' } };
    await expect(open().apply(identity, object, undefined, false)).rejects.toMatchObject({
      code: 'kubernetes_conflict',
    });
    expect((await server.get('configmap', 'raced')).data).toEqual({ a: 'theirs' });
  });

  test('schedules, time zones and quantities are judged offline as the cluster judges them', async () => {
    const api = open();
    const identity = { apiVersion: 'batch/v1', kind: 'CronJob', name: 'judged', namespace: 'default' };
    const accepts = ({ schedule = '@daily', timeZone = 'UTC', cpu = '1' }) => {
      const pod = { restartPolicy: 'Never', containers: [{ name: 'a', image: 'a', resources: { limits: { cpu } } }] };
      const spec = { schedule, timeZone, jobTemplate: { spec: { template: { spec: pod } } } };
      const object = { apiVersion: 'batch/v1', kind: 'CronJob', metadata: { name: 'judged' }, spec };
      return api.apply(identity, object, undefined, true).then(
        () => true,
        () => false,
      );
    };
    const parts = '* ? 0 1 6 7 12 13 23 24 31 32 59 60 1-5 5-1 */2 */0 2/3 1-5/2 1,2 MON jan-mar sun L 1- a'.split(' ');
    const inEachField = parts.flatMap((part) =>
      [0, 1, 2, 3, 4].map((at) => Array(5).fill('*').with(at, part).join(' ')),
    );
    for (const schedule of [...inEachField, '@hourly', '@reboot', '@every 1h30m', '* * * *', 'TZ=UTC * * * * *']) {
      expect(scheduleError(schedule) === undefined, schedule).toBe(await accepts({ schedule }));
    }
    const zones =
      'UTC CET PST Local Europe/Zurich europe/zurich Europe/ZURICH Etc/GMT+1 +01:00 America/Port-au-Prince Mars/Base';
    for (const timeZone of zones.split(' ')) expect(isTimeZone(timeZone), timeZone).toBe(await accepts({ timeZone }));
    for (const cpu of '1 0.5 .5 5. 250m 1k 1K 1Ki 1ki 1e3 1E3 1E 1Mi 1MB 1mi 1,5 +1 1u 0x1'.split(' ')) {
      expect(parseQuantity(cpu) !== undefined, cpu).toBe(await accepts({ cpu }));
    }
  });

  test('the plurals and scopes that are derived offline are those of the cluster', async () => {
    const api = open();
    for (const facts of BUILT_IN_KINDS.filter(({ apiVersion }) => !apiVersion.startsWith('gateway'))) {
      expect(await api.kind(facts)).toMatchObject(facts);
    }
  });
});

const config = (name, user = {}) => ({
  contexts: [{ name, context: { cluster: name, user: name } }],
  clusters: [{ name, cluster: { server: `https://${name}.example.com` } }],
  users: [{ name, user }],
});

test('several files merge, and nothing stands in for a missing context or server', () => {
  const folder = testFolder({ a: config('one'), b: { ...config('two'), 'current-context': 'one' }, empty: '' });
  const [a, b, empty] = ['a', 'b', 'empty'].map((name) => readKubeconfig(join(folder, name)));
  expect(accessFrom([a, b], undefined).server.host).toBe('one.example.com');
  expect(accessFrom([a, b], 'two').server.host).toBe('two.example.com');
  expect(() => accessFrom([a, b], 'three')).toThrow(/has no context "three"/);
  for (const alone of [a, empty]) expect(() => accessFrom([alone], undefined)).toThrow(/no current context/);
  const serverless = parseKubeconfig(
    JSON.stringify({ ...config('one'), clusters: [{ name: 'one', cluster: {} }] }),
    'it',
  );
  expect(() => accessFrom([serverless], 'one')).toThrow(/no server URL/);
});

test('a kubeconfig that came from a server names no program or file of this machine', () => {
  for (const user of [{ exec: { command: 'true' } }, { tokenFile: 'token' }, { 'client-key': 'key' }]) {
    const fromServer = parseKubeconfig(JSON.stringify(config('one', user)), 'the output');
    expect(() => accessFrom([fromServer], 'one')).toThrow(/may name no file or program/);
  }
});
