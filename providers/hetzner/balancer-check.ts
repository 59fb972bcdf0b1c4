import type { AccountSettings } from '../../schemas/source/account.js';
import type { BalancerObjection, BalancerSpec } from '../../src/providers/balancers.js';

/** What Hetzner would refuse, as far as that is known without asking it. */
export function checkBalancer({ services }: BalancerSpec, { network }: AccountSettings): BalancerObjection[] {
  const objections: BalancerObjection[] = [];
  if (network?.range === undefined && network?.existing === undefined) {
    objections.push({
      key: 'provider',
      message: 'A load balancer at Hetzner reaches its servers over a private network, and the account has none',
      hint: 'Give the account `network: { range: 10.0.0.0/24 }`.',
    });
  }
  for (const { port, health } of services) {
    if (!/\s/.test(health.path ?? '')) continue;
    const message = `At Hetzner the health check of port ${port} cannot have a space in its path`;
    objections.push({ key: 'services', message, hint: 'Write it as %20.' });
  }
  return objections;
}
