// Renders one template, within the limits on time and memory.
import { ProvisioningError } from '../base/errors/error.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import { Memo, oncePerObject } from '../base/memo.js';
import { TIME_LIMIT, withinTimeLimit } from '../base/time-limit.js';
import type { Source } from '../config/yaml/source.js';
import { Context, type Remark } from './context.js';
import { Interpreter } from './interpreter.js';
import { Scope, type Lookup } from './scope.js';
import { optionsOf, readHeader, type Dialect, type SyntaxOptions } from './syntax/options.js';
import { parse } from './syntax/statements.js';
import type { Template } from './syntax/tree.js';
import type { Value } from './values.js';

export interface RenderRequest {
  source: Source;
  dialect: Dialect;
  /** Makes the lookup of the names that the template sees. */
  names(session: RenderSession): Lookup;
  /** Finds a file that the template `from` names. */
  find(name: string, from: Source): Source | undefined;
  /** Gets the template's warnings and refusals, also if it then throws. */
  remarks: Remark[];
  /** False saves the time limit, which costs more than a render, for a template that only names values. */
  mayRunLong: boolean;
}

const parsed = oncePerObject<Source, Memo<Template>>(() => new Memo());

export function renderTemplate(request: RenderRequest): string {
  const { source } = request;
  const session = new RenderSession(request);
  const work = (): string => session.interpreter.printed(session.render(source));
  const overLimit = (excess: string): Error =>
    new ProvisioningError('over_limit', `the template cannot be rendered: ${excess}`, {
      position: source.positionAt(0),
    });
  let finished: { result: string } | undefined;
  try {
    finished = request.mayRunLong ? withinTimeLimit(work) : { result: work() };
  } catch (error) {
    if (error instanceof RangeError) throw session.context.outOfMemory();
    if (error instanceof ProvisioningError && !error.position) throw session.context.error(error.message, error.hint);
    throw error;
  }
  if (!finished) throw overLimit(`it takes over ${TIME_LIMIT}`);
  if (finished.result.length > LIMITS.renderedBytes)
    throw overLimit(`its result is over ${formatBytes(LIMITS.renderedBytes)}`);
  return finished.result;
}

/** One render, with all the templates that it includes and the variables that it expands. */
export class RenderSession {
  readonly context: Context;
  readonly interpreter: Interpreter;
  /** Those of the template that was last begun. In Ansible they hold for what it includes. */
  private options: SyntaxOptions;
  private lookup: Lookup | undefined;

  constructor(readonly request: RenderRequest) {
    const { source, dialect, remarks } = request;
    this.options = optionsOf(dialect);
    this.context = new Context(dialect, { source, start: 0, end: 0 }, remarks);
    this.interpreter = new Interpreter(this.context, (name, from) => {
      const found = request.find(name, from);
      if (!found) return undefined;
      const { options, start } =
        dialect === 'ansible' ? { options: this.options, start: 0 } : readHeader(found, optionsOf(dialect));
      return parseOnce(found, options, start);
    });
  }

  /** `more` are further names that it sees. */
  render(source: Source, usual = optionsOf(this.request.dialect), more: Iterable<[string, Value]> = []): Value {
    const outer = this.options;
    const { options, start } = readHeader(source, usual);
    this.lookup ??= this.request.names(this);
    const scope = new Scope(this.lookup);
    for (const [name, value] of more) scope.own.set(name, value);
    this.options = options;
    try {
      const result = this.interpreter.render(parseOnce(source, options, start), scope);
      if (typeof result !== 'string' || !this.context.isAnsible) return result;
      // Ansible ends the result with at least as many line ends as the template has.
      const missing = finalNewlines(source.text.slice(start)) - finalNewlines(result);
      return result + '\n'.repeat(Math.max(0, missing));
    } finally {
      this.options = outer;
    }
  }
}

function parseOnce(source: Source, options: SyntaxOptions, start: number): Template {
  return parsed(source).get(JSON.stringify([options, start]), () => parse(source, options, start));
}

function finalNewlines(text: string): number {
  let count = 0;
  while (text[text.length - 1 - count] === '\n') count++;
  return count;
}
