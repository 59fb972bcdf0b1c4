import type { Difference, MachineSpec } from '../../src/providers/provider.js';
import { grantsFor } from './flags.js';
import type { Labels } from './labels.js';
import { mountedStorages } from './volumes.js';

/** The labels that record which settings a container was made from. */
export function specLabels(spec: MachineSpec): Labels {
  const storages = mountedStorages(spec).map(({ name, path }) => `${name} at ${path}`);
  return {
    kind: 'server',
    hostname: spec.hostname,
    image: spec.image ?? '',
    grants: grantsFor(spec.capabilities).join(' '),
    storages: storages.sort().join(', '),
    public: String(spec.public_ip ?? true),
    marks: JSON.stringify(spec.marks),
    created: String(Date.now()),
  };
}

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
