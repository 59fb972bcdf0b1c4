import { expect, test } from 'vitest';
import { labNeeds, until } from '../support/lab/index.js';
import { rehearsal } from '../support/lab/rehearsal.js';
import { describeWith } from '../support/programs.js';

const origin = (port, text) => `listen origin-${port}
  mode http
  bind 127.0.0.1:${port}
  http-request return status 503 if { path /health } { dst_port 9003 }
  http-request return status 200 content-type text/plain lf-string "${text} %[req.hdr(x-forwarded-proto)]"
`;
const origins = origin(9001, 'a') + origin(9002, 'b') + origin(9003, 'sick');
const targets = (...ports) => ports.map((port) => `127.0.0.1:${port}`);
const proxies = {
  site: { port: 80, servers: targets(9001, 9002, 9003), health_path: '/health' },
  raw: { port: 81, mode: 'tcp', listen: 'loopback', servers: targets(9002) },
};
const servers = (vars, more) => [
  {
    hostname: 'front',
    network_private_ip: '10.0.0.10',
    taskservs: [{ name: 'haproxy', vars: { proxies, extra_config: origins, ...vars }, ...more }],
  },
];

describeWith(labNeeds, 'the haproxy taskserv', () => {
  const infra = rehearsal();
  const curl = (words) => infra.sh('front', `curl -fsS ${words}`);
  const processes = () => infra.sh('front', 'pgrep -x haproxy');

  test('balances HTTP over the healthy servers, and passes TCP through', async () => {
    await infra.apply(servers({}));
    const table = () => curl(`--unix-socket /run/haproxy/status.sock 'http://localhost/stats;csv'`);
    await until('the failing check', async () => /^site,127.0.0.1:9003,.*,DOWN,/m.test(await table()));
    const answers = await curl(`-w '\\n' 'http://10.0.0.10/[1-6]'`);
    expect(new Set(answers.split('\n'))).toEqual(new Set(['a http', 'b http']));
    expect(await curl('http://127.0.0.1:81')).toBe('b ');
    expect((await infra.attempt('front', 'curl -sS http://10.0.0.10:81')).exitCode).toBe(7);
  });

  test('neither a mistake nor a repeated install reloads it', async () => {
    const before = await processes();
    const site = (more) => servers({ proxies: { site: { ...proxies.site, ...more } } });
    expect(await infra.refusal(site({ servers: ['no port'] }), 2)).toContain('must be HOST:PORT');
    expect(await infra.refusal(site({ tls: true }))).toContain('needs the variable certificate');
    expect(await infra.refusal(site({ listen: '10.0.0.77' }))).toContain('10.0.0.77 is not on any interface');
    expect(await infra.refusal(servers({ extra_config: 'lisen x' }))).toContain('HAProxy refuses');
    await infra.apply(servers({}));
    expect(await processes()).toBe(before);
  });

  test('--verify names and repairs a server disabled by hand, a readable configuration and a disabled unit', async () => {
    const admin = `perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new("/run/haproxy/admin.sock"); print $s <STDIN>; print <$s>'`;
    await infra.sh('front', `${admin}; chmod 644 /etc/haproxy/haproxy.cfg; systemctl disable haproxy`, {
      input: 'disable server raw/127.0.0.1:9002\n',
    });
    await expect(curl('http://127.0.0.1:81')).rejects.toThrow();
    await infra.expectRepair('taskserv/haproxy/front', [
      'the live state of its proxies changed',
      'haproxy.cfg has the mode -rw-r--r--',
      'haproxy is disabled',
    ]);
    expect(await curl('http://127.0.0.1:81')).toBe('b ');
    expect(await infra.sh('front', 'stat -c %a /etc/haproxy/haproxy.cfg; systemctl is-enabled haproxy')).toBe(
      '600\nenabled',
    );
  });

  test('puts the old configuration back when a valid one cannot start', async () => {
    const unbindable = `${origins}listen broken\n  bind /no/such/folder/socket\n`;
    expect(await infra.refusal(servers({ extra_config: unbindable }))).toContain('did not take its new configuration');
    await infra.powerCycle('front');
    expect(await until('HAProxy', () => curl('http://127.0.0.1:81'))).toBe('b ');
  });

  test('ends TLS', async () => {
    const request = 'openssl req -x509 -newkey ed25519 -nodes -subj /CN=site -addext subjectAltName=IP:10.0.0.10';
    infra.env.PEM = await infra.sh(
      'front',
      `cd /root; ${request} -keyout site.key -out site.crt; cat site.crt site.key`,
    );
    const secure = { port: 443, tls: true, servers: targets(9001) };
    await infra.apply(servers({ proxies: { secure }, certificate: '${{ env.PEM }}' }));
    expect(await curl('--cacert /root/site.crt https://10.0.0.10')).toBe('a https');
    await infra.expectSettled();
  });

  test('uninstalling stops it and removes the key, and destroy leaves nothing', async () => {
    await infra.apply(servers({}, { state: 'absent' }));
    expect((await infra.attempt('front', 'systemctl is-active haproxy || systemctl is-enabled haproxy')).stdout).toBe(
      'inactive\ndisabled',
    );
    expect(await infra.sh('front', 'ls /etc/haproxy; dpkg --verify haproxy | grep /etc/ || true')).toBe(
      'errors\nhaproxy.cfg',
    );
    await infra.expectCleanDestroy();
  });
});
