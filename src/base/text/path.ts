import { homedir } from 'node:os';
import { join, resolve } from 'node:path';

/** An absolute path on this machine: `~` is the home folder, and a relative path starts at `base`. */
export function resolvePath(base: string, path: string): string {
  return path === '~' || path.startsWith('~/') ? join(homedir(), path.slice(1)) : resolve(base, path);
}
