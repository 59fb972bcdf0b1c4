import { cpSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { provisioning, repository } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { publicKey, startSimulator } from './contract/world.js';
import { assertIsolated } from './isolated.js';
import { CloudscaleSimulator } from './simulators/cloudscale.js';
import { startGuests } from './simulators/guests.js';
import { HetznerSimulator } from './simulators/hetzner.js';

test('examples/cloud creates its servers at two clouds', async () => {
  assertIsolated();
  await execa('ip', ['address', 'add', '10.0.0.11/32', 'dev', 'lo']);
  // Where root keeps its records.
  await execa('mount', ['-t', 'tmpfs', 'tmpfs', '/var/lib']);
  const [hetzner, cloudscale] = await Promise.all(
    [HetznerSimulator, CloudscaleSimulator].map((each) => startSimulator(each)),
  );
  const optionsFor = ({ address, body }) => [
    `ListenAddress ${body.name === 'db-1' ? '10.0.0.11' : address}:22`,
    'LogLevel VERBOSE',
  ];
  const sshd = await startGuests(hetzner, { optionsFor });
  Object.assign(cloudscale, { publicIp: '127.78.0.1', onCreate: hetzner.onCreate, hostKeys: hetzner.hostKeys });
  const cwd = testFolder();
  cpSync(`${repository}examples/cloud`, cwd, { recursive: true });
  const env = {
    ...hetzner.environment('token-main'),
    CLOUDSCALE_API_URL: cloudscale.url,
    BACKUP_TOKEN: 'token-backup',
    CI_PUBLIC_KEY: publicKey(),
    PROVISIONING_SSH_USER: sshd.user,
    PROVISIONING_SSH_KEY: sshd.keyFile,
  };

  const { exitCode, all } = await provisioning(['server', 'create'], { cwd, env });
  expect(exitCode, all).toBe(0);
  const named = (name) => hetzner.state.servers.find((server) => server.name === name);
  const rulesOf = (name) => hetzner.find('firewalls', named(name).public_net.firewalls[0].id).rules;
  expect(named('gate')).toMatchObject({ status: 'running', private_net: [{ ip: '10.0.0.2' }] });
  expect(rulesOf('gate').map(({ port }) => port)).toEqual(['22', '60000-61000']);
  expect(named('db-1')).toMatchObject({
    private_net: [{ ip: '10.0.0.11' }],
    labels: { 'provisioning-protect': 'true' },
  });
  expect(rulesOf('db-1')).toEqual([]);
  expect(sshd.guests.get(named('db-1').public_net.ipv4.ip).log()).toContain('on 10.0.0.11 port 22');
  expect(hetzner.state).toMatchObject({ volumes: [{ size: 50, server: named('db-1').id }], ssh_keys: [{}, {}] });
  expect(cloudscale.requests.filter(({ isCreate }) => isCreate)).toMatchObject([
    {
      token: 'token-backup',
      body: { name: 'backup-1', volume_size_gb: 20, user_data: '#cloud-config\npackage_update: true\n' },
    },
  ]);

  hetzner.requests = [];
  expect((await provisioning(['server', 'create'], { cwd, env })).exitCode).toBe(0);
  expect(hetzner.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
});
