import { ProvisioningError } from '../base/errors/error.js';
import type { ProviderContext, ProviderType, Traits } from './provider.js';
import type { Zones } from './zones.js';

/** The type of a provider that has DNS zones and no servers. `open` imports its client, so that checks start fast. */
export function dnsType(
  open: (context: ProviderContext) => Promise<Zones>,
  traits: Pick<Traits, 'aliasesFor'> = {},
): ProviderType {
  return {
    traits: { ownsServers: false, hasZones: true, isDnsOnly: true, ...traits },
    async open(context) {
      const refuse = (): Promise<never> =>
        Promise.reject(new ProvisioningError('not_supported', `The account ${context.accountName} has no servers`));
      const servers = { create: refuse, start: refuse, stop: refuse, delete: refuse, mark: refuse };
      return { ...servers, list: () => Promise.resolve([]), zones: await open(context) };
    },
  };
}
