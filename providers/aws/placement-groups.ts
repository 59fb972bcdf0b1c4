import type { Cloud } from '../../src/providers/cloud/cloud.js';
import { resource, tagged, type Ec2Api } from './api.js';

const MOST_PARTITIONS = 7;

/** Groups of partitions, which use separate racks as `spread` does, but never get full. A group's name is its id. */
export function placementGroups(api: Ec2Api): Cloud['groups'] {
  return {
    limit: Infinity,
    async list() {
      const Filters = api.ofInfra;
      const { PlacementGroups = [] } = await api.repeat('describePlacementGroups', { Filters });
      return PlacementGroups.filter(({ State }) => !State?.startsWith('delet')).map((raw) =>
        resource(raw.GroupName, raw.Tags),
      );
    },
    async create({ name, labels }) {
      const TagSpecifications = tagged('placement-group', name, labels);
      const input = { GroupName: name, PartitionCount: MOST_PARTITIONS, TagSpecifications };
      await api.once('createPlacementGroup', { ...input, Strategy: 'partition' });
      return name;
    },
    remove: ({ id }) => api.repeat('deletePlacementGroup', { GroupName: id }),
  };
}
