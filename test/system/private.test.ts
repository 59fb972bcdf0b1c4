import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { until } from '../support/lab/index.js';
import { CLIENTS, startInternet } from '../support/lab/internet.js';
import { kubernetesMirror, kubernetesNeeds, WEB_IMAGE } from '../support/lab/kubernetes.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const { stranger, office, peered } = CLIENTS;
const PATIENT = { timeout: 180_000, interval: 200 };

// The public addresses of these three are translated onto their private ones, as at AWS.
const TRANSLATED = { hostname: 'translated', network_private_ip: '10.0.0.11', network_public_ip: '203.0.113.11' };
const BALANCER = { hostname: 'balancer', network_private_ip: '10.0.0.13', network_public_ip: '203.0.113.13' };
const BACKEND = { hostname: 'backend', network_private_ip: '10.0.0.14', network_public_ip: '203.0.113.14' };
// This one's is on an interface of its own, as at the other clouds.
const DIRECT = { hostname: 'direct', network_private_ip: '10.0.0.12', network_public_ip: '198.51.100.2' };

const PORTS = { postgres: 5432, redis: 6379, etcd: 2479, peer: 2480, proxy: 8001, own: 9001 };
const PRIVATE_PORTS = Object.values(PORTS);
/** A public proxy, and a port of the user's package that it does not call private. */
const OPEN_PORTS = [8002, 9002];
const ALL_PORTS = [...PRIVATE_PORTS, ...OPEN_PORTS];

// Out of the way of the etcd of Kubernetes, which comes to the same server.
const ETCD = { client_port: PORTS.etcd, peer_port: PORTS.peer, data_dir: '/srv/etcd', delete_data: true };

// A user's package, which listens on two ports of all addresses and keeps the first private.
const OWN_PACKAGE = {
  'shop/library/taskservs/own/package.yaml': { include: ['shared/debian.sh', 'shared/network.sh'] },
  'shop/library/taskservs/own/default/install.sh': `. ./shared/debian.sh
. ./shared/network.sh
keep_private 0.0.0.0:9001
printf '%s\\n' '[Service]' 'ExecStart=systemd-socket-activate -l 0.0.0.0:9001 -l 0.0.0.0:9002 --accept cat' \\
  '[Install]' WantedBy=multi-user.target | put_file - /etc/systemd/system/own.service
ensure_service own restart
reopen_old_ports`,
  'shop/library/taskservs/own/default/uninstall.sh': `. ./shared/debian.sh
. ./shared/network.sh
remove_private_rules`,
};

