import { isDeepStrictEqual } from 'node:util';
import { isMap, isNode, isScalar, parseDocument, type Node, type YAMLMap } from 'yaml';
import { Problems, refusal, type Refusal } from '../../base/errors/problems.js';
import { Source } from '../yaml/source.js';
import { formatPath, isTree, merge, type Tree } from '../yaml/tree.js';
import { parseYaml } from '../yaml/yaml.js';

/** The text with `value` at `path`, and every other character as it was. Keys that are missing are added. */
export function withNumber(source: Source, path: string[], value: number): string {
  const { text } = source;
  const refuse = (reason: string, offset: number): Refusal =>
    refusal('cannot_edit', `cannot write ${formatPath(path)}: ${reason}`, {
      position: source.positionAt(offset),
      hint: 'Change it by hand, then run "provisioning apply".',
    });
  let node: unknown = parseDocument(text, { schema: 'failsafe', uniqueKeys: false }).contents;
  let depth = 0;
  for (; depth < path.length && isMap(node); depth++) {
    const pair = node.items.find(({ key }) => isScalar(key) && key.value === path[depth]);
    if (!pair) break;
    node = pair.value;
  }
  const [start = 0, end = 0] = (isNode(node) && node.range) || [];
  if (isScalar(node) && String(node.value).includes('${{')) throw refuse('it comes from a reference', start);
  const isJson = source.file.endsWith('.json');
  const rest = path.slice(depth).map((key) => (isJson ? JSON.stringify(key) : key));
  let edited: string;
  if (isMap(node) && rest.length > 0) {
    edited = withEntry(text, node, rest, value);
  } else {
    // Add spaces where an empty value touches its colon or a comment.
    const before = text[start - 1] === ':' && start === end ? ' ' : '';
    const after = text[end] === '#' ? ' ' : '';
    edited = text.slice(0, start) + before + inFlow(rest, value) + after + text.slice(end);
  }
  const wanted = merge(valueOf(source), path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), value) as Tree);
  if (isDeepStrictEqual(valueOf(new Source(source.file, edited)), wanted)) return edited;
  throw refuse('an anchor shares it with another place', start);
}

function valueOf(source: Source): Tree | undefined {
  const problems = new Problems();
  const value = problems.attempt(() => parseYaml(source, problems, (text) => text));
  return isTree(value) ? value : undefined;
}

const inFlow = (keys: string[], value: number): string =>
  keys.reduceRight((inner, key) => `{ ${key}: ${inner} }`, String(value));

/** A new key goes first in braces, and last in a block, so that no comment is parted from its line. */
function withEntry(text: string, map: YAMLMap, [key = '', ...rest]: string[], value: number): string {
  const insert = (offset: number, addition: string): string => text.slice(0, offset) + addition + text.slice(offset);
  const [start = 0, end = 0] = map.range ?? [];
  const entry = `${key}: ${inFlow(rest, value)}`;
  if (map.flow) return insert(start + 1, map.items.length > 0 ? ` ${entry},` : ` ${entry} `);
  const firstKey = (map.items[0]?.key as Node).range?.[0] ?? start;
  const indent = /^ */.exec(text.slice(text.lastIndexOf('\n', firstKey) + 1))?.[0] ?? '';
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  const lineEnd = text.indexOf('\n', end - 1);
  return lineEnd < 0 ? insert(text.length, newline + indent + entry) : insert(lineEnd + 1, indent + entry + newline);
}
