import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import type { Position } from '../../errors/error.js';
import { invalid, isLeaf, type Scalar, type Tree } from './tree.js';

export type Format = 'yaml' | 'json' | 'dotenv';

export interface Parsed {
  values: Map<string, Tree>;
  metadata?: Tree;
}

/** Within a list, SOPS stores a comment as an item. */
const ENCRYPTED_COMMENT = /^ENC\[AES256_GCM,[^\]]*,type:comment\]$/;

export function formatOf(file: string, text: string): Format {
  if (file.endsWith('.env') || /^sops_mac=/m.test(text)) return 'dotenv';
  return file.endsWith('.json') ? 'json' : 'yaml';
}

/** No error quotes the text, which may be a secret in the clear. */
export function parse(file: string, text: string, format: Format): Parsed {
  const withoutMark = text.replace(/^\uFEFF/, '');
  if (format === 'dotenv') return parseDotenv(file, withoutMark);
  const values = parseYaml(file, withoutMark, format);
  if (!(values instanceof Map)) return { values: new Map() };
  const metadata = values.get('sops');
  values.delete('sops');
  return { values, metadata };
}

/** JSON goes this way too, since JSON.parse loses the order of keys and the digits of large numbers. */
function parseYaml(file: string, text: string, format: Format): Tree {
  const lineCounter = new LineCounter();
  const at = (offset = 0): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { file, line, column: col, text: '' };
  };
  const document = parseDocument(text, { lineCounter, intAsBigInt: true, stringKeys: true, resolveKnownTags: false });
  const [error] = document.errors;
  if (error) {
    const cause =
      error.code === 'MULTIPLE_DOCS' ? 'more than one document' : error.code.toLowerCase().replaceAll('_', ' ');
    throw invalid(`${file} cannot be read as ${format.toUpperCase()}: ${cause}`, at(error.pos[0]));
  }

  const convert = (node: unknown): Tree => {
    if (isMap(node)) return new Map(node.items.map(({ key, value }) => [String(key), convert(value)]));
    if (isSeq(node)) return node.items.map(convert).filter((item) => !isComment(item));
    const position = at(isNode(node) ? node.range?.[0] : 0);
    if (node === null || isScalar(node)) return { stored: (node?.value ?? null) as Scalar, position };
    throw invalid(`${file} holds an alias, which SOPS never writes`, position);
  };
  return convert(document.contents);
}

function isComment(tree: Tree): boolean {
  return isLeaf(tree) && ENCRYPTED_COMMENT.test(String(tree.stored));
}

function parseDotenv(file: string, text: string): Parsed {
  const values = new Map<string, Tree>();
  const metadata = new Map<string, Tree>();
  // Git may have changed every line ending. A single CR is part of a value.
  const lines = text.split(/(?<!\r)\n/.test(text) ? '\n' : '\r\n');
  for (const [index, line] of lines.entries()) {
    if (line === '' || line.startsWith('#')) continue;
    const position = { file, line: index + 1, column: 1, text: '' };
    const equals = line.indexOf('=');
    if (equals < 0) throw invalid(`${file} has a line that is not NAME=value`, position);
    const name = line.slice(0, equals);
    if (values.has(name)) throw invalid(`${file} sets a name twice`, position);
    const leaf = { stored: line.slice(equals + 1).replaceAll('\\n', '\n'), position };
    if (name.startsWith('sops_')) unflatten(metadata, name.slice('sops_'.length).split(/__(?:map|list)_/), leaf);
    else values.set(name, leaf);
  }
  return { values, metadata };
}

/** A list becomes a map keyed by position, which reads the same. */
function unflatten(parent: Map<string, Tree>, [key = '', ...rest]: string[], leaf: Tree): void {
  if (rest.length === 0) return void parent.set(key, leaf);
  const existing = parent.get(key);
  const child = existing instanceof Map ? existing : new Map<string, Tree>();
  parent.set(key, child);
  unflatten(child, rest, leaf);
}
