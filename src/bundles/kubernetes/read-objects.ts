import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Position } from '../../base/errors/error.js';
import { firstErrorOf, Problems } from '../../base/errors/problems.js';
import { isFolder } from '../../config/library/folder.js';
import { readSource, Source } from '../../config/yaml/source.js';
import { isTree, merge, type Tree } from '../../config/yaml/tree.js';
import { parseYamlStream } from '../../config/yaml/yaml.js';
import { listAt, textAt } from './object.js';

/** The objects in a file, or in the files directly in a folder. */
export function readObjects(path: string, problems: Problems, namedAt: Position | undefined): Tree[] {
  let files = [path];
  if (isFolder(path)) {
    const names = readdirSync(path).filter((name) => /^[^.].*\.(json|ya?ml)$/.test(name));
    files = names.sort().map((name) => join(path, name));
  }
  return files.flatMap((file) => parseObjects(readSource(file, namedAt), problems, namedAt));
}

/** The objects that a program has printed. They have no positions, since that text is in no file and may hold secrets. */
export function printedObjects(program: string, text: string, namedAt: Position | undefined): Tree[] {
  const problems = new Problems();
  const objects = problems.attempt(() => parseObjects(new Source(`what ${program} prints`, text), problems, namedAt));
  try {
    problems.throwIfAny();
  } catch (error) {
    const cause = firstErrorOf(error);
    throw cause.with({
      message: `cannot read what ${program} prints: ${cause.message}`,
      position: namedAt,
      related: [],
    });
  }
  return JSON.parse(JSON.stringify(objects ?? [])) as Tree[];
}

/** Reads objects as kubectl does: YAML 1.1, lists opened, and no references. */
function parseObjects(source: Source, problems: Problems, namedAt: Position | undefined): Tree[] {
  const documents = parseYamlStream(source, problems, (text, _offset, isPlain) => (isPlain ? plainValue(text) : text));
  return documents.flatMap((document) => {
    if (isTree(document)) return opened(document);
    if (document !== null) {
      problems.add('invalid_value', `${source.file} holds a document that is no object`, { position: namedAt });
    }
    return [];
  });
}

/** The items of a list, or else the object itself. Those of a ConfigMapList need not say that they are ConfigMaps. */
function opened(object: Tree): Tree[] {
  const listKind = textAt(object, 'kind') ?? '';
  if (listKind !== 'List' && !(listKind.endsWith('List') && 'items' in object)) return [object];
  const implied = listKind === 'List' ? {} : { apiVersion: object.apiVersion, kind: listKind.replace(/List$/, '') };
  return listAt(object, 'items').flatMap((item) => opened(merge(implied, item)));
}

function plainValue(text: string): unknown {
  if (/^(y|Y|yes|Yes|YES|on|On|ON|True|TRUE)$/.test(text)) return true;
  if (/^(n|N|no|No|NO|off|Off|OFF|False|FALSE)$/.test(text)) return false;
  const [, sign, digits = ''] = /^([+-]?)([\d.].*)$/.exec(text.replaceAll('_', '')) ?? [];
  if (text.startsWith('_') || !/^(0x[\da-f]+|0b[01]+|0o[0-7]+|(\d+\.?\d*|\.\d+)(e[+-]?\d+)?)$/i.test(digits))
    return text;
  const amount = /^0[0-7]+$/.test(digits) ? parseInt(digits, 8) : Number(digits);
  if (!Number.isFinite(amount)) return text;
  return sign === '-' ? -amount : amount;
}
