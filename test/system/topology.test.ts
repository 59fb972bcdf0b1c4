import { afterAll, beforeAll, expect, test } from 'vitest';
import { testFolder } from '../support/folders.js';
import { labNeeds, startLab } from '../support/lab/index.js';
import { describeWith } from '../support/programs.js';

describeWith(labNeeds, 'the built-in classes on container servers', () => {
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
    async function run(line, exitCode = 0) {
      const result = await lab.provisioning([...line.split(' '), '--json'], { cwd });
      expect(result.exitCode, result.all).toBe(exitCode);
      return JSON.parse(result.stdout);
    }
    return { cwd, run };
  }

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
