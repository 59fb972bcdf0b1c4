// Names at Elastic Load Balancing: at most 32 letters, digits and single hyphens, unique in a region of an account.
import type { BalancerService } from '../../../src/providers/balancers.js';
import { shortDigest, type Owner } from '../../../src/providers/cloud/labels.js';

export function balancerName(owner: Owner, name: string): string {
  // AWS keeps this beginning for itself.
  return stem(owner, name, 21).replace(/^internal-/, 'internal');
}

/** What the names of all its target groups start with. It leaves room for two ports. */
export function targetGroupPrefix(owner: Owner, name: string): string {
  return `${stem(owner, name, 9)}-`;
}

/** A group's port cannot change, so a service with a new target port gets a new group. */
export function targetGroupName(owner: Owner, name: string, { port, targetPort }: BalancerService): string {
  return `${targetGroupPrefix(owner, name)}${port}-${targetPort}`;
}

function stem({ infra, account }: Owner, name: string, length: number): string {
  const words = `${infra}-${name}`.toLowerCase().replace(/[^a-z0-9]+/g, '-');
  return `${words.slice(0, length).replace(/-$/, '')}-${shortDigest(JSON.stringify([infra, account, name]))}`;
}
