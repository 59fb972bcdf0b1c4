// Runs the statements of a template.
import type { Source } from '../config/yaml/source.js';
import { itemOf } from './access.js';
import type { Context } from './context.js';
import { CALL, Evaluator, isSafe, type Runner } from './evaluate.js';
import { toJson } from './formats/json.js';
import { spell } from './formats/spelling.js';
import { escapeHtml } from './filters/text.js';
import { LoopState } from './loop.js';
import { define } from './parameters.js';
import { Scope } from './scope.js';
import type { Block, Expression, Loop, Span, Statement, Target, Template } from './syntax/tree.js';
import { isTruthy, Namespace, Unset, type Value } from './values.js';

/** Finds the template that `include`, `import` or `extends` names in the file `from`. */
export type Loader = (name: string, from: Source) => Template | undefined;

/** A template that is running, with those that it extends. */
interface Page {
  top: Scope;
  /** By name, the most specific first. */
  blocks: Map<string, Block[]>;
  parent?: Template;
  /** How much had been printed when `extends` named the parent. */
  printed?: number;
}

export class Interpreter implements Runner {
  private readonly evaluator: Evaluator;
  private output: Value[] = [];
  private page!: Page;
  private escaping: Value = false;

  constructor(
    private readonly context: Context,
    private readonly load: Loader,
  ) {
    this.evaluator = new Evaluator(context, this);
  }

  /** In Ansible, the result of a template that prints one value is that value, and need not be a text. */
  render(template: Template, scope: Scope): Value {
    return this.collect(() => this.runTemplate(template, scope));
  }

  capture(body: Statement[], scope: Scope): Value {
    return this.collect(() => this.run(body, scope));
  }

  import(name: Value, from: Span, outer: Scope | undefined): Value {
    const scope = new Scope(outer ?? (() => undefined));
    this.render(this.require(name, from), scope);
    return new Namespace(scope.own);
  }

  /** How a value reads in the file. Ansible writes nothing for none, and tuples as lists. */
  printed(value: Value): string {
    if (!this.context.isAnsible || typeof value !== 'object' || value instanceof Unset) return this.context.text(value);
    return value === null ? '' : spell(this.context, value, { isRound: undefined });
  }

  private collect(work: () => void): Value {
    const outer = this.output;
    const output: Value[] = (this.output = []);
    try {
      work();
    } finally {
      this.output = outer;
    }
    if (this.context.isAnsible && output.length <= 1) return output[0] ?? null;
    return this.context.made(output.map((value) => this.printed(value)).join(''));
  }

  private runTemplate(first: Template, top: Scope): void {
    const [outer, page]: [Page, Page] = [this.page, { top, blocks: new Map(), parent: first }];
    this.page = page;
    const self = new Namespace();
    if (first.blocks.length > 0) top.own.set('self', self);
    for (let template = page.parent; template; template = page.parent) {
      page.parent = undefined;
      for (const block of template.blocks) {
        const blocks = page.blocks.get(block.name) ?? [];
        if (blocks.includes(block)) throw this.context.error('the template extends itself');
        page.blocks.set(block.name, [...blocks, block]);
        self.set(block.name, () => this.collect(() => this.block(page.blocks.get(block.name) ?? [], top)));
      }
      this.run(template.body, top);
      // What follows `extends` prints only through the parent's blocks.
      if (page.parent) this.output.length = page.printed ?? 0;
    }
    this.page = outer;
  }

  private run(body: Statement[], scope: Scope): void {
    for (const statement of body) {
      this.context.step();
      this.runOne(statement, scope);
    }
  }

