import type { ProviderType, Traits } from '../provider.js';
import { checkCloudServer, type CloudLimits } from './check.js';
import type { Connect } from './cloud.js';

/** What a cloud has besides servers. One with load balancers gives `checkBalancer`. */
interface Extras extends Pick<Traits, 'hasZones' | 'balancerNames' | 'aliasesFor'> {
  checkBalancer?: ProviderType['checkBalancer'];
}

/** The provider type of one cloud. Its client is loaded only when an account is opened, so that checks start fast. */
export function cloudType(
  limits: CloudLimits,
  load: () => Promise<{ connect: Connect }>,
  { checkBalancer, ...traits }: Extras = {},
): ProviderType {
  return {
    traits: {
      ownsServers: true,
      needsOperatorKey: true,
      bootsMachines: true,
      hasBalancers: Boolean(checkBalancer),
      ...traits,
    },
    checkBalancer,
    check: (server, account, unknown) => checkCloudServer(limits, server, account, unknown),
    async open(context) {
      const [{ CloudProvider }, { connect }] = await Promise.all([import('./provider.js'), load()]);
      return new CloudProvider(context, connect);
    },
  };
}
