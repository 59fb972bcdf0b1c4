import { createRequire } from 'node:module';
import type { Environment } from 'minijinja-js';
import { messageOf, ProvisioningError } from '../errors/error.js';
import { formatBytes, LIMITS } from '../limits.js';
import type { Source } from '../load/source.js';
import { hostAndPort } from '../text/address.js';
import { quote } from '../text/shell.js';

/** Data that many renders share. The engine copies whatever it is given, so this is handed over once per `key`. */
export interface Shared {
  key: string;
  globals(): Record<string, unknown>;
}

/** Renders Jinja templates in a sandbox. The engine loads with the first of them. */
export class Templates {
  private readonly environments = new Map<string, Environment>();

  render(template: Source, shared: Shared, context: object): string {
    const environment = this.environments.get(shared.key) ?? createEnvironment(shared.globals());
    this.environments.set(shared.key, environment);
    let text: string;
    try {
      text = quietly(() => environment.renderStr(template.text, context));
    } catch (error) {
      const hasCrashed = !/\(in <string>/.test(messageOf(error));
      if (hasCrashed) this.environments.delete(shared.key);
      throw hasCrashed ? tooLarge(template) : explain(messageOf(error), template);
    }
    if (text.length > LIMITS.renderedBytes) throw tooLarge(template);
    return text;
  }

  clear(): void {
    for (const environment of this.environments.values()) environment.free();
    this.environments.clear();
  }
}

function createEnvironment(globals: Record<string, unknown>): Environment {
  const engine = createRequire(import.meta.url)('minijinja-js') as { Environment: new () => Environment };
  const environment = new engine.Environment();
  environment.undefinedBehavior = 'strict';
  environment.keepTrailingNewline = true;
  environment.debug = true;
  environment.fuel = LIMITS.templateWork;
  environment.enablePyCompat();
  environment.addFilter('host_port', hostAndPort);
  environment.addFilter('quote', (value: unknown) => quote(typeof value === 'string' ? value : JSON.stringify(value)));
  for (const [name, value] of Object.entries(globals)) environment.addGlobal(name, value);
  return environment;
}

/* eslint-disable no-console */
/** The engine reports a crash on the console before it throws. */
function quietly(render: () => string): string {
  const { error } = console;
  console.error = () => undefined;
  try {
    return render();
  } finally {
    console.error = error;
  }
}
/* eslint-enable no-console */

function tooLarge(template: Source): ProvisioningError {
  const message = `the template nests too deeply, or its result is over ${formatBytes(LIMITS.renderedBytes)}`;
  return new ProvisioningError('template_error', message, { position: template.positionAt(0) });
}

/** The engine's report also dumps the variables, secrets among them, so only the cause and the place are taken. */
function explain(report: string, template: Source): ProvisioningError {
  const [, cause = '', line = '1'] = /^([^]*?) \(in <string>:(\d+)\)/.exec(report) ?? [];
  const [, indent = '', carets = ''] = /^ +i ( *)(\^+)/m.exec(report) ?? [];
  const text = template.text.split('\n')[Number(line) - 1]?.replace(/\r$/, '') ?? '';
  // For `a.b` the engine points at a part; the user wants the whole name.
  const start = indent.length - (/[\w.]*$/.exec(text.slice(0, indent.length))?.[0].length ?? 0);
  const position = { file: template.file, line: Number(line), column: start + 1, text };
  if (cause.startsWith('engine ran out of fuel')) {
    return new ProvisioningError('template_error', `the template takes over ${LIMITS.templateWork} steps`, {
      position,
    });
  }
  if (cause.startsWith('syntax error')) return new ProvisioningError('template_syntax', cause, { position });
  const name = text.slice(start, indent.length + carets.length).trim();
  if (!cause.startsWith('undefined value') || !name)
    return new ProvisioningError('template_error', cause, { position });
  return new ProvisioningError('template_error', `${name} is undefined`, {
    position,
    hint: 'Templates see infra, vars, server, servers and cluster. "| default(…)" allows a missing value.',
  });
}

const codeOf = new WeakMap<Source, string>();

/** The text inside a template's tags, which is where it can name something. */
export function templateCode(template: Source): string {
  let code = codeOf.get(template);
  if (code === undefined) {
    code = (template.text.match(/\{\{[^]*?(\}\}|$)|\{%[^]*?(%\}|$)/g) ?? []).join('\n');
    codeOf.set(template, code);
  }
  return code;
}

export const listsServers = (template: Source): boolean => /(?<![\w.])servers\b/.test(templateCode(template));

export const listsMembers = (template: Source): boolean =>
  /(?<![\w.])cluster\b(?!\.(name|role|profile)\b)/.test(templateCode(template));
