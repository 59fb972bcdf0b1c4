// Works out the value of an expression.
import { itemOf, sliceOf } from './access.js';
import type { Context } from './context.js';
import { apply, TAKES_UNDEFINED } from './filters/index.js';
import { formatWithPercent } from './formats/format.js';
import { functionNamed } from './functions.js';
import { methodOf } from './methods.js';
import { calculate, COMPARISONS } from './operators.js';
import { Scope } from './scope.js';
import type { Application, Argument, Expression, Macro, Span, Statement } from './syntax/tree.js';
import { isDict, kindOf, Namespace, tuple, Unset, type Args, type Callable, type Value } from './values.js';

/** What an expression needs of the statements around it. */
export interface Runner {
  /** Runs statements, and returns what they print. */
  capture(body: Statement[], scope: Scope): Value;
  /** Runs another template, and returns the names that it sets. */
  import(name: Value, from: Span, scope: Scope | undefined): Value;
}

/** The key under which a map, such as `loop`, holds what calling it does. */
export const CALL = '()';

/** True for an expression whose last filter makes it safe in HTML, so that it is not escaped again. */
export const isSafe = (node: Expression): boolean =>
  node.type === 'filter' && ['safe', 'e', 'escape', 'tojson'].includes(node.name);

const isPath = (node: Expression): boolean =>
  node.type === 'name' || ((node.type === 'attribute' || node.type === 'item') && isPath(node.object));

export class Evaluator {
  constructor(
    private readonly context: Context,
    private readonly runner: Runner,
  ) {}

  /** Afterwards the context points at the expression, for an error in what is done with its value. */
  evaluate(node: Expression, scope: Scope): Value {
    this.context.step();
    const value = this.valueOf(node, scope);
    this.context.span = node;
    return value;
  }

  isTrue(node: Expression, scope: Scope): boolean {
    return this.context.isTrue(this.evaluate(node, scope));
  }

  /** The context, pointing at this expression. Call it once the operands have been evaluated. */
  private at(node: Span): Context {
    this.context.span = node;
    return this.context;
  }

  private valueOf(node: Expression, scope: Scope): Value {
    const evaluate = (inner: Expression): Value => this.evaluate(inner, scope);
    switch (node.type) {
      case 'literal':
        return node.value;
      case 'name':
        return this.named(node.name, this.at(node), scope);
      case 'list':
        return node.items.map(evaluate);
      case 'tuple':
        return tuple(node.items.map(evaluate));
      case 'map':
        return this.context.newDict(node.entries.map(([key, value]) => [evaluate(key), evaluate(value)]));
      case 'group':
        return evaluate(node.operand);
      case 'not': {
        const value = evaluate(node.operand);
        this.context.tolerate(value);
        return value instanceof Unset || !this.context.isTrue(value);
      }
      case 'binary':
        return this.binary(node, scope);
      case 'comparison':
        return this.comparison(node, scope);
      case 'conditional':
        if (this.isTrue(node.condition, scope)) return evaluate(node.then);
        return node.otherwise ? evaluate(node.otherwise) : new Unset('omitted', node);
      case 'attribute': {
        const object = evaluate(node.object);
        // In Ansible a method comes before a key of the same name.
        const method = this.context.isAnsible && !(object instanceof Namespace) && methodOf(object, node.name);
        return method || itemOf(this.at(node), object, node.name);
      }
      case 'item': {
        const [object, key] = [evaluate(node.object), evaluate(node.key)];
        return itemOf(this.at(node), object, key);
      }
      case 'slice': {
        const [object, bounds] = [evaluate(node.object), node.bounds.map((bound) => (bound ? evaluate(bound) : null))];
        return sliceOf(this.at(node), object, bounds);
      }
      case 'call':
        return this.call(node, scope);
      case 'filter':
      case 'test':
        return this.application(node, scope);
      case 'macro':
        return this.macro(node, scope);
      case 'captured':
        return this.runner.capture(node.body, this.context.isAnsible ? new Scope(scope) : scope);
      case 'module':
        return this.runner.import(evaluate(node.template), node, node.withContext ? scope : undefined);
    }
  }

  private named(name: string, context: Context, scope: Scope): Value {
    const value = scope.get(name);
    return value === undefined ? (functionNamed(name) ?? context.unset()) : value;
  }

