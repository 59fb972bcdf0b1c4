import { execa } from 'execa';
import { describe, expect, test } from 'vitest';
import { provisioning } from '../support/command.js';
import { testFolder } from '../support/folders.js';
import { describeWith } from '../support/programs.js';
import { balancerCommandContract, cloudInfra, commandContract } from './contract/command.js';
import { startSimulator } from './contract/world.js';
import { CloudscaleSimulator } from './simulators/cloudscale.js';
import { HetznerSimulator } from './simulators/hetzner.js';
import { UpCloudSimulator } from './simulators/upcloud.js';

const writes = (sim) => sim.requests.filter(({ isWrite }) => isWrite);
const DATA = { name: 'data', size_gb: 50 };

describeWith(['sshd'], 'clouds, through the command', () => {
  describe.each([HetznerSimulator, CloudscaleSimulator, UpCloudSimulator])('$type', commandContract);
  // test/traffic has Hetzner's.
  describe.each([CloudscaleSimulator, UpCloudSimulator])('$type', balancerCommandContract);

  test.each(['plan', 'server create'])('%s points to a wrong plan before anything is created', async (line) => {
    const { sim, run } = await cloudInfra(HetznerSimulator, [{ hostname: 'good' }, { hostname: 'bad', plan: 'cx32q' }]);
    const { exitCode, stdout } = await run(`${line} --json`);
    expect(exitCode).toBe(2);
    expect(JSON.parse(stdout).errors).toMatchObject([
      { message: expect.stringContaining('"cx32q"'), line: expect.any(Number) },
    ]);
    expect(writes(sim)).toEqual([]);
  });

  test('server price and plan show the monthly cost', async () => {
    const { sim, succeed } = await cloudInfra(HetznerSimulator, [{ hostname: 'db', storages: [DATA] }]);
    for (const line of ['server price', 'plan']) expect(await succeed(line)).toContain('5.70');
    expect(writes(sim)).toEqual([]);
  });

  test('--delete-volumes on one server spares the volume that another left behind', async () => {
    const { sim, succeed } = await cloudInfra(HetznerSimulator, [
      { hostname: 'db', storages: [DATA] },
      { hostname: 'web' },
    ]);
    for (const line of ['server create', 'server delete db --yes', 'server delete web --yes --delete-volumes'])
      await succeed(line);
    expect(sim.state.volumes).toHaveLength(1);
    await succeed('destroy --yes --delete-volumes');
    expect(sim.state.volumes).toEqual([]);
  });

  test('a key that holds a reference is checked once that is resolved', async () => {
    const db = { hostname: 'db', firewall: [{ from: ['${{ servers.web.public_ip }}'] }] };
    const { sim, run } = await cloudInfra(CloudscaleSimulator, [{ hostname: 'web' }, db]);
    expect(await run('server create')).toMatchObject({ failed: true, all: expect.stringContaining('has no firewall') });
    expect(await sim.servers()).toHaveLength(1);
  });

  test('server adopt brings in a server, which is then not created', async () => {
    const web = { hostname: 'web', clusters: ['site'] };
    const { sim, sshd, succeed, run, apply } = await cloudInfra(HetznerSimulator, [web]);
    sim.publicIp = sshd.host;
    const id = await sim.addServer('web');
    expect((await run('server create')).all).toContain(`server adopt web --id ${id}`);
    await succeed(`server adopt web --id ${id}`);
    await apply();
    expect(await sim.servers()).toMatchObject([{ id, labels: { 'provisioning-host': 'web' } }]);
  });

  test('plan tells the kinds of change apart, apply makes the lesser, and only replace replaces', async () => {
    const web = { hostname: 'web', storages: [DATA] };
    const { sim, sshd, succeed, edit, apply } = await cloudInfra(HetznerSimulator, [web]);
    await succeed('server create');
    const [[{ id }], [volume]] = [sim.state.servers, sim.state.volumes];
    edit([{ ...web, firewall: [{ port: sshd.port }], plan: 'cx33', image: 'ubuntu-24.04' }]);
    sim.requests = [];
    const plan = await succeed('plan');
    for (const line of [/firewall.*none.*tcp/, /plan.*cx23.*cx33.*restart/, /image.*debian-12.*ubuntu-24\.04.*replace/])
      expect(plan).toMatch(line);
    expect(writes(sim)).toEqual([]);

    await apply();
    expect(sim.state.servers).toMatchObject([
      { id, status: 'running', server_type: { name: 'cx33' }, image: { name: 'debian-12' } },
    ]);
    expect(sim.state.firewalls).toMatchObject([{ applied_to: [{ server: { id } }] }]);
    await succeed('server replace web --yes');
    expect(sim.state.servers).toMatchObject([{ image: { name: 'ubuntu-24.04' }, volumes: [volume.id] }]);
  });

  test('server replace deletes nothing when the new server cannot be made', async () => {
    const { sim, succeed, run, edit } = await cloudInfra(HetznerSimulator, [{ hostname: 'web', storages: [DATA] }]);
    await succeed('server create');
    sim.requests = [];
    for (const change of [{ image: 'debain-12' }, { zone: 'nbg1' }]) {
      edit([{ hostname: 'web', storages: [DATA], ...change }]);
      expect((await run('server replace web --yes')).exitCode).toBe(2);
    }
    expect(writes(sim)).toEqual([]);
  });

  test('a plan that sells out costs no server: the one that has it stays, and nothing is stopped or deleted', async () => {
    const { sim, succeed, run, edit } = await cloudInfra(HetznerSimulator, [{ hostname: 'web' }]);
    await succeed('server create');
    sim.offer('cx23', 'fsn1').available = sim.offer('cx33', 'fsn1').available = false;
    sim.requests = [];
    await succeed('plan --exit-code');
    await succeed('apply');
    const soldOut = (exitCode) => ({ exitCode, all: expect.stringMatching(/sold out.*available in nbg1.*cpx22/s) });
    expect(await run('server replace web --yes')).toMatchObject(soldOut(2));

    edit([{ hostname: 'web' }, { hostname: 'new' }]);
    for (const line of ['plan', 'server create']) expect(await run(line)).toMatchObject(soldOut(2));
    edit([{ hostname: 'web', plan: 'cx33' }]);
    for (const line of ['plan', 'apply']) expect(await run(line)).toMatchObject(soldOut(1));
    expect(writes(sim)).toEqual([]);
  });

  test('server replace keeps the later servers when the plan sells out halfway', async () => {
    const { sim, succeed, run } = await cloudInfra(HetznerSimulator, [{ hostname: 'a' }, { hostname: 'b' }]);
    await succeed('server create');
    const { id } = sim.state.servers.find(({ name }) => name === 'b');
    sim.requests = [];
    // The successor of the first server is the last one in stock.
    sim.intercept = () => {
      if (sim.requests.some(({ isCreate, status }) => isCreate && status)) sim.offer('cx23', 'fsn1').available = false;
    };
    expect(await run('server replace a b --yes')).toMatchObject({
      exitCode: 1,
      all: expect.stringContaining('sold out'),
    });
    expect(sim.find('servers', id).status).toBe('running');
  });

  test('two creates that race end with one server', async () => {
    const { sim, succeed, checkout } = await cloudInfra(CloudscaleSimulator, [{ hostname: 'web' }]);
    let release;
    const bothAsked = new Promise((resolve) => (release = resolve));
    sim.intercept = ({ isCreate }) => {
      if (sim.requests.filter((request) => request.isCreate).length === 2) release();
      return isCreate && bothAsked;
    };
    await Promise.all([succeed('server create'), succeed('server create', { cwd: checkout() })]);
    expect(sim.requests.filter(({ isCreate, status }) => isCreate && status === 201)).toHaveLength(2);
    expect(await sim.leftovers()).toEqual(['server']);
  });
});

