// Two apps share servers: `shop` from an image, and `blog` from a folder. Clients know only their names.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import { writeFiles } from '../support/folders.js';
import { acmeNeeds, startAuthority, startNameServer } from '../support/lab/acme.js';
import { buildImage, LOGIN, startRegistry, writeApp } from '../support/lab/app.js';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { underLoad } from '../support/lab/under-load.js';
import { describeWith } from '../support/programs.js';

const ADDRESS = { a: '10.0.0.11', b: '10.0.0.12' };
const SECRET = 'postgres://shop:s3cret-word@db/shop';
const AWKWARD = `it's "$HOME" \`id\` \\n %i\n  second line\\`;
/** Asks the shop once, and again on the same connection when standard input ends. */
const LATE_CLIENT = `const socket = require('node:tls').connect({ host: process.argv[1], port: 443, rejectUnauthorized: false });
const ask = () => socket.write('GET / HTTP/1.1\\r\\nHost: shop.example\\r\\n\\r\\n');
ask();
socket.pipe(process.stdout);
process.stdin.on('end', ask).resume();`;

describeWith([...labNeeds, ...acmeNeeds, 'docker-registry'], 'apps', () => {
  const infra = rehearsal({}, { debian: 13 });
  const env = { DATABASE_URL: '${{ env.DATABASE_URL }}', AWKWARD, PLAIN: ` it's "$HOME" ` };
  const shop = {
    ...LOGIN,
    domains: ['Shop.Example.'],
    health_path: '/up',
    env,
    volumes: ['/srv/shop:/data', 'uploads:/uploads'],
    limits: { memory_mb: 64 },
    release_command: 'read v <version; echo "$v" >>/data/migrations',
  };
  const blog = {
    folder: 'blog',
    command: ['./start'],
    domains: ['blög.example'],
    health_path: '/up',
    env,
    limits: { memory_mb: 48 },
    release_command: 'read v <version; echo "$v" >>"$DATA_DIRECTORY/migrations"',
  };
  const BLOG = 'xn--blg-tna.example';
  const clusters = { shop: { package: 'app', vars: shop }, blog: { package: 'systemd-app', vars: blog } };
  const servers = {};
  let authority, registry, point;

  function addServer(hostname) {
    const taskservs = [
      { name: 'firewall', vars: { allow: [{ port: 80 }, { port: 443 }] } },
      { name: 'docker', vars: { insecure_registries: [registry.host] } },
    ];
    servers[hostname] = {
      provider: 'container',
      network_private_ip: ADDRESS[hostname],
      taskservs,
      clusters: ['shop', 'blog'],
    };
  }
  const declare = () => writeFiles(infra.folder, { 'settings.yaml': { name: 'demo', clusters, servers } });
  function apply(exitCode = 0) {
    declare();
    return infra.fail(['apply', '--yes'], exitCode);
  }
  const hostnames = () => Object.keys(servers);
  const addresses = () => hostnames().map((hostname) => ADDRESS[hostname]);
  const everywhere = (command) => Promise.all(hostnames().map((hostname) => infra.sh(hostname, command)));
  async function curl(hostname, url, ...options) {
    const resolve = [80, 443].flatMap((port) => ['--resolve', `${new URL(url).host}:${port}:${ADDRESS[hostname]}`]);
    return (
      await infra.lab.run('curl', ['-s', '--cacert', authority.root, ...resolve, ...options, url], { reject: false })
    ).stdout;
  }
  const versionsOf = async (name) => [
    ...new Set(await Promise.all(hostnames().map((each) => curl(each, `https://${name}/`, '-k')))),
  ];
  const load = (name, change, options = { isSlow: true }) =>
    underLoad(infra.lab, `https://${name}/`, change, { addresses: addresses(), root: authority.root, ...options });
  const migrations = async (file = '/srv/shop/migrations') =>
    (await everywhere(`cat ${file} || true`)).join('\n').split('\n').filter(Boolean).sort();
  const copies = (app) => everywhere(`systemctl list-units --state=running --no-legend 'app-${app}@*' | wc -l`);

  beforeAll(async () => {
    infra.env.DATABASE_URL = SECRET;
    point = await startNameServer(infra.lab);
    [authority, registry] = await Promise.all([startAuthority(infra.lab), startRegistry(infra.lab)]);
    Object.assign(shop, authority.vars, { image: await registry.push('one') });
    Object.assign(blog, authority.vars);
    writeApp(`${infra.folder}/blog`, 'first');
    addServer('a');
  });

  test('they come up before their names point here, status says so, and the certificates come by themselves', async () => {
    await point(BLOG, [infra.lab.address]);
    await apply();
    expect([await versionsOf('shop.example'), await versionsOf(BLOG)]).toEqual([['one'], ['first']]);
    expect((await infra.fail(['status'])).errors.map(({ message }) => message)).toEqual([
      'shop.example has no certificate yet: the name does not resolve',
      `${BLOG} has no certificate yet: the name points to ${infra.lab.address}, which does not lead to these servers`,
    ]);
    expect(authority.orders()).toBe(0);

    for (const name of ['shop.example', BLOG]) await point(name, addresses());
    for (const name of ['shop.example', BLOG])
      await until(`a certificate for ${name}`, () => authority.shownBy(ADDRESS.a, name));
    await until('status to be content', async () => (await infra.start(['status', '--exit-code'])).exitCode === 0);
    expect(await curl('a', 'http://shop.example/cart?item=1', '-w', '%{http_code} %{redirect_url}')).toBe(
      '308 https://shop.example/cart?item=1',
    );
    expect(await curl('a', 'https://shop.example/client', '-H', 'X-Forwarded-For: 192.0.2.1')).toBe('10.0.0.1');
    expect(await curl('a', 'http://other.example/')).toBe('No app has this name.');
  });

  test.each(['shop', 'blog'])(
    '%s has its environment as it was written, in no command line or readable file',
    async (app) => {
      const run = `run=printf '%s|%s' "$AWKWARD" "$PLAIN" | ./busybox base64 -w0; ./busybox touch /uploads/kept /etc/written 2>&1 || true`;
      const { all } = await infra.succeed(['cluster', 'run', app, 'exec', '--var', run]);
      expect(all).toContain(Buffer.from(`${AWKWARD}|${env.PLAIN}`).toString('base64'));
      expect(all.includes('/etc/written: Read-only file system')).toBe(app === 'blog');
      const search =
        'cat /proc/[0-9]*/cmdline | grep -ac "s3cret-[w]ord"; runuser -u nobody -- grep -rls "s3cret-[w]ord" /etc /opt /var/lib /run';
      expect((await infra.attempt('a', `set +e; ${search}`)).all).toBe('0');
      expect((await infra.start(['service', 'logs', app])).stdout).toMatch(/(one|first) listens/);
    },
  );

  test('what outgrows the limit on memory is killed', async () => {
    const allocate = (megabytes) =>
      infra.attempt('a', `docker exec $(docker ps -q) ./busybox dd if=/dev/zero of=/dev/null bs=${megabytes}M count=1`);
    expect([(await allocate(20)).exitCode, (await allocate(200)).exitCode]).toEqual([0, 137]);
    const ofBlog =
      'cat $(find /sys/fs/cgroup -path "*/app-blog@*" -name memory.max -o -path "*/app-blog@*" -name memory.limit_in_bytes)';
    expect(await infra.sh('a', ofBlog)).toBe(String(48 << 20));
  });

  /** Reloads the proxy during a release. Resolves to what a connection from before gets once the release is over. */
  async function reloadDuringRelease(good) {
    const isDone = async () => (await curl('a', 'https://shop.example/')) === good && (await copies('shop'))[0] === '1';
    await until('the new version to start', async () => (await copies('shop'))[0] === '2' || isDone());
    // As after a renewal, an old worker of the proxy keeps this connection.
    const client = infra.lab.run(process.execPath, ['--eval', LATE_CLIENT, ADDRESS.a], { stdin: 'pipe' });
    await once(client.stdout, 'data');
    await infra.sh(
      'a',
      'flock /var/lib/provisioning-https/reload.lock sh -c "systemctl reload provisioning-proxy; sleep 1"',
    );
    await until('the old version to end', isDone);
    client.stdin.end();
    return (await client).stdout;
  }

  async function releaseBreakAndRollBack(before, good) {
    const blogs = await everywhere('systemctl show --property MainPID "app-blog@*"');
    const change = async () => {
      shop.image = await registry.push(good);
      const [, answers] = await Promise.all([apply(), reloadDuringRelease(good)]);
      expect(answers).toMatch(new RegExp(`\\n${good}$`));
      expect(await versionsOf('shop.example')).toEqual([good]);

      shop.image = await registry.push('broken');
      expect((await apply(1)).all).toContain('cannot start: no table for');
      expect(await versionsOf('shop.example')).toEqual([good]);

      shop.image = await registry.push(`${good}-b`);
      await apply();
      const requests = registry.requests();
      await infra.succeed(['cluster', 'rollback', 'shop']);
      expect(registry.requests()).toBe(requests);
      shop.image = `${registry.host}/shop:${good}`;
    };
    const seen = await load('shop.example', () => load(BLOG, change, { pauseMs: 200 }));
    expect(seen).toEqual([before, good, `${good}-b`, 'socket'].sort());
    expect(await versionsOf('shop.example')).toEqual([good]);
    expect(await everywhere('systemctl show --property MainPID "app-blog@*"')).toEqual(blogs);
  }

  test('on one server, a release, a broken one and a rollback lose no request, and disturb no other app', async () => {
    await releaseBreakAndRollBack('one', 'two');
    expect(await migrations()).toEqual(['broken', 'one', 'two', 'two-b']);
  });

  test('a second server gets the same certificates and the same image, though its tag has moved', async () => {
    await registry.push('moved', 'two');
    await load('shop.example', () => (addServer('b'), apply()));
    for (const name of ['shop.example', BLOG]) {
      const [first, second] = await Promise.all(addresses().map((address) => authority.shownBy(address, name)));
      expect(second?.serialNumber).toBe(first.serialNumber);
      await point(name, addresses());
    }
    expect(await versionsOf('shop.example')).toEqual(['two']);
  });

  test('on two servers too, no request is lost; each migration ran once, and the authority was asked once a name', async () => {
    await releaseBreakAndRollBack('two', 'three');
    expect(await migrations()).toEqual(['broken', 'broken', 'one', 'three', 'three-b', 'two', 'two-b']);
    expect(authority.orders()).toBe(2);
    expect(await everywhere('docker image ls --quiet | wc -l')).toEqual(['3', '3']);
    expect(await everywhere('docker ps --all --quiet | wc -l')).toEqual(['1', '1']);
  });

  test('an app from a folder is released in the same way', async () => {
    const seen = await load(BLOG, async () => {
      writeApp(`${infra.folder}/blog`, 'second');
      await apply();
      writeApp(`${infra.folder}/blog`, 'sick');
      blog.start_timeout = 2;
      expect((await apply(1)).all).toContain('it did not answer /up within 2 seconds');
      writeApp(`${infra.folder}/blog`, 'second');
      delete blog.start_timeout;
    });
    expect(seen).toEqual(['first', 'second', 'socket']);
    expect(await migrations('/var/lib/app-blog/migrations')).toEqual(['first', 'second', 'sick']);
    const port = await infra.sh('a', 'readlink /var/lib/provisioning-apps/blog/current');
    // It listens on every address, and is closed to a stranger even where the firewall lets that in.
    await infra.lab.run('ip', ['address', 'add', '192.0.2.9/32', 'dev', 'lo']);
    await infra.sh('a', 'nft insert rule inet provisioning input ip saddr 192.0.2.9 accept');
    const fromOutside = (to) =>
      infra.lab.run(
        'curl',
        ['-s', '--connect-timeout', '2', '--interface', '192.0.2.9', `http://${ADDRESS.a}:${to}/`],
        { reject: false },
      );
    expect([(await fromOutside(80)).exitCode, (await fromOutside(port)).exitCode]).toEqual([0, 28]);
    await infra.sh('a', 'systemctl reload provisioning-firewall');
    expect(await infra.sh('a', `ps -o user:20= -p "$(systemctl show --value -p MainPID app-blog@${port})"`)).toBe(
      'app-blog',
    );
  });

  let brief;
  test('certificates move to another authority', async () => {
    brief = await startAuthority(infra.lab, { port: 14001, seconds: 100 });
    Object.assign(blog, brief.vars);
    await apply();
    for (const address of addresses()) await until('its certificate', () => brief.shownBy(address, BLOG));
    brief.first = await brief.shownBy(ADDRESS.a, BLOG);
    expect(brief.orders()).toBe(1);
  });

  test('a release from an archive that is cut off at seeded points converges', async () => {
    const cuts = {
      killed: (running) => running.kill('SIGKILL'),
      // This also stops the script on the server.
      interrupted: (running) => running.kill('SIGINT'),
      'power-cut': (running) => (running.kill('SIGKILL'), infra.lab.kill('demo', 'a')),
    };
    const delays = fc.sample(fc.integer({ min: 0, max: 2500 }), { seed: 19, numRuns: 3, unbiased: true });
    delete shop.image;
    shop.archive = 'shop.tar';
    for (const [version, cut] of Object.entries(cuts)) {
      await infra.lab.run('sh', [
        '-c',
        'rm -f "$1"; podman save --output "$1" "$0"',
        await buildImage(infra.lab, version),
        `${infra.folder}/shop.tar`,
      ]);
      declare();
      const running = infra.start(['apply', '--verbose']);
      let printed = '';
      running.all.on('data', (chunk) => (printed += chunk));
      await until('the release to begin', () => /shop\/a.*install\.sh/.test(printed));
      await sleep(delays.shift());
      await cut(running);
      await running;
      await infra.succeed(['server', 'start']);
      await apply();
      expect(await versionsOf('shop.example')).toEqual([version]);
      expect(await copies('shop')).toEqual(['1', '1']);
      expect((await migrations()).filter((each) => each === version)).toEqual([version]);
    }
  });

  test('a certificate that nears its end is renewed, once for both servers', async () => {
    const shown = await until('both to show a new one', async () => {
      const both = await Promise.all(addresses().map((address) => brief.shownBy(address, BLOG)));
      const [serial, other] = both.map((each) => each?.serialNumber);
      return serial && serial === other && serial !== brief.first.serialNumber && both[0];
    });
    // None is due before two thirds of its 100 seconds have passed.
    const elapsed = Date.now() - Date.parse(brief.first.validFrom);
    expect(Date.parse(shown.validTo)).toBeGreaterThan(Date.parse(brief.first.validTo));
    expect(brief.orders()).toBeLessThanOrEqual(1 + elapsed / 66_000);
    Object.assign(blog, authority.vars);
    await apply();
  });

  test('all comes back after a reboot, and what was damaged by hand is repaired', async () => {
    await infra.succeed(['server', 'restart', 'a']);
    expect([await curl('a', 'https://shop.example/'), await curl('a', `https://${BLOG}/`, '-k')]).toEqual([
      'power-cut',
      'second',
    ]);
    expect(await infra.sh('a', '/var/lib/provisioning-apps/shop/current/run /app/busybox ls /uploads')).toBe('kept');

    await infra.sh(
      'a',
      'echo edited >/opt/provisioning-apps/blog/$(readlink /var/lib/provisioning-apps/blog/current)/code/version',
    );
    await infra.sh(
      'b',
      'rm -r /var/lib/provisioning-apps/shop /var/lib/provisioning-https/sites/shop.example; echo nonsense >>/etc/provisioning-proxy.cfg; systemctl stop provisioning-proxy',
    );
    await infra.succeed(['apply', '--verify']);
    expect([await versionsOf('shop.example'), await versionsOf(BLOG)]).toEqual([['power-cut'], ['second']]);
    expect(await authority.shownBy(ADDRESS.b, 'shop.example')).toBeDefined();
    expect(await copies('shop')).toEqual(['1', '1']);
    await infra.expectSettled();
  });

  test("a backup brings each server's volumes back", async () => {
    const backups = { repository: '/srv/backups', password: 'repository-password' };
    writeFiles(infra.folder, { 'settings.yaml': { name: 'demo', clusters, servers, backups } });
    await infra.succeed(['apply']);
    const uploads = '/var/lib/docker/volumes/app-shop.uploads/_data';
    await everywhere(`hostname >${uploads}/own`);
    const before = await migrations();
    await infra.succeed(['backup', 'run', 'shop']);
    await everywhere(`rm ${uploads}/own /srv/shop/* -f`);
    await infra.succeed(['backup', 'restore', 'shop', '--yes']);
    expect([await everywhere(`cat ${uploads}/own`), await migrations()]).toEqual([['a', 'b'], before]);
    expect(await versionsOf('shop.example')).toEqual(['power-cut']);
  });

  test('a worker, a release with no overlap, a certificate of your own, and a name that is taken', async () => {
    const key = [
      '-newkey',
      'rsa:2048',
      '-nodes',
      '-keyout',
      '-',
      '-subj',
      '/CN=own',
      '-addext',
      'subjectAltName=DNS:*.own.example',
    ];
    const { stdout: certificate } = await infra.lab.run('openssl', ['req', '-x509', ...key]);
    writeFiles(infra.folder, { 'own.pem': certificate });
    Object.assign(blog, { certificate, domains: ['*.own.example'], worker_command: 'sleep 1000' });
    // This version refuses to start beside the one before it.
    Object.assign(blog, {
      overlap: false,
      command: '[ "$(pgrep -cf "^./busybox nc" -u app-blog)" = 0 ] && exec ./start',
    });
    servers.b.clusters = ['shop', { name: 'blog', role: 'worker' }];
    await apply();
    expect(await curl('a', 'https://any.own.example/', '--cacert', `${infra.folder}/own.pem`)).toBe('second');
    expect(await curl('b', 'https://any.own.example/', '-k')).toBe('No app has this name.');
    expect(await infra.sh('b', 'pgrep --list-full --uid app-blog')).toMatch(/^\d+ sleep 1000$/);

    shop.domains.push('*.own.example');
    shop.certificate = certificate;
    declare();
    const { all } = await infra.fail(['cluster', 'install', 'shop', '--server', 'a']);
    expect(all).toContain('The app blog serves *.own.example on this server');
    expect(await curl('a', 'https://shop.example/')).toBe('power-cut');
  });

  test('an uninstall leaves the other app serving, and the last one takes the proxy along', async () => {
    await infra.succeed(['cluster', 'uninstall', 'shop', '--yes']);
    expect(await curl('a', 'https://any.own.example/', '-k')).toBe('second');
    const left =
      'docker ps --all --quiet; docker image ls --quiet; docker volume ls --quiet; ss -Hltn "sport = :443" | wc -l';
    expect(await infra.sh('b', left)).toBe('app-shop.uploads\n0');
    expect(
      await infra.attempt('b', 'ls /etc/systemd/system /var/lib | grep -E "app-shop|provisioning-(https|proxy)"'),
    ).toMatchObject({ all: '' });
  });
});
