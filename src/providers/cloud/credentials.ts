import { ProvisioningError } from '../../base/errors/error.js';
import type { ProviderContext } from '../provider.js';

type Key = 'token' | 'username' | 'password';

/** From the account, else from the maker's own variable. An empty setting never falls back: that may be another project. */
export function settingOr({ settings }: ProviderContext, key: Key, variable: string): string | undefined {
  return (settings[key] ?? process.env[variable]) || undefined;
}

export function bearerToken(context: ProviderContext, variable: string): string {
  const token = settingOr(context, 'token', variable)?.trim();
  if (!token) throw noCredentials(context, `Set ${variable}, or providers.${context.accountName}.token.`);
  context.operator.mask(token);
  if (!/^[!-~]+$/.test(token)) {
    const message = `The token of the account ${context.accountName} holds a space, a line break or a character outside ASCII`;
    throw new ProvisioningError('invalid_credentials', message);
  }
  return `Bearer ${token}`;
}

export function noCredentials({ accountName }: ProviderContext, hint: string): ProvisioningError {
  return new ProvisioningError('no_credentials', `The account ${accountName} has no credentials`, { hint });
}

/** Without a slash at the end. */
export function endpoint(context: ProviderContext, variable: string): string | undefined {
  const text = context.settings.endpoint ?? (process.env[variable] || undefined);
  if (text === undefined) return undefined;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    const source = context.settings.endpoint === undefined ? variable : `providers.${context.accountName}.endpoint`;
    throw new ProvisioningError('invalid_endpoint', `${source} must be an http or https URL, with no login or query`);
  }
  return url.href.replace(/\/+$/, '');
}
