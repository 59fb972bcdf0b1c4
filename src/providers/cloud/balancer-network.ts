// Objections to the private network over which a balancer would reach its targets.
import { ProvisioningError } from '../../base/errors/error.js';
import type { BalancerObjection } from '../balancers.js';
import type { CloudContext } from './cloud.js';
import { NETWORK_FAULTS } from './preflight.js';
import { SharedResources } from './shared.js';

/** Looks the network up as a creation would. `provide` gets a context in which nothing is made. */
export async function networkObjections(
  context: CloudContext,
  provide: (readOnly: CloudContext) => Promise<unknown>,
): Promise<BalancerObjection[]> {
  const { owner, waiter, operator } = context;
  try {
    await provide({ ...context, shared: new SharedResources(owner, waiter, operator, true) });
    return [];
  } catch (error) {
    if (!(error instanceof ProvisioningError)) throw error;
    if (error.code === 'not_made_yet') return [];
    if (!NETWORK_FAULTS.includes(error.code)) throw error;
    return [{ key: 'zone', message: error.message, hint: error.hint }];
  }
}
