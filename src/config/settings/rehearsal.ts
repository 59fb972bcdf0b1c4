import { DEFAULT_IMAGE, PINNED_IMAGES } from '../../../providers/qemu/pinned-images.js';
import type { ServerSettings } from '../../../schemas/source/server.js';
import type { Settings } from '../../../schemas/source/settings.js';
import { groupBy } from '../../base/group.js';
import { list } from '../../base/text/words.js';

/** Puts every server on one provider, and drops what only made sense on the one that it was written for. */
export function moveToProvider(settings: Settings, provider: string, warnings: string[]): void {
  const accounts = settings.providers ?? {};
  const ranges = new Set(Object.values(accounts).flatMap((account) => account.network?.range ?? []));
  const range = ranges.size === 1 ? [...ranges][0] : undefined;
  const own = Object.hasOwn(accounts, provider) ? accounts[provider] : undefined;
  // Drop the other accounts, so that nothing asks a real cloud or takes its servers for orphans.
  settings.providers = { [provider]: { ...(range !== undefined && { network: { range } }), ...own } };
  settings.defaults_servers ??= {};
  const defaults = settings.defaults_servers;
  const isDefaultProvider = defaults.provider === provider;
  const servers = settings.servers ?? [];
  const written = servers.map((server) => server.image ?? defaults.image);
  for (const server of [...servers, defaults]) moveServer(settings, server, provider, isDefaultProvider);
  if ((own?.type ?? provider) === 'qemu')
    warnings.push(...imageWarnings(servers, written, defaults.image ?? own?.base_image ?? DEFAULT_IMAGE, provider));
  for (const balancer of Object.values(settings.load_balancers ?? {})) {
    if (balancer.provider === provider || (balancer.provider === undefined && isDefaultProvider)) continue;
    for (const key of ['provider', 'zone', 'plan', 'protect'] as const) delete balancer[key];
  }
}

/** Names each image that was dropped, since the rehearsal then tries another system than the real one. */
function imageWarnings(servers: ServerSettings[], written: unknown[], fallback: string, provider: string): string[] {
  const swaps = servers.flatMap(({ hostname, state, image = fallback }, index) => {
    const wanted = written[index];
    if (state === 'absent' || typeof wanted !== 'string' || wanted === image) return [];
    return { hostname, swap: `${image} in place of the image ${wanted}` };
  });
  return [...groupBy(swaps, ({ swap }) => swap)].map(([swap, alike]) => {
    const hostnames = list(
      alike.map(({ hostname }) => hostname),
      3,
    );
    return `this rehearsal uses ${swap} for ${hostnames}. providers.${provider}.base_image chooses another`;
  });
}

/** Moves one server to `provider`, unless it is there already, by its own key or through the defaults. */
export function moveServer(
  { providers }: Settings,
  server: Partial<ServerSettings>,
  provider: string,
  isDefaultProvider: boolean,
): void {
  if (server.provider === provider || (server.provider === undefined && isDefaultProvider)) return;
  for (const key of ['zone', 'plan', 'network_public_ip', 'protect'] as const) delete server[key];
  for (const key of ['host_key', 'host_key_checking', 'port'] as const) delete server.ssh?.[key];
  server.provider = provider;

  // A virtual machine keeps its disk size and user data. It keeps its system too, unless the account names another.
  const { type = provider, base_image: baseImage } = providers?.[provider] ?? {};
  const isVirtual = type === 'qemu';
  if (!isVirtual) for (const key of ['root_size_gb', 'user_data'] as const) delete server[key];
  const isPinned = typeof server.image === 'string' && Object.hasOwn(PINNED_IMAGES, server.image);
  if (!isVirtual || !isPinned || baseImage !== undefined) delete server.image;
}
