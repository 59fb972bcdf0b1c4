import type { ProviderType } from './provider.js';

type ProviderModule = () => Promise<{ default: ProviderType }>;

const BUILT_IN = new Map<string, ProviderModule>([
  ['aws', () => import('../../providers/aws/index.js')],
  ['cloudscale', () => import('../../providers/cloudscale/index.js')],
  ['hetzner', () => import('../../providers/hetzner/index.js')],
  ['route53', () => import('../../providers/route53/index.js')],
  ['upcloud', () => import('../../providers/upcloud/index.js')],
  ['cloudflare', () => import('../../providers/cloudflare/index.js')],
  ['rfc2136', () => import('../../providers/rfc2136/index.js')],
  ['local', () => import('../../providers/local/index.js')],
  ['container', () => import('../../providers/container/index.js')],
  ['qemu', () => import('../../providers/qemu/index.js')],
  ['static', () => import('../../providers/static/index.js')],
]);

export const builtInProviders = [...BUILT_IN.keys()];

/** Without those that have only DNS. */
export const serverProviders = builtInProviders.filter((type) => !['cloudflare', 'rfc2136', 'route53'].includes(type));

/** A built-in type, or a module path or package name as seen from the infra's folder. Undefined for an unknown name. */
export async function loadProviderType(type: string, infraFolder?: string): Promise<ProviderType | undefined> {
  const builtIn = BUILT_IN.get(type);
  if (builtIn) return (await builtIn()).default;
  if (infraFolder === undefined) return undefined;
  return (await import('./outside.js')).loadOutsideProvider(type, infraFolder);
}
