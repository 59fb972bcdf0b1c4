// Parses the expressions within one tag. Each method reads one level of precedence, the loosest first.
import type { Source } from '../../config/yaml/source.js';
import { syntaxError, type Tag } from './lexer.js';
import type { SyntaxOptions } from './options.js';
import type { Argument, Expression, ExpressionShape } from './tree.js';

const CONSTANTS = new Map(
  Object.entries({ true: true, True: true, false: false, False: false, none: null, None: null }),
);
const COMPARISONS = ['==', '!=', '<', '<=', '>', '>=', 'in'];
const ARITHMETIC = [['+', '-'], ['~'], ['*', '/', '//', '%'], ['**']];
const NAME = /^[\p{L}_]/u;
const STRING = /^["']/;
/** After `is TEST`, these go on with the expression. Any other name is the test's argument. */
const AFTER_TEST = ['and', 'or', 'if', 'else', 'is', 'not', 'in', 'recursive'];
const ESCAPES: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v', '\n': '' };

export class ExpressionParser {
  private index = 0;

  constructor(
    private readonly source: Source,
    private readonly tag: Tag,
    private readonly options: SyntaxOptions,
  ) {}

  /** The next token's text, which is empty at the end of the tag. */
  peek(ahead = 0): string {
    return this.tag.tokens[this.index + ahead]?.text ?? '';
  }

  /** Moves past these tokens, if they come next. */
  take(...texts: string[]): boolean {
    const isNext = texts.every((text, ahead) => this.peek(ahead) === text);
    if (isNext) this.index += texts.length;
    return isNext;
  }

  expect(text: string): void {
    if (!this.take(text)) throw this.unexpected(text === '' ? 'the end of the tag' : text);
  }

  name(): string {
    if (!NAME.test(this.peek())) throw this.unexpected('a name');
    return this.next();
  }

  get offset(): number {
    return this.tag.tokens[this.index]?.start ?? this.tag.end;
  }

  /** Adds the span from `start` to the last token that was read. */
  node(start: number, shape: ExpressionShape): Expression {
    const last = this.tag.tokens[this.index - 1];
    return { ...shape, source: this.source, start, end: last ? last.start + last.text.length : start };
  }

  /** Reads items with commas between them, up to and with `closing`. */
  separated<Item>(closing: string, read: () => Item): Item[] {
    const items: Item[] = [];
    while (!this.take(closing)) {
      items.push(read());
      if (this.peek() !== closing && !this.take(',')) throw this.unexpected(`a comma or ${closing || 'the end'}`);
    }
    return items;
  }

  /** One expression, or several with commas and no brackets. */
  tuple(read = (): Expression => this.expression()): Expression {
    const first = read();
    if (this.peek() !== ',') return first;
    const items = [first];
    while (this.take(',') && !['', ')'].includes(this.peek())) items.push(read());
    return this.node(first.start, { type: 'tuple', items });
  }

  expression(): Expression {
    let then = this.or();
    while (this.take('if')) {
      const condition = this.or();
      const otherwise = this.take('else') ? this.expression() : undefined;
      then = this.node(then.start, { type: 'conditional', condition, then, otherwise });
    }
    return then;
  }

  or(): Expression {
    return this.binary(['or'], () => this.binary(['and'], () => this.not()));
  }

  /** Reads a filter's name and arguments. Its span starts at the name. */
  filter(input: Expression): Expression {
    const start = this.offset;
    const name = this.dottedName();
    return this.node(start, { type: 'filter', name, input, args: this.take('(') ? this.args() : [] });
  }

  private binary(operators: string[], operand: () => Expression): Expression {
    let left = operand();
    while (operators.includes(this.peek()))
      left = this.node(left.start, { type: 'binary', operator: this.next(), left, right: operand() });
    return left;
  }

  private not(): Expression {
    const start = this.offset;
    if (this.take('not')) return this.node(start, { type: 'not', operand: this.not() });
    const first = this.arithmetic(0);
    const rest: { operator: string; operand: Expression }[] = [];
    for (;;) {
      if (this.take('not', 'in')) rest.push({ operator: 'not in', operand: this.arithmetic(0) });
      else if (COMPARISONS.includes(this.peek())) rest.push({ operator: this.next(), operand: this.arithmetic(0) });
      else return rest.length === 0 ? first : this.node(start, { type: 'comparison', first, rest });
    }
  }

  private arithmetic(level: number): Expression {
    const operators = ARITHMETIC[level];
    if (operators) return this.binary(operators, () => this.arithmetic(level + 1));
    let value = this.signed();
    for (;;) {
      if (this.take('|')) value = this.filter(value);
      else if (this.take('is')) value = this.test(value);
      else return value;
    }
  }

  private test(input: Expression): Expression {
    const isNegated = this.take('not');
    const start = this.offset;
    const name = this.dottedName();
    let args: Argument[] = [];
    if (this.take('(')) args = this.args();
    else if (/^[\p{L}\d_"'[{]/u.test(this.peek()) && !AFTER_TEST.includes(this.peek()))
      args = [{ value: this.signed() }];
    const test = this.node(start, { type: 'test', name, input, args });
    return isNegated ? this.node(start, { type: 'not', operand: test }) : test;
  }

  /** Reads -x as -1 * x. */
  private signed(): Expression {
    const start = this.offset;
    if (this.peek() !== '-' && this.peek() !== '+') return this.postfixed();
    const left = this.node(start, { type: 'literal', value: BigInt(`${this.next()}1`) });
    return this.node(start, { type: 'binary', operator: '*', left, right: this.signed() });
  }

  private postfixed(): Expression {
    let object = this.primary();
    const { start } = object;
    for (;;) {
      if (this.take('(')) object = this.node(start, { type: 'call', callee: object, args: this.args() });
      else if (this.take('[')) object = this.node(start, this.subscript(object));
      else if (!this.take('.')) return object;
      else if (/^\d/.test(this.peek())) object = this.node(start, { type: 'item', object, key: this.primary() });
      else object = this.node(start, { type: 'attribute', object, name: this.name() });
    }
  }

  private subscript(object: Expression): ExpressionShape {
    const bounds: (Expression | undefined)[] = [];
    do bounds.push([':', ']'].includes(this.peek()) ? undefined : this.expression());
    while (bounds.length < 3 && this.take(':'));
    const [key] = bounds;
    if (bounds.length === 1 && !key) throw this.unexpected('a key');
    this.expect(']');
    return bounds.length === 1 && key ? { type: 'item', object, key } : { type: 'slice', object, bounds };
  }

  private args(): Argument[] {
    return this.separated(')', () => {
      if (this.peek() === '*' || this.peek() === '**') return { name: this.next(), value: this.expression() };
      if (this.peek(1) !== '=') return { value: this.expression() };
      const name = this.name();
      this.expect('=');
      return { name, value: this.expression() };
    });
  }

  private primary(): Expression {
    const start = this.offset;
    const text = this.peek();
    if (STRING.test(text)) return this.node(start, { type: 'literal', value: this.strings() });
    if (/^\d/.test(text)) return this.node(start, { type: 'literal', value: this.number() });
    if (CONSTANTS.has(text)) return this.node(start, { type: 'literal', value: CONSTANTS.get(this.next()) ?? null });
    if (NAME.test(text)) return this.node(start, { type: 'name', name: this.next() });
    if (this.take('[')) return this.node(start, { type: 'list', items: this.separated(']', () => this.expression()) });
    if (this.take('{')) return this.node(start, { type: 'map', entries: this.separated('}', () => this.entry()) });
    if (this.take('(', ')')) return this.node(start, { type: 'tuple', items: [] });
    if (!this.take('(')) throw this.unexpected('a value');
    const operand = this.tuple();
    this.expect(')');
    return this.node(start, { type: 'group', operand });
  }

  private entry(): [Expression, Expression] {
    const key = this.expression();
    this.expect(':');
    return [key, this.expression()];
  }

  private number(): bigint | number {
    const digits = this.peek().replaceAll('_', '');
    if (Number.isNaN(Number(digits))) throw this.unexpected('a value');
    this.next();
    return /^\d+[.e]/i.test(digits) ? Number(digits) : BigInt(digits);
  }

  /** Strings that follow each other are one. */
  private strings(): string {
    const isRaw = this.options.hasRawStrings && this.tag.type === 'print';
    let value = '';
    while (STRING.test(this.peek())) {
      const written = this.next().slice(1, -1);
      value += isRaw ? written : this.unescape(written);
    }
    return value;
  }

  private unescape(written: string): string {
    const { dialect, newline_sequence: lineEnd } = this.options;
    const text = lineEnd === '' ? written : written.replace(/\r\n?|\n/g, lineEnd);
    return text.replace(
      /\\([0-7]{1,3}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U000[\da-fA-F]{5}|[^])/g,
      (whole, code: string) => {
        if (/^[0-7]/.test(code)) return String.fromCodePoint(parseInt(code, 8));
        if (code.length > 1) return String.fromCodePoint(parseInt(code.slice(1), 16));
        if (`\\"'`.includes(code) || (code === '/' && dialect !== 'ansible')) return code;
        return ESCAPES[code] ?? whole;
      },
    );
  }

  private dottedName(): string {
    let name = this.name();
    while (this.take('.')) name += `.${this.name()}`;
    return name;
  }

  private next(): string {
    return this.tag.tokens[this.index++]?.text ?? '';
  }

  private unexpected(wanted: string): Error {
    const found = STRING.test(this.peek()) ? 'a string' : this.peek().slice(0, 40) || 'the end of the tag';
    const hint = this.source.text[this.tag.start - 1] === '$' ? 'In a template, write {{ vars.NAME }}.' : undefined;
    return syntaxError(this.source, this.offset, `expected ${wanted}, and found ${found}`, hint);
  }
}
