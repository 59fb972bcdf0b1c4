import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { repository } from '../support/command.js';
import { testFolder, writeFiles } from '../support/folders.js';
import { startLab, until } from '../support/lab/index.js';
import { kubernetesMirror, kubernetesNeeds, VERSION } from '../support/lab/kubernetes.js';
import { describeWith } from '../support/programs.js';

describeWith(kubernetesNeeds, 'the built-in classes on container servers', () => {
  let lab;
  beforeAll(async () => void (lab = await startLab()));
  afterAll(() => lab?.stop());

  function infraWith(topology, more = {}) {
    const settings = {
      name: 'demo',
      defaults_servers: { provider: 'container' },
      topologies: { my: topology },
      ...more,
    };
    const cwd = testFolder({ 'settings.yaml': settings });
    return { cwd, run: (line, exitCode = 0) => lab.report(line.split(' '), { cwd, exitCode }) };
  }

  test('quick-start becomes a Ready cluster with its API behind a balancer, and scales to two workers and back', async () => {
    const mirror = await kubernetesMirror(lab);
    const { version, ...vars } = mirror.vars;
    const pools = { 'control-plane': { replicas: 1 }, 'md-0': { class: 'worker', replicas: 1 } };
    const { cwd, run } = infraWith(
      { class: 'quick-start', variables: { kubernetes_version: version }, pools },
      {
        clusters: {
          'my-kubernetes': { vars: { ...vars, external_endpoint: 'https://${{ load_balancers.api.endpoints.6443 }}' } },
        },
        load_balancers: { api: { targets: { labels: { pool: 'control-plane' } }, services: [{ port: 6443 }] } },
      },
    );
    async function expectReady(names) {
      const nodes = async () => {
        const { stdout } = await mirror.kubectl(join(cwd, 'access/kubeconfig'), ['get', 'nodes', '--no-headers']);
        return stdout.split('\n').map((line) => line.split(/ +/));
      };
      await until('the nodes to be Ready', async () => (await nodes()).every(([, status]) => status === 'Ready'));
      expect((await nodes()).map((row) => [row[0], row[4]])).toEqual(names.map((name) => [name, `v${VERSION}`]));
    }
    const first = ['my-control-plane-1', 'my-md-0-1'];
    const addresses = ({ servers }) => servers.slice(0, 2).map((server) => server.private_ip);
    const applied = await run('apply');
    await run('cluster run my-kubernetes kubeconfig --output access');
    const { value: address } = await run('output load_balancers.api.address');
    const current = ['config', 'view', '--minify', '--output', 'jsonpath={.clusters[0].cluster.server}'];
    expect((await mirror.kubectl(join(cwd, 'access/kubeconfig'), current)).stdout).toBe(`https://${address}:6443`);
    await expectReady(first);

    expect(addresses(await run('topology scale my --pool md-0 --replicas 2'))).toEqual(addresses(applied));
    await expectReady([...first, 'my-md-0-2']);
    const shrunk = await run('topology scale my --pool md-0 --replicas 1 --yes');
    expect(shrunk.steps.filter(({ action }) => action === 'delete').map(({ id }) => id)).toEqual([
      'evict/my-kubernetes/my-md-0-2',
      'cluster/my-kubernetes/my-md-0-2',
      'taskserv/containerd/my-md-0-2',
      'server/my-md-0-2',
    ]);
    await expectReady(first);

    const original = readFileSync(join(repository, 'classes/quick-start.yaml'), 'utf8');
    writeFiles(cwd, { 'library/classes/quick-start.yaml': original.replace('[1, 3, 5]', '[1, 3]') });
    expect((await run('apply', 2)).errors).toMatchObject([{ code: 'class_changed' }]);
    await run('server delete --all --yes');
  });

  test('web serves its files, and etcd answers', async () => {
    const topologies = {
      my: { class: 'web', variables: { files: { 'index.html': 'Hello' } }, pools: { backend: { replicas: 1 } } },
      db: { class: 'etcd', pools: { member: { replicas: 1 } } },
    };
    const { run } = infraWith(undefined, { topologies });
    const { servers } = await run('apply');
    const balancer = servers.find(({ hostname }) => hostname === 'my-balancer-1');
    expect((await lab.exec('demo', 'my-backend-1', `curl -fsS http://${balancer.private_ip}/`)).stdout).toBe('Hello');
    expect((await lab.exec('demo', 'db-member-1', '. /etc/etcd/client.env && etcdctl put a b')).stdout).toBe('OK');
  });
});
