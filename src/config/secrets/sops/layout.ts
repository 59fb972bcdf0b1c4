// Where the values and comments of a secrets file stand in its text. Changing only those keeps all else byte for byte.
import { isMap, isNode, isScalar, isSeq, parseDocument, Parser, stringify } from 'yaml';
import type { Format } from './parse.js';
import type { Scalar, SopsPath } from './tree.js';
import { sopsText } from './value.js';

export interface Slot {
  start: number;
  end: number;
  /** Of the value, or of the map or list that holds the comment. */
  path: SopsPath;
  /** A value as it is written, or a comment's text after its #. */
  value: Scalar;
  isComment: boolean;
  /** Within brackets, as all of JSON is, a text needs quotes and a single line. */
  isInBrackets?: boolean;
}

/** An entry of a map or list, by which a comment is placed. */
interface Entry {
  start: number;
  parent: SopsPath;
}

const PARSING = { schema: 'failsafe', stringKeys: true, logLevel: 'silent' } as const;
const ENCRYPTED_COMMENT = /^ENC\[.*,type:comment\]$/;

export const columnOf = (text: string, offset: number): number => offset - text.slice(0, offset).lastIndexOf('\n') - 1;

/** In the order of the text, which must parse and hold no metadata. */
export function slotsIn(text: string, format: Format): Slot[] {
  if (format === 'dotenv') {
    return [...text.matchAll(/(?<=^|\n)(?:#|([^=\n]*)=)([^\n]*)/g)].map(
      ({ 0: line, 1: name, 2: value = '', index }) => {
        const end = index + line.length;
        if (name === undefined) return { start: index, end, path: [], value, isComment: true };
        return { start: end - value.length, end, path: [name], value: value.replaceAll('\\n', '\n'), isComment: false };
      },
    );
  }
  const slots: Slot[] = [];
  const entries: Entry[] = [];
  const visit = (node: unknown, path: SopsPath, isInBrackets: boolean): void => {
    if (isMap(node) || isSeq(node)) {
      const children = isMap(node)
        ? node.items.map(({ key, value }) => [key, value])
        : node.items.map((item) => [item, item]);
      for (const [index, [first, child]] of children.entries()) {
        const start = isNode(first) ? (first.range?.[0] ?? 0) : 0;
        entries.push({ start: isMap(node) ? start : text.lastIndexOf('-', start - 1), parent: path });
        visit(child, [...path, isMap(node) ? String(first) : index], isInBrackets || node.flow === true);
      }
    } else if (isScalar(node) && node.range) {
      const written = String(node.value);
      const [start, end] = [
        node.range[0],
        node.range[0] + text.slice(node.range[0], node.range[1]).replace(/\n$/, '').length,
      ];
      // Within a list, SOPS stores a comment as an item.
      const isComment = typeof path.at(-1) === 'number' && ENCRYPTED_COMMENT.test(written);
      if (isComment) slots.push({ start: text.lastIndexOf('-', start - 1), end, path, value: written, isComment });
      else
        slots.push({
          start,
          end,
          path,
          value: node.type === 'PLAIN' ? typed(written, format) : written,
          isComment,
          isInBrackets,
        });
    }
  };
  visit(parseDocument(text, PARSING).contents, [], false);
  for (const { offset, source } of commentsIn([...new Parser().parse(text)])) {
    if (slots.some(({ start, end }) => start <= offset && offset < end)) continue;
    const path = parentOfComment(text, offset, entries);
    slots.push({ start: offset, end: offset + source.length, path, value: source.slice(1), isComment: true });
  }
  return slots.sort((a, b) => a.start - b.start);
}

/** In YAML only a number that prints back as it was typed is one, so that a password such as 0123 stays whole. */
function typed(text: string, format: Format): Scalar {
  if (/^(|~|null)$/.test(text)) return null;
  if (text === 'true' || text === 'false') return text === 'true';
  if (/^(0|-?[1-9]\d*)$/.test(text) && BigInt.asIntN(64, BigInt(text)) === BigInt(text)) return BigInt(text);
  const isNumber = format === 'json' || sopsText(Number(text)) === text;
  return isNumber && Number.isFinite(Number(text)) ? Number(text) : text;
}

function commentsIn(token: unknown): { offset: number; source: string }[] {
  if (typeof token !== 'object' || token === null) return [];
  if ('type' in token && token.type === 'comment') return [token as unknown as { offset: number; source: string }];
  return Object.values(token).flatMap(commentsIn);
}

/** A comment belongs with the entry on its line, or else with the next one if that is indented alike. */
function parentOfComment(text: string, offset: number, entries: Entry[]): SopsPath {
  const column = columnOf(text, offset);
  const next = entries.find(({ start }) => start > offset);
  const hasOwnLine = text.slice(offset - column, offset).trim() === '';
  if (hasOwnLine && next && columnOf(text, next.start) === column) return next.parent;
  return entries.findLast(({ start }) => start < offset && columnOf(text, start) <= column)?.parent ?? [];
}

/** Writes a value so that it reads back the same. `margin` is the column of its key. */
export function spell(value: Scalar, format: Format, isInBrackets: boolean | undefined, margin: number): string {
  if (format === 'dotenv') return sopsText(value).replaceAll('\n', '\\n');
  if (typeof value !== 'string') return typeof value === 'number' ? sopsText(value) : String(value);
  const text = stringify(value, { compat: 'yaml-1.1', lineWidth: 0, doubleQuotedAsJSON: true }).trimEnd();
  if (!isInBrackets && text === value && /^[^-+.\d]/.test(value)) return value;
  const isTidyBlock = /^\S[ -~]*(\n[ -~]*)*[!-~]\n?$/.test(value) && value.includes('\n') && !/ \n/.test(value);
  if (isInBrackets || !isTidyBlock)
    return JSON.stringify(value).replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
  const lines = value.trimEnd().split('\n');
  return [value.endsWith('\n') ? '|' : '|-', ...lines.map((line) => line && ' '.repeat(margin + 4) + line)].join('\n');
}

const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

/** The column of the key on the line at this offset. */
export function marginAt(text: string, offset: number): number {
  return /^[ -]*/.exec(text.slice(offset - columnOf(text, offset), offset))?.[0].length ?? 0;
}

/** Replaces each slot for which `change` gives a text. */
export function replaceSlots(text: string, slots: Slot[], change: (slot: Slot) => string | undefined): string {
  let [result, copied] = ['', 0];
  for (const slot of slots) {
    const replacement = change(slot);
    if (replacement === undefined) continue;
    result += text.slice(copied, slot.start) + replacement;
    copied = slot.end;
  }
  return result + text.slice(copied);
}

/** Splits a file into its values, and the text of its metadata. */
export function splitMetadata(text: string, format: Format): { body: string; metadata: string } {
  if (format === 'dotenv') {
    const lines = text.split(/(?<=\n)/);
    const isMetadata = (line: string): boolean => line.startsWith('sops_');
    return { body: lines.filter((line) => !isMetadata(line)).join(''), metadata: lines.filter(isMetadata).join('') };
  }
  const { contents } = parseDocument(text, PARSING);
  const pair = isMap(contents) ? contents.items.find(({ key }) => String(key) === 'sops') : undefined;
  const [start, end] = [pair?.key.range[0] ?? text.length, pair?.value?.range[1] ?? text.length];
  const [before, after] = [text.slice(0, start), text.slice(end)];
  const metadata = text.slice(start, end);
  if (format === 'yaml') return { body: before + after, metadata };
  return {
    body: /,\s*$/.test(before) ? before.replace(/,\s*$/, '') + after : before + after.replace(/^\s*,\s*/, ''),
    metadata,
  };
}

export function joinMetadata(body: string, metadata: string, format: Format): string {
  if (format !== 'json') return `${body}${/(^|\n)$/.test(body) ? '' : '\n'}${metadata}`;
  const end = body.lastIndexOf('}');
  const values = body.slice(0, end).trimEnd();
  const indent = /\n([ \t]+)"/.exec(values)?.[1] ?? '\t';
  return `${values}${values.endsWith('{') ? '' : ','}\n${indent}${metadata}\n${body.slice(end)}`;
}
