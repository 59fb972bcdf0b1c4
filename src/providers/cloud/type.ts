import type { ProviderType } from '../provider.js';
import { checkCloudServer, type CloudLimits } from './check.js';
import type { Connect } from './cloud.js';

/** The provider type of one cloud. Its client is loaded only when an account is opened, so that checks start fast. */
export function cloudType(limits: CloudLimits, load: () => Promise<{ connect: Connect }>): ProviderType {
  return {
    traits: { ownsServers: true, needsOperatorKey: true, bootsMachines: true },
    check: (server, account, unknown) => checkCloudServer(limits, server, account, unknown),
    async open(context) {
      const [{ CloudProvider }, { connect }] = await Promise.all([import('./provider.js'), load()]);
      return new CloudProvider(context, connect);
    },
  };
}
