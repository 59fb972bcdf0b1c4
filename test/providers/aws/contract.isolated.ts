import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { cloudContract } from '../contract/index.js';
import { publicKey, simulate } from '../contract/world.js';
import { AwsSimulator, error } from '../simulators/aws.js';

describe('the contract', () => cloudContract(AwsSimulator));

const launches = (sim) => sim.requests.filter(({ isCreate }) => isCreate).map(({ body }) => body);

test("takes the publisher's newest image for the processor, and knows its login", async () => {
  const { sim, spec, apply, differences } = await simulate(AwsSimulator);
  const specs = [
    spec('intel'),
    spec('arm', { plan: 't4g.micro' }),
    spec('ubuntu', { image: 'ubuntu-24.04' }),
    spec('id', { image: 'ami-00000001' }),
  ];
  const account = await apply(specs);
  const imageOf = ({ hostname }) => sim.launches.get(account.machine(hostname).id).ImageId;
  expect(specs.map(imageOf)).toEqual(['ami-00000002', 'ami-00000004', 'ami-00000005', 'ami-00000001']);
  expect(specs.map(({ hostname }) => account.machine(hostname).defaultUser)).toEqual([
    'admin',
    'admin',
    'ubuntu',
    'admin',
  ]);
  expect(await differences(spec('intel', { plan: 't4g.micro' }))).toMatchObject([
    { key: 'plan', needs: 'replacement' },
  ]);
  const unfit = [
    spec('a', { plan: 't4g.micro', image: 'ami-00000001' }),
    spec('b', { plan: 't2.micro', storages: [{ name: 'a', size_gb: 1 }] }),
  ];
  expect((await account.checkCatalogue(unfit)).map(({ message }) => message)).toEqual([
    'ami-00000001 is for x86_64, which t4g.micro does not run',
    'On t2.micro, volumes have no stable device path',
  ]);
  expect(await account.price(specs[0])).toBeUndefined();
});

test('cuts a wide range into a /24 for each zone, with a route out', async () => {
  const { sim, spec, apply, destroy } = await simulate(AwsSimulator);
  const options = { settings: { network: { range: '10.8.0.0/16' } } };
  const specs = [
    spec('a', { network_private_ip: '10.8.1.10' }),
    spec('b', { zone: 'eu-west-1b' }),
    spec('c', { zone: 'eu-west-1c' }),
  ];
  const account = await apply(specs, options);
  expect(new Set(account.all().map(({ privateIp }) => privateIp.split('.')[2]))).toEqual(new Set(['1', '254', '255']));
  const { RouteTables } = await sim.ec2.describeRouteTables();
  const routes = RouteTables.find(({ Routes }) =>
    Routes.some((route) => route.DestinationCidrBlock === '10.8.0.0/16'),
  ).Routes;
  expect(routes).toContainEqual(
    expect.objectContaining({ DestinationCidrBlock: '0.0.0.0/0', GatewayId: expect.stringMatching(/^igw-/) }),
  );
  const misplaced = spec('d', { zone: 'eu-west-1b', network_private_ip: '10.8.1.11' });
  await expect(apply([misplaced], options)).rejects.toThrow('is in the subnet 10.8.1.0/24 of eu-west-1a');
  await destroy(options);
  expect(await sim.leftovers()).toEqual([]);
});

test('a closed firewall still lets the private network in', async () => {
  const { sim, spec, apply } = await simulate(AwsSimulator);
  await apply([spec('db', { firewall: [] })], { settings: { network: { range: '10.0.0.0/24' } } });
  const { SecurityGroups } = await sim.ec2.describeSecurityGroups({
    GroupIds: [launches(sim)[0]['NetworkInterface.1.SecurityGroupId.1']],
  });
  expect(SecurityGroups[0].IpPermissions).toMatchObject([{ IpProtocol: '-1', IpRanges: [{ CidrIp: '10.0.0.0/24' }] }]);
});

test('makes one instance when the reply is lost and the list lags', async () => {
  const { sim, spec, apply } = await simulate(AwsSimulator);
  const nothing = { status: 200, body: '<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>' };
  sim.intercept = ({ isCreate, body }) =>
    launches(sim).length === 1 && (isCreate ? 'lose' : body.Action === 'DescribeInstances' && nothing);
  await apply([spec('web')]);
  expect([launches(sim).length, sim.launches.size]).toEqual([2, 1]);
});

test('waits two minutes for a new instance to show up, and for a new VPC to be known by its id', async () => {
  const { sim, spec, apply, clock } = await simulate(AwsSimulator);
  const nothing = { status: 200, body: '<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>' };
  const start = clock.now();
  sim.intercept = ({ body }) => {
    if (body['VpcId.1'] && clock.now() < start + 30_000) return error(400, 'InvalidVpcID.NotFound');
    return body.Action === 'DescribeInstances' && clock.now() < start + 150_000 && nothing;
  };
  const account = await apply([spec('web')], { settings: { network: { range: '10.0.0.0/24' } } });
  expect([account.machine('web').state, launches(sim).length]).toEqual(['running', 1]);
});

