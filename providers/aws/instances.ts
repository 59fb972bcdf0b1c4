import type { Filter } from '@aws-sdk/client-ec2';
import { filters, type Ec2Api } from './api.js';
import { STATES, toServer, type Server } from './shapes.js';

export const PAGE_SIZE = 1000;

export async function instances(api: Ec2Api, wanted: Filter[]): Promise<Server[]> {
  const Filters = [...wanted, ...filters({ 'instance-state-name': Object.keys(STATES) })];
  const batches = await api.list('describeInstances', { Filters, MaxResults: PAGE_SIZE }, (page) => page.Reservations);
  return batches.flatMap(({ Instances = [] }) => Instances.map(toServer));
}
