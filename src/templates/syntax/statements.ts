// Parses a template's tags into statements.
import { didYouMean } from '../../base/errors/suggest.js';
import type { Source } from '../../config/yaml/source.js';
import { ExpressionParser } from './expressions.js';
import { syntaxError, tokenize, type Piece } from './lexer.js';
import type { SyntaxOptions } from './options.js';
import type { Block, Expression, Macro, Statement, Target, Template } from './tree.js';

const KEYWORDS = 'if for set with filter macro call do autoescape include import from extends block'.split(' ');

export function parse(source: Source, options: SyntaxOptions, start = 0): Template {
  const parser = new StatementParser(source, options, tokenize(source, options, start));
  return { body: parser.body([], 0), blocks: parser.blocks };
}

class StatementParser {
  readonly blocks: Block[] = [];
  private index = 0;
  /** The tag that is being read. After `body`, that is the one which ended it. */
  private tag!: ExpressionParser;

  constructor(
    private readonly source: Source,
    private readonly options: SyntaxOptions,
    private readonly pieces: Piece[],
  ) {}

  /** Reads up to a tag that starts with one of `endings`. `start` is where the statement that needs it was opened. */
  body(endings: string[], start: number): Statement[] {
    if (endings.length > 0) this.tag.expect('');
    const statements: Statement[] = [];
    for (let piece = this.pieces[this.index++]; piece; piece = this.pieces[this.index++]) {
      if (piece.type === 'text') {
        statements.push(piece);
        continue;
      }
      this.tag = new ExpressionParser(this.source, piece, this.options);
      if (piece.type === 'statement' && endings.includes(this.tag.peek())) return statements;
      statements.push(piece.type === 'print' ? { type: 'print', value: this.tag.tuple() } : this.statement(endings));
      this.tag.expect('');
    }
    if (endings.length === 0) return statements;
    throw syntaxError(this.source, start, `this is never closed by ${endings.at(-1)}`);
  }

  private bodyUntil(ending: string, start: number): Statement[] {
    const body = this.body([ending], start);
    this.tag.expect(ending);
    return body;
  }

  private statement(endings: string[]): Statement {
    const { tag } = this;
    const start = tag.offset;
    const keyword = tag.name();
    switch (keyword) {
      case 'if':
        return this.condition(start);
      case 'for':
        return this.loop(start);
      case 'set':
        return this.assignment(start);
      case 'with':
        return {
          type: 'with',
          assignments: tag.separated('', () => this.binding()),
          body: this.bodyUntil('endwith', start),
        };
      case 'filter':
        return { type: 'print', value: this.capture('endfilter', start) };
      case 'macro':
        return { type: 'set', target: tag.name(), value: this.macro(this.parameters(), 'endmacro', start) };
      case 'call':
        return this.callBlock(start);
      case 'do':
      case 'extends':
        return { type: keyword, value: tag.expression() };
      case 'autoescape':
        return { type: keyword, mode: tag.expression(), body: this.bodyUntil('endautoescape', start) };
      case 'include':
        return this.include();
      case 'import':
      case 'from':
        return this.import(keyword);
      case 'block':
        return this.block(start);
    }
    const hint = /^(end|el)/.test(keyword) && endings.length > 0 ? `Expected: ${endings.join(', ')}.` : undefined;
    throw syntaxError(this.source, start, `unknown statement ${keyword}`, hint ?? didYouMean(keyword, KEYWORDS));
  }

  private condition(start: number): Statement {
    const condition = this.tag.tuple();
    this.tag.take(':');
    const body = this.body(['elif', 'else', 'endif'], start);
    const otherwise = this.tag.take('elif') ? [this.condition(start)] : this.otherwise('endif', start);
    return { type: 'if', condition, body, otherwise };
  }

  private otherwise(ending: string, start: number): Statement[] {
    if (this.tag.take(ending)) return [];
    this.tag.expect('else');
    this.tag.take(':');
    return this.bodyUntil(ending, start);
  }

  private loop(start: number): Statement {
    const { tag } = this;
    const target = this.target();
    tag.expect('in');
    const items = tag.tuple(() => tag.or());
    const condition = tag.take('if') ? tag.expression() : undefined;
    tag.take('recursive');
    tag.take(':');
    const body = this.body(['else', 'endfor'], start);
    return { type: 'for', target, items, condition, body, otherwise: this.otherwise('endfor', start) };
  }

