// Parses and checks the command line of a `run`.
import { CommanderError } from 'commander';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { quote } from '../base/text/shell.js';
import { list } from '../base/text/words.js';
import { COMMANDS } from '../commands/catalogue/catalogue.js';
import { spellingsOf, valueFlagOf, type FlagName } from '../commands/catalogue/flags.js';
import { buildProgram, type Request } from '../commands/catalogue/program.js';
import { BATCH, nameOf, type CommandSpec } from '../commands/catalogue/spec.js';
import { asText, Deferred, isResolved } from '../config/references/deferred.js';
import { positionOf } from '../config/yaml/tree.js';
import type { Word, Work } from './workflow.js';

type Refuse = (message: string, hint?: string) => ProvisioningError;

function refuserAt(position: Position | undefined): Refuse {
  return (message, hint) => new ProvisioningError('invalid_command', message, { position, hint });
}

export interface NestedCommand extends Request {
  /** True if a word is not known yet, and so neither is what the command selects. */
  isPartial: boolean;
  /** The names of its flags, including those whose values are not known yet. */
  given: Set<string>;
}

/** One operation cannot have these flags. They apply to the whole run, or make no sense in one. */
const OF_THE_RUN: FlagName[] = ['infra', 'provider', 'json', 'follow'];

const INSIDE_SHELL_TEXT = 'a reference cannot stand inside shell text';

const SHELL_SYNTAX = /[|&;<>`$]/;

const partsOf = (value: unknown): Word =>
  value instanceof Deferred
    ? value.parts.map((part) => (typeof part === 'string' ? part : { value: new Deferred([part], value.locate) }))
    : [String(value)];

/** Splits a line at white space. Quotes and backslashes work as in a shell; nothing else does. */
export function splitWords(line: unknown, position: Position | undefined): Word[] {
  if (Array.isArray(line)) return line.map(partsOf);
  const refuse = refuserAt(position);
  const words: Word[] = [];
  let word: Word | undefined;
  let quote = '';
  let isEscaped = false;
  const add = (part: Word[number]): void => {
    if (!word) {
      word = [];
      words.push(word);
    }
    const last = word.at(-1);
    if (typeof part === 'string' && typeof last === 'string') word[word.length - 1] = last + part;
    else word.push(part);
  };
  for (const part of partsOf(line).flatMap((each): Word => (typeof each === 'string' ? [...each] : [each]))) {
    if (typeof part !== 'string' || isEscaped) {
      if (isEscaped && quote === '"' && (typeof part !== 'string' || !'"\\$`'.includes(part))) add('\\');
      add(part);
      isEscaped = false;
    } else if (part === '\\' && quote !== "'") {
      isEscaped = true;
    } else if (quote ? part === quote : part === '"' || part === "'") {
      quote = quote ? '' : part;
      add('');
    } else if (!quote && /\s/.test(part)) {
      word = undefined;
    } else if (!quote && SHELL_SYNTAX.test(part)) {
      const hint = 'Quote it, or use `script` or `local`.';
      throw refuse(`no shell reads this line, so ${part} has no meaning in it`, hint);
    } else {
      add(part);
    }
  }
  if (quote || isEscaped) throw refuse(quote ? `a ${quote} is not closed` : 'the line ends with a backslash');
  return words;
}

const textOf = (word: Word, protect = (value: string): string => value): string =>
  word.map((part) => (typeof part === 'string' ? part : protect(asText(part.value)))).join('');

