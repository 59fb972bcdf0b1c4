import { expect, test } from 'vitest';
import { acmeNeeds, startAuthority, startNameServer } from '../support/lab/acme.js';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { underLoad as underLoadOf } from '../support/lab/under-load.js';
import { describeWith } from '../support/programs.js';

const AWKWARD = `it's "$(id)" \\ é\nEND\n`;

const release = (name, more) => ({
  files: { 'notes/awkward.txt': AWKWARD },
  extra_config: `location = /release { return 200 "${name} $hostname"; }`,
  ...more,
});
const backend = (number, vars, more) => ({
  hostname: `web-${number}`,
  network_private_ip: `10.0.0.1${number}`,
  clusters: [{ name: 'web', role: 'backend', vars }],
  ...more,
});
const servers = (numbers, vars) => [
  { hostname: 'front', network_private_ip: '10.0.0.10', clusters: [{ name: 'web', role: 'balancer', vars }] },
  ...numbers.map((number) => backend(number, vars)),
];

describeWith([...labNeeds, ...acmeNeeds], 'the web cluster', () => {
  const infra = rehearsal({}, { debian: 13 });
  const get = async (url) => (await infra.lab.run('curl', ['-fsS', url], { stripFinalNewline: false })).stdout;
  const mainPids = () =>
    Promise.all(
      Object.entries({ front: 'haproxy', 'web-2': 'nginx' }).map(([hostname, unit]) =>
        infra.sh(hostname, `systemctl show --property MainPID --value ${unit}`),
      ),
    );

  async function balancerList() {
    const table = await infra.sh(
      'front',
      `curl -fsS --unix-socket /run/haproxy/status.sock 'http://localhost/stats;csv'`,
    );
    return [...table.matchAll(/^web,(web-\d),/gm)].map(([, name]) => name);
  }

  const underLoad = (change) => underLoadOf(infra.lab, 'http://10.0.0.10/release', change);
  const answerFrom = (answer) => until(answer, async () => (await get('http://10.0.0.10/release')) === answer);

  test('serves its files through the balancer, on private addresses only', async () => {
    await infra.apply(servers([1, 2], release('one')));
    expect(await balancerList()).toEqual(['web-1', 'web-2']);
    expect(await get('http://10.0.0.10/notes/awkward.txt')).toBe(AWKWARD);
    expect((await infra.succeed(['output'])).all).toContain('"http://10.0.0.10:80"');
    const listeners = (hostname) => infra.sh(hostname, `ss -Hltn sport != 22 | awk '{ print $4 }'`);
    expect([await listeners('front'), await listeners('web-1')]).toEqual(['10.0.0.10:80', '10.0.0.11:8080']);
    expect(await infra.sh('web-1', 'systemctl show -p RequiresMountsFor nginx')).toContain('/var/www/provisioning');
  });

  const second = release('two', { backend_port: 8081 });

  test('a rolling change, even of the port, fails no request', async () => {
    const before = await mainPids();
    const answers = await underLoad(() => infra.apply(servers([1, 2], second)));
    expect(answers).toEqual(['one web-1', 'one web-2', 'two web-1', 'two web-2']);
    expect(await mainPids()).toEqual(before);
  });

  test("the balancer's list follows the members, and fails no request", async () => {
    await underLoad(async () => {
      infra.declare(servers([1, 2, 3], second));
      const applied = await infra.succeed(['apply']);
      const actions = ({ steps }) =>
        ['front', 'web-1', 'web-3'].map((name) => steps.find(({ id }) => id === `cluster/web/${name}`).action);
      // The plan cannot know what a template makes of an address that does not exist yet.
      expect(actions(applied.plan).slice(1)).toEqual(['unknown', 'create']);
      expect(actions(applied)).toEqual(['update', 'none', 'create']);
      expect(await balancerList()).toEqual(['web-1', 'web-2', 'web-3']);
      await answerFrom('two web-3');
      await infra.apply([...servers([2, 3], second), backend(1, second, { state: 'absent' })]);
      expect(await balancerList()).toEqual(['web-2', 'web-3']);
    });
  });

  test('a bad configuration is refused, and the old one keeps serving', async () => {
    const answers = await underLoad(async () => {
      const misspelt = { ...second, extra_config: 'retrun 200;' };
      expect(await infra.refusal(servers([2, 3], misspelt))).toContain('unknown directive');
      expect(await infra.refusal(servers([2, 3], { ...second, port: 22 }))).toContain('Port 22 is taken');
      await infra.apply(servers([2, 3], second));
    });
    expect(answers).toEqual(['two web-2', 'two web-3']);
  });

  test('--verify finds damage done by hand, and repairs the running programs too', async () => {
    const page = '$(dirname "$(find /var/www/provisioning -name index.html | head -n 1)")';
    const editNginx = `sed -i 's/^    root .*/& add_header X-Hand 1;/' /etc/nginx/nginx.conf; systemctl reload nginx`;
    await Promise.all([
      infra.sh('web-2', `${editNginx}; cd "${page}"; echo defaced >notes/awkward.txt; touch shell.php`),
      infra.sh('web-3', 'rm /etc/nginx/nginx.conf; systemctl stop nginx'),
      infra.sh('front', 'chmod 644 /etc/haproxy/haproxy.cfg; systemctl disable --quiet haproxy'),
    ]);
    const headers = async () => (await infra.lab.run('curl', ['-fsSI', 'http://10.0.0.12:8081/'])).stdout;
    await until('the edit', async () => (await headers()).includes('X-Hand'));
    expect((await infra.start(['plan', '--verify', '--diff'])).stdout).toMatch(/^\+ +root .* add_header X-Hand 1;$/m);

    const { plan } = await infra.succeed(['apply', '--verify']);
    const reasonOn = (hostname) => plan.steps.find(({ id }) => id === `cluster/web/${hostname}`).reason;
    expect(reasonOn('web-2')).toMatch(/nginx.conf was edited.*awkward.txt was edited.*shell.php was added/);
    expect(reasonOn('web-3')).toMatch(/nginx.conf is missing.*nginx is inactive/);
    expect(reasonOn('front')).toMatch(/haproxy.cfg has the mode.*haproxy is disabled/);
    await until('the reload', async () => !(await headers()).includes('X-Hand'));
    expect(await get('http://10.0.0.12:8081/notes/awkward.txt')).toBe(AWKWARD);
    await expect(get('http://10.0.0.12:8081/shell.php')).rejects.toThrow('404');
    await answerFrom('two web-3');
  });

  test('both roles come back from a power cut', async () => {
    await Promise.all(['front', 'web-3'].map((hostname) => infra.powerCycle(hostname)));
    await answerFrom('two web-3');
  });

  test('passes requests to an application, over HTTPS', async () => {
    const request = 'openssl req -x509 -newkey ed25519 -nodes -subj /CN=site -addext subjectAltName=IP:10.0.0.10';
    infra.env.PEM = await infra.sh(
      'front',
      `cd /root; ${request} -keyout site.key -out site.crt; cat site.crt site.key`,
    );
    const application =
      'listen 127.0.0.1:3000; location = /app/who { return 200 "$http_x_forwarded_proto $http_host"; }';
    const vars = {
      backend_port: 8081,
      port: 443,
      certificate: '${{ env.PEM }}',
      proxy_pass: 'http://127.0.0.1:3000/app/',
      health_path: '/who',
      extra_config: application,
    };
    await infra.apply(servers([2, 3], vars));
    expect(await infra.sh('front', 'curl -fsS --cacert /root/site.crt https://10.0.0.10/who')).toBe('https 10.0.0.10');
    expect((await infra.succeed(['output', 'clusters.web.outputs.url'])).value).toBe('https://10.0.0.10:443');

    const [, keyLine] = /BEGIN PRIVATE KEY-+\n(.+)/.exec(infra.env.PEM);
    const search = `grep -rlF -- '${keyLine}' /etc /var/lib/provisioning`;
    expect((await infra.attempt('front', search)).exitCode).toBe(0);
    expect((await infra.attempt('web-2', search)).exitCode).toBe(1);
  });

  test('with `domains`, two balancers share one certificate from the authority, and port 80 redirects', async () => {
    const balancers = ['10.0.0.10', '10.0.0.9'];
    await (
      await startNameServer(infra.lab)
    )('site.example', balancers);
    const authority = await startAuthority(infra.lab);
    const vars = { ...second, ...authority.vars, domains: ['site.example'] };
    const other = {
      hostname: 'front-2',
      network_private_ip: balancers[1],
      clusters: [{ name: 'web', role: 'balancer', vars }],
    };
    await infra.apply([...servers([2, 3], vars), other]);
    const shown = await Promise.all(
      balancers.map((each) => until('a certificate', () => authority.shownBy(each, 'site.example'))),
    );
    expect([shown[1].serialNumber, authority.orders()]).toEqual([shown[0].serialNumber, 1]);
    const resolve = [80, 443].flatMap((port) => ['--resolve', `site.example:${port}:${balancers[1]}`]);
    const curl = [
      '-fsSL',
      '--cacert',
      authority.root,
      ...resolve,
      '-w',
      ' %{url_effective}',
      'http://site.example/release?a=1',
    ];
    expect((await infra.lab.run('curl', curl)).stdout).toMatch(/^two web-\d https:\/\/site.example\/release\?a=1$/);
    expect((await infra.succeed(['output', 'clusters.web.outputs.url'])).value).toBe('https://site.example');
  });

  test('a second apply changes nothing, and destroy leaves nothing', async () => {
    await infra.expectSettled();
    await infra.expectCleanDestroy();
  });
});
