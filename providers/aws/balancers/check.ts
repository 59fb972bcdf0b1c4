import type { BalancerObjection, BalancerSpec } from '../../../src/providers/balancers.js';

const MOST_LISTENERS = 50;
const LONGEST_PATH = 1024;

/** An account with no `network` is fine: its servers have private addresses in the default VPC. */
export function checkBalancer({ plan, services }: BalancerSpec): BalancerObjection[] {
  const objections: BalancerObjection[] = [];
  if (plan !== undefined) {
    objections.push({ key: 'plan', message: 'A load balancer at AWS has no plan', hint: 'Leave `plan` out.' });
  }
  if (services.length > MOST_LISTENERS) {
    objections.push({ key: 'services', message: `A load balancer at AWS has at most ${MOST_LISTENERS} services` });
  }
  if (services.some(({ health }) => (health.path ?? '').length > LONGEST_PATH)) {
    const message = `The path of a health check at AWS has at most ${LONGEST_PATH} characters`;
    objections.push({ key: 'services', message });
  }
  return objections;
}