  private runOne(statement: Statement, scope: Scope): void {
    const { evaluator } = this;
    switch (statement.type) {
      case 'text':
        return void this.output.push(statement.text);
      case 'print':
        return this.print(statement.value, scope);
      case 'do':
        return void evaluator.evaluate(statement.value, scope);
      case 'if':
        return this.run(evaluator.isTrue(statement.condition, scope) ? statement.body : statement.otherwise, scope);
      case 'for':
        return this.loop(statement, evaluator.evaluate(statement.items, scope), scope, 0n);
      case 'set':
        return this.assign(statement.target, evaluator.evaluate(statement.value, scope), scope);
      case 'with': {
        const inner = new Scope(scope);
        for (const [target, value] of statement.assignments)
          this.assign(target, evaluator.evaluate(value, this.context.isAnsible ? scope : inner), inner);
        return this.run(statement.body, inner);
      }
      case 'autoescape': {
        const outer = this.escaping;
        this.escaping = evaluator.evaluate(statement.mode, scope);
        this.run(statement.body, scope);
        this.escaping = outer;
        return;
      }
      case 'include':
        return this.include(statement, scope);
      case 'from': {
        const module = evaluator.evaluate(statement.module, scope);
        for (const { name, alias } of statement.names) {
          const value = itemOf(this.context, module, name);
          scope.own.set(alias, value instanceof Unset ? this.context.unset(`the imported ${name}`) : value);
        }
        return;
      }
      case 'extends':
        this.page.parent = this.require(evaluator.evaluate(statement.value, scope), statement.value);
        this.page.printed = this.output.length;
        return;
      case 'block':
        if (this.page.parent) return;
        return this.block(
          this.page.blocks.get(statement.name) ?? [statement],
          statement.isScoped ? scope : this.page.top,
        );
    }
  }

  private print(node: Expression, scope: Scope): void {
    const { context, escaping } = this;
    let value = context.require(this.evaluator.evaluate(node, scope));
    if (isTruthy(escaping) && escaping !== 'none' && !isSafe(node)) {
      const isJson = escaping === 'json';
      value = isJson ? toJson(context, value, { comma: ',', colon: ':' }) : escapeHtml(context, context.text(value));
    }
    this.output.push(context.isAnsible ? value : context.text(value));
  }

  private assign(target: Target, value: Value, scope: Scope): void {
    const { context } = this;
    if (typeof target === 'string') return void scope.own.set(target, value);
    if (!Array.isArray(target)) {
      const namespace = this.evaluator.evaluate(target.namespace, scope);
      if (!(namespace instanceof Namespace)) throw context.mismatch(namespace, 'a namespace()');
      return void namespace.set(target.attribute, value);
    }
    if (typeof value === 'string') throw context.error('a text cannot be unpacked', 'For a map, loop over "| items".');
    const items = context.items(value);
    if (items.length !== target.length) throw context.error(`${items.length} values do not fit ${target.length} names`);
    for (const [index, each] of target.entries()) this.assign(each, items[index] ?? null, scope);
  }

  private loop(statement: Loop, value: Value, outer: Scope, depth: bigint): void {
    const { context } = this;
    const { target, condition } = statement;
    let scope = new Scope(outer);
    const items = context.items(value).filter((item) => {
      if (condition) this.assign(target, item, scope);
      return !condition || this.evaluator.isTrue(condition, scope);
    });
    const loop = new LoopState(items, depth);
    loop.set(
      CALL,
      define('items', (_, inner) => this.collect(() => this.loop(statement, inner, outer, depth + 1n))),
    );
    context.step(2 * items.length);
    for (const [index, item] of items.entries()) {
      // In Ansible, each turn forgets what the last has set.
      if (context.isAnsible) scope = new Scope(outer);
      loop.index = index;
      scope.own.set('loop', loop);
      this.assign(target, item, scope);
      this.run(statement.body, scope);
    }
    if (items.length === 0) this.run(statement.otherwise, context.isAnsible ? new Scope(outer) : outer);
  }

  private block([block, ...inherited]: Block[], outer: Scope): void {
    if (!block) throw this.context.error('no parent template has this block');
    const scope = new Scope(outer);
    scope.own.set('super', () => this.collect(() => this.block(inherited, outer)));
    this.run(block.body, scope);
  }

  private include({ template, ignoresMissing, withContext }: Statement & { type: 'include' }, scope: Scope): void {
    const name = this.evaluator.evaluate(template, scope);
    const found = ignoresMissing ? this.find(name, template) : this.require(name, template);
    if (found) this.runTemplate(found, new Scope(withContext ? scope : () => undefined));
  }

  /** Of a list of names, the first that exists counts. */
  private find(names: Value, from: Span): Template | undefined {
    for (const name of [this.context.require(names)].flat()) {
      const found = this.load(this.context.text(name), from.source);
      if (found) return found;
    }
    return undefined;
  }

  private require(names: Value, from: Span): Template {
    const found = this.find(names, from);
    if (found) return found;
    const hint = "It is looked for beside this file, and then from the top of the profile's folder.";
    throw this.context.error(`the package has no template ${spell(this.context, names)}`, hint);
  }
}
