import { manifest as manifestValidator } from '#validators';
import { join } from 'node:path';
import type { Manifest } from '../../../schemas/source/package.js';
import type { Problems } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import { findYaml, loadFile } from '../yaml/file.js';
import { readSource } from '../yaml/source.js';
import { entriesOf, isTree, positionOf, type Tree } from '../yaml/tree.js';
import { parseYamlStream } from '../yaml/yaml.js';
import { referencesIn } from '../references/deferred.js';
import { subfolders } from './folder.js';
import { checkRange, checkVersion } from './versions.js';

export type Kind = 'taskserv' | 'cluster';

export interface Package {
  name: string;
  folder: string;
  /** Which library supplied it, as shown to the user. */
  library: string;
  /** `health`, `services` and the defaults of `vars` may still hold references. */
  manifest: Manifest;
  profiles: string[];
  /** With `templates: ansible`: the values of its defaults.yaml. */
  defaults?: Tree;
}

const PROBES = ['command', 'http', 'tcp', 'file'];
const FACTS: Record<string, string[]> = { server: ['hostname', 'public_ip', 'private_ip'], install: ['name'] };

export function loadPackage(kind: Kind, name: string, folder: string, library: string, problems: Problems): Package {
  const loaded = problems.attempt(() => {
    const file = findYaml(join(folder, 'package'));
    return file === undefined ? {} : loadFile(file, manifestValidator, problems);
  });
  const manifest: Manifest = dropMisplacedReferences(loaded ?? {}, problems);
  manifest.version = checkVersion(manifest, problems);
  for (const required of Object.keys(manifest.requires ?? {})) checkRange(manifest.requires, required, problems);
  checkHealth(manifest, problems);
  checkRoles(manifest, problems);
  checkUploads(manifest, problems);
  checkBackup(manifest, problems);
  checkHooksAndActions(kind, manifest, problems);
  if (kind === 'taskserv' && manifest.roles) {
    problems.add('invalid_value', 'only a cluster has roles', { position: positionOf(manifest, 'roles', 'key') });
  }
  const defaults =
    manifest.templates === 'ansible' ? problems.attempt(() => readDefaults(folder, problems)) : undefined;
  for (const variable of Object.keys(defaults ?? {}).filter(
    (each) => manifest.vars?.[each]?.upload && defaults?.[each],
  )) {
    const position = positionOf(defaults, variable);
    problems.add('invalid_value', `${variable} is an upload, so only the settings can give it a value`, { position });
    delete defaults?.[variable];
  }
  return { name, folder, library, manifest, profiles: subfolders(folder), defaults };
}

/** A role's defaults/main.yml, as it is. So it holds no references, and a key may be written twice. */
function readDefaults(folder: string, problems: Problems): Tree | undefined {
  const file = findYaml(join(folder, 'defaults'));
  if (file === undefined) return undefined;
  const source = readSource(file);
  const [defaults = {}, ...others] = parseYamlStream(source, problems, (text) => text);
  if (isTree(defaults) && others.length === 0) return defaults;
  problems.add('invalid_value', 'the file must hold one map of variables', { position: source.positionAt(0) });
  return undefined;
}

function dropMisplacedReferences(manifest: Tree, problems: Problems): Tree {
  for (const [key, value] of Object.entries(manifest)) {
    if (key === 'vars') continue;
    const takesReferences = key === 'health' || key === 'services';
    for (const { path, locate } of referencesIn(value)) {
      const [root = '', name] = path.map(String);
      if (takesReferences && (root === 'vars' || Object.hasOwn(FACTS, root))) {
        // A manifest that declares no variables takes any.
        if (root === 'vars' && !manifest.vars) continue;
        const known = FACTS[root] ?? Object.keys(manifest.vars ?? {});
        if (known.includes(name ?? '')) continue;
        problems.add('invalid_reference', `there is no ${root}.${name}`, {
          position: locate(),
          hint: suggest(name ?? '', known),
        });
      } else {
        const hint =
          'In a manifest, `health` and `services` can refer to vars.NAME, server.private_ip and install.name.';
        problems.add('invalid_reference', `${key} cannot hold this reference`, { position: locate(), hint });
      }
      delete manifest[key];
    }
  }
  return manifest;
}

