import type { Environment } from 'minijinja-js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import type { Source } from '../config/yaml/source.js';
import { currentEngine, type Engine, type Remark } from './engine.js';
import { Guarded } from './guards.js';
import { templateCode } from './tags.js';

/** Data that many renders share. The engine copies whatever it is given, so this is handed over once per `key`. */
export interface TemplateGlobals {
  key: string;
  globals(): Record<string, unknown>;
}

/** Renders Jinja templates in a sandbox. The engine loads with the first of them. */
export class Templates {
  private engine: Engine | undefined;
  private readonly environments = new Map<string, Environment>();
  /** Templates that went over a limit. They fail at once for the next server, since each try can take seconds. */
  private readonly overLimit = new Map<Source, ProvisioningError>();
  /** The last result of each template that does not read `server`, which most often holds for the next server too. */
  private readonly latest = new Map<Source, { inputs: string; text: string; remarks: Remark[] }>();

  /** Adds the template's calls of `warn` and `fail` to `remarks`, also if it then throws. */
  render(template: Source, shared: TemplateGlobals, context: object, remarks: Remark[] = []): string {
    const known = this.overLimit.get(template);
    if (known) throw known;
    const inputs = readsServer(template) ? undefined : JSON.stringify([shared.key, { ...context, server: null }]);
    const latest = this.latest.get(template);
    if (latest && latest.inputs === inputs) {
      remarks.push(...latest.remarks);
      return latest.text;
    }
    try {
      const text = this.attempt(template, shared, context, remarks);
      if (inputs !== undefined) this.latest.set(template, { inputs, text, remarks: [...remarks] });
      return text;
    } catch (error) {
      if (error instanceof ProvisioningError && error.code === 'over_limit') this.overLimit.set(template, error);
      throw error;
    }
  }

  clear(): void {
    if (this.engine?.isUsable) for (const environment of this.environments.values()) environment.free();
    this.environments.clear();
    this.latest.clear();
  }

  private attempt(template: Source, shared: TemplateGlobals, context: object, remarks: Remark[]): string {
    if (!this.engine?.isUsable) this.environments.clear();
    const engine = currentEngine();
    this.engine = engine;
    const environment = this.environments.get(shared.key) ?? engine.createEnvironment(shared.globals());
    this.environments.set(shared.key, environment);
    const guarded = Guarded.of(template);
    let outcome = engine.render(environment, guarded.source.text, context, mayRunLong(template));
    remarks.push(...engine.remarks);
    if ('report' in outcome && guarded.source !== template) {
      // Render the original text too, so that a mistake which no guard caused is reported as it was written.
      const { position } = explain(outcome.report, guarded.source);
      const failed = position && guarded.nameAt(position);
      outcome = engine.render(environment, template.text, context, true);
      if (failed && ('text' in outcome || 'filterWithoutValue' in outcome))
        throw undefinedName(failed.name, failed.position);
    }
    if ('filterWithoutValue' in outcome) throw missingValue(outcome.filterWithoutValue, template);
    if ('report' in outcome) throw explain(outcome.report, template);
    if ('text' in outcome && outcome.text.length <= LIMITS.renderedBytes) return outcome.text;
    const excess = 'text' in outcome ? `its result is over ${formatBytes(LIMITS.renderedBytes)}` : outcome.excess;
    throw new ProvisioningError('over_limit', `the template cannot be rendered: ${excess}`, {
      position: template.positionAt(0),
    });
  }
}

/** Whether a template needs the time limit, which costs more than a render. One that only names values does not. */
const mayRunLong = (template: Source): boolean => /[*|(~+]|\{%/.test(templateCode(template));

/** The error points at every use of the filter, because MiniJinja does not say which one failed. */
function missingValue(filter: string, template: Source): ProvisioningError {
  const uses = template.text.matchAll(new RegExp(`(?<=[|"']|\\| |filter )${filter}\\b`, 'g'));
  const [position = template.positionAt(0), ...related] = [...uses].map(({ index }) => template.positionAt(index));
  return new ProvisioningError('template_error', `the filter ${filter} is given a value that is undefined or none`, {
    position,
    related,
    hint: '"| default(…, true)" allows a missing value.',
  });
}

/** Takes only the cause and the position from MiniJinja's report, since the rest lists variables, secrets too. */
function explain(report: string, template: Source): ProvisioningError {
  const [, cause = '', line = '1'] = /^([^]*?) \(in <string>:(\d+)\)/.exec(report) ?? [];
  const [, indent = '', carets = ''] = /^ +i ( *)(\^+)/m.exec(report) ?? [];
  const text = template.text.split('\n')[Number(line) - 1]?.replace(/\r$/, '') ?? '';
  // Extend the position to the whole name. For `a.b`, MiniJinja points only at a part.
  const start = indent.length - (/[\w.]*$/.exec(text.slice(0, indent.length).slice(-200))?.[0].length ?? 0);
  const position = { file: template.file, line: Number(line), column: start + 1, text };
  if (cause.startsWith('engine ran out of fuel')) {
    return new ProvisioningError('over_limit', `the template takes over ${LIMITS.templateWork} steps`, {
      position,
    });
  }
  if (cause.startsWith('syntax error')) return new ProvisioningError('template_syntax', cause, { position });
  const name = text.slice(start, indent.length + carets.length).trim();
  if (!cause.startsWith('undefined value') || !name)
    return new ProvisioningError('template_error', cause, { position });
  return undefinedName(name, position);
}

const undefinedName = (name: string, position: Position): ProvisioningError =>
  new ProvisioningError('template_error', `${name} is undefined`, {
    position,
    hint: 'Templates see infra, vars, server, servers and cluster. "| default(…)" allows a missing value.',
  });

/** `debug()` prints the whole context. */
const readsServer = (template: Source): boolean => /\b(server|debug)\b/.test(templateCode(template));

export const listsServers = (template: Source): boolean => /(?<![\w.])servers\b/.test(templateCode(template));

export const listsMembers = (template: Source): boolean =>
  /(?<![\w.])cluster\b(?!\.(name|role|profile)\b)/.test(templateCode(template));