// The container provider knows no public addresses. So it only makes the machines, and a second infra, `shop`, has them
// as static servers.
describeWith(kubernetesNeeds, 'private and public ports, seen from outside', () => {
  const machines = rehearsal({
    'library/taskservs/grants/package.yaml': { provides: ['container-runtime'] },
    'library/taskservs/grants/default/install.sh': 'true',
    ...OWN_PACKAGE,
  });
  let internet;
  let certificate;

  beforeAll(async () => {
    machines.declare(
      [TRANSLATED, DIRECT, BALANCER, BACKEND].map(({ hostname, network_private_ip }) => ({
        hostname,
        network_private_ip,
        taskservs: ['grants'],
      })),
    );
    await machines.succeed(['server', 'create']);
    // Debian's unit for Redis wants a user namespace, which systemd cannot set up in a container that runs containers.
    const dropIns = '/etc/systemd/system/redis-server.service.d';
    await machines.sh('translated', `mkdir ${dropIns}; printf '[Service]\\nPrivateUsers=no\\n' >${dropIns}/lab.conf`);
    internet = await startInternet(machines.lab);
    for (const server of [TRANSLATED, BALANCER, BACKEND]) await internet.translate(server.network_private_ip);
    await internet.addPublicInterface('demo', 'direct');
    const request = 'openssl req -x509 -newkey ed25519 -nodes -subj /CN=site -keyout - -out -';
    certificate = (await machines.lab.run('sh', ['-ec', request])).stdout;
  });

  const cwd = () => join(machines.folder, 'shop');
  const run = (args, exitCode) => machines.lab.report(args, { cwd: cwd(), env: { PEM: certificate }, exitCode });

  function declare(settings) {
    writeFiles(cwd(), { 'settings.yaml': { name: 'shop', defaults_servers: { provider: 'static' }, ...settings } });
  }

  function apply(settings) {
    declare(settings);
    return run(['apply', '--yes']);
  }

  /** Every built-in package that listens, with `side` as its `listen` or `network`. */
  function services(side, { trusted = [], publicProxyPort = 8002, firewall = [] } = {}) {
    const servers = ['127.0.0.1:9002'];
    const proxies = {
      first: { port: PORTS.proxy, mode: 'tcp', listen: side, servers },
      second: { port: publicProxyPort, mode: 'tcp', listen: 'public', servers },
    };
    return {
      clusters: {
        etcd: { vars: { ...ETCD, network: side, trusted } },
        web: { vars: { listen: side, network: side, port: 443, certificate: '${{ env.PEM }}', trusted } },
      },
      servers: [
        {
          ...TRANSLATED,
          taskservs: [
            ...firewall,
            'own',
            { name: 'postgres', vars: { listen: side, trusted } },
            { name: 'redis', vars: { listen: side, password: 'open-sesame', trusted } },
            { name: 'haproxy', vars: { proxies, trusted } },
          ],
          clusters: ['etcd'],
        },
        { ...DIRECT, clusters: ['etcd'] },
        { ...BALANCER, clusters: [{ name: 'web', role: 'balancer' }] },
        { ...BACKEND, clusters: [{ name: 'web', role: 'backend' }] },
      ],
    };
  }

  const openTo = (client, address = TRANSLATED.network_public_ip) => internet.openPorts(client, address, ALL_PORTS);
  const webPortsOpenTo = async (client) => [
    ...(await internet.openPorts(client, BALANCER.network_public_ip, [443])),
    ...(await internet.openPorts(client, BACKEND.network_public_ip, [8080])),
  ];
  const page = async (client, url) =>
    (await internet.asClient('curl', ['-fsSk', '--max-time', '10', '--interface', client, url])).stdout;
  const mainPids = () =>
    machines.sh('translated', "systemctl show -p MainPID 'postgresql@*' redis-server etcd haproxy");

  async function expectPrivate() {
    await expect.poll(() => openTo(peered, TRANSLATED.network_private_ip), PATIENT).toEqual(ALL_PORTS);
    expect(await openTo(stranger)).toEqual(OPEN_PORTS);
  }

  test('behind address translation, private ports answer a peered network and not the internet', async () => {
    await apply(services('private'));
    await expectPrivate();
    expect(await page(peered, 'https://10.0.0.13')).toBe('Served by backend');
    expect(await webPortsOpenTo(stranger)).toEqual([]);
  });

  test('a neighbour on the public side cannot reach the private address, even from a private one', async () => {
    const ports = [PORTS.etcd, PORTS.peer];
    expect(await internet.openPorts(peered, '10.0.0.12', ports)).toEqual(ports);
    await machines.lab.run('ip', ['route', 'add', '10.0.0.12', 'via', DIRECT.network_public_ip]);
    expect(await internet.openPorts(stranger, '10.0.0.12', ports)).toEqual([]);
    expect(await internet.openPorts(peered, '10.0.0.12', ports)).toEqual([]);
    await machines.lab.run('ip', ['route', 'delete', '10.0.0.12']);
  });

  test('they stay closed after a power cut, and after nftables.service has removed every table', async () => {
    await machines.powerCycle('translated');
    await expectPrivate();
    for (const verb of ['start', 'reload', 'stop']) {
      await machines.sh('translated', `systemctl ${verb} nftables`);
      expect(await openTo(stranger), verb).toEqual(OPEN_PORTS);
    }
  });

  test('--verify closes a port that was opened by hand, and finds nothing else after that boot', async () => {
    await machines.sh('translated', 'nft insert rule inet provisioning-private-own input accept');
    expect(await openTo(stranger)).toContain(PORTS.own);
    const { steps } = await run(['apply', '--verify']);
    expect(steps.filter(({ status }) => status !== 'unchanged')).toMatchObject([
      { id: 'taskserv/own/translated', reason: 'drift: the live rules of its private ports changed' },
    ]);
    expect(await openTo(stranger)).toEqual(OPEN_PORTS);
  });

  test('`trusted` lets a range in with no restart, and the firewall taskserv opens no private port', async () => {
    const before = await mainPids();
    const firewall = [{ name: 'firewall', vars: { allow: [{ port: '2000-9001' }] } }];
    await apply(services('private', { trusted: ['192.0.2.128/25', '2001:db8::/32'], firewall }));
    expect(await openTo(stranger)).toEqual([8002]);
    expect(await openTo(office)).toEqual(ALL_PORTS.filter((port) => port < PORTS.own));
    expect(await webPortsOpenTo(stranger)).toEqual([]);
    expect(await webPortsOpenTo(office)).toEqual([443, 8080]);
    expect(await mainPids()).toBe(before);
  });

  test('a public and a private proxy cannot share a port behind address translation', async () => {
    declare(services('private', { publicProxyPort: PORTS.proxy }));
    const { all } = await run(['taskserv', 'install', 'haproxy'], 1);
    expect(all).toContain('Port 8001 cannot have both a public and a private proxy');
    expect(await openTo(stranger)).toEqual([8002]);
  });

  test('a port of SSH is never closed', async () => {
    await machines.sh('translated', "printf 'Port 22\\nPort 2222\\n' >/etc/ssh/sshd_config.d/ports.conf");
    const settings = services('private');
    settings.servers[0].taskservs.find(({ name }) => name === 'redis').vars.port = 2222;
    declare(settings);
    expect((await run(['taskserv', 'install', 'redis'], 1)).all).toContain('Port 2222 is taken by SSH');
    expect(await machines.sh('translated', 'nft list ruleset')).not.toContain('2222');
    await machines.sh('translated', 'rm /etc/ssh/sshd_config.d/ports.conf');
  });

  let kubectl;

  test('what is called public answers the internet, at the public address', async () => {
    await run(['cluster', 'uninstall', 'etcd', '--all', '--yes']);
    expect(await machines.sh('translated', 'nft list tables')).not.toContain('etcd');
    const mirror = await kubernetesMirror(machines.lab);
    kubectl = async (words) => (await mirror.kubectl(join(cwd(), 'access/kubeconfig'), words.split(' '))).stdout;
    const settings = services('public', { firewall: [{ name: 'firewall', state: 'absent' }] });
    settings.clusters.kubernetes = { vars: { ...mirror.vars, node_address: 'public' } };
    settings.servers[0].clusters.push({ name: 'kubernetes', role: 'control-plane' });
    settings.servers[1].clusters.push({ name: 'kubernetes', role: 'worker' });
    await apply(settings);
    // Kubernetes has put the public address on an interface, which must not mislead a package that comes later.
    await run(['taskserv', 'install', 'redis', '--force']);

    await expect.poll(() => openTo(stranger), PATIENT).toEqual(ALL_PORTS.filter((port) => port !== PORTS.own));
    expect(await page(stranger, 'https://203.0.113.13')).toBe('Served by backend');
    expect(await webPortsOpenTo(stranger)).toEqual([443, 8080]);
    const health = await machines.sh('direct', '. /etc/etcd/client.env; etcdctl endpoint health --cluster 2>&1');
    expect(health).toContain('https://203.0.113.11:2479 is healthy');
    expect(health).toContain('https://198.51.100.2:2479 is healthy');
    const { all } = await run(['output']);
    expect(all).toContain('https://203.0.113.11:2479,https://198.51.100.2:2479');
    expect(all.match(/"host": ?"203\.0\.113\.11"/g)).toHaveLength(2);
  });

  test('Kubernetes nodes talk over their public addresses, and nobody else enters the pod network', async () => {
    await run(['cluster', 'run', 'kubernetes', 'kubeconfig', '--output', 'access']);
    const addresses = 'jsonpath={.items[*].status.addresses[?(@.type=="InternalIP")].address}';
    expect(await kubectl(`get nodes --output ${addresses}`)).toBe('198.51.100.2 203.0.113.11');

    // The pod runs on the worker, so its answer crosses the tunnel.
    await kubectl(`run web --image ${WEB_IMAGE} --labels app=web`);
    await kubectl('create service nodeport web --tcp 80:80 --node-port 30080');
    expect(await until('the NodePort', () => page(stranger, 'http://203.0.113.11:30080'))).toBe('web');
    expect(await kubectl('exec web -- hostname')).toBe('web');

    for (const { hostname, network_public_ip, network_private_ip } of [TRANSLATED, DIRECT]) {
      const node = { sh: (command) => machines.sh(hostname, command), address: network_private_ip };
      expect(await internet.entersPodNetwork(stranger, network_public_ip, node)).toBe(false);
      // The same frame enters once the rules are gone, which shows that they are what stops it.
      await node.sh('systemctl stop provisioning-private-kubernetes');
      expect(await internet.entersPodNetwork(stranger, network_public_ip, node)).toBe(true);
      await node.sh('systemctl start provisioning-private-kubernetes');
    }
  });

  test('a translated node has its public address again after a power cut', async () => {
    await machines.powerCycle('translated');
    expect(await until('the NodePort', () => page(stranger, 'http://203.0.113.11:30080'))).toBe('web');
  });

  test('uninstalling removes the rules and the added address', async () => {
    await run(['cluster', 'uninstall', 'kubernetes', '--all', '--yes']);
    await run(['taskserv', 'uninstall', 'own', '--all', '--yes']);
    const leftovers = `nft list tables | grep -e provisioning -e kubernetes || true
      ip -oneline address show to 203.0.113.11
      find /etc -name '*provisioning-private*'`;
    expect(await machines.sh('translated', leftovers)).toBe('');
    expect(await openTo(stranger)).toContain(PORTS.own);
  });
});
