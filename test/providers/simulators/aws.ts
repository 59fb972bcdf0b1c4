import { EC2 } from '@aws-sdk/client-ec2';
import { beforeAll } from 'vitest';
import { startMoto } from './moto.js';
import { Simulator } from './simulator.js';

// One for each file of tests that imports this.
let moto;
beforeAll(async () => {
  moto = await startMoto();
  return () => moto.stop();
});

export const xml = (status, body) => ({ status, body, headers: { 'content-type': 'text/xml' } });
export const error = (status, code, message = 'It cannot be done.') =>
  xml(status, `<Response><Errors><Error><Code>${code}</Code><Message>${message}</Message></Error></Errors></Response>`);
const ok = (action, content = '<return>true</return>') => xml(200, `<${action}Response>${content}</${action}Response>`);
const LIVE = [{ Name: 'instance-state-name', Values: ['pending', 'running', 'stopping', 'stopped'] }];
const labelsOf = (tags = []) => Object.fromEntries(tags.map(({ Key, Value }) => [Key, Value]));

/**
 * moto, behind what it lacks: client tokens, placement groups, quotas, short pages, and the errors for a thing in use,
 * an address that is taken and a resize while running.
 */
export class AwsSimulator extends Simulator {
  static type = 'aws';
  static sample = { zone: 'eu-west-1a', plan: 't3.micro', image: 'debian-12' };
  static other = { zone: 'eu-west-1b', plan: 't3.small', image: 'ubuntu-24.04' };
  denied = error(401, 'AuthFailure');
  throttled = error(503, 'RequestLimitExceeded');
  outage = error(500, 'InternalError');
  pageSize = 1000;
  account = moto.newAccount();
  call = this.account.call;
  repliesByToken = new Map();
  groups = new Map();
  /** Id → the request that launched it, until it is terminated. */
  launches = new Map();
  stopped = new Set();

  /** Straight to moto, past the faults. */
  ec2 = new EC2({
    region: 'eu-west-1',
    endpoint: 'http://127.0.0.1',
    credentials: { accessKeyId: 'dummy', secretAccessKey: 'dummy' },
    requestHandler: {
      handle: async ({ body }) => {
        const reply = await this.inTurn(() => this.call(Object.fromEntries(new URLSearchParams(body))));
        return { response: { statusCode: reply.status, headers: reply.headers, body: Buffer.from(reply.body) } };
      },
    },
  });

  settings = (token) => ({
    region: 'eu-west-1',
    endpoint: this.url,
    access_key_id: token,
    secret_access_key: `${token}-secret`,
  });
  environment = (token) => ({
    ...{ AWS_REGION: 'eu-west-1', AWS_ENDPOINT_URL: this.url, AWS_EC2_METADATA_DISABLED: 'true' },
    ...{ AWS_ACCESS_KEY_ID: token, AWS_SECRET_ACCESS_KEY: `${token}-secret` },
  });

  async servers() {
    const { Reservations } = await this.ec2.describeInstances({ Filters: LIVE });
    return Reservations.flatMap(({ Instances }) => Instances).map(({ InstanceId: id, Tags }) => {
      return {
        id,
        name: labelsOf(Tags).Name,
        labels: labelsOf(Tags),
        group: this.launches.get(id)?.['Placement.GroupName'],
      };
    });
  }

  async leftovers() {
    const { ec2 } = this;
    const kinds = {
      server: await this.servers(),
      volume: (await ec2.describeVolumes()).Volumes.filter(
        ({ Attachments = [] }) => Attachments[0]?.Device !== '/dev/sda1',
      ),
      network: (await ec2.describeVpcs()).Vpcs.filter(({ IsDefault }) => !IsDefault),
      subnet: (await ec2.describeSubnets()).Subnets.filter(({ DefaultForAz }) => !DefaultForAz),
      gateway: (await ec2.describeInternetGateways()).InternetGateways.filter(({ Tags }) => Tags?.length),
      firewall: (await ec2.describeSecurityGroups()).SecurityGroups.filter(({ GroupName }) => GroupName !== 'default'),
      key: (await ec2.describeKeyPairs()).KeyPairs,
      group: [...this.groups],
    };
    return Object.entries(kinds).flatMap(([kind, items = []]) => items.map(() => kind));
  }

  async addServer(Name, labels = {}) {
    const Tags = Object.entries({ Name, ...labels }).map(([Key, Value]) => ({ Key, Value }));
    const { Instances } = await this.ec2.runInstances({
      ...{ MinCount: 1, MaxCount: 1, ImageId: 'ami-00000002', InstanceType: 't3.micro' },
      ...{ Placement: { AvailabilityZone: 'eu-west-1a' }, TagSpecifications: [{ ResourceType: 'instance', Tags }] },
    });
    return Instances[0].InstanceId;
  }

