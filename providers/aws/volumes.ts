import { ProvisioningError } from '../../src/base/errors/error.js';
import type { CloudVolume, NewVolume } from '../../src/providers/cloud/cloud.js';
import { tagged, type Ec2Api } from './api.js';
import { toVolume, type Server } from './shapes.js';

export const DISK = { VolumeType: 'gp3', Encrypted: true } as const;

export class Volumes {
  constructor(private readonly api: Ec2Api) {}

  async list(): Promise<CloudVolume[]> {
    const Filters = this.api.ofInfra;
    const pages = await this.api.pages(
      (NextToken) => (ec2, options) => ec2.describeVolumes({ Filters, NextToken }, options),
    );
    const volumes = pages.flatMap((page) => page.Volumes ?? []);
    return volumes.filter(({ State }) => State !== 'deleting' && State !== 'deleted').map(toVolume);
  }

  async create({ name, zone, sizeGb, labels, token: ClientToken }: NewVolume): Promise<string> {
    const input = {
      ...DISK,
      AvailabilityZone: zone,
      Size: sizeGb,
      ClientToken,
      TagSpecifications: tagged('volume', name, labels),
    };
    return (await this.api.once((ec2, options) => ec2.createVolume(input, options))).VolumeId ?? '';
  }

  async attach(VolumeId: string, { id: InstanceId, deviceNames }: Server): Promise<void> {
    const letter = [...'fghijklmnopqrstuvwxyz'].find((each) => !deviceNames.some((name) => name.endsWith(`d${each}`)));
    if (!letter)
      throw new ProvisioningError('too_many_volumes', `${InstanceId} has no device name left for ${VolumeId}`);
    const input = { VolumeId, InstanceId, Device: `/dev/sd${letter}` };
    await this.api.soon(() => this.api.once((ec2, options) => ec2.attachVolume(input, options)));
  }

  async detach(VolumeId: string, { id: InstanceId }: Server): Promise<void> {
    await this.api.once((ec2, options) => ec2.detachVolume({ VolumeId, InstanceId }, options));
  }

  async grow(VolumeId: string, Size: number): Promise<void> {
    await this.api.once((ec2, options) => ec2.modifyVolume({ VolumeId, Size }, options));
  }

  async remove(VolumeId: string): Promise<void> {
    await this.api.repeat((ec2, options) => ec2.deleteVolume({ VolumeId }, options));
  }

  async size(id: string): Promise<number | undefined> {
    const { Volumes = [] } = await this.api.soon(() =>
      this.api.repeat((ec2, options) => ec2.describeVolumes({ VolumeIds: [id] }, options)),
    );
    return Volumes[0]?.Size;
  }
}
