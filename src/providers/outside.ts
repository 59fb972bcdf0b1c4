import { existsSync } from 'node:fs';
import { isAbsolute, join, resolve as resolvePath } from 'node:path';
import { pathToFileURL } from 'node:url';
import { resolve } from 'import-meta-resolve';
import { hasCode, messageOf, ProvisioningError } from '../base/errors/error.js';
import type { Provider, ProviderType } from './provider.js';

const REQUIRED_METHODS = ['list', 'create', 'start', 'stop', 'delete', 'mark'] as const;
const PACKAGE_NAME = /^(@[\w.-]+\/)?\w[\w.-]*(\/[\w./-]+)?$/;
const HINT = 'docs/concepts/providers.md describes what a provider exports.';

/** Undefined if `type` is neither a path nor the name of an installed package. */
export async function loadOutsideProvider(type: string, infraFolder: string): Promise<ProviderType | undefined> {
  const url =
    isAbsolute(type) || /^\.\.?[\\/]/.test(type) ? findFile(type, infraFolder) : findPackage(type, infraFolder);
  if (url === undefined) return undefined;
  const exported = await import(url).then(defaultOf, (error: unknown) => {
    throw invalid(type, `could not be loaded: ${messageOf(error)}`, error);
  });
  const fault = faultOf(exported);
  if (fault) throw invalid(type, fault);
  const loaded = exported as ProviderType;
  return {
    traits: loaded.traits,
    check: loaded.check?.bind(loaded),
    open: async (context) => complete(type, await loaded.open(context)),
  };
}

function findFile(path: string, infraFolder: string): string {
  const file = resolvePath(infraFolder, path);
  if (!existsSync(file)) throw invalid(path, `does not exist: there is no ${file}`);
  return pathToFileURL(file).href;
}

function findPackage(name: string, infraFolder: string): string | undefined {
  if (!PACKAGE_NAME.test(name)) return undefined;
  try {
    const url = resolve(name, pathToFileURL(join(infraFolder, 'settings.yaml')).href);
    return url.startsWith('file:') ? url : undefined;
  } catch (error) {
    if (hasCode(error, 'ERR_MODULE_NOT_FOUND')) return undefined;
    throw invalid(name, `could not be loaded: ${messageOf(error)}`, error);
  }
}

/** TypeScript's CommonJS output holds its default export one level deeper. */
function defaultOf(module: { default?: { default?: unknown } }): unknown {
  return module.default?.default ?? module.default;
}

function faultOf(exported: unknown): string | undefined {
  if (typeof exported !== 'object' || exported === null) return 'has no object as its default export';
  const { open, check, traits } = exported as Partial<Record<keyof ProviderType, unknown>>;
  if (typeof open !== 'function') return 'has no function `open` in its default export';
  if (check !== undefined && typeof check !== 'function') return 'has a `check` that is not a function';
  const ownsServers = (traits as { ownsServers?: unknown } | undefined)?.ownsServers;
  return typeof ownsServers === 'boolean' ? undefined : 'does not set `traits.ownsServers` to true or false';
}

function complete(type: string, provider: Provider | undefined): Provider {
  const missing = REQUIRED_METHODS.filter((method) => typeof provider?.[method] !== 'function');
  if (provider && missing.length === 0) return provider;
  throw invalid(type, `opened an account without ${missing.map((method) => `\`${method}\``).join(', ')}`);
}

function invalid(type: string, fault: string, cause?: unknown): ProvisioningError {
  return new ProvisioningError('invalid_provider', `The provider ${type} ${fault}`, { hint: HINT, cause });
}
