import { SshConfig, valuesOf } from './config/lookup.js';
import type { SshTarget } from './types.js';

let config: SshConfig | undefined;

/** Whether ~/.ssh/config gives this name a HostName. Such a server needs no address in the settings. */
export async function isAlias(target: SshTarget): Promise<boolean> {
  config ??= new SshConfig();
  const { options } = await config.lookUp(target);
  return valuesOf(options, 'hostname').some((host) => host !== target.host);
}
