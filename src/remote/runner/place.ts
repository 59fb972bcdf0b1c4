import { randomUUID } from 'node:crypto';
import { quote } from '../../base/text/shell.js';

// A place is a folder on the server that holds one record, log and set of outputs: `KIND.NAME` for an install,
// `hook.NAME` for a cluster's last before_rollout, or `job.ID` for work that leaves no record.

export const installPlace = ({ kind, name }: { kind: string; name: string }): string => `${kind}.${name}`;

/** Twelve random hexadecimal digits. `randomUUID` is much faster than `randomBytes`, since it fetches them in bulk. */
export const randomId = (): string => randomUUID().slice(-12);

/** Pass `runId` for a job that runs under the lock. The lock's next holder then removes the place if it is left behind. */
export const newJobPlace = (runId?: string): string => ['job', runId, randomId()].filter(Boolean).join('.');

export const hookPlace = (cluster: string): string => `hook.${cluster}`;

export const isInstallPlace = (place: string): boolean => place.startsWith('taskserv.') || place.startsWith('cluster.');

/** As in "the cluster web". */
export const describePlace = (place: string): string => place.replace('.', ' ');

export const isJobPlace = (place: string): boolean => place.startsWith('job.');

/** A path below a place, as a word for the runner's shell. */
export function pathIn(place: string, ...parts: string[]): string {
  return `"$${isJobPlace(place) ? 'p_runs' : 'p_home'}"/${quote([place, ...parts].join('/'))}`;
}

/** For the digests in a record, so that they reveal no secret. */
export const newSalt = (): string => randomId() + randomId() + randomId();
