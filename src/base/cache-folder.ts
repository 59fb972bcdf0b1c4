import { homedir } from 'node:os';
import { join } from 'node:path';

/** Where this user keeps downloads of one sort, for all infras. The folder may not exist yet. */
export function cacheFolder(name: string): string {
  return join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'provisioning', name);
}
