// Filters and tests that take a regular expression, which is written as in Python.
import { unlessThrows } from '../../base/errors/error.js';
import { escapeForRegex } from '../../base/text/regex.js';
import type { Context } from '../context.js';
import { hexOf } from '../formats/spelling.js';
import { onText } from '../parameters.js';
import { isTruthy, tuple, type Callable, type Value } from '../values.js';

const WORD = String.raw`\p{L}\p{N}_`;
const BOUNDARY = `(?:(?<=[${WORD}])(?![${WORD}])|(?<![${WORD}])(?=[${WORD}]))`;
const PART = /\\[^]|\[\^?\]?(?:\\[^]|[^\]\\])*\]|\(\?P<|\(\?P=\w+\)|\{\d*,\d*\}|\{\d+\}|[^]/gu;

/** What JavaScript spells otherwise, outside brackets and within them. */
const OUTSIDE: Record<string, string> = {
  '\\A': '^',
  '\\Z': '$',
  '\\b': BOUNDARY,
  '\\B': `(?!${BOUNDARY})`,
  '\\w': `[${WORD}]`,
  '\\W': `[^${WORD}]`,
  '(?P<': '(?<',
  '{': '\\{',
  '}': '\\}',
  ']': '\\]',
};
const INSIDE: Record<string, string> = { '\\w': WORD, ']': '\\]', '[': '\\[' };
const ESCAPES: Record<string, string> = { n: '\n', r: '\r', t: '\t', '\\': '\\' };

function compile(
  context: Context,
  pattern: Value,
  ignorecase: Value = false,
  multiline: Value = false,
  extra = '',
): RegExp {
  const [, flags = '', body = ''] = /^(?:\(\?([ims]+)\))?([^]*)$/.exec(context.text(pattern)) ?? [];
  const isMultiline = isTruthy(multiline) || flags.includes('m');
  const signs: Record<string, string> = {
    ...OUTSIDE,
    '.': flags.includes('s') ? '[^]' : '[^\\n]',
    '^': isMultiline ? '(?<=^|\\n)' : '^',
    $: isMultiline ? '(?=\\n|$)' : '(?=\\n?$)',
  };
  const source = body.replace(PART, (part) => signs[part] ?? translate(part));
  const isCaseless = isTruthy(ignorecase) || flags.includes('i');
  const regex = unlessThrows(() => new RegExp(source, `u${isCaseless ? 'i' : ''}${extra}`));
  if (!regex) throw context.error('this regular expression is invalid, or has syntax that is not supported');
  return regex;
}

function translate(part: string): string {
  if (/^\\[^a-zA-Z\d]/.test(part)) return `\\u{${hexOf(part.slice(1))}}`;
  if (part.startsWith('(?P=')) return `\\k<${part.slice(4, -1)}>`;
  if (part.startsWith('{,')) return `{0${part.slice(1)}`;
  if (!part.startsWith('[') || part.length === 1) return part;
  return `[${part.slice(1, -1).replace(/\\?[^]/gu, (each) => INSIDE[each] ?? translate(each))}]`;
}

function groupOf(context: Context, match: RegExpMatchArray, name: string): string | undefined {
  const isNumber = /^\d+$/.test(name);
  if (isNumber ? Number(name) >= match.length : !(name in (match.groups ?? {})))
    throw context.error(`the regular expression has no group ${name}`);
  return isNumber ? match[Number(name)] : match.groups?.[name];
}

/** Fills in \1 and \g<name>. */
function expand(context: Context, replacement: string, match: RegExpMatchArray): string {
  return replacement.replace(
    /\\(?:([1-9]\d?)|g<(\w+)>|([^]))/g,
    (whole, ...[number, name, other = '']: (string | undefined)[]) => {
      const group = number ?? name;
      if (group !== undefined) return groupOf(context, match, group) ?? '';
      if (ESCAPES[other] === undefined && /[a-z\d]/i.test(other))
        throw context.unsupported(`${whole} in a replacement`);
      return ESCAPES[other] ?? whole;
    },
  );
}

export const REGEX_FILTERS: Record<string, Callable> = {
  regex_replace: onText(
    'pattern replacement? ignorecase? multiline? count?',
    (context, text, pattern, replacement = '', ignorecase = false, multiline = false, count = 0n) => {
      const matches = [...text.matchAll(compile(context, pattern, ignorecase, multiline, 'g'))];
      let [result, copied] = ['', 0];
      for (const match of matches.slice(0, context.integer(count) || undefined)) {
        result += text.slice(copied, match.index) + expand(context, context.text(replacement), match);
        copied = match.index + match[0].length;
      }
      return result + text.slice(copied);
    },
  ),
  regex_findall: onText('regex multiline? ignorecase?', (context, text, pattern, multiline, ignorecase) =>
    [...text.matchAll(compile(context, pattern, ignorecase, multiline, 'g'))].map(([whole, ...groups]) => {
      const texts = groups.map((group: string | undefined) => group ?? '');
      return texts.length > 1 ? tuple(texts) : (texts[0] ?? whole);
    }),
  ),
  regex_search: (context, { positional: [value = '', pattern = '', ...groups], named }) => {
    const match = compile(context, pattern, named.get('ignorecase'), named.get('multiline')).exec(context.text(value));
    if (!match || groups.length === 0) return match?.[0] ?? null;
    return groups.map((group) => groupOf(context, match, context.text(group).replace(/^\\(g<)?|>$/g, '')) ?? null);
  },
  regex_escape: onText('', (_, text) => escapeForRegex(text)),
};

const regexTest = (flags: string): Callable =>
  onText('pattern ignorecase? multiline?', (context, text, pattern, ignorecase, multiline) =>
    compile(context, pattern, ignorecase, multiline, flags).test(text),
  );

export const REGEX_TESTS: Record<string, Callable> = {
  match: regexTest('y'),
  search: regexTest(''),
  regex: regexTest(''),
};
