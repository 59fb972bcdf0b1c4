import { entriesOf, isTree, type Tree } from '../../config/yaml/tree.js';
import { asText } from '../../config/references/deferred.js';

// Kubernetes reads YAML 1.1, in which yes, 0755, 1_000 and 1:30 are not text, and U+0085 and U+2028 end a line.
// So text goes unquoted only in shapes that no reader takes for anything else.
const PLAIN = /^[A-Za-z/]([\w./@-]|:(?=[\w/])| (?=\w))*$/;
const KEYWORD = /^(y|n|yes|no|on|off|true|false|null)$/i;
const UNPRINTABLE = /[^\t\n -~\u00a0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd\u{10000}-\u{10ffff}]/gu;
const FIRST_KEYS = ['apiVersion', 'kind', 'metadata', 'name'];

/**
 * Writes one document, with its keys in a fixed order. The result must never change for the same data: workloads carry
 * a digest of it, so a change would restart their pods. That is why no YAML library writes it.
 */
export const toYaml = (object: Tree): string => `${linesOf(object).join('\n')}\n`;

function linesOf(value: unknown): string[] {
  const entries = entriesOf(value);
  if (Array.isArray(value)) {
    return entries.flatMap(([, item]) => {
      const [first, ...rest] = entriesOf(item).length > 0 ? linesOf(item) : inline(item);
      return [`- ${first}`, ...rest.map(indent)];
    });
  }
  return entries
    .sort(([a], [b]) => rank(String(a)) - rank(String(b)) || (a < b ? -1 : 1))
    .flatMap(([key, child]) => {
      if (entriesOf(child).length > 0) return [`${scalar(String(key))}:`, ...linesOf(child).map(indent)];
      const [first, ...rest] = inline(child);
      return [`${scalar(String(key))}: ${first}`, ...rest.map(indent)];
    });
}

const rank = (key: string): number => (FIRST_KEYS.includes(key) ? FIRST_KEYS.indexOf(key) : FIRST_KEYS.length);

const indent = (line: string): string => line && `  ${line}`;

function inline(value: unknown): string[] {
  if (Array.isArray(value)) return ['[]'];
  if (isTree(value)) return ['{}'];
  if (value === null || typeof value === 'number' || typeof value === 'boolean') return [String(value)];
  const text = asText(value);
  const fitsBlock = text.includes('\n') && !/^\s|\n\n$|[ \t](\n|$)/.test(text) && text.search(UNPRINTABLE) < 0;
  return fitsBlock ? [text.endsWith('\n') ? '|' : '|-', ...text.replace(/\n$/, '').split('\n')] : [scalar(text)];
}

const scalar = (text: string): string => (PLAIN.test(text) && !KEYWORD.test(text) ? text : toJson(text));

/** JSON that a YAML reader takes too. The API server reads what is applied as YAML. */
export function toJson(value: unknown): string {
  return JSON.stringify(value).replace(UNPRINTABLE, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
