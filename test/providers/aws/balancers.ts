import { describe, expect, test } from 'vitest';
import { balancerContract, balancerFaultContract, balancersOf, TLS, WEB } from '../contract/balancers.js';
import { simulate, TIMEOUT_MS } from '../contract/world.js';
import { AwsBalancerSimulator, isForBalancers, queryError } from '../simulators/aws-balancers.js';

describe('the contract', () => {
  balancerContract(() => simulate(AwsBalancerSimulator));
  balancerFaultContract(AwsBalancerSimulator);
});

async function start(settings = undefined) {
  const world = await simulate(AwsBalancerSimulator);
  return { world, sim: world.sim, front: balancersOf(world, { settings }) };
}

async function openPorts(sim) {
  const [{ SecurityGroups: GroupIds }] = await sim.balancers();
  const [{ IpPermissions }] = (await sim.ec2.describeSecurityGroups({ GroupIds })).SecurityGroups;
  const describe = ({ IpProtocol, FromPort, IpRanges }) =>
    IpRanges.map(({ CidrIp }) => `${IpProtocol === 'tcp' ? FromPort : IpProtocol} from ${CidrIp}`);
  return IpPermissions.flatMap(describe).sort();
}

test('an infra with no balancer costs one request to EC2, and a missing right is denied', async () => {
  const { sim, front } = await start();
  await front.servers('a');
  const balancers = await front.open();
  sim.requests.length = 0;
  expect(await balancers.list()).toEqual([]);
  expect(sim.requests.map(({ body }) => body.Action)).toEqual(['DescribeSecurityGroups']);

  const deny = (request) => isForBalancers(request) && queryError(403, 'AccessDenied');
  sim.intercept = deny;
  await expect(front.put()).rejects.toMatchObject({ code: 'provider_denied' });
  expect(await balancers.list()).toEqual([]);
  sim.intercept = undefined;
  await front.put();
  sim.intercept = deny;
  await expect(balancers.list()).rejects.toMatchObject({
    code: 'provider_denied',
    hint: expect.stringContaining('elasticloadbalancing'),
  });
});

test('a public balancer lets clients in on its ports, and a private one only the network', async () => {
  const { sim, front } = await start();
  sim.setUpMs = 180_000;
  await front.put();
  const inside = '-1 from 10.0.0.0/24';
  expect(await openPorts(sim)).toEqual([inside, '8080 from 0.0.0.0/0', '8443 from 0.0.0.0/0', 'icmp from 0.0.0.0/0']);
  expect(await front.expect()).toMatchObject({
    address: expect.stringMatching(/^shop-front-.*\.amazonaws\.com$/),
    aliasZone: expect.stringMatching(/^Z/),
    sources: ['10.0.0.0/24'],
  });
  const { Attributes } = await sim.elb.describeTargetGroupAttributes(await sim.front());
  expect(Attributes).toContainEqual({ Key: 'preserve_client_ip.enabled', Value: 'false' });
  await front.put({ services: [TLS] });
  expect(await openPorts(sim)).toEqual([inside, '8443 from 0.0.0.0/0', 'icmp from 0.0.0.0/0']);

  // Longer than the retries of a busy request last.
  sim.lingersMs = 100_000;
  await front.delete();
  sim.setUpMs = 0;
  await front.put({ isPublic: false });
  expect(await openPorts(sim)).toEqual([inside]);
  expect(await sim.balancers()).toMatchObject([{ Scheme: 'internal', Type: 'network' }]);
});

test('follows a target into another zone of the default VPC, and passes over a stopped one', async () => {
  const { world, sim, front } = await start({});
  const account = await world.apply([world.spec('a'), world.spec('b', { zone: 'eu-west-1b' })]);
  const [a, b] = ['a', 'b'].map((name) => ({ id: account.machine(name).id, address: account.machine(name).privateIp }));
  await front.put({ services: [WEB] });
  await front.add(a);
  await front.add(b);
  const [{ AvailabilityZones }] = await sim.balancers();
  expect(AvailabilityZones.map(({ ZoneName }) => ZoneName).sort()).toEqual(['eu-west-1a', 'eu-west-1b']);

  await account.stop(account.machine('b'), TIMEOUT_MS);
  sim.pageSize = 1;
  await front.put();
  expect(await front.expect({}, [a, b])).toMatchObject({
    zone: 'eu-west-1a',
    targets: [
      { ...a, isHealthy: true },
      { ...b, isHealthy: false },
    ],
  });
  await account.start(account.machine('b'), TIMEOUT_MS);
  expect(await front.list()).toMatchObject([{ edits: [`port 8443 does not lead to ${b.id}`] }]);
});

test("leaves a target group of the same name alone, and objects to a stranger's balancer or an unknown zone", async () => {
  const { sim, front } = await start({});
  await front.put({ services: [TLS] });
  const [[{ name }], [{ TargetGroupName: Name, VpcId }]] = [await sim.balancers(), await sim.targetGroups()];
  await front.delete();
  await sim.elb.createTargetGroup({ Name, VpcId, Protocol: 'TCP', Port: 8443 });
  const before = await sim.targetGroups();
  await expect(front.put({ services: [TLS] })).rejects.toMatchObject({ code: 'name_taken' });
  await front.delete();
  expect(await sim.targetGroups()).toEqual(before);

  const balancers = await front.open();
  expect(await balancers.objections(front.spec())).toEqual([]);
  await sim.addBalancer(name);
  expect(await balancers.objections(front.spec({ zone: 'us-east-1a' }))).toMatchObject([
    { key: 'zone' },
    { key: 'provider', message: expect.stringContaining(name) },
  ]);
});

test('says so when AWS fails to set one up, and takes names that AWS would not', async () => {
  const { sim, front } = await start({});
  const odd = { name: `a_${'b'.repeat(60)}`, services: [{ ...TLS, port: 65_535, targetPort: 65_535 }] };
  const options = { infraName: 'Internal' };
  sim.failsNextBalancer = true;
  await expect(front.put(odd, options)).rejects.toMatchObject({ code: 'action_failed' });
  await sim.elb.deleteLoadBalancer({ LoadBalancerArn: (await sim.balancers())[0].id });
  await front.put(odd, options);
  expect(await front.list(options)).toMatchObject([{ ...odd, isUnfinished: false, edits: [] }]);
});
