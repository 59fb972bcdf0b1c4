import { join } from 'node:path';
import satisfies from 'semver/functions/satisfies.js';
import type { EntrySettings } from '../../../schemas/source/cluster.js';
import type { ServerSettings } from '../../../schemas/source/server.js';
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { groupBy } from '../../base/group.js';
import { oncePerObject } from '../../base/memo.js';
import { isFolder } from '../library/folder.js';
import type { Kind } from '../library/package.js';
import { checkRange } from '../library/versions.js';
import { childOf, isTree, merge, originOf, positionOf, positionsOf, put, type Tree } from '../yaml/tree.js';
import { installId, type Infra, type InfraDraft, type Install, type Server } from './infra.js';

const DEFAULT_PROFILE = 'default';
const DEFAULT_ROLE = 'member';

/** The entries of the defaults, then the server's own; the same name merges. */
export function listedInstalls(
  infra: Infra,
  server: Server,
  layers: Partial<ServerSettings>[],
  problems: Problems,
): Install[] {
  return (['taskserv', 'cluster'] as const).flatMap((kind) => {
    const entries = new Map<string, Tree>();
    for (const layer of layers) {
      for (const [name, entry] of entriesByName(layer[`${kind}s`] ?? [], kind, problems)) {
        const under = entries.get(name);
        entries.set(name, under ? merge(under, entry) : entry);
      }
    }
    return [...entries.values()].map((entry) => makeInstall(infra, server, kind, entry, problems));
  });
}

function entriesByName(list: (string | EntrySettings)[], kind: Kind, problems: Problems): Map<string, Tree> {
  const entries = new Map<string, Tree>();
  for (const [index, entry] of asEntries(list).entries()) {
    if (typeof entry.name !== 'string') continue;
    if (entries.has(entry.name)) {
      problems.add('duplicate', `the ${kind} ${entry.name} is listed twice`, { position: positionOf(list, index) });
    }
    entries.set(entry.name, entry);
  }
  return entries;
}

/** A list of packages, with each plain name written out as `{ name }`. All servers share the entries of the defaults. */
export const asEntries = oncePerObject((list: unknown[]): Tree[] =>
  list.map((written, index) => (isTree(written) ? written : put({}, 'name', written, originOf(list, index)))),
);

export function makeInstall(infra: Infra, server: Server, kind: Kind, own: Tree, problems: Problems): Install {
  const name = String(own.name);
  const shared = kind === 'cluster' ? (childOf(infra.settings.clusters, name) as Tree | undefined) : undefined;
  const entry = (shared ? merge(shared, own) : own) as EntrySettings;
  const packageName = entry.package ?? name;
  const found = infra.library.find(kind, packageName, problems);
  const install: Install = {
    id: installId(kind, name, server.hostname),
    kind,
    name,
    server,
    packageName,
    package: found,
    entry,
    profile: entry.profile ?? DEFAULT_PROFILE,
    role: kind === 'cluster' ? (entry.role ?? found?.manifest.roles?.[0] ?? DEFAULT_ROLE) : '',
    mode: entry.install_mode,
    absent: server.absent || entry.state === 'absent',
    requires: [],
    after: [],
    locate: () => positionOf(entry, 'name'),
  };
  if (!install.absent) checkPackage(infra, install, problems);
  return install;
}

/** Where mode `server` finds its files. */
export function ownFolderOf(infra: Infra, install: Install): string {
  return join(infra.folder, `${install.kind}s`, install.name, install.server.hostname, install.profile);
}

function checkPackage(infra: Infra, install: Install, problems: Problems): void {
  const { package: found, entry, kind, packageName } = install;
  if (!found) {
    // Accept a package that only has folders in the infra. Mode `server` needs no more, and the mode is chosen later.
    if (isFolder(join(infra.folder, `${kind}s`, install.name))) return;
    const other = kind === 'cluster' ? 'taskserv' : 'cluster';
    return problems.add('unknown_package', `there is no ${kind} package "${packageName}"`, {
      position: positionOf(entry, 'package' in entry ? 'package' : 'name'),
      hint: infra.library.names(other).includes(packageName)
        ? `It is a ${other}: list it under ${other}s.`
        : `${suggest(packageName, infra.library.names(kind)) ?? ''} "provisioning ${kind} new ${packageName}" starts one.`.trim(),
    });
  }
  const { roles, version } = found.manifest;
  if (roles && kind === 'cluster' && !roles.includes(install.role)) {
    problems.add('unknown_role', `${packageName} has no role "${install.role}"`, {
      position: positionOf(entry, 'role'),
      hint: suggest(install.role, roles),
    });
  }
  const range = checkRange(entry, 'version', problems);
  if (range === undefined || (version !== undefined && satisfies(version, range))) return;
  const message = `${packageName} ${range} is wanted, but the library "${found.library}" has ${version ?? 'no version'}`;
  problems.add('version_mismatch', message, {
    position: positionOf(entry, 'version'),
    related: positionsOf(found.manifest, 'version'),
  });
}

/** Gathers the servers' entries into clusters. */
export function addClusters(infra: InfraDraft, problems: Problems): void {
  const all = [...infra.installs.values()].filter(({ kind }) => kind === 'cluster');
  for (const [name, entries] of groupBy(all, (install) => install.name)) {
    const found = entries[0]?.package;
    const roles = found?.manifest.roles ?? [];
    const members = entries
      .filter(({ absent }) => !absent)
      .sort((a, b) => roles.indexOf(a.role) - roles.indexOf(b.role));
    infra.clusters.set(name, { name, package: found, roles, members, entries });
    const [first] = members;
    const admits = first?.package && infra.library.hasScript(first.package, first.profile, 'admit');
    if (admits && roles.indexOf(first.role) > 0) {
      problems.add('no_leader', `the cluster ${name} has no member of the role ${roles[0]}`, {
        position: positionOf(first.entry, 'role'),
        hint: 'The first role starts the cluster and admits the others.',
      });
    }
  }
}
