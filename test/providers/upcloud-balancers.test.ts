import { describe, expect, test } from 'vitest';
import upcloud from '../../providers/upcloud/index.js';
import { balancerContract, balancerFaultContract, balancersOf, FRONT, TLS, WEB } from './contract/balancers.js';
import { NETWORK, simulate } from './contract/world.js';
import { conformsToUpCloudBalancers } from './simulators/balancer-conformance.js';
import { UpCloudSimulator } from './simulators/upcloud.js';

describe('the contract', () => {
  balancerContract(() => simulate(UpCloudSimulator));
  balancerFaultContract(UpCloudSimulator);
});

const A = { id: 'a', address: '10.0.0.10' };

async function start(options = undefined) {
  const world = await simulate(UpCloudSimulator);
  return { sim: world.sim, front: balancersOf(world, options) };
}

const writes = (sim) => sim.requests.filter(({ isWrite }) => isWrite);

test('makes it whole in one call, on the smallest plan with two nodes, and gives its name as the address', async () => {
  const { sim, front } = await start();
  await front.put();
  const [, { body }, ...more] = writes(sim);
  expect(more).toEqual([]);
  expect(body).toMatchObject({
    plan: 'production-small',
    frontends: [8080, 8443].map((port) => ({ port, mode: 'tcp', networks: [{ name: 'public' }] })),
    backends: [
      { properties: { health_check_type: 'http', health_check_url: 'http://:3001/healthz', timeout_tunnel: 3600 } },
      { properties: { health_check_type: 'tcp' } },
    ],
  });
  const [{ networks }] = sim.state.balancer;
  expect(await front.list()).toMatchObject([{ address: networks[0].dns_name, sources: [NETWORK.range] }]);
});

test('changes its plan in place, and lets each member take all that the plan allows', async () => {
  const { sim, front } = await start();
  await front.put({ plan: 'development', services: [TLS] });
  await front.add(A);
  await front.put({ services: [TLS] });
  const withSessions = (plan, max_sessions) => [{ plan, backends: [{ members: [{ max_sessions }] }] }];
  expect(sim.state.balancer).toMatchObject(withSessions('development', 1000));
  await front.put({ plan: 'production-small', services: [TLS] });
  expect(sim.state.balancer).toMatchObject(withSessions('production-small', 50_000));
});

test('turns a frontend to a full new backend when the port of its targets changes', async () => {
  const { sim, front } = await start();
  await front.put({ services: [WEB] });
  await front.add(A);
  sim.requests = [];
  await front.put({ services: [{ ...WEB, targetPort: 4000 }] });
  expect(writes(sim)).toMatchObject([
    { method: 'POST', body: { name: 'port-8080-to-4000', members: [{ ip: A.address, port: 4000 }] } },
    { method: 'PATCH', body: { default_backend: 'port-8080-to-4000' } },
    { method: 'DELETE', path: expect.stringMatching(/backends\/port-8080-to-3000$/) },
  ]);
});

test('joins an existing network, and refuses a target outside it', async () => {
  const { sim, front } = await start({ settings: { network: { existing: 'office' } } });
  await sim.addNetwork('office', '172.20.0.0/24');
  await front.put({ isPublic: false });
  expect(sim.state.balancer).toMatchObject([{ networks: [{ type: 'private', uuid: sim.state.network[0].uuid }] }]);
  await expect(front.add(A)).rejects.toMatchObject({ code: 'network_differs' });
});

test('names the state in which a balancer is stuck', async () => {
  const { sim, front } = await start();
  await front.put();
  sim.state.balancer[0].operational_state = 'setup-dns';
  expect(await front.list()).toMatchObject([{ isUnfinished: true }]);
  await expect(front.put()).rejects.toThrow('is still waiting to run (its state is setup-dns)');
});

test('objects offline to an account with no network, and to checks that UpCloud cannot make', () => {
  const check = (health, account = { network: NETWORK }) =>
    upcloud.checkBalancer({ ...FRONT, services: [{ ...WEB, health }] }, account);
  expect([check(WEB.health), check({ port: 3000 }), check({ port: 3000, path: '/'.repeat(255) })].flat()).toEqual([]);
  expect(check(WEB.health, {})).toMatchObject([{ key: 'provider' }]);
  expect(check({ port: 3001 })).toMatchObject([{ key: 'services', hint: expect.stringContaining('port 3000') }]);
  expect(check({ port: 3001, path: '/'.repeat(255) })).toMatchObject([
    { message: expect.stringContaining('at most 243 characters') },
  ]);
});

test('objects to an unknown plan or zone and to a range that is taken, and makes nothing', async () => {
  const { sim, front } = await start();
  const objections = async (more) => (await front.open()).objections(front.spec(more));
  expect(await objections({ plan: 'development' })).toEqual([]);
  expect(await objections({ plan: 'developmnet', zone: 'fi-hel9' })).toMatchObject([
    { key: 'plan', hint: expect.stringContaining('development') },
    { key: 'zone' },
  ]);
  await sim.addNetwork('staging', '10.0.0.0/16');
  expect(await objections({})).toMatchObject([{ message: expect.stringContaining('overlaps 10.0.0.0/16') }]);
  expect(writes(sim)).toEqual([]);
});

test('the check of requests shows up a wrong field, type and status', () => {
  const request = { method: 'POST', path: '/1.3/load-balancer', body: { title: 'front' } };
  expect(conformsToUpCloudBalancers(request, { status: 200, body: { plan: 1 } })).toHaveLength(3);
});
