import { describe, expect, test } from 'vitest';
import { toServer } from '../../providers/upcloud/shapes.js';
import { describeWith } from '../support/programs.js';
import { cloudContract } from './contract/index.js';
import { killContract } from './contract/kills.js';
import { NETWORK, simulate, TIMEOUT_MS } from './contract/world.js';
import { conformsToUpCloud, readData } from './simulators/conformance.js';
import { UpCloudSimulator } from './simulators/upcloud.js';

describe('the contract', () => {
  cloudContract(UpCloudSimulator);
  killContract(UpCloudSimulator);
});

const creates = (sim) => sim.requests.filter(({ isCreate }) => isCreate).map(({ body }) => body.server);

test("clones the plain template, on a disk of the plan's size, with no password", async () => {
  const { sim, spec, apply } = await simulate(UpCloudSimulator);
  await apply([spec('web', { image: 'ubuntu-24.04', user: 'deploy' })]);
  expect(creates(sim)[0]).toMatchObject({
    storage_devices: { storage_device: [{ storage: '01000000-0000-4000-8000-000030240200', size: 25 }] },
    login_user: { username: 'deploy', create_password: 'no' },
  });
});

test('lets answers through its stateless firewall, and drops the rest', async () => {
  const { sim, spec, apply } = await simulate(UpCloudSimulator);
  const { id } = (await apply([spec('web', { firewall: [{ port: 22, from: ['192.0.2.0/25'] }] })])).machine('web');
  const rules = sim.rules.get(id);
  expect(sim.find('server', id).firewall).toBe('on');
  expect(rules[0]).toMatchObject({
    source_address_start: '192.0.2.0',
    source_address_end: '192.0.2.127',
    destination_port_end: '22',
  });
  expect(rules).toContainEqual(
    expect.objectContaining({ protocol: 'tcp', source_port_start: '443', destination_port_start: '32768' }),
  );
  expect(rules.at(-1)).toMatchObject({ direction: 'in', action: 'drop', protocol: '' });
});

test('objects to a range that another network of the zone has, and warns of one in another zone', async () => {
  const { sim, spec, apply, open, warnings } = await simulate(UpCloudSimulator);
  const check = async (range, server) => (await open({ settings: { network: { range } } })).checkCatalogue([server]);
  const overlap = '10.0.0.0/24 overlaps 10.0.0.0/16 of the network "staging" in fi-hel2';
  await sim.addNetwork('staging', '10.0.0.0/16');
  expect(await check('10.1.0.0/24', spec('web'))).toEqual([]);
  expect(await check('10.0.0.0/24', spec('web'))).toMatchObject([{ message: overlap }]);
  expect(await check('10.0.0.0/24', spec('web', { zone: 'de-fra1' }))).toEqual([]);
  expect(warnings).toEqual([`${overlap}, so UpCloud may refuse it`]);

  // Once UpCloud has made the network, an overlap is no reason to refuse further servers.
  await apply([spec('web')], { settings: { network: NETWORK } });
  expect(await check('10.0.0.0/24', spec('second'))).toEqual([]);
});

test('says why a trial account gets no firewall, and finishes the server without one', async () => {
  const { sim, spec, apply } = await simulate(UpCloudSimulator);
  sim.isTrial = true;
  await expect(apply([spec('web', { firewall: [{ port: 22 }] })])).rejects.toMatchObject({
    message: expect.stringMatching(/^PUT \/server\/.*\/firewall_rule at UpCloud failed.*TRIAL_FIREWALL/),
    hint: expect.stringContaining('trial account'),
  });
  expect((await apply([spec('web')])).all()).toMatchObject([{ state: 'running' }]);
  expect(creates(sim)).toHaveLength(1);
});

