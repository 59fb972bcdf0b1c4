import { toProvisioningError } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { positionOf } from '../yaml/tree.js';
import { builtInProviders, loadProviderType } from '../../providers/registry.js';
import type { InfraDraft } from './infra.js';

export const DEFAULT_PROVIDER = 'local';

/** The accounts under `providers`, and one for each type of provider that is named directly. */
export async function addAccounts(infra: InfraDraft, problems: Problems, builtInOnly = false): Promise<void> {
  const { providers = {}, defaults_servers: defaults = {}, servers = [] } = infra.settings;
  // Always include the default provider, so that a local server which was removed from the settings is still found.
  const mentions = new Map<string, [container: object, key: string]>([[DEFAULT_PROVIDER, [{}, '']]]);
  const { load_balancers: balancers = {}, dns = {} } = infra.settings;
  const zones = infra.isRehearsal ? [] : Object.values(dns);
  for (const user of [defaults, ...servers, ...Object.values(balancers), ...zones]) {
    if (user.provider !== undefined && !mentions.has(user.provider)) mentions.set(user.provider, [user, 'provider']);
  }
  // Include each pool's account too, so that the servers of a pool that was scaled to zero are still found.
  for (const { account, topology } of infra.topologies?.pools.values() ?? []) {
    if (!mentions.has(account) && !infra.topologies?.movedTo) mentions.set(account, [topology.settings, 'class']);
  }
  for (const [name, account] of Object.entries(providers)) {
    mentions.set(name, account.type === undefined ? [providers, name] : [account, 'type']);
  }
  for (const [name, [container, key]] of mentions) {
    const settings = Object.hasOwn(providers, name) ? (providers[name] ?? {}) : {};
    const typeName = settings.type ?? name;
    try {
      const type = builtInOnly
        ? ((await loadProviderType(typeName)) ?? (await loadProviderType('static')))
        : await loadProviderType(typeName, infra.folder);
      if (type) {
        infra.accounts.set(name, { name, typeName, type, settings });
        continue;
      }
      const hint = suggest(typeName, [...builtInProviders, ...Object.keys(providers).filter((each) => each !== name)]);
      problems.add('unknown_provider', `unknown provider "${typeName}"`, {
        position: positionOf(container, key),
        hint,
      });
    } catch (error) {
      problems.include(toProvisioningError(error).with({ position: positionOf(container, key) }));
    }
  }
}
