// Splits a template into text and tags, and each tag into tokens.
import { ProvisioningError } from '../../base/errors/error.js';
import { LIMITS } from '../../base/limits.js';
import { escapeForRegex } from '../../base/text/regex.js';
import type { Source } from '../../config/yaml/source.js';
import type { SyntaxOptions } from './options.js';

/** A name, a number, a string with its quotes, or an operator. */
interface Token {
  text: string;
  start: number;
}

/** `{{ … }}` prints, and `{% … %}` holds a statement. `end` is where its closing bracket begins. */
export interface Tag {
  type: 'print' | 'statement';
  tokens: Token[];
  start: number;
  end: number;
}

export type Piece = Tag | { type: 'text'; text: string };

const SPACE = /\s*/y;
const FLOAT = String.raw`(?<!\.)\d[\d_]*(?:\.\d[\d_]*(?:e[+-]?\d+)?|e[+-]?\d+)`;
const TOKEN = new RegExp(String.raw`${FLOAT}|[\p{L}\p{N}_]+|\*\*|//|[=!<>]=|\S`, 'iuy');
/** As in ${#name}, ${#@} and ${#}. */
const SHELL_LENGTH = /\$\{#[\w@*}]/y;

export function syntaxError(source: Source, offset: number, message: string, hint?: string): ProvisioningError {
  return new ProvisioningError('template_syntax', `syntax error: ${message}`, {
    position: source.positionAt(offset),
    hint,
  });
}

export function tokenize(source: Source, options: SyntaxOptions, start: number): Piece[] {
  return new Lexer(source, options, start).read();
}

class Lexer {
  private readonly pieces: Piece[] = [];
  private readonly text: string;
  private tokens = 0;

  constructor(
    private readonly source: Source,
    private readonly options: SyntaxOptions,
    private offset: number,
  ) {
    // Read a lone CR as a line end, as Ansible does. Offsets stay the same.
    const text = options.dialect === 'ansible' ? source.text.replace(/\r(?!\n)/g, '\n') : source.text;
    this.text = options.keep_trailing_newline ? text : text.replace(/\r?\n$/, '');
  }

  read(): Piece[] {
    const { variable_start_string: print, block_start_string: block, comment_start_string: comment } = this.options;
    const longestFirst = [print, block, comment].sort((a, b) => b.length - a.length);
    const opening = new RegExp(`(${longestFirst.map(escapeForRegex).join('|')})([-+]?)`, 'g');
    const raw = new RegExp(`\\s*raw\\s*([-+]?)${escapeForRegex(this.options.block_end_string)}`, 'y');
    for (let match = this.find(opening); match; match = this.find(opening)) {
      const [whole, bracket, sign = ''] = match;
      this.addText(match.index, sign, bracket !== print);
      this.offset = match.index + whole.length;
      const rawStart = bracket === block && this.find(raw);
      if (rawStart) this.readRaw(match.index, rawStart);
      else if (bracket === comment) this.skipComment(match.index);
      else this.readTag(bracket === print ? 'print' : 'statement', match.index);
    }
    this.addText(this.text.length, '', false);
    return this.pieces;
  }

  private find(pattern: RegExp, from = this.offset): RegExpExecArray | null {
    pattern.lastIndex = from;
    return pattern.exec(this.text);
  }

  /** Adds the text up to a tag, without the white space that the tag's sign or lstrip_blocks removes. */
  private addText(end: number, sign: string, isBlock: boolean): void {
    const { lstrip_blocks: strips, newline_sequence: lineEnd } = this.options;
    let text = this.text.slice(this.offset, end);
    if (sign === '-') text = text.trimEnd();
    if (sign === '' && isBlock && strips) {
      const lineStart = text.lastIndexOf('\n') + 1;
      const startsLine = lineStart > 0 || this.offset === 0 || this.text[this.offset - 1] === '\n';
      if (startsLine && text.slice(lineStart).trim() === '') text = text.slice(0, lineStart);
    }
    if (lineEnd !== '') text = text.replace(/\r\n?|\n/g, lineEnd);
    if (text !== '') this.pieces.push({ type: 'text', text });
  }

  /** Goes on at the end of a tag, past the white space that its sign or trim_blocks removes. */
  private leaveTag(end: number, sign: string | undefined, isBlock: boolean): void {
    this.offset = end;
    if (sign === '-') this.skip(SPACE);
    if (sign === '' && isBlock && this.options.trim_blocks) this.skip(/\r?\n/y);
  }

  private skip(pattern: RegExp): void {
    this.offset += this.find(pattern)?.[0].length ?? 0;
  }

  private readRaw(start: number, opening: RegExpExecArray): void {
    const [open, close] = [this.options.block_start_string, this.options.block_end_string].map(escapeForRegex);
    this.leaveTag(opening.index + opening[0].length, opening[1], this.options.dialect !== 'ansible');
    const end = this.find(new RegExp(`${open}([-+]?)\\s*endraw\\s*([-+]?)${close}`, 'g'));
    if (!end) throw syntaxError(this.source, start, 'this raw block has no endraw');
    this.addText(end.index, end[1] ?? '', true);
    this.leaveTag(end.index + end[0].length, end[2], true);
  }

  private skipComment(start: number): void {
    if (start > 0 && this.options.dialect !== 'sorted' && this.find(SHELL_LENGTH, start - 1)) {
      const hint = "For the shell's ${#name}, put {% raw %} before it and {% endraw %} after it.";
      throw syntaxError(this.source, start - 1, '${# starts a comment, which would swallow what follows', hint);
    }
    const end = this.find(new RegExp(`([-+]?)${escapeForRegex(this.options.comment_end_string)}`, 'g'));
    if (!end) throw syntaxError(this.source, start, 'this comment is never closed');
    this.leaveTag(end.index + end[0].length, end[1], true);
  }

  private readTag(type: Tag['type'], start: number): void {
    const bracket = type === 'print' ? this.options.variable_end_string : this.options.block_end_string;
    const closing = new RegExp(`([-+]?)${escapeForRegex(bracket)}`, 'y');
    const tokens: Token[] = [];
    let openBraces = 0;
    // Its brackets count too.
    this.tokens += 2;
    for (;;) {
      this.skip(SPACE);
      const end = openBraces <= 0 && this.find(closing);
      if (end) {
        this.pieces.push({ type, tokens, start, end: end.index });
        return this.leaveTag(end.index + end[0].length, end[1], type === 'statement');
      }
      const text = this.readToken();
      if (text === undefined) throw syntaxError(this.source, start, `this tag is never closed by ${bracket}`);
      if (text === '{') openBraces++;
      if (text === '}') openBraces--;
      tokens.push({ text, start: this.offset });
      this.offset += text.length;
    }
  }

  private readToken(): string | undefined {
    if (++this.tokens > LIMITS.templateTokens) {
      const message = `the template's tags hold over ${LIMITS.templateTokens} words and signs`;
      throw new ProvisioningError('over_limit', message, { position: this.source.positionAt(0) });
    }
    const { text, offset } = this;
    const quote = text[offset];
    if (quote !== '"' && quote !== "'") return this.find(TOKEN)?.[0];
    let end = offset + 1;
    while (end < text.length && text[end] !== quote) end += text[end] === '\\' ? 2 : 1;
    if (end >= text.length) throw syntaxError(this.source, offset, 'this string is never closed');
    return text.slice(offset, end + 1);
  }
}
