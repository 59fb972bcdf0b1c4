import { readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { startDaemon } from '../support/lab/daemon.js';
import { debianRelease } from '../support/lab/debian.js';
import { labNeeds, until } from '../support/lab/index.js';
import { CLIENTS, startInternet } from '../support/lab/internet.js';
import { LAB_ADDRESS } from '../support/lab/namespace.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const { stranger, office, peered } = CLIENTS;
const PATIENT = { timeout: 60_000, interval: 300 };
const hasCompose = debianRelease(13) === 13;

const PRIVATE = '10.0.0.11';
const PUBLIC = '203.0.113.11';
const REGISTRY = `${LAB_ADDRESS}:5000`;
const IMAGE = 'localhost/box:1';
const PASSWORD = `it's "$secret" \\n`;
const AWKWARD = `it's "$HOME" \${X} \\n # \`id\`\r\n ünï\n`;

/** One container publishes its port 80 in all of these ways. The firewall allows 80, and all but `blocked`. */
const PORTS = { allowed: 8001, private: 8002, loopback: 8003, blocked: 9000 };
const FIREWALL = { name: 'firewall', vars: { allow: [{ port: 80 }, { port: '8000-8999' }] } };
const DOCKER = {
  insecure_registries: [REGISTRY],
  registries: { [REGISTRY]: { username: 'ann', password: PASSWORD } },
  trusted: ['192.0.2.128/25'],
  log_max_size: '1k',
};

const MAKE_IMAGE = `
mkdir -p box/bin
cp "$(command -v busybox)" box/bin
for applet in $(busybox --list); do [ -e "box/bin/$applet" ] || ln -s busybox "box/bin/$applet"; done
tar -C box -cf box.tar .
podman import --quiet box.tar ${IMAGE}
podman save --quiet --output "$0/images.tar" ${IMAGE}
perl -e 'print "ann:", crypt($ENV{PASSWORD}, q($2b$04$abcdefghijklmnopqrstuu)), "\\n"' >htpasswd`;

// A machine on the servers' own link, which sends them what is meant for their containers and their loopback.
const ADD_NEIGHBOUR = `
ip netns add neighbour
ip link add neighbour type veth peer name eth0 netns neighbour
ip link set neighbour up master "$(ip -oneline address show to 10.0.0.1 | cut -d ' ' -f 2)"
ip netns exec neighbour sh -ec '
  ip address add 10.0.0.99/24 dev eth0
  ip link set eth0 up
  echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet
  ip route add 127.0.0.0/8 via ${PRIVATE}
  ip route add 172.17.0.0/16 via ${PRIVATE}'`;

const IDLE = ['sh', '-c', 'trap "exit 0" TERM; sleep 9999 & wait'];

/** No service has a `restart` key. */
const shopProject = ({ web = {}, motto = 'first' } = {}) => ({
  services: {
    web: {
      image: IMAGE,
      init: true,
      user: '1000',
      command: ['sh', '-c', 'echo web is up; exec httpd -f -h /html'],
      ports: ['8080:80', '${PRIVATE_IP}:8081:80'],
      volumes: ['./html:/html'],
      environment: { GREETING: '${GREETING}' },
      healthcheck: { test: ['CMD', 'wget', '-qO-', '127.0.0.1'], interval: '1s' },
      depends_on: { migrate: { condition: 'service_completed_successfully' } },
      ...web,
    },
    migrate: { image: IMAGE, command: ['sh', '-c', 'echo ran >>/data/runs'], volumes: ['./data:/data'] },
    worker: { image: IMAGE, command: IDLE, volumes: ['./conf/worker conf:/conf', 'store:/store', 'bound:/bound'] },
    vault: { image: IMAGE, command: IDLE, user: '1000', secrets: ['token'] },
    poet: { image: IMAGE, command: IDLE, configs: ['motto'] },
    debug: { image: IMAGE, command: IDLE, profiles: ['debug'] },
  },
  volumes: { store: {}, bound: { driver_opts: { type: 'none', o: 'bind', device: '/srv/bound' } } },
  configs: { motto: { content: motto } },
  secrets: { token: { file: './only-in-development' } },
});

describeWith([...labNeeds, 'docker-registry', 'perl', 'curl'], 'the docker and compose taskservs', () => {
  const infra = rehearsal(
    {
      'shop/compose.yaml': shopProject(),
      'shop/html/index.html': 'one',
      'shop/html/old/page.html': 'old',
      'shop/conf/worker conf': 'slow',
      'shop/data/.keep': '',
      'blog.yaml': { services: { blog: { image: `${REGISTRY}/box:1`, command: IDLE, restart: 'always' } } },
    },
    { debian: 13 },
  );
  let internet;

  const servers = (...taskservs) => [
    { hostname: 'a', network_private_ip: PRIVATE, taskservs },
    { hostname: 'b', network_private_ip: '10.0.0.12' },
  ];
  const docker = (vars, more) => ({ name: 'docker', vars: { ...DOCKER, ...vars }, ...more });
  const sh = (command, options) => infra.sh('a', command, options);
  const daemonPid = () => sh('systemctl show --property MainPID --value docker');
  const startOf = (container) => sh(`docker inspect --format '{{.State.Status}} {{.State.StartedAt}}' ${container}`);
  const openTo = (client, address = PUBLIC, ports = Object.values(PORTS)) => internet.openPorts(client, address, ports);

  beforeAll(async () => {
    const { lab } = infra;
    await lab.run('sh', ['-ec', MAKE_IMAGE, infra.folder], { env: { PASSWORD } });
    writeFiles(lab.folder, {
      'registry.yaml': {
        version: '0.1',
        storage: { inmemory: {} },
        http: { addr: REGISTRY },
        auth: { htpasswd: { realm: 'lab', path: 'htpasswd' } },
      },
    });
    void lab.run('docker-registry', ['serve', 'registry.yaml'], { reject: false });
    infra.declare(servers(docker()));
    await infra.succeed(['server', 'create']);
    internet = await startInternet(lab);
    await internet.translate(PRIVATE);
    await lab.run('sh', ['-ec', ADD_NEIGHBOUR]);
  });

  /** What containers must always reach: another server, their own, and each other, also through a published port. */
  async function expectContainersConnected() {
    const probe = `
      for host in 10.0.0.12 ${PRIVATE}; do echo | nc -w 2 $host 22 | grep -o ^SSH; done
      timeout 2 wget -qO- $0; timeout 2 wget -qO- ${PRIVATE}:${PORTS.blocked}`;
    const command = `docker run --rm ${IMAGE} sh -c '${probe}' "$(docker exec site hostname -i)"`;
    await expect.poll(() => sh(command, { reject: false }), PATIENT).toBe('SSH\nSSH\nsite\nsite');
  }

  async function expectFiltered() {
    await expect.poll(() => openTo(office), PATIENT).toEqual([PORTS.allowed, PORTS.private]);
    expect(await openTo(stranger)).toEqual([PORTS.allowed]);
    expect(await sh('iptables --list-rules FORWARD')).toContain('-P FORWARD DROP');
    await expectContainersConnected();
  }

  describe('docker', () => {
    test("refuses Docker's own package, somebody's daemon.json, and a range that is routed elsewhere", async () => {
      await sh(`mkdir -p /tmp/p/DEBIAN /etc/docker
        printf 'Package: containerd.io\\nVersion: 1\\nArchitecture: all\\nMaintainer: x\\nDescription: x\\n' >/tmp/p/DEBIAN/control
        dpkg-deb --build /tmp/p /tmp/p.deb; dpkg --install /tmp/p.deb
        echo '{"data-root": "/srv"}' >/etc/docker/daemon.json
        ip route add 172.16.0.0/12 via 10.0.0.1`);
      expect(await infra.refusal(servers(docker()))).toContain('The package containerd.io is installed here');
      await sh('dpkg --purge containerd.io');
      expect(await infra.refusal(servers(docker()))).toContain('daemon.json was not written by this taskserv');
      await sh('rm /etc/docker/daemon.json');
      expect(await infra.refusal(servers(docker()))).toContain('overlaps the route to 172.16.0.0/12 on eth0');
      await sh('ip route delete 172.16.0.0/12');
      expect(await infra.refusal(servers(docker({ address_range: '10.0.0.0/16' })))).toContain(`holds ${PRIVATE}`);
    });

    test('logs in to a registry, and rotates logs', async () => {
      const { all } = await infra.apply(servers(docker()));
      expect(all).not.toContain('$secret');
      await sh('docker load', { input: readFileSync(join(infra.folder, 'images.tar')) });
      await sh(`docker tag ${IMAGE} ${REGISTRY}/box:1; docker push ${REGISTRY}/box:1; docker rmi ${REGISTRY}/box:1`);
      expect(await sh('stat -c %a /root/.docker/config.json')).toBe('600');

      await sh(`docker run --detach --init --name site --restart always -p ${PORTS.allowed}:80 -p ${PORTS.blocked}:80 \
        -p ${PRIVATE}:${PORTS.private}:80 -p 127.0.0.1:${PORTS.loopback}:80 \
        ${IMAGE} sh -c 'seq 500; echo site >index.html; exec httpd -f'`);
      await until('the last line', async () => (await sh('docker logs --tail 1 site')) === '500');
      expect(await sh('ls "$(docker inspect --format {{.LogPath}} site)"* | wc -l')).toBe('3');
    });

    test('with no firewall, private ports are closed to the outside, and containers to a neighbour', async () => {
      expect(await openTo(stranger)).toEqual([PORTS.allowed, PORTS.blocked]);
      expect(await openTo(peered, PRIVATE)).toEqual([PORTS.allowed, PORTS.private, PORTS.blocked]);
      expect(await sh(`curl -fsS 127.0.0.1:${PORTS.loopback}`)).toBe('site');

      const targets = [
        `${PRIVATE}:${PORTS.private}`,
        `127.0.0.1:${PORTS.loopback}`,
        await sh('docker exec site hostname -i'),
      ];
      const ask = async (target) => {
        const curl = ['netns', 'exec', 'neighbour', 'curl', '-s', '--connect-timeout', '2', target];
        return (await infra.lab.run('ip', curl, { reject: false })).stdout;
      };
      expect(await Promise.all(targets.map(ask))).toEqual(['site', '', '']);
      // Docker alone lets all of these through, which shows that the rules are what stops them.
      await sh('systemctl stop provisioning-private-docker');
      expect(await Promise.all(targets.map(ask))).toEqual(['site', 'site', 'site']);
      await sh('systemctl start provisioning-private-docker');
    });

    test('a firewall that comes later judges the published port, also after restarts', async () => {
      const before = await startOf('site');
      await infra.apply(servers(FIREWALL, docker(), 'containerd'));
      await expectFiltered();
      expect(await infra.sh('b', `curl -fsS ${PRIVATE}:${PORTS.blocked}`)).toBe('site');
      for (const command of ['restart docker', 'start nftables', 'restart nftables']) {
        // Waits for the restart of Docker that nftables.service asks for.
        await sh(`systemctl ${command}; systemctl start docker`);
        await expectFiltered();
      }
      expect(await startOf('site')).toBe(before);
      await infra.expectSettled();
    });

    test('mirrors are reloaded and pulled from, and Docker outlives the containerd taskserv', async () => {
      const before = [await daemonPid(), await startOf('site')];
      const mirrors = () => sh("docker info --format '{{.RegistryConfig.Mirrors}}'");
      const mirror = `${LAB_ADDRESS}:5001`;
      writeFiles(infra.lab.folder, {
        'mirror.yaml': { version: '0.1', storage: { inmemory: {} }, http: { addr: mirror } },
      });
      await startDaemon(infra.lab, 5001, 'docker-registry', ['serve', `${infra.lab.folder}/mirror.yaml`]);
      await infra.lab.run('podman', ['push', '--tls-verify=false', IMAGE, `${mirror}/library/mirrored:1`]);
      await infra.apply(servers(FIREWALL, docker({ registry_mirrors: [`http://${mirror}`] }), 'containerd'));
      expect(await sh('docker run --rm --quiet mirrored:1 echo pulled; docker rmi mirrored:1 >/dev/null')).toBe(
        'pulled',
      );
      await infra.apply(servers(FIREWALL, docker(), { name: 'containerd', state: 'absent' }));
      await expect.poll(mirrors, PATIENT).toBe('[]');
      expect([await daemonPid(), await startOf('site')]).toEqual(before);
    });

    test('bad settings and a wrong password leave the good ones in force', async () => {
      const state = () => sh('cat /etc/docker/daemon.json /root/.docker/config.json; systemctl is-active docker');
      const before = [await state(), await startOf('site')];
      for (const [vars, message] of [
        [{ settings: { 'no-such-key': true } }, 'Docker refuses these settings'],
        [{ settings: { 'log-opts': { colour: 'red' } } }, 'has its earlier ones again'],
        [{ registries: { [REGISTRY]: { username: 'ann', password: 'wrong-one' } } }, `cannot log in to ${REGISTRY}`],
      ]) {
        expect(await infra.refusal(servers(FIREWALL, docker(vars)))).toContain(message);
        expect([await state(), await startOf('site')]).toEqual(before);
      }
      await infra.apply(servers(FIREWALL, docker()));
    });

    test('--verify repairs a loaded edit, a lost login and flushed rules', async () => {
      await sh(`sed -i 's/json-file/local/' /etc/docker/daemon.json; systemctl restart docker
        docker logout ${REGISTRY}
        nft flush ruleset; systemctl reload provisioning-firewall`);
      const findings = ['/etc/docker/daemon.json was edited', `the login to ${LAB_ADDRESS} port 5000`];
      await infra.expectRepair('taskserv/docker/a', findings);
      expect(await sh('docker info --format {{.LoggingDriver}}')).toBe('json-file');
      await expectFiltered();
    });
  });

  const shop = (vars, more) => ({
    name: 'shop',
    package: 'compose',
    on_failure: 'rollback',
    vars: {
      project: 'shop',
      archive: 'images.tar',
      env: { GREETING: AWKWARD },
      secrets: { token: 'second-token' },
      ...vars,
    },
    ...more,
  });
  const blog = (more) => ({ name: 'compose', vars: { project: 'blog.yaml' }, ...more });
  const withShop = (vars, more) => servers(FIREWALL, docker(), blog(), shop(vars, more));
  const page = (path = '') => sh(`curl -fsS 127.0.0.1:8080/${path}`, { reject: false });
  const FOLDER = '/var/lib/compose/shop/project';

  test.skipIf(hasCompose)('compose refuses Debian 12', async () => {
    expect(await infra.refusal(withShop(), 2)).toContain('compose does not run on debian-12');
  });

  describe.runIf(hasCompose)('compose', () => {
    const SERVICES = ['web', 'worker', 'vault', 'poet'];

    /** Which of the services that keep running were restarted or recreated by `change`. */
    async function restartedBy(change) {
      const starts = async () => (await startOf(SERVICES.map((name) => `shop-${name}-1`).join(' '))).split('\n');
      const before = await starts();
      await change();
      const after = await starts();
      return SERVICES.filter((_, index) => before[index] !== after[index]);
    }

    test('runs two projects, with text that stays text, a private port, and logs', async () => {
      symlinkSync('index.html', join(infra.folder, 'shop/html/link.html'));
      // The image now has to come from the archive.
      await sh(
        `mkdir /srv/bound; echo bound >/srv/bound/file; docker tag ${IMAGE} localhost/kept; docker rmi ${IMAGE}`,
      );
      const secret = `${AWKWARD}hush-hush`;
      const { all } = await infra.apply(withShop({ secrets: { token: secret }, profiles: ['debug'] }));
      expect(all).not.toContain('hush-hush');
      expect(await sh('docker exec shop-vault-1 cat /run/secrets/token')).toBe(secret);
      expect(await sh(`docker exec shop-web-1 sh -c 'printf %s. "$GREETING"'`)).toBe(`${AWKWARD}.`);
      expect((await infra.attempt('a', 'runuser -u nobody cat /var/lib/compose/shop/secrets/token')).failed).toBe(true);
      expect(await page('link.html')).toBe('one');
      expect(await sh(`cat ${FOLDER}/data/runs`)).toBe('ran');
      expect(await startOf('shop-debug-1 compose-blog-1')).toMatch(/^running .*\nrunning /);
      expect(await openTo(stranger, PUBLIC, [8080, 8081])).toEqual([8080]);
      expect(await openTo(peered, PRIVATE, [8080, 8081])).toEqual([8080, 8081]);
      await expect
        .poll(async () => (await infra.start(['service', 'logs', 'compose'])).stdout, PATIENT)
        .toContain('web is up');
    });

    test('a change reaches only the services that it concerns, and data stays', async () => {
      await sh(`echo mine >${FOLDER}/html/upload.txt; docker exec shop-worker-1 sh -c 'echo kept >/store/file'`);
      writeFiles(infra.folder, { 'shop/conf/worker conf': 'fast' });
      expect(await restartedBy(() => infra.apply(withShop()))).toEqual(['worker', 'vault']);
      expect(await sh('docker exec shop-worker-1 cat /conf; docker exec shop-vault-1 cat /run/secrets/token')).toBe(
        'fastsecond-token',
      );
      expect(await sh('docker ps --all')).not.toContain('shop-debug');

      for (const path of ['html/old', 'data']) rmSync(join(infra.folder, 'shop', path), { recursive: true });
      writeFiles(infra.folder, {
        'shop/html/index.html': 'two',
        'shop/compose.yaml': shopProject({ motto: 'second' }),
      });
      expect(await restartedBy(() => infra.apply(withShop()))).toEqual(['web', 'poet']);
      expect(await page()).toBe('two');
      expect(await sh('docker exec shop-poet-1 cat /motto')).toBe('second');
      expect(await sh(`cd ${FOLDER}; find html data -mindepth 1 | sort | xargs`)).toBe(
        'data/runs html/index.html html/link.html html/upload.txt',
      );
    });

    test('a broken release shows why, and is rolled back', async () => {
      const release = (project) => {
        writeFiles(infra.folder, { 'shop/compose.yaml': project, 'shop/html/index.html': 'three' });
        return infra.refusal(withShop());
      };
      const crash = {
        command: ['sh', '-c', 'sleep 1; echo no database today; exit 3'],
        healthcheck: { disable: true },
      };
      const said = await release(shopProject({ motto: 'second', web: crash }));
      for (const part of ['no database today', 'shop-web-1 has exited with status 3', 'rolled back']) {
        expect(said).toContain(part);
      }
      expect(await page()).toBe('two');
      const invalid = async () =>
        expect(await release({ services: { web: { imag: 'x' } } })).toContain('Compose refuses');
      expect(await restartedBy(invalid)).toEqual([]);
      writeFiles(infra.folder, {
        'shop/compose.yaml': shopProject({ motto: 'second' }),
        'shop/html/index.html': 'two',
      });
    });

    test('--verify finds a stopped container, a removed one and an edited file', async () => {
      // This one exits with 0, as a one-shot service does.
      await sh(`docker stop shop-worker-1; docker rm --force shop-poet-1; echo edit >${FOLDER}/html/index.html`);
      const { all } = await infra.fail(['status']);
      expect(all).toContain('shop-worker-1 was stopped');
      await infra.expectRepair('taskserv/shop/a', ['index.html was edited']);
      expect(await startOf('shop-worker-1 shop-poet-1')).toMatch(/^running .*\nrunning /);
      expect(await page()).toBe('two');
      expect(await sh('cat /var/lib/compose/shop/edited/html/index.html')).toBe('edit');
    });

    test('a backup brings its volumes and what containers wrote back', async () => {
      infra.settings = { backups: { repository: '/srv/backups', password: PASSWORD } };
      await infra.apply(withShop());
      await infra.succeed(['backup', 'run', 'shop']);
      await sh(
        `rm ${FOLDER}/html/upload.txt; docker exec shop-worker-1 sh -c 'echo lost >/store/file; rm /bound/file; touch /store/stray'`,
      );
      await infra.succeed(['backup', 'restore', 'shop', '--yes']);
      expect(await sh("docker exec shop-worker-1 sh -c 'ls /store; cat /store/file /bound/file'")).toBe(
        'file\nkept\nbound',
      );
      expect(await page('upload.txt')).toBe('mine');
      infra.settings = {};
      infra.declare(withShop());
      await infra.succeed(['apply', '--prune', '--yes']);
      expect(await sh('ls /srv/backups/config; systemctl list-timers --no-legend "provisioning-*"')).toBe(
        '/srv/backups/config',
      );
    });
  });

  test('all comes back after a power cut, and is filtered as before', async () => {
    infra.declare(hasCompose ? withShop() : servers(FIREWALL, docker()));
    await infra.powerCycle('a');
    await expectFiltered();
    if (hasCompose) {
      await expect.poll(page, PATIENT).toBe('two');
      expect(await openTo(stranger, PUBLIC, [8080, 8081])).toEqual([8080]);
      await until('its healthcheck', () => sh('docker ps --quiet --filter health=healthy'));
    }
    await infra.expectSettled();
  });

  test.runIf(hasCompose)('uninstalling a project keeps its data unless told otherwise', async () => {
    const absent = { state: 'absent' };
    await infra.apply(withShop({}, absent));
    expect(await sh('docker ps --all --format {{.Names}} | sort | xargs')).toBe('compose-blog-1 site');
    expect(await sh('cd /var/lib/compose/shop; find . -type f | sort | xargs')).toBe(
      './edited/html/index.html ./project/data/runs ./project/html/upload.txt',
    );
    await infra.apply(withShop({ delete_data: true }));
    expect(await sh('docker exec shop-worker-1 cat /store/file')).toBe('kept');
    await infra.apply(servers(FIREWALL, docker(), blog(absent), shop({ delete_data: true }, absent)));
    expect(await sh('docker volume ls -q; ls /var/lib/compose; find /etc/systemd -name "*compose*"')).toBe('');
  });

  test('a dropped login goes, and uninstalling Docker keeps its data unless told otherwise', async () => {
    await infra.apply(servers(FIREWALL, docker({ registries: {} })));
    expect(await sh('cat /root/.docker/config.json')).not.toContain(REGISTRY);
    await infra.apply(servers(FIREWALL, docker({}, { state: 'absent' })));
    const leftovers = `command -v dockerd || true; pgrep httpd || true; ip route show root 172.17.0.0/16
      nft list tables | grep private || true; find /etc/systemd -name 'provisioning*docker*'`;
    expect(await sh(leftovers)).toBe('');
    // This time, the firewall was there first.
    await infra.apply(servers(FIREWALL, docker({ delete_data: true })));
    await expectFiltered();
    await infra.apply(servers(FIREWALL, docker({ delete_data: true }, { state: 'absent' })));
    expect(await sh('ls -A /var/lib/docker')).toBe('');
  });
});
