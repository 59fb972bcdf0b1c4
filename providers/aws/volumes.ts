import { ProvisioningError } from '../../src/base/errors/error.js';
import type { Cloud } from '../../src/providers/cloud/cloud.js';
import { tagged, tags, type Ec2Api } from './api.js';
import { toVolume, type Server } from './shapes.js';

export const DISK = { VolumeType: 'gp3', Encrypted: true } as const;

export function volumes(api: Ec2Api): Cloud<Server>['volumes'] {
  return {
    async list() {
      const all = await api.list('describeVolumes', { Filters: api.ofInfra }, (page) => page.Volumes);
      return all.filter(({ State }) => State !== 'deleting' && State !== 'deleted').map(toVolume);
    },
    async create({ name, zone, sizeGb, labels, token }) {
      const TagSpecifications = tagged('volume', name, labels);
      const input = { ...DISK, AvailabilityZone: zone, Size: sizeGb, ClientToken: token, TagSpecifications };
      return (await api.once('createVolume', input)).VolumeId ?? '';
    },
    async attach(VolumeId, { id, deviceNames }) {
      const isFree = (letter: string): boolean => !deviceNames.some((name) => name.endsWith(`d${letter}`));
      const letter = [...'fghijklmnopqrstuvwxyz'].find(isFree);
      if (!letter) throw new ProvisioningError('too_many_volumes', `${id} has no device name left for ${VolumeId}`);
      await api.soon(() => api.once('attachVolume', { VolumeId, InstanceId: id, Device: `/dev/sd${letter}` }));
    },
    async detach(VolumeId, server) {
      await api.once('detachVolume', { VolumeId, InstanceId: server.id });
    },
    async grow(VolumeId, Size) {
      await api.once('modifyVolume', { VolumeId, Size });
    },
    async rename(id, Name, labels) {
      // Send only our own tags, since EC2 refuses those that start with `aws:`. The others stay as they are.
      const own = tags(labels).filter(({ Key }) => Key.startsWith('provisioning-'));
      await api.repeat('createTags', { Resources: [id], Tags: [...tags({ Name }), ...own] });
    },
    async remove(VolumeId) {
      await api.repeat('deleteVolume', { VolumeId });
    },
  };
}
