import type { Instance, InstanceBlockDeviceMapping, Volume } from '@aws-sdk/client-ec2';
import type { CloudServer, CloudVolume } from '../../src/providers/cloud/cloud.js';
import { resource } from './api.js';

/** Records whether an instance is public, since EC2 does not show that while it is stopped. */
export const PUBLIC_LABEL = 'provisioning-public';

export interface Server extends CloudServer {
  vpcId: string;
  subnetId: string;
  architecture: string;
  securityGroupIds: string[];
  rootVolumeId: string | undefined;
  deviceNames: string[];
}

/** A terminated instance stays listed for a while, and is left out. */
export const STATES: Record<string, CloudServer['state']> = {
  pending: 'changing',
  running: 'running',
  stopping: 'changing',
  stopped: 'stopped',
  'shutting-down': 'deleting',
};

export function toServer(raw: Instance): Server {
  const { id, labels } = resource(raw.InstanceId, raw.Tags);
  const disks = raw.BlockDeviceMappings ?? [];
  const root = disks.find(({ DeviceName }) => DeviceName === raw.RootDeviceName);
  const state = STATES[raw.State?.Name ?? ''] ?? 'unknown';
  // Disks that came with the image are deleted with the instance. An adopted instance keeps all of its disks.
  const cameWithImage = ({ Ebs }: InstanceBlockDeviceMapping): boolean =>
    PUBLIC_LABEL in labels && !!Ebs?.DeleteOnTermination;
  return {
    id,
    labels,
    state,
    zone: raw.Placement?.AvailabilityZone ?? '',
    plan: raw.InstanceType ?? '',
    createdAt: raw.LaunchTime?.getTime() ?? 0,
    publicIp: raw.PublicIpAddress,
    privateIp: raw.PrivateIpAddress,
    isPublic: PUBLIC_LABEL in labels ? labels[PUBLIC_LABEL] === 'true' : state !== 'running' || !!raw.PublicIpAddress,
    volumeIds: disks.flatMap((disk) => (disk === root || cameWithImage(disk) ? [] : (disk.Ebs?.VolumeId ?? []))),
    vpcId: raw.VpcId ?? '',
    subnetId: raw.SubnetId ?? '',
    architecture: raw.Architecture ?? '',
    securityGroupIds: (raw.SecurityGroups ?? []).flatMap(({ GroupId }) => GroupId ?? []),
    rootVolumeId: root?.Ebs?.VolumeId,
    deviceNames: disks.flatMap(({ DeviceName }) => DeviceName ?? []),
  };
}

export function toVolume(raw: Volume): CloudVolume {
  const { id, labels } = resource(raw.VolumeId, raw.Tags);
  return {
    id,
    labels,
    zone: raw.AvailabilityZone ?? '',
    sizeGb: raw.Size ?? 0,
    serverId: raw.Attachments?.find(({ State }) => State !== 'detached')?.InstanceId,
    device: `/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_${id.replace('-', '')}`,
  };
}
