import { domainToASCII } from 'node:url';
import type { Environment } from 'minijinja-js';
import { messageOf } from '../base/errors/error.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import { hostAndPort } from '../base/text/address.js';
import { quote } from '../base/text/shell.js';
import { TIME_LIMIT, withinTimeLimit } from '../base/time-limit.js';
import { loadMiniJinja } from './sandbox.js';

type Outcome =
  | { text: string }
  /** MiniJinja's own description of a mistake. */
  | { report: string }
  /** The name of a filter that was given no value. */
  | { filterWithoutValue: string }
  /** Which limit the template went over. */
  | { excess: string };

/** What a template has said through `warn(message)` or `fail(message)`. */
export interface Remark {
  kind: 'warn' | 'fail';
  message: string;
}

const MOST_REMARKS = 20;
const LONGEST_REMARK = 2000;

let current: Engine | undefined;

/** The shared engine, which is replaced once it has crashed. */
export function currentEngine(): Engine {
  if (!current?.isUsable) current = new Engine();
  return current;
}

/** One instance of MiniJinja's WebAssembly module, held to the limits on time and memory. */
export class Engine {
  /** False once it has crashed or been stopped, since its memory may then be corrupt. */
  isUsable = true;
  /** Of the latest render. */
  remarks: Remark[] = [];
  private filterWithoutValue: string | undefined;
  private readonly module = loadMiniJinja();

  createEnvironment(globals: Record<string, unknown>): Environment {
    const environment = new this.module.Environment();
    environment.undefinedBehavior = 'strict';
    environment.keepTrailingNewline = true;
    environment.debug = true;
    environment.fuel = LIMITS.templateWork;
    environment.enablePyCompat();
    for (const [name, filter] of Object.entries(FILTERS)) {
      environment.addFilter(name, (...values: unknown[]) => {
        const text = filter(...values);
        if (text === undefined) this.filterWithoutValue ??= name;
        return text ?? '';
      });
    }
    for (const kind of ['warn', 'fail'] as const)
      environment.addGlobal(kind, (message: unknown) => this.remark(kind, message));
    for (const [name, value] of Object.entries(globals)) environment.addGlobal(name, value);
    return environment;
  }

  /** Renders under a time limit if `mayRunLong`. Fuel is not enough: one instruction can sum a billion numbers. */
  render(environment: Environment, template: string, context: object, mayRunLong: boolean): Outcome {
    const work = (): Outcome => {
      this.filterWithoutValue = undefined;
      this.remarks = [];
      const text = environment.renderStr(template, context);
      return this.filterWithoutValue === undefined ? { text } : { filterWithoutValue: this.filterWithoutValue };
    };
    let excess = `it takes over ${TIME_LIMIT}`;
    try {
      const finished = mayRunLong ? withinTimeLimit(work) : { result: work() };
      if (finished) return finished.result;
    } catch (error) {
      if (messageOf(error).includes('(in <string>')) return { report: messageOf(error) };
      excess = `it nests too deeply, or its need for memory is over ${formatBytes(LIMITS.templateMemoryBytes)}`;
    }
    this.isUsable = false;
    return { excess };
  }

  /** Notes the remark, and lets the template go on, since throwing would crash the engine. */
  private remark(kind: Remark['kind'], value: unknown): string {
    const text = textOf(value) ?? '';
    // Leave out a long message whole, since a secret that is cut in two would not be masked.
    const message =
      text === '' || text.length > LONGEST_REMARK
        ? `a template calls ${kind}() with an empty or very long message`
        : text;
    if (this.remarks.filter((each) => each.kind === kind).length < MOST_REMARKS) this.remarks.push({ kind, message });
    return '';
  }
}

/** Converts a filter's argument to text. MiniJinja passes `none` and undefined names as undefined, and maps as Map. */
function textOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  return JSON.stringify(value, (_, each: unknown) => {
    if (each instanceof Map) return Object.fromEntries(each) as object;
    return typeof each === 'bigint' ? Number(each) : each;
  });
}

/** This tool's own filters. They return undefined where a value is missing, since throwing would crash the engine. */
const FILTERS: Record<string, (...values: unknown[]) => string | undefined> = {
  quote(value) {
    const text = textOf(value);
    return text === undefined ? undefined : quote(text);
  },
  dns_name(value) {
    const text = textOf(value);
    return text === undefined ? undefined : domainToASCII(text).replace(/\.$/, '');
  },
  host_port(...values) {
    const [host, port] = values.map(textOf);
    return host === undefined || port === undefined ? undefined : hostAndPort(host, port);
  },
};
