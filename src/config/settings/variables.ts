import { isTree, mapChildren, merge, originOf, put, valueAt, type Tree } from '../yaml/tree.js';
import { referencesIn, type Reference } from '../references/deferred.js';
import type { Install, Server } from './infra.js';

const merged = new WeakMap<Install['entry'], unknown>();

/** The manifest's defaults under the settings' values. It may hold references, or be one. */
export function variablesOf(install: Install): unknown {
  const { vars = {} } = install.entry;
  if (!merged.has(install.entry)) merged.set(install.entry, isTree(vars) ? withDefaults(install, vars) : vars);
  return merged.get(install.entry);
}

export function withDefaults(install: Install, vars: Tree): Tree {
  const defaults = merge(install.package?.defaults);
  for (const [name, schema] of Object.entries(install.package?.manifest.vars ?? {})) {
    if ('default' in schema) put(defaults, name, schema.default, originOf(schema, 'default'));
  }
  let given = vars;
  if (install.package?.manifest.templates === 'ansible') {
    // In Ansible any value replaces its default: also a map, and also none.
    for (const name of Object.keys(vars)) delete defaults[name];
  } else {
    // Drop a variable that is written without a value, so that its default applies.
    given = mapChildren(vars, (value, name) =>
      value === null && Object.hasOwn(defaults, name) ? undefined : value,
    ) as Tree;
  }
  const all = merge(defaults, given);
  for (const name of Object.keys(all)) if (!reaches(install, name)) delete all[name];
  return all;
}

/** False for a variable that the manifest limits to other roles than this member's. */
export function reaches({ package: found, role }: Install, variable: string): boolean {
  const roles = valueAt(found?.manifest.vars, variable, 'roles');
  return !Array.isArray(roles) || roles.includes(role);
}

/** The references in a server's own keys, its packages aside. */
export function serverReferences({ settings }: Server): Reference[] {
  const { taskservs, clusters, ...own } = settings;
  return referencesIn(own);
}
