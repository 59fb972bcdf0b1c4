import { describe, expect, test } from 'vitest';
import cloudscale from '../../providers/cloudscale/index.js';
import { balancerContract, balancerFaultContract, balancersOf, FRONT, WEB } from './contract/balancers.js';
import { NETWORK, simulate, TIMEOUT_MS } from './contract/world.js';
import { conformsToCloudscaleBalancers } from './simulators/balancer-conformance.js';
import { CloudscaleSimulator } from './simulators/cloudscale.js';

describe('the contract', () => {
  balancerContract(() => simulate(CloudscaleSimulator));
  balancerFaultContract(CloudscaleSimulator);
});

const A = { id: 'a', address: '10.0.0.10' };

async function start(options = undefined) {
  const world = await simulate(CloudscaleSimulator);
  return { sim: world.sim, state: world.sim.front.state, front: balancersOf(world, options) };
}

test('makes a pool, a monitor and a listener for a service, and tells how its targets are', async () => {
  const { sim, state, front } = await start();
  await front.put({ services: [WEB] });
  await front.add(A);
  expect(state).toMatchObject({
    pools: [{ algorithm: 'round_robin', protocol: 'tcp' }],
    monitors: [{ type: 'http', http: { url_path: '/healthz', expected_codes: ['200-399'] } }],
    members: [{ address: A.address, protocol_port: 3000, monitor_port: 3001 }],
    listeners: [{ protocol_port: 8080, timeout_client_data_ms: 3_600_000, timeout_member_data_ms: 3_600_000 }],
  });
  expect(await front.list()).toMatchObject([{ ipv6: '::1', plan: 'lb-standard', targets: [{ isHealthy: false }] }]);
  sim.clock.time += 10_000;
  expect(await front.list()).toMatchObject([{ targets: [{ isHealthy: true }] }]);
});

test('fills the new pool of a port before the listener moves to it', async () => {
  const { sim, front } = await start();
  await front.put({ services: [WEB] });
  await front.add(A);
  sim.requests = [];
  await front.put({ services: [{ ...WEB, targetPort: 4000 }] });
  const kindOf = (path) => path.match(/pools|members|listeners|monitors/g).at(-1);
  expect(sim.requests.flatMap(({ isWrite, method, path }) => (isWrite ? `${method} ${kindOf(path)}` : []))).toEqual([
    ...['POST pools', 'POST monitors', 'POST members'],
    ...['DELETE listeners', 'POST listeners'],
    ...['DELETE members', 'DELETE pools'],
  ]);
});

test('two runs end with one balancer, though neither can touch its own for a minute or while the other writes', async () => {
  const { sim, front } = await start();
  await front.put({ services: [] });
  await front.delete();
  sim.front.seconds = { setup: 60, change: 2, deletion: 10 };
  sim.requests = [];
  await Promise.all([front.put(), front.put()]);
  expect(sim.requests.filter(({ isWrite, path }) => isWrite && path === '/v1/load-balancers')).toHaveLength(2);
  const b = { id: 'b', address: '10.0.0.11' };
  await Promise.all([front.add(A), front.add(b)]);
  await front.expect({}, [A, b]);
  expect(sim.requests.filter(({ status }) => status === 400)).not.toEqual([]);
});

test('leaves alone a twin that turns up after it has settled on its own', async () => {
  const { sim, state, front } = await start();
  const balancers = await front.open();
  await balancers.put(front.spec({ services: [WEB] }), TIMEOUT_MS);
  const [own] = state.balancers;
  await sim.addBalancer(own.name, own.tags);
  state.balancers.reverse();
  await balancers.addTarget('front', A, TIMEOUT_MS);
  expect(state.members).toMatchObject([{ load_balancer: { uuid: own.uuid } }]);
});

test('joins an existing network, and refuses a target outside it', async () => {
  const { sim, front } = await start({ settings: { network: { existing: 'office' } } });
  await sim.addNetwork('office', '172.20.0.0/24');
  await front.put({ isPublic: false });
  delete sim.front.state.balancers[0].tags['provisioning-private'];
  expect(await front.list()).toMatchObject([{ isPublic: false, address: '172.20.0.2', sources: ['172.20.0.0/24'] }]);
  await expect(front.add(A)).rejects.toMatchObject({ code: 'network_differs' });
});

test('reports a balancer that has failed, but not one whose targets are down', async () => {
  const { sim, state, front } = await start();
  sim.front.failsNext = true;
  await expect(front.put()).rejects.toMatchObject({ code: 'action_failed' });
  expect(await front.list()).toMatchObject([{ isUnfinished: true }]);
  sim.front.add('members', { pool: state.pools[0].uuid, subnet: sim.state.subnets[0].uuid, address: A.address });
  state.members[0].monitor_status = 'down';
  expect(await front.list()).toMatchObject([{ isUnfinished: false }]);
  await front.delete();
  expect(state.balancers).toEqual([]);
});

test('objects offline to an account with no network, and to another plan', () => {
  const check = (more, account) => cloudscale.checkBalancer({ ...FRONT, ...more }, account).map(({ key }) => key);
  expect(check({ plan: 'lb-standard' }, { network: NETWORK })).toEqual([]);
  expect(check({ plan: 'lb11' }, {})).toEqual(['provider', 'plan']);
});

test('objects to an unknown zone and to one that the network does not reach, and makes nothing', async () => {
  const { sim, front } = await start();
  const objections = async (zone) => (await front.open()).objections(front.spec({ zone }));
  expect(await objections('rma1')).toEqual([]);
  expect(await objections('lpg2')).toMatchObject([{ key: 'zone', hint: expect.stringContaining('lpg1') }]);
  expect(await sim.leftovers()).toEqual([]);
  await front.put();
  expect(await objections('rma1')).toMatchObject([{ message: 'The network is in lpg1, and does not reach rma1' }]);
});

test('the check of requests shows up a wrong field and type', () => {
  const request = { path: '/v1/load-balancers/listeners', body: { port: 80, protocol_port: '80' } };
  expect(conformsToCloudscaleBalancers(request, { status: 201, body: { pool: 'id' } })).toHaveLength(3);
});
