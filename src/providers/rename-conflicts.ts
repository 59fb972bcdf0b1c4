// What stops a server from taking another hostname, at any provider.
import { ProvisioningError } from '../base/errors/error.js';
import type { KeptVolume } from './provider.js';

type Volume = Pick<KeptVolume, 'id' | 'name'>;

export function hostnameTaken(from: string, to: string): ProvisioningError {
  return new ProvisioningError('duplicate_server', `${from} cannot be renamed to ${to}, which exists already`, {
    hint: 'Delete one of the two, or choose another hostname.',
  });
}

/** Throws if a volume that is kept under the new hostname has the name of one that the server brings along. */
export function expectDistinctVolumes(from: string, to: string, brought: Volume[], kept: Volume[]): void {
  const rival = kept.find(({ name }) => brought.some((volume) => volume.name === name));
  if (!rival) return;
  const message = `${from} cannot be renamed to ${to}: an earlier ${to} has left a volume ${rival.name} too`;
  throw new ProvisioningError('duplicate_resource', message, {
    hint: `Delete the volume ${rival.id} at the provider, or choose another hostname.`,
  });
}
