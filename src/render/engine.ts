import { createRequire } from 'node:module';
import type { Environment } from 'minijinja-js';
import { messageOf } from '../errors/error.js';
import { formatBytes, LIMITS } from '../limits.js';
import { TIME_LIMIT, withinTimeLimit } from '../time-limit.js';
import { FILTERS } from './filters.js';

const PAGE_BYTES = 65_536;
/** All that WebAssembly can address, and V8's default. */
const ALL_PAGES = 65_536;

/** `report` is the engine's own account of a mistake. `starved` names a filter that got no value. */
type Outcome = { text: string } | { report: string } | { starved: string } | { excess: string };

let current: Engine | undefined;

export const soundEngine = (): Engine => (current?.isSound ? current : (current = new Engine()));

/** One instance of MiniJinja's WebAssembly module, held to the limits on time and memory. */
export class Engine {
  /** False once it has crashed or been stopped, which leaves its memory in any state. */
  isSound = true;
  private starved: string | undefined;
  private readonly module: { Environment: new () => Environment };

  constructor() {
    const load = createRequire(import.meta.url);
    this.module = load('minijinja-js') as Engine['module'];
    // So that the next instance is a new one.
    delete load.cache[load.resolve('minijinja-js')];
  }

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
        if (text === undefined) this.starved ??= name;
        return text ?? '';
      });
    }
    for (const [name, value] of Object.entries(globals)) environment.addGlobal(name, value);
    return environment;
  }

  /** Fuel counts instructions, and a single one can sum a billion numbers. So the clock runs too. */
  render(environment: Environment, template: string, context: object, mayRunLong: boolean): Outcome {
    const work = (): Outcome => {
      this.starved = undefined;
      const text = environment.renderStr(template, context);
      return this.starved === undefined ? { text } : { starved: this.starved };
    };
    let excess = `it takes over ${TIME_LIMIT}`;
    try {
      const finished = confined(() => (mayRunLong ? withinTimeLimit(work) : { result: work() }));
      if (finished) return finished.result;
    } catch (error) {
      if (messageOf(error).includes('(in <string>')) return { report: messageOf(error) };
      excess = `it nests too deeply, or its need for memory is over ${formatBytes(LIMITS.templateMemoryBytes)}`;
    }
    this.isSound = false;
    return { excess };
  }
}

/* eslint-disable no-console */
/** The module sets no bound on its memory, and reports a crash on the console before it throws. */
function confined<Result>(work: () => Result): Result {
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  const { error } = console;
  console.error = () => undefined;
  setFlagsFromString(`--wasm-max-mem-pages=${LIMITS.templateMemoryBytes / PAGE_BYTES}`);
  try {
    return work();
  } finally {
    setFlagsFromString(`--wasm-max-mem-pages=${ALL_PAGES}`);
    console.error = error;
  }
}
/* eslint-enable no-console */
