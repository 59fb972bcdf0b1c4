import { settings as settingsValidator } from '#validators';
import { version } from '#version';
import { dirname } from 'node:path';
import satisfies from 'semver/functions/satisfies.js';
import type { Settings } from '../../../schemas/source/settings.js';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { checkRange } from '../library/versions.js';
import { LIMITS } from '../../base/limits.js';
import { loadFile } from '../yaml/file.js';
import type { Source } from '../yaml/source.js';
import { entriesOf, formatPath, mapChildren, positionOf, type Key, type Tree } from '../yaml/tree.js';
import { Deferred, type Reference } from '../references/deferred.js';
import { Memo } from '../../base/memo.js';
import { resolvePath } from '../../base/text/path.js';
import { listServers, mergeSettings, withEmptyServers } from './server-map.js';

/** Keys that are read only when a step needs them. Any reference may stand in or below one. */
const LATE_KEYS = new Set<Key | undefined>([
  ...['vars', 'token', 'options', 'with', 'variables', 'values'],
  ...['username', 'password', 'access_key_id', 'secret_access_key', 'session_token', 'secret'],
  ...['network_public_ip', 'network_private_ip', 'ssh', 'sudo_password'],
  ...['zone', 'plan', 'image', 'root_size_gb', 'user_data', 'ssh_keys', 'firewall', 'storages'],
]);

const LATE_BACKUP_KEYS = new Set<Key>(['repository', 'password', 'env', 'ping']);

/** Keys that must have a value at once, because nothing else can be checked without them. */
const ESSENTIAL_KEYS = new Set<Key | undefined>(['name', 'hostname', 'provider', 'type', 'package', 'extends']);

/**
 * Reads the settings, merged over the files that they extend. `files` are all of those, the strongest first.
 * References to unset variables are added to `unset`.
 */
export function readSettings(
  source: Source,
  problems: Problems,
  unset: Reference[],
): { settings: Settings; files: string[] } {
  const { tree, files } = readWithBases(source, problems, unset);
  const settings = listServers(tree, [...files.values()], problems) as Settings;
  if (settings.name === undefined && problems.size === 0) {
    problems.add('invalid_value', 'the settings need a "name"', {
      position: source.positionAt(0),
      hint: 'It labels all that this infra owns, so make it unique. It is never inherited.',
    });
  }
  const range = checkRange(settings, 'required_version', problems);
  if (range !== undefined && !satisfies(version, range)) {
    problems.add('wrong_version', `this infra needs provisioning ${range}, and this is ${version}`, {
      position: positionOf(settings, 'required_version'),
    });
  }
  return { settings, files: [...files.keys()] };
}

function readWithBases(
  first: Source,
  problems: Problems,
  unset: Reference[],
): { tree: Tree; files: Map<string, Tree> } {
  // Keep the files read so far, since two bases may extend the same file.
  const loaded = new Memo<Tree>();
  const weakestFirst: [string, Tree][] = [];
  let extended = 0;
  const read = (file: string, chain: string[], namedAt?: Position): Tree => {
    if (chain.length > 0) extended++;
    if (extended > LIMITS.extendedFiles) {
      const message = `the settings extend over ${LIMITS.extendedFiles} files`;
      throw new ProvisioningError('over_limit', message, { position: namedAt });
    }
    if (chain.includes(file)) {
      const message = `the settings extend themselves: ${[...chain, file].join(' → ')}`;
      throw new ProvisioningError('cycle', message, { position: namedAt });
    }
    const load = (): Tree =>
      withEmptyServers(loadFile(file === first.file ? first : file, settingsValidator, problems, namedAt));
    const own = loaded.get(file, () => dropEarlyReferences(load(), [], problems, unset) as Tree);
    const bases = entriesOf(own.extends).map(([index, path]) => {
      const tree = read(resolvePath(dirname(file), String(path)), [...chain, file], positionOf(own.extends, index));
      delete tree.name;
      return tree;
    });
    weakestFirst.push([file, own]);
    return [...bases, own].reduce(mergeSettings);
  };
  const tree = read(first.file, []);
  return { tree, files: new Map(weakestFirst.reverse()) };
}

/** Removes and reports the references under all keys but `LATE_KEYS`, since those must be known at once. */
export function dropEarlyReferences(value: unknown, path: Key[], problems: Problems, unset: Reference[]): unknown {
  if (!(value instanceof Deferred)) {
    const holdsNames = path.at(-1) === 'labels' || (path.length === 1 && path[0] !== 'defaults_servers');
    return mapChildren(value, (child, key) => {
      if (path.length === 0 && String(key).startsWith('x-')) return undefined;
      if (path.length === 1 && path[0] === 'backups' && LATE_BACKUP_KEYS.has(key)) return child;
      return !holdsNames && LATE_KEYS.has(key) ? child : dropEarlyReferences(child, [...path, key], problems, unset);
    });
  }
  const isEssential = ESSENTIAL_KEYS.has(path.at(-1)) || typeof path.at(-1) === 'number';
  for (const reference of value.paths) {
    const position = value.locate();
    if (reference[0] !== 'env') {
      const hint = 'This key shapes the infra, so it must be known before any server is asked.';
      problems.add('invalid_reference', `${formatPath(path)} can refer only to env.NAME`, { position, hint });
    } else if (isEssential) {
      problems.include(unsetVariable({ path: reference, locate: value.locate }));
    } else {
      unset.push({ path: reference, locate: value.locate });
    }
  }
  return undefined;
}

export function unsetVariable({ path, locate }: Reference): ProvisioningError {
  const message = `the environment variable ${String(path[1])} is not set`;
  return new ProvisioningError('unset_variable', message, { position: locate() });
}
