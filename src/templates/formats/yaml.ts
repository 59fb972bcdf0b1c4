// Writes YAML with the quotes and line breaks that Ansible's to_yaml chooses. No library for Node.js chooses the same.
import type { Context } from '../context.js';
import { compare } from '../operators.js';
import { isDict, isNone, type Dict, type Value } from '../values.js';
import { hexEscape, hexOf, spellFloat } from './spelling.js';
import { needsQuotesToStayText } from './yaml-scalars.js';

export interface YamlOptions {
  indent: number;
  /** A line is broken at the first space past this column. */
  width: number;
  /** Whether lists and maps get brackets. Undefined gives them to those that hold no other. */
  usesBrackets: boolean | undefined;
  sortsKeys: boolean;
  hasStartMark: boolean;
}

type Collection = Value[] | Dict;
type Place = 'root' | 'item' | 'key' | 'value';

const LONGEST_KEY = 128;
const UNPRINTABLE = /[^\n\x20-\x7e\xa0-\u2027\u202a-\ud7ff\ue000-\ufefe\uff00-\ufffd]/u;
const NEEDS_QUOTES = /^(---|\.\.\.|[ #,[\]{}&*!|>'"%@`]|[-?]( |$))|:( |$)| #| $|\n/;
const NEEDS_QUOTES_IN_BRACKETS = /[,?[\]{}:]/;
const ESCAPES = new Map(
  [...'\0\x07\b\t\n\v\f\r\x1b"\\\x85\u2028\u2029'].map((each, at) => [each, '0abtnvfre"\\NLP'[at]]),
);

const isCollection = (value: Value): value is Collection => Array.isArray(value) || isDict(value);

export function toYaml(context: Context, value: Value, options: YamlOptions): string {
  return new YamlWriter(context, options).document(value);
}

class YamlWriter {
  private text = '';
  private column = 0;
  /** Whether the line so far holds only indentation and dashes. */
  private isAtMargin = true;
  private endsWithSpace = true;
  /** The names of the collections that occur twice, and whether each has been written. */
  private readonly anchors = new Map<Collection, { name: string; isWritten: boolean }>();

  constructor(
    private readonly context: Context,
    private readonly options: YamlOptions,
  ) {}

  document(value: Value): string {
    this.findAnchors(value, new Set());
    if (this.options.hasStartMark) this.word('---');
    this.node(value, 'root', -1, false);
    this.startLine(0);
    return this.text;
  }

  private findAnchors(value: Value, seen: Set<Value>): void {
    if (!isCollection(value) || this.anchors.has(value)) return;
    if (seen.has(value)) {
      this.anchors.set(value, { name: `id${String(this.anchors.size + 1).padStart(3, '0')}`, isWritten: false });
      return;
    }
    seen.add(value);
    for (const [, child] of this.entriesOf(value)) this.findAnchors(child, seen);
  }

  private entriesOf(collection: Collection): [Value, Value][] {
    const entries: [Value, Value][] = [...collection.entries()];
    if (!isDict(collection) || !this.options.sortsKeys) return entries;
    const canSort = new Set(entries.map(([key]) => typeof key === 'string')).size === 1;
    return canSort ? entries.sort(([a], [b]) => compare(this.context, a, b)) : entries;
  }

  /** `margin` is the indentation of the collection that holds it, or -1. */
  private node(value: Value, place: Place, margin: number, isInBrackets: boolean): void {
    const deeper = Math.max(margin, 0) + this.options.indent;
    if (!isCollection(value)) return this.scalar(value, place, deeper, isInBrackets);
    const anchor = this.anchors.get(value);
    if (anchor?.isWritten) return this.word(`*${anchor.name}`);
    if (anchor) this.word(`&${anchor.name}`);
    if (anchor) anchor.isWritten = true;

    const entries = this.entriesOf(value);
    const wantsBrackets = this.options.usesBrackets ?? !entries.some(([, child]) => isCollection(child));
    const hasBrackets = isInBrackets || wantsBrackets || entries.length === 0;
    let own = deeper;
    // A list's dashes stand under its key, with no indentation.
    if (!hasBrackets && (place === 'root' || (place === 'value' && !isDict(value)))) own = Math.max(margin, 0);
    if (hasBrackets) this.word(isDict(value) ? '{' : '[');
    if (hasBrackets) this.endsWithSpace = true;
    for (const [index, [key, child]] of entries.entries()) {
      if (hasBrackets && index > 0) this.append(',');
      if (!hasBrackets || this.column > this.options.width) this.startLine(own);
      if (isDict(value)) {
        this.scalar(key, 'key', own, hasBrackets);
        this.append(':');
      } else if (!hasBrackets) {
        this.word('-');
        this.isAtMargin = true;
      }
      this.node(child, isDict(value) ? 'value' : 'item', own, hasBrackets);
    }
    if (hasBrackets) this.append(isDict(value) ? '}' : ']');
  }

  private scalar(value: Value, place: Place, margin: number, isInBrackets: boolean): void {
    if (typeof value !== 'string') return this.word(this.spell(value));
    if (place === 'key' && (/[\n\r\x85\u2028\u2029]/.test(value) || Buffer.byteLength(value) > LONGEST_KEY))
      throw this.context.unsupported(`writing a key of several lines or over ${LONGEST_KEY} bytes as YAML`);
    const width = place === 'key' ? Infinity : this.options.width;
    const needsQuotes = NEEDS_QUOTES.test(value) || (isInBrackets && NEEDS_QUOTES_IN_BRACKETS.test(value));
    if (UNPRINTABLE.test(value) || / \n|\n /.test(value)) this.folded(escape(value), '"', margin, width);
    else if (needsQuotes || needsQuotesToStayText(value)) this.folded(value.replaceAll("'", "''"), "'", margin, width);
    else this.folded(value, '', margin, width);
  }

  private spell(value: Value): string {
    if (typeof value === 'number') return spellFloat(value).replace(/^(-?\d+)e/, '$1.0e');
    if (typeof value === 'bigint' || typeof value === 'boolean') return String(value);
    if (isNone(value)) return 'null';
    throw this.context.mismatch(value, 'data');
  }

  /** Writes a text between its quotes, and breaks long lines at spaces. */
  private folded(text: string, quote: string, margin: number, width: number): void {
    this.word(quote);
    for (const { 0: part, index } of text.matchAll(/ +|\n+|[^ \n]+/g)) {
      const isInside = index > 0 && index + 1 < text.length;
      const mayBreak = part.startsWith(' ') && isInside && (part.length === 1 || quote === '"');
      if (part.startsWith('\n')) {
        this.text += part;
        this.startLine(margin);
      } else if (mayBreak && this.column > width) {
        this.startLine(margin);
        if (part.length > 1) this.append(`\\${part.slice(1)}`);
      } else {
        this.append(part);
      }
    }
    this.append(quote);
  }

  private word(text: string): void {
    this.append(this.endsWithSpace ? text : ` ${text}`);
  }

  private append(text: string): void {
    this.text += text;
    this.column += [...text].length;
    this.isAtMargin = this.endsWithSpace = false;
  }

  private startLine(margin: number): void {
    if (!this.isAtMargin || this.column > margin || (this.column === margin && !this.endsWithSpace)) {
      this.text += '\n';
      this.column = 0;
    }
    this.append(' '.repeat(margin - this.column));
    this.isAtMargin = this.endsWithSpace = true;
  }
}

function escape(text: string): string {
  return text.replace(/[^ !#-[\]-~]/gu, (character) => {
    if (ESCAPES.has(character)) return `\\${ESCAPES.get(character)}`;
    return UNPRINTABLE.test(character) ? hexEscape(hexOf(character).toUpperCase()) : character;
  });
}
