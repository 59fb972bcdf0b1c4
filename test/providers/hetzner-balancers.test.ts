import { describe, expect, test } from 'vitest';
import hetzner from '../../providers/hetzner/index.js';
import { balancerContract, balancerFaultContract, balancersOf, FRONT, TLS } from './contract/balancers.js';
import { NETWORK, simulate, TIMEOUT_MS } from './contract/world.js';
import { HetznerSimulator } from './simulators/hetzner.js';

describe('the contract', () => {
  balancerContract(() => simulate(HetznerSimulator));
  balancerFaultContract(HetznerSimulator);
});

async function start(options) {
  const world = await simulate(HetznerSimulator);
  return { world, sim: world.sim, front: balancersOf(world, options) };
}

const servicesOf = (count) => Array.from({ length: count }, (_, index) => ({ ...TLS, port: index + 1 }));

test('objects offline to an account with no network, and to a space in a path', () => {
  const spaced = { ...FRONT, services: [{ ...TLS, health: { port: 80, path: '/a b' } }] };
  expect(hetzner.checkBalancer(FRONT, { network: NETWORK })).toEqual([]);
  expect(hetzner.checkBalancer(FRONT, { network: { existing: 'ours' } })).toEqual([]);
  expect(hetzner.checkBalancer(spaced, {})).toMatchObject([{ key: 'provider' }, { key: 'services' }]);
});

test('checks zone, plan and the number of services, and prices the cheapest plan by default', async () => {
  const { sim, front } = await start();
  const balancers = await front.open();
  const objections = (more) => balancers.objections(front.spec(more));
  expect(await objections()).toEqual([]);
  expect(await objections({ zone: 'fsn2' })).toMatchObject([{ key: 'zone', hint: 'Did you mean "fsn1"?' }]);
  expect(await objections({ plan: 'lb111' })).toMatchObject([{ key: 'plan', hint: 'Did you mean "lb11"?' }]);
  expect(await objections({ services: servicesOf(6) })).toMatchObject([
    { key: 'services', hint: 'Set `plan` to lb21.' },
  ]);
  expect(await balancers.price(front.spec())).toEqual({ monthly: 5.39, currency: 'EUR' });
  expect(await balancers.price(front.spec({ plan: 'lb21' }))).toEqual({ monthly: 16.4, currency: 'EUR' });
  expect(await balancers.price(front.spec({ plan: 'lb111' }))).toBeUndefined();
  expect(await sim.leftovers()).toEqual([]);

  await front.put();
  expect(await objections({ zone: 'ash' })).toMatchObject([{ message: expect.stringContaining('does not reach ash') }]);
  await expect(front.put({ name: 'far', zone: 'ash' })).rejects.toMatchObject({ code: 'network_differs' });
  expect(await front.expect()).toMatchObject({ plan: 'lb11', zone: 'fsn1', ipv6: expect.stringMatching(/^2001:/) });
});

test('a withdrawn plan is neither the default nor on offer, and a balancer that has it stays', async () => {
  const { sim, front } = await start();
  await front.put();
  sim.balancing.type('lb11').deprecation = {
    announced: '2020-01-01T00:00:00Z',
    unavailable_after: '2020-04-01T00:00:00Z',
  };
  const balancers = await front.open();
  expect(await balancers.objections(front.spec({ plan: 'lb11' }))).toMatchObject([{ key: 'plan' }]);
  await front.put();
  await front.put({ name: 'new' });
  expect((await front.list()).map(({ plan }) => plan)).toEqual(['lb11', 'lb21']);
});

test('changes its plan and its services together, both ways', async () => {
  const { front } = await start();
  await front.put();
  for (const more of [{ plan: 'lb21', services: servicesOf(6) }, { plan: 'lb11' }]) {
    await front.put(more);
    expect((await front.expect(more)).plan).toBe(more.plan);
  }
});

