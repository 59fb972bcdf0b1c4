import { describe, expect, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { cloudContract } from './contract/index.js';
import { killContract } from './contract/kills.js';
import { NETWORK, publicKey, simulate, TIMEOUT_MS } from './contract/world.js';
import { conformsToHetzner } from './simulators/conformance.js';
import { HetznerSimulator } from './simulators/hetzner.js';

describe('the contract', () => {
  cloudContract(HetznerSimulator);
  killContract(HetznerSimulator);
});

test.each([100, 10])(
  '100 servers, %i at a time, take at most a third of the hourly budget',
  { timeout: 20 * 60_000 },
  async (parallel) => {
    const { sim, spec, open } = await simulate(HetznerSimulator);
    const specs = Array.from({ length: 100 }, (_, index) =>
      spec(`web-${index}`, {
        network_private_ip: `10.0.0.${index + 2}`,
        firewall: [{ port: 22 }],
        clusterNames: ['web'],
      }),
    );
    const account = await open({ settings: { network: NETWORK } });
    expect(await account.checkCatalogue(specs)).toEqual([]);
    const worker = async () => {
      for (let next; (next = specs.shift());) {
        await account.create(next, TIMEOUT_MS);
        await account.mark(account.machine(next.hostname), { hostKey: `SHA256:${'A'.repeat(43)}` });
      }
    };
    await Promise.all(Array.from({ length: parallel }, worker));
    expect(account.all().filter(({ state }) => state === 'running')).toHaveLength(100);
    expect(sim.requests.length).toBeLessThanOrEqual(1200);
  },
);

test('keeps to the refill rate once the budget is used up', async () => {
  const { sim, spec, apply } = await simulate(HetznerSimulator);
  sim.budget.left = 5;
  const account = await apply(['a', 'b', 'c', 'd', 'e', 'f'].map((hostname) => spec(hostname)));
  expect(account.all()).toHaveLength(6);
  expect(sim.requests.filter(({ status }) => status === 429)).toEqual([]);
});

test('skips no server when the list shrinks between two pages', async () => {
  const { sim, spec, apply, open } = await simulate(HetznerSimulator);
  await apply(['a', 'b', 'c'].map((hostname) => spec(hostname)));
  sim.pageSize = 2;
  sim.intercept = ({ query }) => void (query.get('page') === '2' && sim.state.servers.shift());
  expect((await open()).all().map(({ hostname }) => hostname)).toEqual(sim.state.servers.map(({ name }) => name));
});

test('uses a key that the project has under another name, and leaves it there', async () => {
  const { sim, spec, apply, destroy } = await simulate(HetznerSimulator);
  const key = publicKey();
  sim.creators.ssh_keys({ name: 'laptop', public_key: key });
  await apply([spec('web', { authorizedKeys: [key, `${key} again`] })]);
  expect(sim.requests.find(({ isCreate }) => isCreate).body.ssh_keys).toEqual(['laptop']);
  await destroy();
  expect(await sim.leftovers()).toEqual(['ssh_key']);
});

test("keeps the network while someone else's server is on it", async () => {
  const { sim, spec, apply, destroy, warnings } = await simulate(HetznerSimulator);
  await apply([spec('web')], { settings: { network: NETWORK } });
  sim.join(sim.find('servers', await sim.addServer('guest')), sim.state.networks[0].id);
  await destroy();
  expect(await sim.leftovers()).toEqual(['server', 'network']);
  expect(warnings).toEqual([expect.stringMatching(/^The network \d+ is kept, because it is still in use/)]);
});

test('puts back rules that were changed by hand', async () => {
  const { sim, spec, apply, differences } = await simulate(HetznerSimulator);
  const gate = spec('gate', { firewall: [{ port: 22 }] });
  await apply([gate]);
  sim.state.firewalls[0].rules[0].port = '1-1024';
  expect(await differences(gate)).toMatchObject([{ key: 'firewall', from: expect.stringContaining('tcp 1-1024') }]);
  await apply([gate]);
  expect(sim.state.firewalls).toMatchObject([{ rules: [{ port: '22' }] }]);
});

test('knows which plans, images and networks go together', async () => {
  const { spec, apply, differences } = await simulate(HetznerSimulator);
  const account = await apply([spec('web')], { settings: { network: NETWORK } });
  for (const plan of ['cax11', 'cpx11'])
    expect(await differences(spec('web', { plan }))).toMatchObject([{ needs: 'replacement' }]);
  const specs = [
    spec('a', { zone: 'ash' }),
    spec('b', { plan: 'cax11', image: 'ubuntu-24.04' }),
    spec('c', { image: '1' }),
  ];
  expect((await account.checkCatalogue(specs)).map(({ message }) => message)).toEqual([
    'There is no plan "cx23" at Hetzner in ash',
    expect.stringContaining('does not reach ash'),
    'There is no image "ubuntu-24.04" at Hetzner for arm plans',
  ]);
  const far = spec('far', { zone: 'ash', plan: 'cpx11' });
  await expect(apply([far], { settings: { network: NETWORK } })).rejects.toThrow('does not reach ash (us-east)');
});

test('prices the plan, the public address and the volumes', async () => {
  const { spec, open } = await simulate(HetznerSimulator);
  const account = await open();
  expect(await account.price(spec('a', { storages: [{ name: 'data', size_gb: 50 }] }))).toEqual({
    monthly: 5.7,
    currency: 'EUR',
  });
  expect(await account.price(spec('a', { public_ip: false }))).toEqual({ monthly: 3, currency: 'EUR' });
  expect(await account.price(spec('a', { zone: 'ash' }))).toBeUndefined();
});

test.each([
  ['starting', 'running'],
  ['stopping', 'off'],
])('sees a server that is merely %s through to running', async (status, end) => {
  const { sim, spec, apply, open } = await simulate(HetznerSimulator);
  await apply([spec('web')]);
  const [server] = sim.state.servers;
  server.status = status;
  sim.after(10, () => (server.status = end));
  expect((await open()).machine('web')).toMatchObject({ state: 'pending', unfinished: false });
  expect((await apply([spec('web')])).all()).toMatchObject([{ id: String(server.id), state: 'running' }]);
});

describeWith(['test-data'], "the check against Hetzner's description", () => {
  test('finds a wrong path, parameter, field, status and reply', () => {
    const check = (method, path, body, reply, query = '') =>
      conformsToHetzner({ method, path, body, query: new URLSearchParams(query) }, reply).join();
    expect(check('GET', '/v1/machines', undefined, { status: 200 })).toBe('no such operation');
    expect(check('GET', '/v1/servers', undefined, { status: 200, body: {} }, 'labels=a')).toMatch(
      /no parameter labels.*reply.*required/,
    );
    expect(check('PUT', '/v1/servers/1', { tags: {} }, { status: 204 })).toMatch(
      /additionalProperty":"tags.*no status 204/,
    );
  });
});

test('keeps the deadline when a resize succeeds again and again without effect', async () => {
  const { sim, spec, apply } = await simulate(HetznerSimulator);
  await apply([spec('web')]);
  sim.serverActions.change_type = (server) => [30, () => (server.status = 'running')];
  await expect(apply([spec('web', { plan: 'cx33' })])).rejects.toMatchObject({ code: 'not_ready' });
});

test('does not drop a fixed address because the network is empty', async () => {
  const { sim, spec, apply } = await simulate(HetznerSimulator);
  const creating = apply([spec('db', { network_private_ip: '10.0.0.2' })], { settings: { network: {} } });
  await expect(creating).rejects.toMatchObject({ code: 'unknown_network' });
  expect(await sim.leftovers()).toEqual([]);
});