test("gives EC2's reason for an instance that ended at its launch", async () => {
  const { sim, spec, apply } = await simulate(AwsSimulator);
  sim.failsNextCreate = true;
  // moto knows only this reason.
  await expect(apply([spec('web')])).rejects.toThrow(/dropped it: Client\.UserInitiatedShutdown/);
});

test('says what an account on the free plan can start', async () => {
  const { sim, spec, apply } = await simulate(AwsSimulator);
  const refusal = error(
    400,
    'InvalidParameterCombination',
    'The specified instance type is not eligible for Free Tier.',
  );
  sim.intercept = ({ isCreate }) => isCreate && refusal;
  await expect(apply([spec('web')])).rejects.toMatchObject({ hint: expect.stringContaining('c7i-flex.large') });
});

test('tries the launch of a successor as a dry run, and heeds any refusal but a full quota', async () => {
  const { sim, spec, apply } = await simulate(AwsSimulator);
  const account = await apply([spec('web')]);
  const successor = spec('web', { plan: 't3.small' });
  expect(await account.checkCatalogue([successor])).toEqual([]);
  expect(sim.requests.at(-1)).toMatchObject({ status: 412, body: { DryRun: 'true', InstanceType: 't3.small' } });
  sim.quota = 1;
  expect(await account.checkCatalogue([successor])).toEqual([]);
  sim.intercept = ({ body }) => body.DryRun && error(403, 'UnauthorizedOperation');
  expect(await account.checkCatalogue([successor])).toMatchObject([
    { message: expect.stringMatching(/RunInstances at AWS failed.*UnauthorizedOperation/) },
  ]);
  expect(await sim.servers()).toHaveLength(1);
});

test('objects to user data that is too long once the keys are added', async () => {
  const { spec, open } = await simulate(AwsSimulator);
  const user_data = `#!/bin/sh\n${'#'.repeat(16_300)}`;
  const specs = [spec('one', { user_data }), spec('two', { user_data, authorizedKeys: [publicKey(), publicKey()] })];
  expect(await (await open()).checkCatalogue(specs)).toMatchObject([{ hostname: 'two', key: 'user_data' }]);
});

test('knows the logins of other publishers', async () => {
  const { spec, apply } = await simulate(AwsSimulator);
  const images = { rocky: 'ami-00000006', bitnami: 'ami-00000007', fedora: 'ami-00000008' };
  const account = await apply(Object.entries(images).map(([login, image]) => spec(login, { image })));
  expect(Object.keys(images).map((login) => account.machine(login).defaultUser)).toEqual(Object.keys(images));
});

test('sends the first key as a key pair, and the others beside the user data', async () => {
  const { sim, spec, apply } = await simulate(AwsSimulator);
  const authorizedKeys = [publicKey(), publicKey()];
  await apply([spec('web', { authorizedKeys, user_data: '#!/bin/sh\necho hello\n' })]);
  const [{ KeyName, UserData }] = launches(sim);
  expect((await sim.ec2.describeKeyPairs()).KeyPairs).toMatchObject([{ KeyName }]);
  for (const part of [authorizedKeys[1], 'echo hello']) expect(atob(UserData)).toContain(part);
});

test("reads the SDK's own variables, and says what is missing", async () => {
  const { sim, open, masked } = await simulate(AwsSimulator);
  onTestFinished(vi.unstubAllEnvs);
  const settings = Object.fromEntries(Object.keys(sim.settings('')).map((key) => [key, undefined]));
  await expect(open({ settings })).rejects.toMatchObject({ code: 'no_region' });
  vi.stubEnv('AWS_DEFAULT_REGION', 'eu-west-1');
  await expect(open({ settings })).rejects.toMatchObject({ code: 'no_credentials' });
  for (const [name, value] of Object.entries(sim.environment('token-env'))) vi.stubEnv(name, value);
  await open({ settings });
  expect([sim.requests[0].token, masked]).toEqual(['token-env', ['token-env-secret']]);
});

test('an adopted server whose firewall is removed keeps only the groups that it came with', async () => {
  const { sim, spec, open, apply } = await simulate(AwsSimulator);
  const id = await sim.addServer('old');
  const { GroupId } = await sim.ec2.createSecurityGroup({ GroupName: 'theirs', Description: 'Theirs' });
  await sim.ec2.modifyInstanceAttribute({ InstanceId: id, Groups: [GroupId] });
  const groups = async () => (await sim.ec2.describeInstances()).Reservations[0].Instances[0].SecurityGroups;
  await (await open()).adopt(spec('web'), id);
  await apply([spec('web', { firewall: [{ port: 22 }] })]);
  expect(await groups()).toHaveLength(2);
  await apply([spec('web')]);
  expect(await groups()).toMatchObject([{ GroupId }]);
});