test('leaves the addresses that servers are meant to have', async () => {
  const { world, front } = await start();
  const fixed = ['10.0.0.2', '10.0.0.119'];
  const balancers = await front.open({ declared: fixed.map((privateIp) => ({ hostname: 'any', privateIp })) });
  await Promise.all(['one', 'two'].map((name) => balancers.put(front.spec({ name, isPublic: false }), TIMEOUT_MS)));
  expect((await front.list()).map(({ address }) => address).sort()).toEqual(['10.0.0.117', '10.0.0.118']);
  const specs = fixed.map((network_private_ip, index) => world.spec(`web-${index}`, { network_private_ip }));
  const account = await world.apply(specs, { settings: { network: NETWORK } });
  expect(specs.map(({ hostname }) => account.machine(hostname).privateIp)).toEqual(fixed);
});

test('joins an existing network, and leaves it there', async () => {
  const { sim, front } = await start({ settings: { network: { existing: 'theirs' } } });
  await sim.addNetwork('theirs', '10.5.0.0/24');
  await front.put();
  expect((await front.expect()).sources).toEqual(['10.5.0.2']);
  await front.destroy();
  expect(await sim.leftovers()).toEqual(['network']);
});

test('is not taken from its targets when the account names another network', async () => {
  const { sim, front } = await start();
  const [a] = await front.servers('a');
  await front.put();
  await front.add(a);
  await sim.addNetwork('theirs', '10.5.0.0/24');
  const settings = { network: { existing: 'theirs' } };
  await expect(front.put({}, { settings })).rejects.toMatchObject({ code: 'network_differs' });
  await front.expect({}, [a]);
});

test('a private balancer never has a service in public, and is closed again after an edit', async () => {
  const { sim, front } = await start();
  let wasExposed = false;
  sim.intercept = () => {
    wasExposed ||= sim.state.load_balancers.some((each) => each.public_net.enabled && each.services.length > 0);
  };
  await front.put({ isPublic: false });
  const { id, address, ipv6 } = await front.expect({ isPublic: false });
  expect([wasExposed, address, ipv6]).toEqual([false, '10.0.0.119', undefined]);

  sim.state.load_balancers[0].public_net.enabled = true;
  expect(await front.list()).toMatchObject([{ isPublic: false, address, edits: ['its public interface is on'] }]);
  await front.put({ isPublic: false });
  expect(await front.expect({ isPublic: false })).toMatchObject({ id, address });
});

test('tells which targets pass their checks', async () => {
  const { world, sim, front } = await start();
  const [a, b] = await front.servers('a', 'b');
  const health = async () => (await front.list())[0].targets.map(({ isHealthy }) => isHealthy);
  sim.balancing.sick = [b.id];
  await front.put();
  await front.add(a);
  expect(await health()).toEqual([false]);
  await front.add(b);
  world.clock.time += 10_000;
  expect(await health()).toEqual([true, false]);
});

test('a server is out only when no selector matches it and the action is through, also after a lost reply', async () => {
  const { sim, front } = await start();
  const [a] = await front.servers('a');
  await front.put();
  await front.add(a);
  const [balancer] = sim.state.load_balancers;
  const targets = [{ type: 'server', server: { id: Number(a.id) } }];
  balancer.targets.push({ type: 'label_selector', label_selector: { selector: 'role=web' }, targets });
  sim.intercept = ({ isWrite }) => isWrite && 'lose';
  await front.remove(a);
  expect(balancer.targets).toEqual([]);
  expect(sim.balancing.actionsOf(balancer).filter(({ status }) => status === 'running')).toEqual([]);
});

test('keeps the network while a foreign balancer is on it', async () => {
  const { world, sim, front } = await start();
  await front.put();
  sim.state.load_balancers[0].labels = {};
  await front.destroy();
  expect(await sim.leftovers()).toEqual(['network', 'balancer']);
  expect(world.warnings).toEqual([expect.stringMatching(/is kept.*the load balancers \d+ are on it/)]);
});

test("reports a full quota and Hetzner's own protection, and keeps other labels", async () => {
  const { sim, front } = await start();
  await front.put();
  const [balancer] = sim.state.load_balancers;
  Object.assign(balancer, { protection: { delete: true }, labels: { ...balancer.labels, team: 'ops' } });
  sim.balancing.quota = 1;
  await expect(front.put({ name: 'second' })).rejects.toMatchObject({ code: 'quota_exceeded' });
  await expect(front.delete()).rejects.toMatchObject({ code: 'provider_refused' });
  await front.put({ protect: true });
  expect(balancer.labels).toMatchObject({ team: 'ops', 'provisioning-protect': 'true' });
});