  private target(): Target {
    const first = this.singleTarget();
    if (this.tag.peek() !== ',') return first;
    const targets = [first];
    while (this.tag.take(',') && !['in', ')', '='].includes(this.tag.peek())) targets.push(this.singleTarget());
    return targets;
  }

  private singleTarget(): Target {
    const { tag } = this;
    if (tag.take('(')) {
      const inner = this.target();
      tag.expect(')');
      return inner;
    }
    if (tag.peek(1) !== '.') return tag.name();
    const namespace = tag.node(tag.offset, { type: 'name', name: tag.name() });
    tag.expect('.');
    return { namespace, attribute: tag.name() };
  }

  private binding(): [Target, Expression] {
    const target = this.singleTarget();
    this.tag.expect('=');
    return [target, this.tag.expression()];
  }

  private assignment(start: number): Statement {
    const target = this.target();
    if (this.tag.take('=')) return { type: 'set', target, value: this.tag.tuple() };
    if (!this.tag.take('|') && this.tag.peek() !== '') this.tag.expect('=');
    return { type: 'set', target, value: this.capture('endset', start) };
  }

  /** Reads any filters in the rest of the tag, and then the body that they get. */
  private capture(ending: string, start: number): Expression {
    const body: Statement[] = [];
    let value = this.tag.node(start, { type: 'captured', body });
    if (this.tag.peek() !== '') {
      do value = this.tag.filter(value);
      while (this.tag.take('|'));
    }
    for (const statement of this.bodyUntil(ending, start)) body.push(statement);
    return value;
  }

  private parameters(): Macro['parameters'] {
    const { tag } = this;
    tag.expect('(');
    return tag.separated(')', () => ({ name: tag.name(), fallback: tag.take('=') ? tag.expression() : undefined }));
  }

  private macro(parameters: Macro['parameters'], ending: string, start: number): Expression {
    const { tag } = this;
    const body = this.bodyUntil(ending, start);
    const takesMore = /\b(varargs|kwargs)\b/.test(this.source.text.slice(start, this.tag.offset));
    return tag.node(start, { type: 'macro', parameters, body, takesMore });
  }

  /** Its body goes to the macro as the argument `caller`. */
  private callBlock(start: number): Statement {
    const parameters = this.tag.peek() === '(' ? this.parameters() : [];
    const call = this.tag.expression();
    if (call.type !== 'call') throw syntaxError(this.source, call.start, 'expected the call of a macro');
    call.args.push({ name: 'caller', value: this.macro(parameters, 'endcall', start) });
    return { type: 'print', value: call };
  }

  private include(): Statement {
    const template = this.tag.expression();
    const ignoresMissing = this.tag.take('ignore', 'missing');
    return { type: 'include', template, ignoresMissing, withContext: this.contextClause() ?? true };
  }

  private import(keyword: 'import' | 'from'): Statement {
    const { tag } = this;
    const template = tag.expression();
    const module = (): Expression => {
      const withContext = this.contextClause() ?? this.options.dialect !== 'ansible';
      return tag.node(template.start, { type: 'module', template, withContext });
    };
    tag.expect(keyword === 'import' ? 'as' : 'import');
    if (keyword === 'import') return { type: 'set', target: tag.name(), value: module() };
    const names: { name: string; alias: string }[] = [];
    do {
      const name = tag.name();
      names.push({ name, alias: tag.take('as') ? tag.name() : name });
    } while (tag.take(',') && tag.peek() !== '' && tag.peek(1) !== 'context');
    return { type: 'from', names, module: module() };
  }

  private contextClause(): boolean | undefined {
    if (this.tag.take('with', 'context')) return true;
    return this.tag.take('without', 'context') ? false : undefined;
  }

  private block(start: number): Statement {
    const name = this.tag.name();
    const isScoped = this.tag.take('scoped') || this.options.dialect !== 'ansible';
    const block: Block = { type: 'block', name, isScoped, body: this.bodyUntil('endblock', start) };
    this.tag.take(name);
    if (this.blocks.some((other) => other.name === name))
      throw syntaxError(this.source, start, `the block ${name} is defined twice`);
    this.blocks.push(block);
    return block;
  }
}
