import type { Route } from '../route.js';

/**
 * What known_hosts called a renamed server before. Undefined unless its name there starts with its hostname, as with
 * `HostName %h.example.com`. An address stays the same over a rename.
 */
export function formerlyKnownAs({ knownAs, target }: Route): string | undefined {
  const { formerName } = target.hostKeys;
  if (formerName === undefined) return undefined;
  const start = knownAs.startsWith('[') ? '[' : '';
  const hostname = `${start}${target.name.toLowerCase()}`;
  const rest = knownAs.slice(hostname.length);
  if (!knownAs.startsWith(hostname) || !/^($|[.\]])/.test(rest)) return undefined;
  return `${start}${formerName.toLowerCase()}${rest}`;
}
