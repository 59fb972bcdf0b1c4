import { rmSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { describeStatus } from '../../src/report/status.js';
import { PLAIN_SCREEN } from '../../src/report/style.js';
import { testInfra, waitUntil } from '../support/infra.js';

function site(servers = { a: {}, b: {} }) {
  const infra = testInfra({
    'settings.yaml': {
      name: 'status',
      defaults_servers: { clusters: ['site'] },
      clusters: { site: { vars: { title: 'one' } } },
      servers,
    },
    'library/clusters/site/package.yaml': { version: '1.2.0', health: [{ command: '! test -e "$HOME/sick"' }] },
    'library/clusters/site/default/install.sh': `touch "$HOME/begun"
while [ -e "$HOME/hold" ]; do sleep 0.05; done
echo "$VAR_TITLE" >"$HOME/title"
printf '%s\\n' "$HOME/title" "certificate $HOME/site.pem" >>"$PROVISIONING_WATCH"`,
  });
  return infra;
}

test('it says what is unhealthy, has drifted, is pending and ends soon, trouble first', async () => {
  const infra = site();
  await infra.apply();
  const healthy = await infra.run('status --exit-code');
  expect([healthy.exitCode, healthy.all]).toEqual([
    0,
    'PACKAGE  VERSION  HEALTHY  SERVERS\nsite     1.2.0    2/2      a and b\n\n2 servers: all healthy, no drift, nothing pending.',
  ]);

  writeFileSync(infra.on('a', 'title'), 'edited');
  const request = 'req -x509 -newkey ed25519 -nodes -subj /CN=shop -days 10 -keyout site.pem -out site.pem';
  await execa('openssl', request.split(' '), { cwd: infra.on('b') });
  expect((await infra.run('status')).exitCode).toBe(0);
  expect(await infra.json('status --exit-code')).toMatchObject({
    exitCode: 3,
    installs: [{ health: 'healthy', drift: [expect.stringContaining('title was edited')] }, { drift: [] }],
    pending: [],
    certificates: [{ id: 'cluster/site/b', subject: 'CN=shop', days_left: 9 }],
  });

  writeFileSync(infra.on('b', 'sick'), '');
  infra.edit(({ clusters }) => (clusters.site.vars.title = 'two'));
  const { exitCode, all } = await infra.run('status --exit-code');
  expect(exitCode).toBe(1);
  expect(all).toMatch(
    /^Trouble\n +cluster\/site\/b +health check .*\nDrift\n.*title was edited\nPending\n[^]*title changed\nCertificates\n.*site.pem ends in 9 days, on \d{4}-\d\d-\d\d\n/,
  );

  await infra.ok('server stop a');
  expect(await infra.json('status')).toMatchObject({
    exitCode: 1,
    servers: [{ state: 'stopped' }, { state: 'running' }],
    errors: [{ step: 'server/a' }, { step: 'cluster/site/b' }],
  });
});

test('it takes no lock, and works without the key to the secrets', async () => {
  const infra = site({ a: {} });
  await infra.apply();
  rmSync(infra.on('a', 'begun'));
  writeFileSync(infra.on('a', 'hold'), '');
  const running = infra.run('apply --force');
  await waitUntil(() => infra.readOn('a', 'begun') !== undefined);
  expect((await infra.json('status')).installs).toMatchObject([{ health: 'unfinished' }]);
  rmSync(infra.on('a', 'hold'));
  expect((await running).exitCode).toBe(0);

  infra.edit(({ clusters }) => (clusters.site.vars.title = '${{ secrets.title }}'));
  expect(await infra.json('status')).toMatchObject({ exitCode: 0, installs: [{ health: 'healthy' }], pending: null });
});

test('hundreds of servers that are down share a row, and hide no other trouble', async () => {
  // Nothing listens on port 1 of these loopback addresses.
  const down = Array.from({ length: 498 }, (_, index) => [
    `web-${index}`,
    { provider: 'static', network_public_ip: `127.0.${index >> 7}.${(index % 128) + 1}`, ssh: { port: 1 } },
  ]);
  const infra = site();
  await infra.apply();
  infra.edit(({ servers }) => Object.assign(servers, Object.fromEntries(down)));
  writeFileSync(infra.on('b', 'sick'), '');

  const { exitCode, all } = await infra.run('status');
  expect(exitCode).toBe(1);
  expect(all.split('\n')).toEqual([
    'Trouble',
    expect.stringMatching(/server\/\* +web-0, web-1 and 496 more: Cannot reach each: the connection was refused$/),
    expect.stringMatching(/cluster\/site\/b +health check /),
    '',
    expect.stringMatching(/^PACKAGE/),
    expect.stringMatching(/^site +1.2.0 +1\/500 /),
    '',
    expect.stringMatching(/^500 servers: 499 problems/),
  ]);
});

test('500 servers on which everything is amiss, each in its own way, fit on a screen', () => {
  const servers = Array.from({ length: 500 }, (_, index) => `web-${index}`);
  const remarks = servers.map((server, index) => ({
    id: `taskserv/p${index % 20}/${server}`,
    text: `fault ${index % 7}`,
  }));
  const packages = servers.map((server, index) => ({
    name: `p${index % 20}`,
    version: '1.0.0',
    server,
    isHealthy: false,
  }));
  const report = {
    servers: 500,
    trouble: remarks,
    drift: remarks,
    pending: remarks,
    certificates: remarks,
    wantingReboot: servers,
    packages,
  };
  expect(describeStatus(report, { ...PLAIN_SCREEN, width: 100 }, false).length).toBeLessThanOrEqual(40);
});
