import type { ProviderType } from './provider.js';

type ProviderModule = () => Promise<{ default: ProviderType }>;

const BUILT_IN = new Map<string, ProviderModule>([['static', () => import('../../providers/static/index.js')]]);

export const builtInProviders = [...BUILT_IN.keys()];

export async function loadProviderType(type: string): Promise<ProviderType | undefined> {
  return (await BUILT_IN.get(type)?.())?.default;
}