  async addNetwork(Value, CidrBlock) {
    const { Vpc } = await this.ec2.createVpc({
      CidrBlock,
      TagSpecifications: [{ ResourceType: 'vpc', Tags: [{ Key: 'Name', Value }] }],
    });
    await this.ec2.createSubnet({ VpcId: Vpc.VpcId, CidrBlock, AvailabilityZone: 'eu-west-1a' });
  }

  describe(request) {
    const body = Object.fromEntries(new URLSearchParams(request.raw));
    const token = /Credential=([^/]+)/.exec(request.headers.authorization)?.[1];
    return {
      ...request,
      body,
      token,
      isCreate: body.Action === 'RunInstances' && !body.DryRun,
      isWrite: !body.Action.startsWith('Describe') && !body.DryRun,
    };
  }

  async answer({ token, body }) {
    if (!token.startsWith('token')) return this.denied;
    const reply =
      this.repliesByToken.get(body.ClientToken) ?? (await this.rules[body.Action]?.(body)) ?? (await this.call(body));
    if (body.ClientToken && reply.status === 200) this.repliesByToken.set(body.ClientToken, reply);
    const onLoopback = (_, tag, end) => `<${tag}>${this.publicIp ?? `127.${end}`}<`;
    return { ...reply, body: reply.body.replace(/<(ipAddress|publicIp)>\d+\.([\d.]+)</g, onLoopback) };
  }

  isUsed = (value) => [...this.launches.values()].some((launch) => Object.values(launch).includes(value));

  /** One that returns nothing leaves the request to moto. */
  rules = {
    DescribeInstances: (body) => this.call({ ...body, MaxResults: this.pageSize }),
    // Each is as old as its name says. Some versions of moto fail on dates in their file of images.
    DescribeImages: async (body) => {
      const reply = await this.call(body);
      const dates = reply.body.matchAll(/<name>[^<]*-(\d{4})(\d\d)(\d\d)/g);
      const next = () => `<creationDate>${dates.next().value.slice(1).join('-')}T00:00:00.000Z<`;
      return { ...reply, body: reply.body.replace(/<creationDate>.*?</g, next) };
    },
    RunInstances: async (body) => {
      const [address, group] = [body['NetworkInterface.1.PrivateIpAddress'], body['Placement.GroupName']];
      if (this.launches.size >= this.quota) return error(400, 'VcpuLimitExceeded');
      if (address && this.isUsed(address)) return error(400, 'InvalidIPAddress.InUse');
      if (group && !this.groups.has(group)) return error(400, 'InvalidPlacementGroup.Unknown');
      const reply = await this.call(body);
      const id = /<instanceId>(.*?)</.exec(reply.body)?.[1];
      if (id) this.launches.set(id, body);
      if (body.DryRun) return reply;
      if (this.failsNextCreate)
        await this.rules.TerminateInstances({ Action: 'TerminateInstances', 'InstanceId.1': id });
      this.failsNextCreate = false;
      return reply;
    },
    TerminateInstances: (body) => (this.launches.delete(body['InstanceId.1']), this.call(body)),
    StartInstances: (body) => void this.stopped.delete(body['InstanceId.1']),
    StopInstances: (body) => {
      if (this.ignoresShutdown && body.Force !== 'true') return ok('StopInstances');
      this.stopped.add(body['InstanceId.1']);
    },
    ModifyInstanceAttribute: ({ InstanceId, 'InstanceType.Value': plan }) =>
      plan && !this.stopped.has(InstanceId)
        ? error(400, 'IncorrectInstanceState')
        : this.soldOut.includes(plan)
          ? error(400, 'InsufficientInstanceCapacity')
          : undefined,
    DeleteSubnet: ({ SubnetId }) => (this.isUsed(SubnetId) ? error(400, 'DependencyViolation') : undefined),
    DeleteSecurityGroup: ({ GroupId }) => (this.isUsed(GroupId) ? error(400, 'DependencyViolation') : undefined),
    CreatePlacementGroup: (body) => {
      if (this.groups.has(body.GroupName)) return error(400, 'InvalidPlacementGroup.Duplicate');
      const tags = Object.keys(body).filter((key) => /Tag\.\d+\.Key$/.test(key));
      const items = tags.map(
        (key) => `<item><key>${body[key]}</key><value>${body[key.replace(/Key$/, 'Value')]}</value></item>`,
      );
      this.groups.set(
        body.GroupName,
        `<groupName>${body.GroupName}</groupName><state>available</state><tagSet>${items.join('')}</tagSet>`,
      );
      return ok('CreatePlacementGroup');
    },
    DescribePlacementGroups: () =>
      ok(
        'DescribePlacementGroups',
        `<placementGroupSet>${[...this.groups.values()].map((group) => `<item>${group}</item>`).join('')}</placementGroupSet>`,
      ),
    DeletePlacementGroup: ({ GroupName }) => {
      if (this.isUsed(GroupName)) return error(400, 'InvalidPlacementGroup.InUse');
      return this.groups.delete(GroupName) ? ok('DeletePlacementGroup') : error(400, 'InvalidPlacementGroup.Unknown');
    },
  };
}
