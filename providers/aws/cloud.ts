import type {
  _InstanceType,
  Filter,
  InstanceNetworkInterfaceSpecification,
  RunInstancesRequest,
} from '@aws-sdk/client-ec2';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { failedAs } from '../../src/providers/cloud/api-error.js';
import type * as Base from '../../src/providers/cloud/cloud.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import { distinctKeys } from '../../src/providers/cloud/public-keys.js';
import { wantedRules } from '../../src/providers/cloud/rules.js';
import type { MachineSpec, Objection } from '../../src/providers/provider.js';
import { Ec2Api, filters, tagged, tags } from './api.js';
import { Catalogue, loginOf, rootSizeOf } from './catalogue.js';
import { fullUserData, Keys } from './keys.js';
import { Networks, type Placed } from './networks.js';
import { placementGroups } from './placement-groups.js';
import { SecurityGroups } from './security-groups.js';
import { PUBLIC_LABEL, STATES, toServer, type Server } from './shapes.js';
import { DISK, Volumes } from './volumes.js';

const PAGE_SIZE = 1000;
const USER_DATA_BYTES = 16_384;

export class Aws implements Base.Cloud<Server> {
  readonly pace = { spacingMs: 1000, pageSize: PAGE_SIZE };
  readonly needsStop = [];
  readonly listLagMs = 180_000;
  readonly firewall: SecurityGroups;
  readonly groups: Base.Cloud['groups'];
  private readonly api: Ec2Api;
  private readonly catalogue: Catalogue;
  private readonly networks: Networks;
  private readonly keys: Keys;
  private readonly disks: Volumes;

  constructor(context: Base.CloudContext) {
    this.api = new Ec2Api(context);
    this.catalogue = new Catalogue(this.api);
    this.networks = new Networks(this.api, context);
    this.keys = new Keys(this.api, context);
    this.disks = new Volumes(this.api);
    this.firewall = new SecurityGroups(this.api, context, this.networks.vpcs);
    this.groups = placementGroups(this.api);
  }

  async objections(spec: MachineSpec): Promise<Objection[]> {
    const objections = await this.catalogue.objections(spec);
    const keys = distinctKeys(spec.authorizedKeys);
    if (Buffer.byteLength(fullUserData(keys, spec.user_data) ?? '') > USER_DATA_BYTES) {
      objections.push({ key: 'user_data', message: 'AWS takes at most 16 KiB of user_data and ssh_keys together' });
    }
    return objections;
  }

  servers(): Promise<Server[]> {
    return this.instances(this.api.ofInfra);
  }

  async findServer(id: string): Promise<Server | undefined> {
    return (await this.instances(filters({ 'instance-id': id })))[0];
  }

  /** A dry run of the launch. It finds a missing permission, or a policy that forbids the plan or the image. */
  async tryOrder(spec: Base.NewServer['spec'], subnet: Placed, old: Server): Promise<Objection[]> {
    const labels = Object.fromEntries(Object.entries(old.labels).filter(([key]) => key.startsWith('provisioning-')));
    const groups = subnet.vpcId === old.vpcId ? old.securityGroupIds : undefined;
    const input = { ...(await this.launch(spec, labels, { SubnetId: subnet.id, Groups: groups })), DryRun: true };
    try {
      await this.api.repeat((ec2, options) =>
        ec2.runInstances(input, options).catch((error: Error) => {
          // This "error" is how EC2 says yes.
          if (error.name !== 'DryRunOperation') throw error;
        }),
      );
      return [];
    } catch (error) {
      // The old server still counts against the quota, and makes room when it goes.
      if (failedAs(error, 'quota')) return [];
      if (!failedAs(error, 'denied', 'refused', 'soldOut')) throw error;
      return [
        { key: 'plan', message: `AWS would not make ${spec.hostname} again. ${error.message}`, hint: error.hint },
      ];
    }
  }

  async createServer({ spec, labels, keys, address, groupId, token }: Base.NewServer): Promise<Base.Created> {
    const subnet = await this.network(spec);
    const group = await this.firewall.provide(subnet.vpcId, wantedRules(spec));
    const input: RunInstancesRequest = {
      ...(await this.launch(spec, labels, { SubnetId: subnet.id, PrivateIpAddress: address, Groups: [group] })),
      ...(await this.keys.forLaunch(keys, spec.user_data)),
      Placement: { AvailabilityZone: spec.zone, GroupName: groupId },
      // The list may lag, so looking is not enough: with this, EC2 itself knows a repeat.
      ClientToken: token,
    };
    const reply = await this.api.soon(() => this.api.once((ec2, options) => ec2.runInstances(input, options)));
    return { id: reply.Instances?.[0]?.InstanceId ?? '' };
  }

