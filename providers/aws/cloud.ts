import type { _InstanceType, InstanceNetworkInterfaceSpecification, RunInstancesRequest } from '@aws-sdk/client-ec2';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { failedAs } from '../../src/providers/cloud/api-error.js';
import type { Cloud, CloudContext, CloudSpec } from '../../src/providers/cloud/cloud.js';
import { LABEL, type Labels } from '../../src/providers/cloud/labels.js';
import { wantedRules } from '../../src/providers/cloud/rules.js';
import { HostedZones } from '../route53/zones.js';
import { Ec2Api, filters, resource, tagged, tags } from './api.js';
import { NetworkBalancers } from './balancers/balancers.js';
import { Catalogue, loginOf, rootSizeOf } from './catalogue.js';
import { instances, PAGE_SIZE } from './instances.js';
import { Keys, userDataObjections } from './keys.js';
import { Networks, type Placed } from './networks.js';
import { SecurityGroups } from './security-groups.js';
import { PUBLIC_LABEL, type Server } from './shapes.js';
import { DISK, volumes } from './volumes.js';

const MOST_PARTITIONS = 7;

export function connect(context: CloudContext): Cloud<Server> {
  const api = new Ec2Api(context);
  const catalogue = new Catalogue(api);
  const networks = new Networks(api, context);
  const keyPairs = new Keys(api, context);
  const firewall = new SecurityGroups(api, context, networks.vpcs);
  return {
    pace: { spacingMs: 1000, pageSize: PAGE_SIZE },
    needsStop: [],
    listLagMs: 180_000,
    catalogue,
    networks,
    firewall,
    volumes: volumes(api),
    balancers: new NetworkBalancers(api, context, networks, catalogue),
    zones: new HostedZones(context),
    whyNoHostKey: (spec) => userDataObjections(spec)[0]?.message,
    releaseKeys: () => keyPairs.release(),

    servers: () => instances(api, api.ofInfra),
    findServer: async (id) => (await instances(api, filters({ 'instance-id': id })))[0],
    canResize: ({ architecture }, plan) => catalogue.canRun(plan, architecture),

    /** A dry run of the launch. It finds a missing permission, or a policy that forbids the plan or the image. */
    async tryOrder(spec, subnet: Placed, old) {
      const labels = Object.fromEntries(Object.entries(old.labels).filter(([key]) => key.startsWith('provisioning-')));
      const Groups = subnet.vpcId === old.vpcId ? old.securityGroupIds : undefined;
      const input = await launchRequest(catalogue, spec, labels, { SubnetId: subnet.id, Groups });
      try {
        await api.repeat('runInstances', { ...input, DryRun: true });
        return [];
      } catch (error) {
        // The old server still counts against the quota, and makes room when it goes.
        if (failedAs(error, 'quota')) return [];
        if (!failedAs(error, 'denied', 'refused', 'soldOut')) throw error;
        const message = `AWS would not make ${spec.hostname} again. ${error.message}`;
        return [{ key: 'plan', message, hint: error.hint }];
      }
    },

    async createServer({ spec, labels, keys, address, groupId, token }) {
      const subnet = await networks.provide(spec);
      const group = await firewall.provide(subnet.vpcId, wantedRules(spec));
      const card = { SubnetId: subnet.id, PrivateIpAddress: address, Groups: [group] };
      const input: RunInstancesRequest = {
        ...(await launchRequest(catalogue, spec, labels, card)),
        ...(await keyPairs.forLaunch(keys, spec.user_data)),
        Placement: { AvailabilityZone: spec.zone, GroupName: groupId },
        // The token lets EC2 recognise a repeated request. Looking first is not enough, since the list may lag.
        ClientToken: token,
      };
      const reply = await api.soon(() => api.once('runInstances', input));
      return { id: reply.Instances?.[0]?.InstanceId ?? '' };
    },

    async whyEnded(id) {
      const Filters = filters({ 'instance-id': id, 'instance-state-name': 'terminated' });
      const reply = await api.repeat('describeInstances', { Filters });
      const instance = reply.Reservations?.[0]?.Instances?.[0];
      return instance && (instance.StateReason?.Message || 'it was terminated');
    },

    async start({ id }) {
      await api.repeat('startInstances', { InstanceIds: [id] });
    },

    async stop({ id }, Force) {
      await api.repeat('stopInstances', { InstanceIds: [id], Force });
    },

    async resize({ id }, Value) {
      await api.repeat('modifyInstanceAttribute', { InstanceId: id, InstanceType: { Value } });
    },

    /** Tags are added and removed, never replaced as a whole. */
    async setLabels({ id, labels: before }, labels) {
      const changed = tags(labels).filter(({ Key, Value }) => before[Key] !== Value);
      const dropped = Object.keys(before).flatMap((Key) => (Key in labels ? [] : [{ Key }]));
      if (changed.length > 0) await api.repeat('createTags', { Resources: [id], Tags: changed });
      if (dropped.length > 0) await api.repeat('deleteTags', { Resources: [id], Tags: dropped });
    },

    async setName({ id }, Name) {
      await api.repeat('createTags', { Resources: [id], Tags: tags({ Name }) });
    },

    async deleteServer({ id }) {
      await api.repeat('terminateInstances', { InstanceIds: [id] });
    },

    async rootDisk({ rootVolumeId: id }) {
      if (!id) return undefined;
      const { Volumes } = await api.soon(() => api.repeat('describeVolumes', { VolumeIds: [id] }));
      const sizeGb = Volumes?.[0]?.Size;
      return sizeGb ? { id, sizeGb } : undefined;
    },

    // Groups of partitions, which use separate racks as `spread` does, but never get full. A group's name is its id.
    groups: {
      limit: Infinity,
      async list() {
        const { PlacementGroups = [] } = await api.repeat('describePlacementGroups', { Filters: api.ofInfra });
        const staying = PlacementGroups.filter(({ State }) => !State?.startsWith('delet'));
        return staying.map((raw) => resource(raw.GroupName, raw.Tags));
      },
      async create({ name, labels }) {
        const TagSpecifications = tagged('placement-group', name, labels);
        const input = { GroupName: name, PartitionCount: MOST_PARTITIONS, TagSpecifications };
        await api.once('createPlacementGroup', { ...input, Strategy: 'partition' });
        return name;
      },
      remove: ({ id }) => api.repeat('deletePlacementGroup', { GroupName: id }),
    },
  };
}

/** The part of a launch that needs nothing to be made first. */
async function launchRequest(
  catalogue: Catalogue,
  spec: CloudSpec,
  labels: Labels,
  card: InstanceNetworkInterfaceSpecification,
): Promise<RunInstancesRequest> {
  const image = await catalogue.image(spec.image, spec.plan);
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
