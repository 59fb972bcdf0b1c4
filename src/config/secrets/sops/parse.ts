import { isMap, isScalar, isSeq, parseDocument, visit } from 'yaml';
import type { Position } from '../../../base/errors/error.js';
import { LIMITS } from '../../../base/limits.js';
import { parseJson } from '../../../base/text/json.js';
import { Source } from '../../yaml/source.js';
import { causeAt, offsetOf, parseDocuments, TOO_DEEP } from '../../yaml/syntax.js';
import { invalid, isLeaf, type Scalar, type SopsTree } from './tree.js';

export type Format = 'yaml' | 'json' | 'dotenv';

/** Within a list, SOPS stores a comment as an item. */
const isComment = (tree: SopsTree): boolean =>
  isLeaf(tree) && /^ENC\[AES256_GCM,[^\]]*,type:comment\]$/.test(String(tree.stored));

export function formatOf(file: string, text: string): Format {
  if (file.endsWith('.env') || /^sops_mac=/m.test(text)) return 'dotenv';
  return file.endsWith('.json') ? 'json' : 'yaml';
}

/** Parses a secrets file. Its errors never quote the text, which may hold an unencrypted secret. */
export function parse(
  file: string,
  text: string,
  format: Format,
  { isDraft = false } = {},
): { values: SopsTree; metadata?: SopsTree } {
  if (format === 'dotenv') return parseDotenv(file, text);
  const values = parseYaml(file, text, format);
  if (isDraft) checkDraft(file, text, format, values);
  if (!(values instanceof Map)) return { values: new Map() };
  const metadata = values.get('sops');
  values.delete('sops');
  return { values, metadata };
}

/** Refuses text that an operator has edited, and that metadata cannot be added to. */
function checkDraft(file: string, text: string, format: Format, values: SopsTree): void {
  const isEmpty = isLeaf(values) && values.stored === null && format === 'yaml';
  if (!(values instanceof Map) && !isEmpty) throw invalid(`${file} must hold a map of names and secrets`);
  if (format === 'yaml') {
    const source = new Source(file, text);
    visit(parseDocument(text, { logLevel: 'silent' }), {
      Node(place, node) {
        const at = { ...source.positionAt(offsetOf(node) ?? 0), text: '' };
        if (node.tag ?? node.anchor) throw invalid(`line ${at.line} has a tag or an anchor, which cannot be kept`, at);
        const isPlainKey = place === 'key' && isScalar(node) && node.type === 'PLAIN';
        if (isPlainKey && (typeof node.value !== 'string' || /^([-+.]?\d[\d_:.TZ+-]*|0b[01_]+|<<)$/.test(node.value)))
          throw invalid(`the name in line ${at.line} needs quotes, since sops takes only text as a name`, at);
      },
    });
  }
  if (format === 'json' && parseJson(text) === undefined) throw invalid(`${file} is not valid JSON`);
  if (format === 'yaml' && /^[ {]/.test(text.split('\n').find((line) => /^\s*[^\s#-]/.test(line)) ?? ''))
    throw invalid(`${file} must have its names at the start of their lines`);
}

/** Parses YAML, and JSON too, since JSON.parse loses the order of keys and the digits of large numbers. */
function parseYaml(file: string, text: string, format: Format): SopsTree {
  const source = new Source(file, text);
  const at = (offset = 0): Position => ({ ...source.positionAt(offset), text: '' });
  const refuse = (cause: string, offset?: number, hint?: string): Error =>
    invalid(`${file} cannot be read as ${format.toUpperCase()}: ${cause}`, at(offset), hint);
  const options = { intAsBigInt: true, stringKeys: true, resolveKnownTags: false };
  const documents = parseDocuments(text, options, refuse);
  const [error] = documents.flatMap(({ errors }) => errors);
  if (error) {
    const [cause, hint] = causeAt(source.positionAt(error.pos[0]), source) ?? [
      error.code.toLowerCase().replaceAll('_', ' '),
    ];
    throw refuse(cause, error.pos[0], hint);
  }
  const [document, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
  if (second) throw refuse('more than one document', second.range[0]);

  const convert = (node: unknown): SopsTree => {
    if (isSeq(node)) return node.items.map(convert).filter((item) => !isComment(item));
    if (isMap(node)) {
      const map = new Map<string, SopsTree>();
      for (const { key, value } of node.items) {
        if (map.has(String(key))) throw refuse('a key is written twice', offsetOf(key));
        map.set(String(key), convert(value));
      }
      return map;
    }
    const position = at(offsetOf(node));
    if (node === null || isScalar(node)) return { stored: (node?.value ?? null) as Scalar, position };
    throw invalid(`${file} holds an alias, which SOPS never writes`, position);
  };
  return convert(document?.contents ?? null);
}

function parseDotenv(file: string, text: string): { values: SopsTree; metadata: SopsTree } {
  const values = new Map<string, SopsTree>();
  const metadata = new Map<string, SopsTree>();
  // Split at CRLF only if every line ends so, as after a checkout on Windows. Any other CR is part of a value.
  const lines = text.split(/(?<!\r)\n/.test(text) ? '\n' : '\r\n');
  for (const [index, line] of lines.entries()) {
    if (line === '' || line.startsWith('#')) continue;
    const position = { file, line: index + 1, column: 1, text: '' };
    const equals = line.indexOf('=');
    if (equals < 0) throw invalid(`${file} has a line that is not NAME=value`, position);
    const name = line.slice(0, equals);
    if (values.has(name)) throw invalid(`${file} sets a name twice`, position);
    const leaf = { stored: line.slice(equals + 1).replaceAll('\\n', '\n'), position };
    const path = name.slice('sops_'.length).split(/__(?:map|list)_/);
    if (!name.startsWith('sops_')) values.set(name, leaf);
    else if (path.length > LIMITS.yamlDepth) throw invalid(`in ${file}, ${TOO_DEEP}`, position);
    else unflatten(metadata, path, leaf);
  }
  return { values, metadata };
}

/** Stores a leaf under its path. A list becomes a map keyed by index, which `subtree` reads the same way. */
function unflatten(parent: Map<string, SopsTree>, [key = '', ...rest]: string[], leaf: SopsTree): SopsTree {
  const existing = parent.get(key);
  const child = existing instanceof Map ? existing : new Map<string, SopsTree>();
  return parent.set(key, rest.length === 0 ? leaf : unflatten(child, rest, leaf));
}
