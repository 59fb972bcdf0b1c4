import type { Cloud } from '../../src/providers/cloud/cloud.js';
import { resource, tagged, type Ec2Api } from './api.js';

const MOST_PARTITIONS = 7;

/** Partitions, not `spread`: each is on racks of its own too, and the group never gets full. A group goes by its name. */
export function placementGroups(api: Ec2Api): Cloud['groups'] {
  return {
    limit: Infinity,
    async list() {
      const Filters = api.ofInfra;
      const { PlacementGroups = [] } = await api.repeat((ec2, options) =>
        ec2.describePlacementGroups({ Filters }, options),
      );
      return PlacementGroups.filter(({ State }) => !State?.startsWith('delet')).map((raw) =>
        resource(raw.GroupName, raw.Tags),
      );
    },
    async create({ name, labels }) {
      const input = {
        GroupName: name,
        PartitionCount: MOST_PARTITIONS,
        TagSpecifications: tagged('placement-group', name, labels),
      };
      await api.once((ec2, options) => ec2.createPlacementGroup({ ...input, Strategy: 'partition' }, options));
      return name;
    },
    remove: ({ id }) => api.repeat((ec2, options) => ec2.deletePlacementGroup({ GroupName: id }, options)),
  };
}