  /** Evaluates the input of a filter or of ~. If that is only a name or a path, it must be defined. */
  private input(node: Expression, scope: Scope): Value {
    const value = this.evaluate(node, scope);
    return isPath(node) && !this.context.isAnsible ? this.context.require(value) : value;
  }

  private binary(node: Expression & { type: 'binary' }, scope: Scope): Value {
    const { context } = this;
    const { operator } = node;
    if (operator === '~')
      return context.made(context.text(this.input(node.left, scope)) + context.text(this.input(node.right, scope)));
    const left = this.evaluate(node.left, scope);
    if (operator === 'or' || operator === 'and') {
      const isDecided = context.isTrue(left) === (operator === 'or');
      return isDecided ? left : this.evaluate(node.right, scope);
    }
    const right = this.evaluate(node.right, scope);
    if (operator === '%' && typeof left === 'string') return formatWithPercent(this.at(node), left, right);
    return calculate(this.at(node), operator, left, right);
  }

  private comparison(node: Expression & { type: 'comparison' }, scope: Scope): boolean {
    let left = this.evaluate(node.first, scope);
    for (const { operator, operand } of node.rest) {
      const right = this.evaluate(operand, scope);
      if (!COMPARISONS[operator]?.(this.at(node), left, right)) return false;
      left = right;
    }
    return true;
  }

  private application(node: Application & Span, scope: Scope): Value {
    const mayBeUndefined = node.type === 'test' || TAKES_UNDEFINED.has(node.name);
    const input = mayBeUndefined ? this.evaluate(node.input, scope) : this.input(node.input, scope);
    if (['e', 'escape'].includes(node.name) && isSafe(node.input)) return input;
    const args = this.args(node.args, scope);
    args.positional.unshift(input);
    return apply(this.at(node), node.type, node.name, args);
  }

  private call(node: Expression & { type: 'call' }, scope: Scope): Value {
    let callee = node.callee.type === 'attribute' ? this.method(node.callee, scope) : this.evaluate(node.callee, scope);
    if (isDict(callee)) callee = callee.get(CALL) ?? callee;
    if (callee instanceof Unset && this.context.isAnsible) return callee;
    if (typeof callee !== 'function') throw this.at(node).mismatch(callee, 'a function');
    const args = this.args(node.args, scope);
    return this.context.made(callee(this.at(node), args));
  }

  private method(node: Expression & { type: 'attribute' }, scope: Scope): Value {
    const object = this.evaluate(node.object, scope);
    if (object instanceof Unset) return object;
    const own = isDict(object) && object.get(node.name);
    const method = typeof own === 'function' ? own : methodOf(object, node.name);
    if (!method) throw this.at(node).unsupported(`the method ${node.name} of ${kindOf(object)}`);
    return method;
  }

  private args(written: Argument[], scope: Scope): Args {
    const args: Args = { positional: [], named: new Map() };
    for (const { name, value: node } of written) {
      const value = this.evaluate(node, scope);
      if (name === undefined) args.positional.push(value);
      else if (name === '*') args.positional = args.positional.concat(this.context.items(value));
      else if (name !== '**') args.named.set(name, value);
      else for (const [key, each] of this.context.dict(value)) args.named.set(this.context.text(key), each);
    }
    return args;
  }

  private macro({ parameters, body, takesMore }: Macro, outer: Scope): Callable {
    return (context, { positional, named }) => {
      const scope = new Scope(outer);
      const others = new Map<Value, Value>(named);
      const caller = named.get('caller');
      for (const name of ['caller', ...parameters.slice(positional.length).map((each) => each.name)])
        others.delete(name);
      if (!takesMore && (positional.length > parameters.length || others.size > 0))
        throw context.error('the macro does not take all these arguments');
      const call = context.span;
      for (const [index, { name, fallback }] of parameters.entries()) {
        let value = index < positional.length ? positional[index] : named.get(name);
        // Outside Ansible, an undefined argument gets the default too.
        const isMissing = value === undefined || (value instanceof Unset && !context.isAnsible);
        if (isMissing && fallback) value = this.evaluate(fallback, scope);
        scope.own.set(name, value === undefined ? new Unset('undefined', call, `the argument ${name}`) : value);
      }
      if (caller !== undefined) scope.own.set('caller', caller);
      if (takesMore) scope.own.set('varargs', tuple(positional.slice(parameters.length))).set('kwargs', others);
      return this.runner.capture(body, scope);
    };
  }
}