  async whyEnded(id: string): Promise<string | undefined> {
    const Filters = filters({ 'instance-id': id, 'instance-state-name': 'terminated' });
    const reply = await this.api.repeat((ec2, options) => ec2.describeInstances({ Filters }, options));
    const instance = reply.Reservations?.[0]?.Instances?.[0];
    return instance && (instance.StateReason?.Message || 'it was terminated');
  }

  async start({ id }: Server): Base.Started {
    await this.api.repeat((ec2, options) => ec2.startInstances({ InstanceIds: [id] }, options));
  }

  async stop({ id }: Server, Force: boolean): Base.Started {
    await this.api.repeat((ec2, options) => ec2.stopInstances({ InstanceIds: [id], Force }, options));
  }

  canResize({ architecture }: Server, plan: string): Promise<boolean> {
    return this.catalogue.canRun(plan, architecture);
  }

  async resize({ id }: Server, Value: string): Base.Started {
    await this.api.repeat((ec2, options) =>
      ec2.modifyInstanceAttribute({ InstanceId: id, InstanceType: { Value } }, options),
    );
  }

  /** Tags are added and removed, never replaced as a whole. */
  async setLabels({ id, labels: before }: Server, labels: Labels): Promise<void> {
    const changed = tags(labels).filter(({ Key = '', Value }) => before[Key] !== Value);
    const dropped = Object.keys(before).flatMap((Key) => (Key in labels ? [] : [{ Key }]));
    if (changed.length > 0)
      await this.api.repeat((ec2, options) => ec2.createTags({ Resources: [id], Tags: changed }, options));
    if (dropped.length > 0)
      await this.api.repeat((ec2, options) => ec2.deleteTags({ Resources: [id], Tags: dropped }, options));
  }

  async deleteServer({ id }: Server): Base.Started {
    await this.api.repeat((ec2, options) => ec2.terminateInstances({ InstanceIds: [id] }, options));
  }

  network(spec: Base.NewServer['spec']): Promise<Placed> {
    return this.networks.provide(spec);
  }

  volumes(): Promise<Base.CloudVolume[]> {
    return this.disks.list();
  }

  createVolume(volume: Base.NewVolume): Promise<string> {
    return this.disks.create(volume);
  }

  attachVolume(id: string, server: Server): Base.Started {
    return this.disks.attach(id, server);
  }

  detachVolume(id: string, server: Server): Base.Started {
    return this.disks.detach(id, server);
  }

  growVolume(id: string, sizeGb: number): Base.Started {
    return this.disks.grow(id, sizeGb);
  }

  deleteVolume(id: string): Promise<void> {
    return this.disks.remove(id);
  }

  async rootDisk({ rootVolumeId: id }: Server): Promise<{ id: string; sizeGb: number } | undefined> {
    const sizeGb = id && (await this.disks.size(id));
    return sizeGb ? { id, sizeGb } : undefined;
  }

  async release(): Promise<void> {
    await this.firewall.release();
    await this.networks.release();
    await this.keys.release();
  }

  /** The part of a launch that needs nothing to be made first. */
  private async launch(
    spec: Base.NewServer['spec'],
    labels: Labels,
    card: InstanceNetworkInterfaceSpecification,
  ): Promise<RunInstancesRequest> {
    const image = await this.catalogue.image(spec.image, spec.plan);
    if (!image) throw new ProvisioningError('unknown_image', `There is no image "${spec.image}" at AWS`);
    const isPublic = spec.public_ip ?? true;
    const Ebs = { ...DISK, VolumeSize: spec.root_size_gb ?? rootSizeOf(image), DeleteOnTermination: true };
    const allLabels = { ...labels, [LABEL.user]: loginOf(image), [PUBLIC_LABEL]: String(isPublic) };
    return {
      MinCount: 1,
      MaxCount: 1,
      ImageId: image.ImageId,
      InstanceType: spec.plan as _InstanceType,
      Placement: { AvailabilityZone: spec.zone },
      NetworkInterfaces: [{ ...card, DeviceIndex: 0, AssociatePublicIpAddress: isPublic, DeleteOnTermination: true }],
      BlockDeviceMappings: [{ DeviceName: image.RootDeviceName, Ebs }],
      MetadataOptions: { HttpTokens: 'required' },
      TagSpecifications: tagged('instance', spec.hostname, allLabels),
    };
  }

  private async instances(wanted: Filter[]): Promise<Server[]> {
    const query = {
      Filters: [...wanted, ...filters({ 'instance-state-name': Object.keys(STATES) })],
      MaxResults: PAGE_SIZE,
    };
    const pages = await this.api.pages(
      (NextToken) => (ec2, options) => ec2.describeInstances({ ...query, NextToken }, options),
    );
    return pages.flatMap((page) => page.Reservations ?? []).flatMap(({ Instances = [] }) => Instances.map(toServer));
  }
}
