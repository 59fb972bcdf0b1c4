// Changes one value in the text of a YAML file.
import { isDeepStrictEqual } from 'node:util';
import { isMap, isNode, isScalar, isSeq, parse, parseDocument, Scalar, type Node, type YAMLMap } from 'yaml';
import { Problems, refusal, type Refusal } from '../../base/errors/problems.js';
import { Source } from './source.js';
import { childOf, formatPath, isTree, valueAt, type Key } from './tree.js';
import { parseYaml } from './yaml.js';

export type Value = string | number | boolean;

/** Reads back as itself without quotes, in a block and in braces, unless it looks like another type. */
const PLAIN = /^[\w./][\w./@+-]*(:[\w./@+-]+)*$/;

/**
 * The text with `value` at `path`, and every other character as it was. Keys that are missing are added.
 * A list's item that is only a name becomes a map with that `name`.
 */
export function withValue(source: Source, path: Key[], value: Value): string {
  const { text } = source;
  const refuse = (reason: string, offset: number): Refusal =>
    refusal('cannot_edit', `cannot write ${formatPath(path)}: ${reason}`, {
      position: source.positionAt(offset),
      hint: 'Change it by hand, then run "provisioning apply".',
    });
  let node: unknown = parseDocument(text, { schema: 'failsafe', uniqueKeys: false }).contents;
  let depth = 0;
  for (; depth < path.length && (isMap(node) || isSeq(node)) && node.has(path[depth]); depth++) {
    node = node.get(path[depth], true);
  }
  const [start = 0, end = 0] = (isNode(node) && node.range) || [];
  if (isScalar(node) && String(node.value).includes('${{')) throw refuse('it comes from a reference', start);
  const before = valueOf(source);
  const old = valueAt(before, ...path.slice(0, depth));
  const isNamedItem = typeof path[depth - 1] === 'number' && typeof old === 'string' && depth < path.length;
  if (depth === path.length && old instanceof Object) throw refuse('it is a map or a list, and not one value', start);
  if (depth < path.length && !isNamedItem && !isTree(old ?? {}))
    throw refuse(`${formatPath(path.slice(0, depth))} is no map`, start);

  const isJson = source.file.endsWith('.json');
  const keys = path.slice(depth).map((key) => written(String(key), isJson));
  const wasQuoted = keys.length === 0 && isScalar(node) && node.type !== Scalar.PLAIN;
  const last = written(value, isJson || wasQuoted);
  let edited: string;
  if (isMap(node) && keys.length > 0) {
    edited = withEntry(text, node, keys, last);
  } else {
    let added = inFlow(keys, last);
    if (isNamedItem) added = `{ ${written('name', isJson)}: ${text.slice(start, end)},${added.slice(1)}`;
    // Add spaces where an empty value touches its colon or a comment. A block of text ends with its line's end.
    if (text[start - 1] === ':' && start === end) added = ` ${added}`;
    if (text[end] === '#' && start === end) added += ' ';
    edited = text.slice(0, start) + added + text.slice(start + text.slice(start, end).trimEnd().length);
  }
  if (isDeepStrictEqual(valueOf(new Source(source.file, edited)), changed(before, path, value))) return edited;
  throw refuse('an anchor shares it with another place', start);
}

/** The file's value, with references as the text that they are written as. */
export function valueOf(source: Source): unknown {
  const problems = new Problems();
  return problems.attempt(() => parseYaml(source, problems, (text) => text));
}

function changed(tree: unknown, [key, ...rest]: Key[], value: Value): unknown {
  if (key === undefined) return value;
  const child = changed(childOf(tree, key), rest, value);
  if (Array.isArray(tree)) return tree.with(Number(key), child);
  if (typeof tree === 'string') return { name: tree, [key]: child };
  return { ...(isTree(tree) ? tree : {}), [key]: child };
}

function written(value: Value, mustQuote: boolean): string {
  const isPlain = typeof value === 'string' && PLAIN.test(value) && parse(value) === value;
  return isPlain && !mustQuote ? value : JSON.stringify(value);
}

const inFlow = (keys: string[], value: string): string =>
  keys.reduceRight((inner, key) => `{ ${key}: ${inner} }`, value);

/** A new key goes first in braces, and last in a block, so that no comment is parted from its line. */
function withEntry(text: string, map: YAMLMap, [key = '', ...rest]: string[], value: string): string {
  const insert = (offset: number, addition: string): string => text.slice(0, offset) + addition + text.slice(offset);
  const [start = 0, end = 0] = map.range ?? [];
  const entry = `${key}: ${inFlow(rest, value)}`;
  if (map.flow) return insert(start + 1, map.items.length > 0 ? ` ${entry},` : ` ${entry} `);
  const firstKey = (map.items[0]?.key as Node).range?.[0] ?? start;
  // In a list, the first key follows a dash.
  const indent =
    /^[ -]*/.exec(text.slice(text.lastIndexOf('\n', firstKey) + 1, firstKey))?.[0].replaceAll('-', ' ') ?? '';
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  const lineEnd = text.indexOf('\n', end - 1);
  return lineEnd < 0 ? insert(text.length, newline + indent + entry) : insert(lineEnd + 1, indent + entry + newline);
}