test('waits for a server in the state `error`, and neither deletes it nor advises to', async () => {
  const { sim, spec, apply, open } = await simulate(UpCloudSimulator);
  await apply([spec('web')]);
  const [server] = sim.state.server;
  server.state = 'error';
  sim.after(400, () => (server.state = 'stopped'));
  sim.requests = [];
  const account = await open();
  await expect(account.delete(account.machine('web'), TIMEOUT_MS)).rejects.toThrow(
    'waiting for UpCloud to repair a fault',
  );
  expect(sim.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  await account.start(account.machine('web'), TIMEOUT_MS);
  expect(server.state).toBe('started');
});

test('grows a volume while its server runs', async () => {
  const { sim, spec, apply } = await simulate(UpCloudSimulator);
  const db = (size_gb) => spec('db', { storages: [{ name: 'data', size_gb }] });
  await apply([db(10)]);
  sim.requests = [];
  await apply([db(20)]);
  expect(sim.requests.filter(({ isWrite }) => isWrite)).toMatchObject([{ body: { storage: { size: '20' } } }]);
});

test('warns of a login other than root on Debian 13, and objects to a disk smaller than the template', async () => {
  const { spec, open, warnings } = await simulate(UpCloudSimulator);
  const account = await open();
  const fine = [
    spec('a', { user: 'deploy' }),
    spec('b', { image: 'debian-13', user: 'root' }),
    spec('c', { image: 'debian-13' }),
  ];
  expect([await account.checkCatalogue(fine), warnings]).toEqual([[], []]);
  expect(await account.checkCatalogue([spec('d', { image: 'debian-13', user: 'deploy' })])).toEqual([]);
  expect(warnings).toEqual([expect.stringContaining('If deploy is refused')]);
  expect(await account.checkCatalogue([spec('e', { root_size_gb: 3 })])).toMatchObject([{ key: 'root_size_gb' }]);
});

test('keeps a disk that someone attached after the last look', async () => {
  const { sim, spec, apply } = await simulate(UpCloudSimulator);
  const account = await apply([spec('web')]);
  await account.stop(account.machine('web'), TIMEOUT_MS);
  sim.attach(sim.state.server[0], sim.add('storage', { title: 'theirs', size: 10, servers: {} }));
  await account.delete(account.machine('web'), TIMEOUT_MS, { deleteVolumes: true });
  expect(sim.state.storage).toMatchObject([{ title: 'theirs' }]);
});

test('polls with one list, and reads details only of what changed', async () => {
  const { sim, spec, apply } = await simulate(UpCloudSimulator);
  const account = await apply([spec('a'), spec('b'), spec('c')]);
  sim.requests = [];
  sim.state.server[0].state = 'stopped';
  await Promise.all([account.refresh(), account.refresh()]);
  expect(sim.requests.map(({ path }) => path)).toEqual(['/1.3/server', `/1.3/server/${sim.state.server[0].uuid}`]);
});

test('logs in with a name and a password, and masks both forms', async () => {
  const { sim, open, masked } = await simulate(UpCloudSimulator);
  sim.intercept = () => ({ status: 200, body: { servers: { server: [] } } });
  await open({ settings: { token: undefined, username: 'api', password: 'pass:word' } });
  expect(sim.requests[0].headers.authorization).toBe(`Basic ${btoa('api:pass:word')}`);
  expect(masked).toEqual(['pass:word', btoa('api:pass:word')]);
});

describeWith(['test-data'], 'the recordings', () => {
  const recorded = (name) => readData(`upcloud/recorded/${name}.json`).findLast(({ response }) => response).response;

  test('are read as a catalogue and as prices', async () => {
    const { sim, spec, open } = await simulate(UpCloudSimulator);
    const account = await open();
    const bodies = {
      ...{
        '/1.3/zone': recorded('getzones'),
        '/1.3/plan': recorded('getplans'),
        '/1.3/price': recorded('getpricezones'),
      },
      '/1.3/storage/template': readData('upcloud/examples/storage_template.json'),
    };
    sim.intercept = ({ path }) => bodies[path] && { status: 200, body: bodies[path] };
    const web = spec('web', { zone: 'de-fra1', image: 'debian-10' });
    expect(await account.checkCatalogue([web, { ...web, image: 'ubuntu-20.04' }])).toEqual([]);
    expect(await account.price(web)).toEqual({ monthly: 5, currency: 'EUR' });
    // 15 GB beyond the plan, at 0.031 cents an hour for 672 hours.
    expect((await account.price({ ...web, root_size_gb: 30, storages: [{ name: 'a', size_gb: 10 }] })).monthly).toBe(
      8.12,
    );
  });

  test('are read as a server', () => {
    const { storage_devices } = readData('upcloud/examples/server_create.json').server;
    const server = toServer({
      ...recorded('getserverswithfilters').servers.server[0],
      ...recorded('getservernetworks'),
      storage_devices,
    });
    expect(server).toMatchObject({
      state: 'running',
      publicIp: '94.237.14.44',
      privateIp: undefined,
      createdAt: 1674045436000,
    });
    expect(server).toMatchObject({ root: { sizeGb: 20 }, volumeIds: [storage_devices.storage_device[1].storage] });
  });

  test('show up a wrong field, type and status', () => {
    const request = { method: 'POST', path: '/1.3/storage', body: { storage: { name: 'data' } } };
    expect(conformsToUpCloud(request, { status: 200, body: { storage: { size: '10' } } })).toHaveLength(3);
  });
});
