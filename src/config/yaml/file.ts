import { existsSync, readdirSync, statSync } from 'node:fs';
import { extname, join } from 'node:path';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { Deferred, substitute, type Lookup } from '../references/deferred.js';
import { parseReferences } from '../references/parse.js';
import { check } from './check.js';
import type { Validator } from './schema.js';
import { readSource, type Source } from './source.js';
import { isTree, type Tree } from './tree.js';
import { parseYaml } from './yaml.js';

const YAML_ENDINGS = ['.yaml', '.yml', '.json'];

/** Finds `stem` with any YAML ending. Throws if there are two, since choosing one would be a guess. */
export function findYaml(stem: string): string | undefined {
  const found = YAML_ENDINGS.map((ending) => stem + ending).filter((file) => existsSync(file));
  if (found.length < 2) return found[0];
  throw new ProvisioningError('ambiguous_file', `both ${found.join(' and ')} exist`, { hint: 'Keep one of them.' });
}

/** The names of a folder's YAML files, without their endings. */
export function yamlNamesIn(folder: string): string[] {
  const files = statSync(folder, { throwIfNoEntry: false })?.isDirectory() ? readdirSync(folder) : [];
  const names = files.filter((file) => YAML_ENDINGS.includes(extname(file)) && !file.startsWith('.'));
  return [...new Set(names.map((file) => file.slice(0, -extname(file).length)))].sort();
}

/** The names of the YAML files in this subfolder of any of `folders`. */
export function yamlNamesBelow(folders: string[], subfolder: string): string[] {
  return [...new Set(folders.flatMap((folder) => yamlNamesIn(join(folder, subfolder))))].sort();
}

/** That file of the first of `folders` that has one. */
export function findYamlBelow(folders: string[], subfolder: string, name: string): string | undefined {
  const home = folders.find((folder) => yamlNamesIn(join(folder, subfolder)).includes(name));
  return home && findYaml(join(home, subfolder, name));
}

/** Resolves references to environment variables that are set. Others stay references until a step needs them. */
export const fromEnvironment: Lookup = ({ path: [root, name, ...rest] }) =>
  root === 'env' && name !== undefined && rest.length === 0 && Object.hasOwn(process.env, name)
    ? process.env[name]
    : undefined;

/** Reads a YAML file and checks it. Invalid parts are noted and left out. Throws where it cannot be parsed at all. */
export function loadFile(
  file: string | Source,
  validator: Validator,
  problems: Problems,
  namedAt?: Position,
  known = fromEnvironment,
): Tree {
  const source = typeof file === 'string' ? readSource(file, namedAt) : file;
  const parsed = parseYaml(source, problems, (text, offset) => {
    if (!text.includes('${{')) return text;
    const locate = (): Position => source.positionAt(offset);
    // Replace a malformed reference by an empty one, which passes the schema. So it is reported only once.
    return substitute(problems.attempt(() => parseReferences(text, locate)) ?? new Deferred([], locate), known);
  });
  if (parsed !== null && !isTree(parsed)) {
    throw new ProvisioningError('invalid_value', 'the file must hold a map of keys', {
      position: source.positionAt(0),
    });
  }
  return (check(validator, parsed ?? {}, problems) as Tree | undefined) ?? {};
}
