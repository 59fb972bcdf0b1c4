import type { Difference, MachineSpec } from '../../src/providers/provider.js';
import { specLabels } from './creator.js';
import { grantsFor } from './flags.js';
import type { Labels } from './labels.js';

/** Each difference needs a replacement, since these settings are fixed when a container is made. */
export function differencesOf(spec: MachineSpec, has: Labels): Difference[] {
  const wants = specLabels(spec);
  const lacksGrant = grantsFor(spec.capabilities).some((grant) => !has.grants?.split(' ').includes(grant));
  const pairs = {
    capabilities: [has.grants, lacksGrant ? wants.grants : has.grants],
    image: [has.image, wants.image],
    network_private_ip: [has.address, spec.network_private_ip || has.address],
    public_ip: [has.public, wants.public],
    storages: [has.storages, wants.storages],
  };
  return Object.entries(pairs)
    .filter(([key, [from, to]]) => from !== to && !spec.unknown?.includes(key))
    .map(([key, [from, to]]) => ({ key, from: from || 'none', to: to || 'none', needs: 'replacement' }));
}
