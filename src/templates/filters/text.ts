// Filters that make a text of a text.
import { createHash, getHashes } from 'node:crypto';
import { posix } from 'node:path';
import { domainToASCII } from 'node:url';
import { hostAndPort } from '../../base/text/address.js';
import { quote } from '../../base/text/shell.js';
import type { Context } from '../context.js';
import { formatWithPercent } from '../formats/format.js';
import { toJson } from '../formats/json.js';
import { hexOf } from '../formats/spelling.js';
import { TEXT_METHODS, titleCase } from '../methods.js';
import { define, onText } from '../parameters.js';
import { isDict, isNone, isTruthy, pairsOf, tuple, Unset, type Callable, type Value } from '../values.js';

const ENTITIES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;' };
const PYTHON_ENTITIES: Record<string, string> = { ...ENTITIES, '"': '&#34;', "'": '&#39;', '/': '/' };

const COMMENT_STYLES = new Map<string, Record<string, string>>([
  ['plain', { decoration: '# ' }],
  ['erlang', { decoration: '% ' }],
  ['c', { decoration: '// ' }],
  ['cblock', { beginning: '/*', decoration: ' * ', end: ' */' }],
  ['xml', { beginning: '<!--', decoration: ' - ', end: '-->' }],
]);

export function escapeHtml(context: Context, text: string): string {
  const entities = context.isAnsible ? PYTHON_ENTITIES : ENTITIES;
  return text.replace(/[&<>"'/]/g, (character) => entities[character] ?? `&#x${hexOf(character)};`);
}

/** For this tool's own filters: a value reads as in a script's environment, and must be there. */
export function wordOf(context: Context, value: Value): string {
  if (value instanceof Unset) throw context.unsetError(value);
  if (value === null) throw context.error('this filter is given none', '"| default(…, true)" allows a missing value.');
  if (typeof value === 'number') return String(value);
  return typeof value === 'string' ? value : toJson(context, value, { comma: ',', colon: ':' });
}

function hash(context: Context, text: string, algorithm: string): string {
  const name = algorithm.replace('_', '-');
  if (!getHashes().includes(name)) throw context.unsupported(`the hash "${algorithm}"`);
  return createHash(name).update(text).digest('hex');
}

const percentEncode = (text: string): string =>
  encodeURIComponent(text).replace(/[!'()*]/g, (character) => `%${hexOf(character).toUpperCase()}`);

const indent = onText('width? first? blank?', (context, text, width = 4n, first = false, blank = false) => {
  if (typeof width !== 'string') context.reserve(context.integer(width), 'text');
  const margin = typeof width === 'string' ? width : ' '.repeat(Math.max(0, context.integer(width)));
  const lines = context.isAnsible ? text.split(/\r\n?|\n/) : text.replace(/\r?\n$/, '').split('\n');
  const isIndented = (line: string, at: number): boolean => {
    const hasText = line !== '' || isTruthy(blank);
    return at === 0 ? isTruthy(first) && (hasText || context.isAnsible) : hasText;
  };
  return lines.map((line, at) => (isIndented(line, at) ? margin + line : line)).join('\n');
});

const comment: Callable = (context, { positional: [value = '', given], named }) => {
  const style = COMMENT_STYLES.get(context.text(given ?? named.get('style') ?? 'plain'));
  if (!style) throw context.error('unknown style of comment', `Known: ${[...COMMENT_STYLES.keys()].join(', ')}.`);
  const part = (name: string, usual = ''): string => context.text(named.get(name) ?? style[name] ?? usual);
  const [newline, decoration] = [part('newline', '\n'), part('decoration')];
  const border = (name: string): string[] => {
    const times = context.integer(named.get(`${name}_count`) ?? 1n);
    context.reserve(times, 'list');
    return Array<string>(Math.max(times, 0)).fill(part(name, decoration.trimEnd()));
  };
  const decorated = decoration + context.text(value).replaceAll(newline, () => newline + decoration);
  const lines = [
    ...[part('beginning')].filter(Boolean),
    ...border('prefix').flatMap((line) => (line === newline ? '' : line || [])),
    decorated.replaceAll(decoration + newline, () => decoration.trimEnd() + newline),
    ...border('postfix'),
    ...[part('end')].filter(Boolean),
  ];
  return lines.join(newline);
};

export const TEXT_FILTERS: Record<string, Callable> = {
  string: onText('', (_, text) => text),
  safe: onText('', (_, text) => text),
  escape: onText('', escapeHtml),
  upper: TEXT_METHODS.upper,
  lower: TEXT_METHODS.lower,
  capitalize: TEXT_METHODS.capitalize,
  center: TEXT_METHODS.center,
  replace: TEXT_METHODS.replace,
  trim: TEXT_METHODS.strip,
  split: TEXT_METHODS.split,
  lines: TEXT_METHODS.splitlines,
  title: onText('', (context, text) => titleCase(context, text, /[^-\s({[<]+/g)),
  wordcount: onText('', (_, text) => BigInt(text.match(/[\p{L}\p{N}_]+/gu)?.length ?? 0)),
  indent,
  comment,
  format: (context, { positional: [pattern = '', ...values], named }) =>
    formatWithPercent(context, context.text(pattern), named.size > 0 ? new Map(named) : tuple(values)),

  quote: define('value', (context, value) => {
    if (!context.isAnsible) return quote(wordOf(context, value));
    const text = isNone(value) ? '' : context.text(value);
    return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'"'"'`)}'`;
  }),
  dns_name: define('value', (context, value) => domainToASCII(wordOf(context, value)).replace(/\.$/, '')),
  host_port: define('value port', (context, host, port) => hostAndPort(wordOf(context, host), wordOf(context, port))),

  b64encode: onText('', (_, text) => Buffer.from(text).toString('base64')),
  b64decode: onText('', (context, text) => {
    const bytes = Buffer.from(text, 'base64');
    const isIntact = Buffer.from(bytes.toString()).toString('base64') === text.replace(/\s/g, '');
    if (!isIntact) throw context.error('this is not the base64 of a text in UTF-8');
    return bytes.toString();
  }),
  hash: onText('hashtype?', (context, text, algorithm = 'sha1') => hash(context, text, context.text(algorithm))),
  checksum: onText('', (context, text) => hash(context, text, 'sha1')),
  md5: onText('', (context, text) => hash(context, text, 'md5')),
  urlencode: define('value', (context, value) => {
    if (!isDict(value) && !Array.isArray(value)) return percentEncode(context.text(value)).replaceAll('%2F', '/');
    const part = (each: Value): string => percentEncode(context.text(each)).replaceAll('%20', '+');
    const pairs = isDict(value) ? pairsOf(value) : value;
    return pairs.map((pair) => context.items(pair).map(part).join('=')).join('&');
  }),

  basename: onText('', (_, path) => path.slice(path.lastIndexOf('/') + 1)),
  dirname: onText('', (_, path) => path.slice(0, path.lastIndexOf('/') + 1).replace(/(?<=[^/])\/+$/, '')),
  normpath: onText('', (_, path) => posix.normalize(path).replace(/(?<=.)\/$/, '')),
  splitext: onText('', (_, path) => {
    const ending = /(?:^|\/)\.*[^./][^/]*?(\.[^./]*)$/.exec(path)?.[1] ?? '';
    return tuple([path.slice(0, path.length - ending.length), ending]);
  }),
  path_join: define('value', (context, value) => {
    let path = '';
    for (const part of [value].flat().map((each) => context.text(each))) {
      if (part.startsWith('/')) path = part;
      else path += path === '' || path.endsWith('/') ? part : `/${part}`;
    }
    return path;
  }),
};
