import { execa } from 'execa';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { makeFolder, removeFolder } from '../support/folders.js';
import { until } from '../support/lab/until.js';
import { freePort } from '../support/ports.js';
import { findProgram } from '../support/programs.js';

export const API_PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'etcd', 'openssl'];

async function makeCertificates(folder) {
  const make = (name, subject, ...more) =>
    execa(
      'openssl',
      [
        'req',
        '-x509',
        '-newkey',
        'ec',
        '-pkeyopt',
        'ec_paramgen_curve:P-256',
        '-nodes',
        '-days',
        '2',
        '-keyout',
        `${name}.key`,
        '-out',
        `${name}.crt`,
        '-subj',
        subject,
        ...more,
      ],
      { cwd: folder },
    );
  const signed = ['-CA', 'ca.crt', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE'];
  await make('ca', '/CN=test');
  await make('server', '/CN=server', ...signed, '-addext', 'subjectAltName=IP:127.0.0.1,DNS:kubernetes');
  await make('admin', '/CN=admin/O=system:masters', ...signed);
}

/**
 * A real control plane on loopback, with no node: pods are made, and never run. The caller stops it.
 * It knows the tokens `admin-token` and `tenant-token`; the tenant may do nothing until it is given a role.
 */
export async function startApiServer() {
  const folder = makeFolder();
  const [etcdPort, peerPort, port] = [await freePort(), await freePort(), await freePort()];
  await makeCertificates(folder);
  writeFileSync(join(folder, 'tokens.csv'), 'admin-token,admin,1,system:masters\ntenant-token,tenant,2\n');
  const base64 = (file) => readFileSync(join(folder, file), 'base64');
  let written = 0;
  const kubeconfigWith = ({
    cluster = {},
    user = { 'client-certificate-data': base64('admin.crt'), 'client-key-data': base64('admin.key') },
  } = {}) => {
    const file = join(folder, `kubeconfig-${written++}`);
    const content = {
      apiVersion: 'v1',
      kind: 'Config',
      'current-context': 'test',
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      clusters: [
        {
          name: 'test',
          cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority-data': base64('ca.crt'), ...cluster },
        },
      ],
      users: [{ name: 'test', user }],
    };
    writeFileSync(file, stringify(content));
    return file;
  };
  const kubeconfig = kubeconfigWith();

  const children = [];
  const start = (name, flags) => {
    const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
    const stdio = { stdin: 'ignore', stdout: 'ignore', stderr: { file: join(folder, `${name}.log`) } };
    children.push(execa(findProgram(name), args, { cwd: folder, ...stdio, buffer: false, reject: false }));
  };
  const stop = async () => {
    for (const child of children) child.kill('SIGKILL');
    await Promise.all(children);
    removeFolder(folder);
  };
  // The kubectl that came with the server, since one on PATH may be of any age.
  const program = join(findProgram('kube-apiserver'), '../kubectl');
  const kubectl = async (args, input?) =>
    (await execa(program, [`--kubeconfig=${kubeconfig}`, `--cache-dir=${folder}/cache`, ...args], { input })).stdout;

  const [etcd, peer] = [etcdPort, peerPort].map((each) => `http://127.0.0.1:${each}`);
  start('etcd', {
    ...{ 'data-dir': 'etcd', 'unsafe-no-fsync': true, 'listen-client-urls': etcd, 'advertise-client-urls': etcd },
    ...{ 'listen-peer-urls': peer, 'initial-advertise-peer-urls': peer, 'initial-cluster': `default=${peer}` },
  });
  start('kube-apiserver', {
    ...{ 'etcd-servers': etcd, 'bind-address': '127.0.0.1', 'advertise-address': '127.0.0.1', 'secure-port': port },
    ...{ 'tls-cert-file': 'server.crt', 'tls-private-key-file': 'server.key', 'client-ca-file': 'ca.crt' },
    ...{ 'service-account-key-file': 'server.crt', 'service-account-signing-key-file': 'server.key' },
    ...{ 'service-account-issuer': 'test', 'token-auth-file': 'tokens.csv', 'authorization-mode': 'RBAC' },
    ...{ 'service-cluster-ip-range': '10.96.0.0/16', 'endpoint-reconciler-type': 'none' },
  });
  try {
    await until('the API server', () => kubectl(['get', '--raw', '/readyz']), 150_000);
    start('kube-controller-manager', {
      ...{ kubeconfig, 'secure-port': 0, 'leader-elect': false, 'root-ca-file': 'ca.crt' },
      ...{ 'service-account-private-key-file': 'server.key', 'kube-api-qps': 500, 'kube-api-burst': 500 },
    });
    await until('the controllers', () => kubectl(['get', 'serviceaccount', 'default']));
  } catch (error) {
    const log = readFileSync(join(folder, 'kube-apiserver.log'), 'utf8').slice(-2000);
    await stop();
    throw new Error(log, { cause: error });
  }
  /** An object or a list; undefined if it does not exist. */
  const get = async (...args) =>
    JSON.parse((await kubectl(['get', ...args, '--ignore-not-found', '-o', 'json'])) || 'null') ?? undefined;
  return { folder, port, kubeconfig, kubeconfigWith, kubectl, get, stop };
}
