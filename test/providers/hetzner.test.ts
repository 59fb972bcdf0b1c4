import { describe, expect, test } from 'vitest';
import { describeWith } from '../support/programs.js';
import { cloudContract } from './contract/index.js';
import { killContract } from './contract/kills.js';
import { NETWORK, publicKey, simulate, TIMEOUT_MS } from './contract/world.js';
import { conformsToHetzner } from './simulators/conformance.js';
import { error } from './simulators/hetzner-project.js';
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

describe('a plan that is sold out', () => {
  test('is objected to, with the zones and plans that can be had', async () => {
    const { sim, spec, open } = await simulate(HetznerSimulator);
    sim.offer('cx23', 'fsn1').available = sim.offer('cx33', 'fsn1').available = false;
    const specs = [spec('a'), spec('b', { zone: 'nbg1' }), spec('c', { zone: 'ash' })];
    expect(await (await open()).checkCatalogue(specs)).toEqual([
      {
        hostname: 'a',
        key: 'plan',
        message: 'The plan cx23 is sold out at Hetzner in fsn1',
        hint: 'cx23 is available in nbg1. Available in fsn1: cpx11 and cpx22.',
      },
      {
        hostname: 'c',
        key: 'plan',
        message: 'There is no plan "cx23" at Hetzner in ash',
        hint: 'cx23 is available in nbg1. Available in ash: cpx11.',
      },
    ]);
  });

  test('stops no server for a resize, also if it sold out while the server waited for its turn', async () => {
    const { sim, spec, apply } = await simulate(HetznerSimulator);
    const account = await apply([spec('web')]);
    const [larger, machine] = [spec('web', { plan: 'cx33' }), account.machine('web')];
    const differences = await account.differences(larger, machine);
    sim.offer('cx33', 'fsn1').available = false;
    sim.requests = [];
    await expect(account.update(larger, machine, differences, TIMEOUT_MS)).rejects.toMatchObject({
      code: 'no_capacity',
    });
    expect(sim.requests.filter(({ isWrite }) => isWrite)).toEqual([]);
  });
});

test('warns of a deprecated plan or image, and objects only to a new server after its end', async () => {
  const { sim, spec, apply, open, differences, warnings } = await simulate(HetznerSimulator);
  const deprecate = (unavailable_after) => {
    const deprecation = { announced: '2020-01-01T00:00:00Z', unavailable_after };
    sim.offer('cx23', 'fsn1').deprecation = sim.catalogue.images[0].deprecation = deprecation;
  };
  const notices = (date) =>
    ['plan cx23 in fsn1', 'image debian-12'].map((what) => expect.stringMatching(`${what}: .* after ${date}`));
  deprecate('2999-01-01T00:00:00Z');
  expect(await (await open()).checkCatalogue([spec('web')])).toEqual([]);
  expect(warnings.splice(0)).toEqual(notices('2999-01-01'));
  await apply([spec('web')]);

  deprecate('2020-04-01T00:00:00Z');
  expect(await differences(spec('web'))).toEqual([]);
  expect(warnings).toEqual(notices('2020-04-01'));
  expect(await (await open()).checkCatalogue([spec('web')])).toMatchObject([{ key: 'plan' }, { key: 'image' }]);
});

test.each([
  [{ status: 'creating' }, 'The image 1 cannot be used: Hetzner lists it as creating'],
  [{ disk_size: 80 }, 'The image 1 needs a disk of 80 GB, and cx23 has 40'],
])('objects to a snapshot with %o', async (fields, message) => {
  const { sim, spec, open } = await simulate(HetznerSimulator);
  Object.assign(sim.catalogue.images[0], fields);
  expect(await (await open()).checkCatalogue([spec('web', { image: '1' })])).toMatchObject([{ key: 'image', message }]);
});

test('calls a zone without room for a volume sold out', async () => {
  const { sim, spec, apply } = await simulate(HetznerSimulator);
  sim.intercept = ({ method, path }) =>
    method === 'POST' && path === '/v1/volumes' && error(422, 'no_space_left_in_location');
  await expect(apply([spec('db', { storages: [{ name: 'data', size_gb: 10 }] })])).rejects.toMatchObject({
    code: 'no_capacity',
  });
});

test('names the call whose action never ends', async () => {
  const { sim, spec, apply } = await simulate(HetznerSimulator);
  sim.creators.firewalls = (body) => ({
    firewall: { ...body, id: 1, created: '2025-01-01T00:00:00Z', applied_to: [], rules: [] },
    actions: [sim.act('set_firewall_rules', 1e6)],
  });
  await expect(apply([spec('web', { firewall: [] })])).rejects.toThrow('POST /firewalls at Hetzner has been running');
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
