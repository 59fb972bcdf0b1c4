import type { ServerSettings } from '../../schemas/source/server.js';
import type { Settings } from '../../schemas/source/settings.js';

/** Puts every server on one provider, and drops what only made sense on the one that it was written for. */
export function moveToProvider(settings: Settings, provider: string): void {
  const accounts = settings.providers ?? {};
  const ranges = new Set(Object.values(accounts).flatMap((account) => account.network?.range ?? []));
  const [range] = ranges.size === 1 ? ranges : [];
  const own = Object.hasOwn(accounts, provider) ? accounts[provider] : undefined;
  // The other accounts go, so that nothing asks a real cloud or takes its servers for orphans.
  settings.providers = { [provider]: { ...(range !== undefined && { network: { range } }), ...own } };
  const defaults = (settings.defaults_servers ??= {});
  const isThere = defaults.provider === provider;
  for (const server of [...(settings.servers ?? []), defaults]) moveServer(server, provider, isThere);
}

/** `isThere` is true where the defaults were written for that provider. */
export function moveServer(server: Partial<ServerSettings>, provider: string, isThere: boolean): void {
  if (server.provider === provider || (server.provider === undefined && isThere)) return;
  for (const key of ['zone', 'plan', 'image', 'root_size_gb', 'user_data', 'network_public_ip', 'protect'] as const)
    delete server[key];
  for (const key of ['host_key', 'host_key_checking', 'port'] as const) delete server.ssh?.[key];
  server.provider = provider;
}
