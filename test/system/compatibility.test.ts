import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { testFolder, writeFiles } from '../support/folders.js';
import { POSTGRES } from '../support/lab/debian.js';
import { startLab, until } from '../support/lab/index.js';
import { kubernetesMirror, kubernetesNeeds, WEB_IMAGE } from '../support/lab/kubernetes.js';
import { describeReleases } from '../support/released.js';

const NAME = 'demo';

/** Prints each running service with its main process. systemd's own and the logins' come and go by themselves. */
const LIST_SERVICES = `systemctl list-units --type service --state running --plain --no-legend |
  awk '$1 !~ /^(systemd-|user@|dbus)/ { print $1 }' |
  while read -r unit; do echo "$unit $(systemctl show --property MainPID --value "$unit")"; done`;

describeReleases(kubernetesNeeds, 'the built-in packages', (release) => {
  let lab;
  beforeAll(async () => void (lab = await startLab()));
  afterAll(() => lab?.stop());

  /** The class as the released `init` writes it, changed by `edit`, and applied by the release. */
  async function releasedInfra(className, edit) {
    const cwd = testFolder();
    const released = (line) => lab.run(process.execPath, [release.launcher, ...line.split(' ')], { cwd });
    await released(`init --class ${className} --provider container`);
    const settings = { ...parse(readFileSync(join(cwd, 'settings.yaml'), 'utf8')), name: NAME };
    edit(settings);
    writeFiles(cwd, { 'settings.yaml': settings });
    onTestFinished(() => lab.provisioning(['server', 'delete', '--all', '--yes', '--delete-volumes'], { cwd }));
    const { servers } = JSON.parse((await released('apply --json')).stdout);
    return { cwd, servers, released, today: (line) => lab.report(line.split(' '), { cwd }) };
  }

  const sh = async (hostname, command) => (await lab.exec(NAME, hostname, command)).stdout;

  /** When each server started, and the main process of each of its services, as lines. */
  async function running(servers) {
    const lines = [];
    for (const { hostname } of servers) {
      const boot = await sh(hostname, `cut -d ' ' -f 22 /proc/1/stat`);
      const services = (await sh(hostname, LIST_SERVICES)).split('\n');
      lines.push(`${hostname} boot ${boot}`, ...services.map((service) => `${hostname} ${service}`));
    }
    return lines;
  }

  /** Applies with today's build. That may update packages and add services, but must restart none, `units` among them. */
  async function upgrade({ servers, today }, units) {
    const before = await running(servers);
    for (const unit of units) expect(before).toContainEqual(expect.stringContaining(` ${unit}.service `));
    const { steps } = await today('apply');
    expect(steps.filter(({ action }) => action === 'replace' || action === 'delete')).toEqual([]);
    expect(await running(servers)).toEqual(expect.arrayContaining(before));
    await today('plan --exit-code');
    await today('cluster status');
  }

  test('etcd keeps its data and its processes, and can lose its founder, grow and shrink', async () => {
    const infra = await releasedInfra('etcd', (settings) => (settings.defaults_servers.taskservs = ['firewall']));
    const etcdctl = (number, words) =>
      sh(`main-member-${number}`, `. /etc/etcd/client.env; etcdctl --command-timeout 60s ${words}`);
    const members = async (number) => JSON.parse(await etcdctl(number, 'member list --write-out json'));
    await etcdctl(1, 'put greeting hello');
    const clusterId = (await members(1)).header.cluster_id;

    async function expectCluster(size, askedOf) {
      expect(await until('etcd to answer', () => etcdctl(askedOf, 'get greeting'))).toBe('greeting\nhello');
      const found = await members(askedOf);
      expect([found.header.cluster_id, found.members.length]).toEqual([clusterId, size]);
    }

    await upgrade(infra, ['etcd']);
    await expectCluster(3, 2);
    await infra.today('server replace main-member-1 --yes');
    await expectCluster(3, 1);
    await infra.today('topology scale main --pool member --replicas 5');
    await expectCluster(5, 5);
    await infra.today('topology scale main --pool member --replicas 3 --yes');
    await expectCluster(3, 3);
  });

  test('PostgreSQL, Redis and a web site keep their data and their processes', async () => {
    const password = 'a-password-for-the-test';
    const infra = await releasedInfra('web', (settings) => {
      settings.topologies.main.variables = { files: { 'index.html': 'Hello' } };
      settings.topologies.main.pools.backend.replicas = 1;
      const postgres = { roles: { shop: { password } }, databases: { shop: { owner: 'shop' } } };
      settings.servers = [
        {
          hostname: 'db',
          network_private_ip: '10.0.0.200',
          storages: [{ name: 'data', size_gb: 1, mount_path: '/var/lib/postgresql' }],
          taskservs: [
            'os',
            'storage',
            'firewall',
            { name: 'postgres', vars: postgres },
            { name: 'redis', vars: { password } },
          ],
        },
      ];
    });
    const psql = (query) => sh('db', `PGPASSWORD=${password} psql -qAtw -h 10.0.0.200 -U shop -c '${query}' shop`);
    const redis = (words) => sh('db', `REDISCLI_AUTH=${password} redis-cli -h 10.0.0.200 ${words}`);
    const balancer = infra.servers.find(({ hostname }) => hostname === 'main-balancer-1');
    const page = () => sh('main-backend-1', `curl -fsS http://${balancer.private_ip}/`);
    const started = await psql('CREATE TABLE orders AS SELECT 42 AS id; SELECT pg_postmaster_start_time()');
    await redis('set greeting hello');

    await upgrade(infra, [`postgresql@${POSTGRES[lab.debian]}-main`, 'redis-server', 'nginx', 'haproxy']);
    expect(await psql('SELECT id, pg_postmaster_start_time() FROM orders')).toBe(`42|${started}`);
    expect(await redis('get greeting')).toBe('hello');
    expect(await page()).toBe('Hello');

    await infra.today('topology scale main --pool backend --replicas 2');
    await sh('main-backend-1', 'systemctl stop nginx');
    expect(await until('the new backend to serve the site', page)).toBe('Hello');
    await sh('main-backend-1', 'systemctl start nginx');
    await infra.today('topology scale main --pool backend --replicas 1 --yes');
    expect(await until('the first backend to serve the site', page)).toBe('Hello');

    await infra.today('server replace db --yes');
    expect(await psql('SELECT id FROM orders')).toBe('42');
  });

  test('Kubernetes keeps its objects and its containers, and can grow and shrink', async () => {
    const mirror = await kubernetesMirror(lab);
    const { version, ...vars } = mirror.vars;
    const infra = await releasedInfra('quick-start', (settings) => {
      settings.topologies.main.variables = { kubernetes_version: version };
      settings.topologies.main.pools.worker.replicas = 1;
      settings.clusters = { 'main-kubernetes': { vars } };
    });
    await infra.released('cluster run main-kubernetes kubeconfig --output access');
    const kubectl = async (words) =>
      (await mirror.kubectl(join(infra.cwd, 'access/kubeconfig'), words.split(' '))).stdout;
    await kubectl('create configmap greeting --from-literal text=hello');
    await kubectl(`create deployment web --image ${WEB_IMAGE}`);
    await kubectl('expose deployment web --port 80');

    async function expectAnswer(from) {
      const address = await kubectl('get service web --output jsonpath={.spec.clusterIP}');
      const request = () => sh(from, `curl -fsS --max-time 3 http://${address}`);
      expect(await until(`the Service to answer on ${from}`, request)).toMatch(/^web-/);
    }
    const containers = async () => {
      const { items } = JSON.parse(await kubectl('get pods --all-namespaces --output json'));
      return items.flatMap(({ metadata, status }) =>
        status.containerStatuses.map(({ containerID }) => `${metadata.name} ${containerID}`),
      );
    };
    await expectAnswer('main-control-plane-1');
    await kubectl('wait pods --all --all-namespaces --for condition=Ready --timeout 3m');
    const before = await containers();

    await upgrade(infra, ['kubelet', 'containerd']);
    expect(await containers()).toEqual(expect.arrayContaining(before));
    expect(await kubectl('get configmap greeting --output jsonpath={.data.text}')).toBe('hello');
    await expectAnswer('main-control-plane-1');

    await infra.today('topology scale main --pool worker --replicas 2');
    await expectAnswer('main-worker-2');
    await infra.today('topology scale main --pool worker --replicas 1 --yes');
    expect(await kubectl('get nodes --output name')).toBe('node/main-control-plane-1\nnode/main-worker-1');
    await expectAnswer('main-control-plane-1');
  });
});
