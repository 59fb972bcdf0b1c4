import { describe, expect, test } from 'vitest';
import { toServer } from '../../providers/upcloud/shapes.js';
import { describeWith } from '../support/programs.js';
import { cloudContract } from './contract/index.js';
import { killContract } from './contract/kills.js';
import { simulate, TIMEOUT_MS } from './contract/world.js';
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