/** Parses the words of a `run` with the real command line. A flag whose value is not known yet is left out. */
export function parseCommand(words: Word[], position: Position | undefined): NestedCommand {
  const refuse = refuserAt(position);
  const passed: string[] = [];
  const operands: Word[] = [];
  const leftOut: string[] = [];
  let isPastFlags = false;
  for (let index = 0; index < words.length; index++) {
    const word = words[index] ?? [];
    const text = textOf(word);
    if (isPastFlags || !text.startsWith('-') || text === '-') {
      operands.push(word);
      passed.push(text);
      continue;
    }
    const [written = ''] = word.filter((part) => part !== '');
    const isWritten = typeof written === 'string' && (written === text || /^--[\w-]+=/.test(written));
    if (!isWritten) throw refuse('a reference cannot supply a flag', 'It may be the value of one, or follow --.');
    isPastFlags = text === '--';
    const whole = words.slice(index, index + (valueFlagOf(text) ? 2 : 1));
    index += whole.length - 1;
    if (/^--health(=|$)/.test(text) && whole.flat().some((part) => typeof part !== 'string')) {
      throw refuse(INSIDE_SHELL_TEXT, 'Use the keys `health` and `vars`.');
    }
    if (isResolved(whole)) passed.push(...whole.map((each) => textOf(each)));
    else leftOut.push(text.replace(/=.*/s, ''));
  }

  const request = parse(passed, refuse);
  const { name, spec, flags } = request;
  if (spec.notInWorkflows) throw refuse(`a workflow cannot run "${name}"`, spec.notInWorkflows);
  const stray = leftOut.find((flag) => !spec.flags?.some((each) => each === valueFlagOf(flag)));
  if (stray) throw refuse(`${name} does not take ${stray} here`);
  const own = OF_THE_RUN.find((flag) => flags[flag] !== undefined);
  if (own) throw refuse(`--${own} cannot be given to one operation`);
  // Quote the values in `server exec`, since it hands its words to a shell.
  const args = spec.names === 'shell words' ? operands.slice(2).map((word) => forShell(word, refuse)) : request.args;
  const given = new Set([...Object.keys(flags), ...leftOut.flatMap((flag) => valueFlagOf(flag) ?? [])]);
  return { ...request, args, isPartial: !isResolved(words), given };
}

function forShell(word: Word, refuse: Refuse): string {
  const hasReference = word.some((part) => typeof part !== 'string');
  const hasShellSyntax = word.some((part) => typeof part === 'string' && /[^\w./:@%+,=~-]/.test(part));
  if (hasReference && hasShellSyntax)
    throw refuse(INSIDE_SHELL_TEXT, 'Make it a word of its own, or use `script` with `vars`.');
  return textOf(word, quote);
}

function parse(words: string[], refuse: Refuse): Request {
  let request: Request | undefined;
  const program = buildProgram((parsed) => (request = parsed), {
    writeOut: () => undefined,
    writeErr: () => undefined,
  });
  try {
    program.parse(words, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    const [cause = '', near] = error.message.replace(/^error: /, '').split('\n');
    const hint = words[0] === 'provisioning' ? 'Leave out "provisioning".' : near?.replace(/^\((.*)\)$/, '$1');
    if (!/^commander\.(help|version)/.test(error.code)) throw refuse(cause, hint);
  }
  if (!request) throw refuse('this names no command', '"provisioning --help" lists them.');
  return request;
}

const goesInBatches = ({ flags, touches }: CommandSpec): boolean =>
  touches !== undefined && (flags ?? []).includes('batch');

/** Reports batch settings that the command does not support, or that are given both as keys and as flags. */
export function checkBatches(work: Work, { name, spec, given }: NestedCommand, problems: Problems): void {
  const key = (['batch', 'max_failures'] as const).find((each) => work.settings[each] !== undefined);
  const flag = BATCH.find((each) => given.has(each));
  const spelling = flag && spellingsOf(flag)[0];
  const position = key ? positionOf(work.settings, key, 'key') : work.position;
  if (key && !goesInBatches(spec)) {
    const fit = COMMANDS.filter(goesInBatches).map(nameOf);
    const hint = `It goes with a script, and with ${list(fit, fit.length)}.`;
    const message = `"${key}" does not go with ${name}, which cannot be split by server`;
    problems.add('invalid_value', message, { position, hint });
  } else if (key && spelling) {
    const hint = 'Use the keys alone.';
    problems.add('invalid_value', `"${key}" and ${spelling} cannot both be given`, { position, hint });
  } else if (spelling && !given.has('batch')) {
    problems.add('invalid_command', `${spelling} needs --batch`, { position });
  }
}

/** Whether a `run` goes in batches, by its key or by its flag. */
export const isBatchedCommand = ({ kind, settings, words, position }: Work): boolean =>
  kind === 'run' && (settings.batch !== undefined || parseCommand(words, position).given.has('batch'));