/** The actions that provisioning runs by itself, when they are due. */
export const isLifecycle = (action: string): boolean => /^(install(-.*)?|uninstall|admit|evict|probe)$/.test(action);

/** A declared action is left out of the digest, so it must not be a script that an install depends on. */
function checkHooksAndActions(kind: Kind, { hooks = {}, actions = {} }: Manifest, problems: Problems): void {
  for (const hook of ['before_rollout', 'prefetch'] as const) {
    if (kind === 'cluster' || hooks[hook] === undefined) continue;
    problems.add('invalid_value', `only a cluster has ${hook}`, { position: positionOf(hooks, hook, 'key') });
  }
  for (const [name, action] of Object.entries(actions)) {
    const isScriptTaken =
      isLifecycle(action.script?.replace(/\.sh$/, '') ?? '') || Object.values(hooks).includes(action.script);
    if (!isLifecycle(name) && !isScriptTaken) continue;
    problems.add(
      'invalid_value',
      `${isScriptTaken ? action.script : name} cannot be an action: provisioning runs it when it is due`,
      {
        position: positionOf(action, 'script'),
      },
    );
  }
}

function checkHealth(manifest: Manifest, problems: Problems): void {
  for (const check of manifest.health ?? []) {
    if (PROBES.filter((probe) => probe in check).length !== 1) {
      const message = 'a health check needs exactly one of command, http, tcp and file';
      problems.add('invalid_value', message, { position: positionOf(check) });
    }
    for (const { locate } of referencesIn(check.command)) {
      const hint = 'Variables are in its environment: write "$VAR_NAME".';
      problems.add('invalid_reference', 'a command cannot hold a reference', { position: locate(), hint });
    }
  }
}

/** The roles to which checks, services and variables are limited must be the package's own. */
function checkRoles(manifest: Manifest, problems: Problems): void {
  const { health = [], services = {}, vars = {}, backup = { roles: [] }, roles: known = [] } = manifest;
  for (const [name, schema] of Object.entries(vars)) {
    const roles = schema.roles ?? undefined;
    if (roles === undefined || (Array.isArray(roles) && roles.length > 0)) continue;
    problems.add('invalid_value', `vars.${name}.roles must be a list of one or more roles`, {
      position: positionOf(schema, 'roles'),
    });
  }
  for (const { roles } of [...health, ...Object.values(services), ...Object.values(vars), backup]) {
    for (const [index, role] of entriesOf(roles)) {
      if (known.includes(String(role))) continue;
      problems.add('unknown_role', `the package has no role "${String(role)}"`, {
        position: positionOf(roles, index),
        hint: suggest(String(role), known),
      });
    }
  }
}

/** Only the settings choose what is uploaded, so that a package from elsewhere cannot pick up the operator's files. */
function checkUploads({ vars = {} }: Manifest, problems: Problems): void {
  for (const [name, schema] of Object.entries(vars)) {
    const refuse = (key: string, message: string): void =>
      problems.add('invalid_value', `vars.${name}${message}`, { position: positionOf(schema, key) });
    if (typeof (schema.upload ?? false) !== 'boolean') refuse('upload', '.upload must be true or false');
    if (schema.upload !== true) continue;
    if (schema.type !== 'string') refuse('upload', ' is an upload, so it needs "type: string"');
    if ((schema.default ?? '') !== '') refuse('default', " is an upload, so its default can only be ''");
  }
}

function checkBackup({ backup, vars }: Manifest, problems: Problems): void {
  if (backup?.when === undefined || !vars || Object.hasOwn(vars, backup.when)) return;
  problems.add('invalid_value', `the package has no variable "${backup.when}"`, {
    position: positionOf(backup, 'when'),
    hint: suggest(backup.when, Object.keys(vars)),
  });
}

/** By key, the scripts that a manifest's `backup` names. */
export function backupScriptsOf({ backup }: Manifest = {}): [string, string][] {
  const keys = ['save', 'restore', 'verify', 'before_restore', 'identity'] as const;
  return keys.flatMap((key) => (backup?.[key] === undefined ? [] : [[key, backup[key]] as [string, string]]));
}
