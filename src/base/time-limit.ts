import { createContext, Script, type Context } from 'node:vm';
import { LIMITS } from './limits.js';

let sandbox: { context: Context; script: Script } | undefined;

export const TIME_LIMIT = `${LIMITS.computeSeconds} seconds`;

/**
 * Runs `work`, and returns undefined if it had to be stopped. Only a `vm` timeout can stop a regular expression or
 * WebAssembly. Each call starts a thread, so use this only for work that may never end.
 */
export function withinTimeLimit<Result>(work: () => Result): { result: Result } | undefined {
  sandbox ??= { context: createContext(), script: new Script('work()') };
  const { context, script } = sandbox;
  context.work = work;
  try {
    const options = { timeout: LIMITS.computeSeconds * 1000, displayErrors: false };
    return { result: script.runInContext(context, options) as Result };
  } catch (error) {
    // Check the code, not the class: the error comes from the sandbox, which has an Error class of its own.
    if ((error as { code?: string } | undefined)?.code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return undefined;
    throw error;
  } finally {
    context.work = undefined;
  }
}
