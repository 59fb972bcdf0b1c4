// Sets one value in the plain text of a secrets file, and leaves the rest of the text as it is.
import { isMap, isNode, isScalar, isSeq, parseDocument, type YAMLMap } from 'yaml';
import { ProvisioningError } from '../../../base/errors/error.js';
import { columnOf, marginAt, replaceSlots, slotsIn, spell } from './layout.js';
import type { Format } from './parse.js';
import type { SopsPath } from './tree.js';

const cannotSet = (path: SopsPath, reason: string, hint = '"provisioning secrets edit" can change that.'): Error =>
  new ProvisioningError('cannot_edit', `cannot set ${path.join('.')}: ${reason}`, { hint });

export function withValue(text: string, format: Format, path: SopsPath, value: string): string {
  if (format === 'dotenv' && (path.length > 1 || !/^(?!sops_)[\w.-]+$/.test(String(path[0]))))
    throw cannotSet(path, 'a dotenv file has only plain names', 'Use a name such as DB_PASSWORD, or a YAML file.');
  if (format === 'dotenv' && value.includes('\\n'))
    throw cannotSet(path, 'SOPS reads \\n in a dotenv file as a line break', 'Use a YAML file for this value.');
  if (path[0] === 'sops') throw cannotSet(path, 'SOPS keeps its metadata under that name', 'Choose another name.');
  const slots = slotsIn(text, format);
  const own = slots.find((slot) => !slot.isComment && slot.path.join('\0') === path.join('\0'));
  if (own) {
    // A key with no value has no space after its colon yet.
    const space = format === 'yaml' && text[own.start - 1] === ':' ? ' ' : '';
    return replaceSlots(text, [own], () => space + spell(value, format, own.isInBrackets, marginAt(text, own.start)));
  }
  const whole = /(^|\n)$/.test(text) ? text : `${text}\n`;
  if (format === 'dotenv') return `${whole}${path[0]}=${spell(value, format, false, 0)}\n`;

  let node: unknown = parseDocument(whole, { schema: 'failsafe', stringKeys: true, logLevel: 'silent' }).contents;
  let depth = 0;
  for (; depth < path.length && (isMap(node) || isSeq(node)); depth++) {
    const child: unknown = node.get(isMap(node) ? String(path[depth]) : path[depth], true);
    if (child === undefined) break;
    node = child;
  }
  const missing = path.slice(depth).map(String);
  if (missing.length === 0) throw cannotSet(path, 'it holds other secrets');
  if (isMap(node)) return addTo(whole, node, missing, value);
  if (depth === 0) return whole + blockEntry(missing, value, 0);
  throw cannotSet(path, `${path.slice(0, depth).join('.')} is ${isScalar(node) ? 'a value' : 'a list'}, and no map`);
}

function addTo(text: string, map: YAMLMap, keys: string[], value: string): string {
  const [first, last] = [map.items[0]?.key, map.items.at(-1)?.value];
  const margin = isNode(first) ? (first.range?.[0] ?? 0) : undefined;
  const end = isNode(last) ? (last.range?.[1] ?? 0) : (map.range?.[0] ?? 0) + 1;
  if (!map.flow) {
    const lineEnd = text.indexOf('\n', end - 1) + 1;
    return text.slice(0, lineEnd) + blockEntry(keys, value, columnOf(text, margin ?? 0)) + text.slice(lineEnd);
  }
  const lead = margin === undefined ? undefined : /\n[ \t]*$/.exec(text.slice(0, margin))?.[0];
  const isJsonTop = margin === undefined && text.trim().replace(/\s/g, '') === '{}';
  const newline = lead ?? (isJsonTop ? '\n\t' : '');
  const entry = (rest: string[], start: string): string => {
    const [key = '', ...deeper] = rest;
    const inner =
      deeper.length === 0 ? spell(value, 'json', true, 0) : `{${entry(deeper, start && `${start}\t`)}${start}}`;
    return `${start}${JSON.stringify(key)}: ${inner}`;
  };
  return `${text.slice(0, end)}${margin === undefined ? '' : ','}${entry(keys, newline)}${text.slice(end)}`;
}

function blockEntry([key = '', ...deeper]: string[], value: string, margin: number): string {
  const start = `${' '.repeat(margin)}${/^[A-Za-z_][\w.-]*$/.test(key) ? spell(key, 'yaml', false, 0) : JSON.stringify(key)}:`;
  if (deeper.length > 0) return `${start}\n${blockEntry(deeper, value, margin + 4)}`;
  return `${start} ${spell(value, 'yaml', false, margin)}\n`;
}