test('a provider from outside gets its options', async () => {
  const source = `export default {
    traits: { ownsServers: true },
    open: ({ settings }) => ({
      list: async () => [{ id: '1', hostname: 'web', state: 'stopped', publicIp: settings.options.address, marks: {} }],
      create() {}, start() {}, stop() {}, delete() {}, mark() {},
    }),
  }`;
  const providers = { rack: { type: './rack.mjs', options: { address: '127.0.0.9' } } };
  const cwd = testFolder({
    'rack.mjs': source,
    'settings.yaml': { name: 'shop', providers, servers: [{ hostname: 'web', provider: 'rack' }] },
  });
  const { stdout } = await provisioning(['server', 'list', '--json'], { cwd });
  expect(JSON.parse(stdout).items).toMatchObject([{ hostname: 'web', public_ip: '127.0.0.9', state: 'stopped' }]);
});

test('a network whose reference is not set is not taken for a missing one', async () => {
  const server = { hostname: 'web', provider: 'hetzner', ...HetznerSimulator.sample, network_private_ip: '10.0.0.2' };
  const providers = { hetzner: { network: { range: '${{ env.RANGE }}' } } };
  const { exitCode, all } = await provisioning(['validate'], {
    cwd: testFolder({ 'settings.yaml': { name: 'shop', providers, servers: [server] } }),
  });
  expect(exitCode, all).toBe(0);
});

describeWith(['sops', 'age-keygen'], 'credentials from the secrets file', () => {
  test('reach the provider', async () => {
    const sim = await startSimulator(UpCloudSimulator);
    sim.intercept = () => ({ status: 200, body: { servers: { server: [] } } });
    const upcloud = { endpoint: sim.url, username: '${{ secrets.user }}', password: '${{ secrets.password }}' };
    const servers = [{ hostname: 'web', provider: 'upcloud', ...UpCloudSimulator.sample }];
    const cwd = testFolder({
      'settings.yaml': { name: 'shop', providers: { upcloud }, servers },
      'secrets.sops.yaml': { user: 'api-user', password: 'api-password' },
    });
    await execa('age-keygen', ['-o', 'key'], { cwd });
    const { stdout: recipient } = await execa('age-keygen', ['-y', 'key'], { cwd });
    await execa('sops', ['encrypt', '--in-place', '--age', recipient, 'secrets.sops.yaml'], { cwd });
    const { exitCode, all } = await provisioning(['server', 'list'], { cwd, env: { SOPS_AGE_KEY_FILE: `${cwd}/key` } });
    expect(exitCode, all).toBe(0);
    expect(sim.requests[0].headers.authorization).toBe(`Basic ${btoa('api-user:api-password')}`);
  });
});
