import type { Position } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { readSource } from '../../config/yaml/source.js';
import { isTree, type Tree } from '../../config/yaml/tree.js';
import { parseYamlStream } from '../../config/yaml/yaml.js';
import { listAt } from './object.js';

/** The objects in a file, as kubectl reads them: YAML 1.1, lists opened, and no references. */
export function readObjects(file: string, problems: Problems, namedAt: Position | undefined): Tree[] {
  const source = readSource(file, namedAt);
  const documents = parseYamlStream(source, problems, (text, _offset, isPlain) => (isPlain ? plainValue(text) : text));
  return documents.flatMap((document) => {
    if (isTree(document)) return document.kind === 'List' ? listAt(document, 'items') : [document];
    if (document !== null) {
      problems.add('invalid_value', `${file} holds a document that is no object`, { position: namedAt });
    }
    return [];
  });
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
