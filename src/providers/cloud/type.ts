import type { ProviderType } from '../provider.js';
import { checkCloudServer, type CloudLimits } from './check.js';
import type { Cloud, CloudContext } from './cloud.js';

/** Checking settings loads only this. The rest comes when an account is opened. */
export function cloudType(
  limits: CloudLimits,
  load: () => Promise<new (context: CloudContext) => Cloud>,
): ProviderType {
  return {
    traits: { ownsServers: true, needsOperatorKey: true },
    check: (server, account, unknown) => checkCloudServer(limits, server, account, unknown),
    async open(context) {
      const [{ CloudProvider }, Driver] = await Promise.all([import('./provider.js'), load()]);
      return new CloudProvider(context, (cloudContext) => new Driver(cloudContext));
    },
  };
}
