import type { AccountSettings } from '../../schemas/source/account.js';
import type { BalancerObjection, BalancerSpec } from '../../src/providers/balancers.js';

/** The only one that the maker's clients know. A balancer cannot change its flavor. */
export const FLAVOR = 'lb-standard';

export function checkBalancer({ plan }: BalancerSpec, { network }: AccountSettings): BalancerObjection[] {
  const objections: BalancerObjection[] = [];
  if (!network) {
    const message = 'A load balancer at cloudscale.ch reaches its targets over a private network';
    objections.push({ key: 'provider', message, hint: 'Give the account a `network`.' });
  }
  if (plan !== undefined && plan !== FLAVOR) {
    const message = `There is no load balancer plan "${plan}" at cloudscale.ch`;
    objections.push({ key: 'plan', message, hint: `Leave it out for ${FLAVOR}.` });
  }
  return objections;
}
