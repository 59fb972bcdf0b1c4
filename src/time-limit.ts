import { createContext, Script, type Context } from 'node:vm';
import { LIMITS } from './limits.js';

let sandbox: { context: Context; script: Script } | undefined;

export const TIME_LIMIT = `${LIMITS.computeSeconds} seconds`;

/**
 * Undefined if `work` had to be stopped. Nothing else can stop a regular expression or WebAssembly.
 * Each call costs a thread, so this is for work that can run away.
 */
export function withinTimeLimit<Result>(work: () => Result): { result: Result } | undefined {
  const { context, script } = (sandbox ??= { context: createContext(), script: new Script('work()') });
  context.work = work;
  try {
    const options = { timeout: LIMITS.computeSeconds * 1000, displayErrors: false };
    return { result: script.runInContext(context, options) as Result };
  } catch (error) {
    // This error belongs to the sandbox, so it is no instance of our Error.
    if ((error as { code?: string } | undefined)?.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}
