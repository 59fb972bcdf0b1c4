import { SshConfig, valuesOf } from './config/lookup.js';
import type { SshTarget } from './types.js';

let config: SshConfig | undefined;

/** Whether the SSH configuration says where a bare name leads, so that it needs no address of its own. */
export async function isAlias(target: SshTarget): Promise<boolean> {
  const { options } = await (config ??= new SshConfig()).lookUp(target);
  return valuesOf(options, 'hostname').some((host) => host !== target.host);
}
