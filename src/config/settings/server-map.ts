// `servers` written as a map by hostname, which merges across `extends` and ends up as the usual list.
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { childOf, entriesOf, isTree, mapChildren, merge, originOf, positionOf, put, type Tree } from '../yaml/tree.js';

/** One file's settings, in which only a `null` that is written out drops a server. An empty entry is a server too. */
export function withEmptyServers(file: Tree): Tree {
  const { servers } = file;
  if (!isTree(servers)) return file;
  const filled = mapChildren(servers, (entry, hostname) => {
    const { source, valueOffset } = originOf(servers, hostname) ?? {};
    const isDropped = /^(null|~)/i.test(source?.text.slice(valueOffset, (valueOffset ?? 0) + 4) ?? '');
    return entry === null && !isDropped ? {} : entry;
  });
  return put(merge(file), 'servers', filled, undefined);
}

/** Later settings win. A map of servers merges into an earlier list too. */
export function mergeSettings(under: Tree, over: Tree): Tree {
  if (!isTree(over.servers) || !Array.isArray(under.servers)) return merge(under, over);
  const byHostname: Tree = {};
  for (const [index, server] of entriesOf(under.servers)) {
    const hostname = String(childOf(server, 'hostname'));
    // A second server of that name is kept too, so that it is reported as usual.
    const key = Object.hasOwn(byHostname, hostname) ? `${hostname} ${index}` : hostname;
    put(byHostname, key, server, originOf(under.servers, index));
  }
  return merge(put(merge(under), 'servers', byHostname, undefined), over);
}

/** Turns the merged map into a list. `files` are the settings of each file that was read. */
export function listServers(settings: Tree, files: Tree[], problems: Problems): Tree {
  const { servers } = settings;
  if (!isTree(servers)) return settings;
  const defined = files.flatMap(hostnamesIn);
  const listed: Tree[] = [];
  for (const [hostname, entry] of Object.entries(servers)) {
    const origin = originOf(servers, hostname);
    if (isTree(entry)) {
      const named = put({}, 'hostname', hostname, origin && { ...origin, valueOffset: origin.keyOffset });
      put(listed, listed.length, merge(named, entry), origin);
    } else if (!defined.includes(hostname)) {
      problems.add('no_match', `there is no server "${hostname}" to drop`, {
        position: positionOf(servers, hostname, 'key'),
        hint: suggest(hostname, defined) ?? 'Write {} for a server that needs no keys.',
      });
    }
  }
  return put(merge(settings), 'servers', listed, undefined);
}

function hostnamesIn({ servers }: Tree): string[] {
  const written = entriesOf(servers).filter(([, server]) => server !== null);
  return written.map(([key, server]) => (childOf(server, 'hostname') as string | undefined) ?? String(key));
}
