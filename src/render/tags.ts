import { ProvisioningError } from '../base/errors/error.js';
import { LIMITS } from '../base/limits.js';
import { oncePerObject } from '../base/memo.js';
import type { Source } from '../config/yaml/source.js';

/** A name, a number, a string, or one other character. */
export interface Token {
  text: string;
  start: number;
}

const OPENING = /\{[{%#]/g;
const RAW = /\{%[-+]?\s*raw\s*[-+]?%\}/y;
const END_RAW = /\{%[-+]?\s*endraw\s*[-+]?%\}/g;
const END_COMMENT = /#\}/g;
const WORD = /\w+|\S/g;

const scanOnce = oncePerObject(scan);

/** The tokens of each Jinja tag, with its brackets. Comments and raw blocks have none. */
export function tagsOf(template: Source): Token[][] {
  const tags = scanOnce(template);
  if (tags) return tags;
  throw new ProvisioningError('over_limit', `the template's tags hold over ${LIMITS.templateTokens} words and signs`, {
    position: template.positionAt(0),
  });
}

/** The text of a template's tags, which is where it can name something. */
export const templateCode = oncePerObject((template: Source): string => {
  const textOf = (tag: Token[]): string => template.text.slice(tag[0]?.start, endOf(tag.at(-1)));
  return tagsOf(template).map(textOf).join('\n');
});

export const endOf = (token: Token | undefined): number => (token ? token.start + token.text.length : 0);

/** Splits the text's tags into tokens. Returns undefined if there are too many. */
function scan({ text }: Source): Token[][] | undefined {
  let room = LIMITS.templateTokens;
  const tags: Token[][] = [];
  const past = (pattern: RegExp, from: number): number => endOf(find(pattern, text, from)) || text.length;
  let opening = find(OPENING, text, 0);
  while (opening) {
    let end: number;
    if (opening.text === '{#') end = past(END_COMMENT, endOf(opening));
    else if (find(RAW, text, opening.start)) end = past(END_RAW, endOf(opening));
    else {
      const tag = tagFrom(opening, text);
      room -= tag.length;
      if (room < 0) return undefined;
      tags.push(tag);
      end = endOf(tag.at(-1));
    }
    opening = find(OPENING, text, end);
  }
  return tags;
}

function tagFrom(opening: Token, text: string): Token[] {
  const closing = opening.text === '{{' ? '}}' : '%}';
  const tokens = [opening];
  let depth = 0;
  while (tokens.length <= LIMITS.templateTokens) {
    const token = find(WORD, text, endOf(tokens.at(-1)));
    if (!token) break;
    if (depth <= 0 && text.startsWith(closing, token.start)) return [...tokens, { ...token, text: closing }];
    if (token.text === '"' || token.text === "'") token.text = stringAt(text, token.start);
    if (token.text === '{') depth++;
    if (token.text === '}') depth--;
    tokens.push(token);
  }
  return tokens;
}

function stringAt(text: string, start: number): string {
  let end = start + 1;
  while (end < text.length && text[end] !== text[start]) end += text[end] === '\\' ? 2 : 1;
  return text.slice(start, end + 1);
}

function find(pattern: RegExp, text: string, from: number): Token | undefined {
  pattern.lastIndex = from;
  const match = pattern.exec(text);
  return match ? { text: match[0], start: match.index } : undefined;
}
