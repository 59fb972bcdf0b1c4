import { describe, expect, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { cloudContract } from './contract/index.js';
import { killContract } from './contract/kills.js';
import { NETWORK, simulate } from './contract/world.js';
import { conformsToCloudscale, readData } from './simulators/conformance.js';
import { CloudscaleSimulator } from './simulators/cloudscale.js';

describe('the contract', () => {
  cloudContract(CloudscaleSimulator);
  killContract(CloudscaleSimulator);
});

test('waits for the host keys, and knows the login', async () => {
  const { sim, spec, apply } = await simulate(CloudscaleSimulator);
  expect((await apply([spec('web')])).machine('web')).toMatchObject({ hostKeys: sim.hostKeys, defaultUser: 'debian' });
});

test('goes on with a warning when no host key comes', async () => {
  const { sim, spec, apply, warnings } = await simulate(CloudscaleSimulator);
  sim.hostKeys = null;
  expect((await apply([spec('web')])).machine('web')).toMatchObject({ state: 'running', hostKeys: undefined });
  expect(warnings).toEqual([expect.stringContaining('no host key for web')]);
});

test('sits out a maintenance of five minutes, says so, and gives up on one that lasts', async () => {
  const { sim, spec, apply, open, clock, warnings } = await simulate(CloudscaleSimulator);
  const end = clock.now() + 300_000;
  sim.intercept = () => clock.now() < end && sim.maintenance;
  expect((await apply([spec('web')])).machine('web').state).toBe('running');
  expect([...new Set(warnings)]).toEqual([expect.stringContaining('in maintenance')]);
  sim.intercept = () => sim.maintenance;
  await expect(open()).rejects.toMatchObject({ code: 'provider_unavailable' });
});

test('does not trust the filter on tags', async () => {
  const { sim, open } = await simulate(CloudscaleSimulator);
  await sim.addServer('web', {
    'provisioning-infra': 'other',
    'provisioning-account': 'cloudscale',
    'provisioning-host': 'web',
  });
  sim.intercept = () => ({ status: 200, body: sim.state.servers });
  expect((await open()).all()).toEqual([]);
});

test('never takes a volume away from another server', async () => {
  const { sim, spec, apply, destroy } = await simulate(CloudscaleSimulator);
  const db = spec('db', { storages: [{ name: 'data', size_gb: 10 }] });
  await apply([db]);
  await destroy();
  const [[volume], rescue] = [sim.state.volumes, await sim.addServer('rescue')];
  sim.patches.server_uuids(volume, [rescue]);
  await expect(apply([db])).rejects.toThrow(`is attached to the server ${rescue}`);
  await destroy({ deleteVolumes: true });
  expect(sim.find('volumes', volume.uuid).server_uuids).toEqual([rescue]);
});

test('names the field that was refused, and the zone of the network', async () => {
  const { spec, apply } = await simulate(CloudscaleSimulator);
  const options = { settings: { network: NETWORK } };
  await expect(apply([spec('web', { plan: 'tiny' })], options)).rejects.toThrow(
    'flavor: "tiny" is not a valid choice.',
  );
  await expect(apply([spec('web', { zone: 'rma1' })], options)).rejects.toThrow('The network is in lpg1');
});

describeWith(['test-data'], "the maker's samples", () => {
  test('are read as a catalogue', async () => {
    const { sim, spec, open } = await simulate(CloudscaleSimulator);
    const account = await open();
    const files = { '/v1/regions': 'region', '/v1/flavors': 'flavors_list', '/v1/images': 'image' };
    sim.intercept = ({ path }) => ({ status: 200, body: [readData(`cloudscale/examples/${files[path]}.json`)].flat() });
    expect(
      await account.checkCatalogue([spec('web', { zone: 'rma1', plan: 'flex-4-1', image: 'arch-18.06' })]),
    ).toEqual([]);
  });

  test('show up a wrong field', () => {
    const reply = { status: 200, body: { zone: 'lpg1' } };
    expect(conformsToCloudscale({ path: '/v1/volumes', body: { size: 1 } }, reply)).toHaveLength(2);
  });
});
