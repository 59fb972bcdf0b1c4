// A parsed template.
import type { Source } from '../../config/yaml/source.js';

/** Where something is written. */
export interface Span {
  source: Source;
  start: number;
  end: number;
}

/** `name` is a keyword, or * or ** for a list or a map that is spread. */
export interface Argument {
  name?: string;
  value: Expression;
}

export interface Macro {
  type: 'macro';
  parameters: { name: string; fallback?: Expression }[];
  body: Statement[];
  /** True if it reads `varargs` or `kwargs`, and so takes any arguments. */
  takesMore: boolean;
}

export interface Application {
  type: 'filter' | 'test';
  name: string;
  input: Expression;
  args: Argument[];
}

export type ExpressionShape =
  | { type: 'literal'; value: string | bigint | number | boolean | null }
  | { type: 'name'; name: string }
  | { type: 'list' | 'tuple'; items: Expression[] }
  | { type: 'map'; entries: [Expression, Expression][] }
  | { type: 'group' | 'not'; operand: Expression }
  | { type: 'binary'; operator: string; left: Expression; right: Expression }
  | { type: 'comparison'; first: Expression; rest: { operator: string; operand: Expression }[] }
  | { type: 'conditional'; condition: Expression; then: Expression; otherwise?: Expression }
  | { type: 'attribute'; object: Expression; name: string }
  | { type: 'item'; object: Expression; key: Expression }
  | { type: 'slice'; object: Expression; bounds: (Expression | undefined)[] }
  | { type: 'call'; callee: Expression; args: Argument[] }
  | Application
  | Macro
  /** What the body of a `set` or `filter` block prints. */
  | { type: 'captured'; body: Statement[] }
  /** What an imported template has set. */
  | { type: 'module'; template: Expression; withContext: boolean };

export type Expression = ExpressionShape & Span;

/** What a value is assigned to: a name, several, or an attribute of a namespace. */
export type Target = string | Target[] | { namespace: Expression; attribute: string };

export interface Loop {
  type: 'for';
  target: Target;
  items: Expression;
  condition?: Expression;
  body: Statement[];
  otherwise: Statement[];
}

export interface Block {
  type: 'block';
  name: string;
  isScoped: boolean;
  body: Statement[];
}

export type Statement =
  | { type: 'text'; text: string }
  | { type: 'print' | 'do' | 'extends'; value: Expression }
  | { type: 'if'; condition: Expression; body: Statement[]; otherwise: Statement[] }
  | Loop
  | { type: 'set'; target: Target; value: Expression }
  | { type: 'with'; assignments: [Target, Expression][]; body: Statement[] }
  | { type: 'autoescape'; mode: Expression; body: Statement[] }
  | { type: 'include'; template: Expression; ignoresMissing: boolean; withContext: boolean }
  | { type: 'from'; module: Expression; names: { name: string; alias: string }[] }
  | Block;

export interface Template {
  body: Statement[];
  blocks: Block[];
}
