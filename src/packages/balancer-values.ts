import { ProvisioningError } from '../base/errors/error.js';
import { hostAndPort } from '../base/text/address.js';
import type { Reference } from '../config/references/deferred.js';
import { balancerStepId } from '../config/settings/balancers.js';
import type { BalancerValue } from '../config/settings/target.js';
import type { Workspace } from '../hosts/workspace.js';

/** The value of a reference to a load balancer. Undefined while a plan has still to make that. */
export async function readBalancerValue(
  { fleet, driver }: Workspace,
  { balancer: declared, which, port = 0 }: BalancerValue,
  { locate }: Pick<Reference, 'locate'>,
): Promise<string | string[] | undefined> {
  const planned = driver.upstream.pending(balancerStepId(declared.name))?.action;
  const balancer = await fleet.balancerOf(declared);
  if (planned === 'create' || planned === 'replace' || (planned && balancer?.isUnfinished)) return undefined;
  // A firewall can do without a balancer that is not there.
  if (which === 'sources') return balancer?.sources.toSorted() ?? [];
  if (balancer?.address === undefined) {
    throw new ProvisioningError('balancer_missing', `the load balancer ${declared.name} does not exist yet`, {
      position: locate(),
      hint: '"provisioning apply" makes it.',
    });
  }
  return which === 'address' ? balancer.address : hostAndPort(balancer.address, balancer.ports?.[port] ?? port);
}
