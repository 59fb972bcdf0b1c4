import satisfies from 'semver/functions/satisfies.js';
import validRange from 'semver/ranges/valid.js';
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { originOf, positionOf, positionsOf, put } from '../yaml/tree.js';
import { list } from '../../base/text/words.js';
import type { Infra, Install, Server } from './infra.js';
import { makeInstall } from './installs.js';

/** Applies the manifests' `requires`, `after` and `conflicts` to one server, adding the taskservs that are missing. */
export function addDependencies(infra: Infra, server: Server, problems: Problems): void {
  const present = (): Install[] => server.installs.filter((install) => !install.absent);
  // Add the taskservs that are required by name first, since one of them may provide a required capability.
  const unmet: [Install, string][] = [];
  const pending = present();
  for (const install of pending) {
    for (const name of Object.keys(install.package?.manifest.requires ?? {})) {
      if (taskservsProviding(server, name).length > 0) continue;
      const added = addRequired(infra, install, name, name, problems);
      if (added) pending.push(added);
      else unmet.push([install, name]);
    }
  }
  for (const [install, capability] of unmet) {
    if (taskservsProviding(server, capability).length > 0) continue;
    const providers = infra.library
      .names('taskserv')
      .filter((name) => infra.library.find('taskserv', name, problems)?.manifest.provides?.includes(capability));
    const [only] = providers;
    if (providers.length === 1 && only && addRequired(infra, install, capability, only, problems)) {
      return addDependencies(infra, server, problems);
    }
    reportUnmet(infra, install, capability, providers, problems);
  }
  for (const install of present()) link(install, problems);
}

/** The server's taskservs that have this name, run this package or provide this capability. */
function taskservsProviding(server: Server, name: string): Install[] {
  return server.installs.filter(
    (install) =>
      install.kind === 'taskserv' &&
      !install.absent &&
      (install.name === name || install.packageName === name || install.package?.manifest.provides?.includes(name)),
  );
}

/** Adds the taskserv `name` before the install whose manifest asks for it under `key`, unless the server lists it. */
function addRequired(
  infra: Infra,
  dependent: Install,
  key: string,
  name: string,
  problems: Problems,
): Install | undefined {
  const { server } = dependent;
  const isListed = server.installs.some((install) => install.kind === 'taskserv' && install.name === name);
  if (isListed || !infra.library.find('taskserv', name, problems)) return undefined;
  const entry = put({}, 'name', name, originOf(dependent.package?.manifest.requires ?? {}, key));
  const added = makeInstall(infra, server, 'taskserv', entry, problems);
  const firstCluster = server.installs.findIndex((install) => install.kind === 'cluster');
  server.installs.splice(dependent.kind === 'cluster' ? firstCluster : server.installs.indexOf(dependent), 0, added);
  return added;
}

function reportUnmet(infra: Infra, install: Install, name: string, providers: string[], problems: Problems): void {
  const absent = install.server.installs.find(
    (other) => other.absent && other.kind === 'taskserv' && [name, ...providers].includes(other.name),
  );
  let reason = 'no library has';
  let hint = suggest(name, infra.library.names('taskserv'));
  if (absent) {
    reason = 'is marked absent';
    hint = `Remove ${install.name} too, or keep ${absent.name}.`;
  } else if (providers.length > 0) {
    reason = 'several taskservs provide';
    hint = `List one of them on the server: ${list(providers, 8, 'or')}.`;
  }
  problems.add('unmet_requirement', `${install.packageName} requires "${name}", which ${reason}`, {
    position: positionOf(install.package?.manifest.requires, name, 'key'),
    related: positionsOf(absent?.entry, 'name'),
    hint,
  });
}

function link(install: Install, problems: Problems): void {
  const { requires = {}, after = [], conflicts = [] } = install.package?.manifest ?? {};
  const others = (name: string): Install[] =>
    taskservsProviding(install.server, name).filter((other) => other !== install);
  install.after = after.flatMap(others);
  install.requires = Object.keys(requires).flatMap(others);
  for (const [name, range] of Object.entries(requires)) {
    if (validRange(range) === null || validRange(range) === '*') continue;
    for (const other of others(name)) {
      const version = other.package?.manifest.version;
      if (version !== undefined && satisfies(version, range)) continue;
      const message = `${install.packageName} requires ${name} ${range}, but ${other.name} has ${version ?? 'no version'}`;
      problems.add('version_mismatch', message, {
        position: positionOf(requires, name),
        related: positionsOf(other.package?.manifest, 'version'),
      });
    }
  }
  for (const [index, name] of conflicts.entries()) {
    for (const other of others(name)) {
      const verb = other.packageName === name ? 'is the package' : 'provides';
      const through = other.name === name ? '' : `, which ${verb} ${name}`;
      problems.add('conflict', `${install.name} conflicts with ${other.name}${through}`, {
        position: install.locate(),
        related: [...positionsOf(other.entry, 'name'), ...positionsOf(conflicts, index)],
        hint: 'A server can have only one of them.',
      });
    }
  }
}
