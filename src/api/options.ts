import { MODES } from '../command-line/flags.js';
import { refusal } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import type { ApplyOptions } from './types.js';

type Rule = [expected: string, holds: (value: unknown) => boolean];

const isText = (value: unknown): boolean => typeof value === 'string';
const TEXT: Rule = ['text', isText];
const FLAG: Rule = ['true or false', (value) => typeof value === 'boolean'];
const FUNCTION: Rule = ['a function', (value) => typeof value === 'function'];
const oneOf = (choices: string[]): Rule => [
  `one of ${choices.join(', ')}`,
  (value) => choices.includes(value as string),
];

// An empty selector would mean all servers, which a list that came out empty by mistake must not.
const RULES: Record<keyof ApplyOptions, Rule> = {
  infra: TEXT,
  servers: ['a list of one or more names', (value) => Array.isArray(value) && value.length > 0 && value.every(isText)],
  labels: ['a map of one or more labels', (value) => value instanceof Object && Object.keys(value).length > 0],
  provider: TEXT,
  iptype: oneOf(['public', 'private']),
  parallel: ['a whole number above 0', (value) => Number.isInteger(value) && Number(value) > 0],
  lockTimeoutMs: ['a number', (value) => typeof value === 'number' && value >= 0],
  signal: ['an AbortSignal', (value) => value instanceof AbortSignal],
  onProgress: FUNCTION,
  confirm: FUNCTION,
  deleteVolumes: FLAG,
  check: FLAG,
  mode: oneOf(MODES),
  force: FLAG,
  prune: FLAG,
  diff: FLAG,
  expectPlan: TEXT,
};

/** For callers without types. A misspelled `check` that was ignored could cost a server. */
export function checkOptions(options: ApplyOptions): void {
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(RULES, name))
      throw refusal('usage', `there is no option "${name}"`, { hint: suggest(name, Object.keys(RULES)) });
    const [expected, holds] = RULES[name as keyof ApplyOptions];
    if (value !== undefined && !holds(value)) throw refusal('usage', `the option ${name} must be ${expected}`);
  }
}
