import { classFile as classValidator } from '#validators';
import { join } from 'node:path';
import type { ClassFile } from '../../../schemas/source/class.js';
import type { Position } from '../../base/errors/error.js';
import { Problems, refusal } from '../../base/errors/problems.js';
import { suggest } from '../../base/errors/suggest.js';
import type { Library } from '../library/library.js';
import { checkVersion } from '../library/versions.js';
import { check } from '../yaml/check.js';
import { findYaml, yamlNamesIn } from '../yaml/file.js';
import { readSource } from '../yaml/source.js';
import { parseYaml } from '../yaml/yaml.js';
import { parseReferences } from '../references/parse.js';
import { checkClass } from './check-class.js';

export interface ClusterClass {
  name: string;
  file: string;
  /** Which library supplied it, as shown to the user. */
  library: string;
  /** Its templates and patches hold references. */
  definition: ClassFile;
}

export function classNames({ roots }: Library): string[] {
  return [...new Set(roots.flatMap(({ folder }) => yamlNamesIn(join(folder, 'classes'))))].sort();
}

/** The first of that name in the library. Throws all the mistakes that it has. */
export function loadClass(library: Library, name: string): ClusterClass | undefined {
  if (!classNames(library).includes(name)) return undefined;
  for (const { folder, label } of library.roots) {
    const file = findYaml(join(folder, 'classes', name));
    if (file !== undefined) return { name, file, library: label, definition: readDefinition(file) };
  }
  return undefined;
}

/** For a name from the command line. */
export function requireClass(library: Library, name: string): ClusterClass {
  const found = loadClass(library, name);
  if (found) return found;
  throw refusal('no_match', `no library has the class "${name}"`, { hint: suggest(name, classNames(library)) });
}

function readDefinition(file: string): ClassFile {
  const problems = new Problems();
  const source = readSource(file);
  // References to the environment stay as written too, so that a class is the same for everyone who runs it.
  const parsed = parseYaml(source, problems, (text, offset) => {
    const locate = (): Position => source.positionAt(offset);
    return problems.attempt(() => parseReferences(text, locate)) ?? text;
  });
  const subject = { locate: () => source.positionAt(0) };
  const definition = check(classValidator, parsed ?? {}, problems, subject) as ClassFile | undefined;
  checkVersion(definition, problems);
  if (definition) checkClass(definition, problems);
  problems.throwIfAny();
  return definition as ClassFile;
}
