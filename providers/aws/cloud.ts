import type { _InstanceType, Filter, RunInstancesRequest } from '@aws-sdk/client-ec2';
import { ProvisioningError } from '../../src/errors/error.js';
import type * as Base from '../../src/providers/cloud/cloud.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import { wantedRules } from '../../src/providers/cloud/rules.js';
import type { MachineSpec, Objection } from '../../src/providers/provider.js';
import { Ec2Api, filters, tagged, tags } from './api.js';
import { Catalogue, loginOf, rootSizeOf } from './catalogue.js';
import { Keys } from './keys.js';
import { Networks, type Placed } from './networks.js';
import { placementGroups } from './placement-groups.js';
import { SecurityGroups } from './security-groups.js';
import { PUBLIC_LABEL, STATES, toServer, type Server } from './shapes.js';
import { DISK, Volumes } from './volumes.js';

const PAGE_SIZE = 1000;

export class Aws implements Base.Cloud<Server> {
  readonly pace = { spacingMs: 1000, pageSize: PAGE_SIZE };
  readonly needsStop = [];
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

  objections(spec: MachineSpec): Promise<Objection[]> {
    return this.catalogue.objections(spec);
  }

  servers(): Promise<Server[]> {
    return this.instances(this.api.ofInfra);
  }

  async findServer(id: string): Promise<Server | undefined> {
    return (await this.instances(filters({ 'instance-id': id })))[0];
  }

  async createServer({ spec, labels, keys, address, groupId, token }: Base.NewServer): Promise<Base.Created> {
    const image = await this.catalogue.image(spec.image, spec.plan);
    if (!image) throw new ProvisioningError('unknown_image', `There is no image "${spec.image}" at AWS`);
    const subnet = await this.network(spec);
    const isPublic = spec.public_ip ?? true;
    const primary = {
      DeviceIndex: 0,
      SubnetId: subnet.id,
      PrivateIpAddress: address,
      AssociatePublicIpAddress: isPublic,
      Groups: [await this.firewall.provide(subnet.vpcId, wantedRules(spec))],
      DeleteOnTermination: true,
    };
    const Ebs = { ...DISK, VolumeSize: spec.root_size_gb ?? rootSizeOf(image), DeleteOnTermination: true };
    const allLabels = { ...labels, [LABEL.user]: loginOf(image), [PUBLIC_LABEL]: String(isPublic) };
    const input: RunInstancesRequest = {
      MinCount: 1,
      MaxCount: 1,
      ImageId: image.ImageId,
      InstanceType: spec.plan as _InstanceType,
      Placement: { AvailabilityZone: spec.zone, GroupName: groupId },
      NetworkInterfaces: [primary],
      BlockDeviceMappings: [{ DeviceName: image.RootDeviceName, Ebs }],
      MetadataOptions: { HttpTokens: 'required' },
      TagSpecifications: tagged('instance', spec.hostname, allLabels),
      ...(await this.keys.forLaunch(keys, spec.user_data)),
      // The list may lag, so looking is not enough: with this, EC2 itself knows a repeat.
      ClientToken: token,
    };
    const reply = await this.api.soon(() => this.api.once((ec2, options) => ec2.runInstances(input, options)));
    return { id: reply.Instances?.[0]?.InstanceId ?? '' };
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
