import { CommanderError, type Command as Parser } from 'commander';
import { FLAGS, type FlagName } from '../commands/catalogue/flags.js';
import { buildProgram, type Request } from '../commands/catalogue/program.js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { asText, isResolved } from '../config/references/deferred.js';
import { quote } from '../base/text/shell.js';
import type { Word } from './words.js';

export interface NestedCommand extends Request {
  /** True where a word is not known yet, so that what it selects is not either. */
  isPartial: boolean;
  /** The names of its flags, with those whose values are not known yet. */
  given: Set<string>;
}

/** These are given to the whole run, or make no sense in one. */
const OF_THE_RUN: FlagName[] = ['infra', 'provider', 'json', 'follow'];

/** Each spelling of a flag that takes a value → its name. */
const VALUE_FLAGS = new Map(
  Object.entries(FLAGS).flatMap(([name, { usage }]) =>
    usage.includes('<') ? (usage.replace(/<.*/, '').match(/-[\w-]+/g) ?? []).map((flag) => [flag, name] as const) : [],
  ),
);

const textOf = (word: Word, protect = (value: string): string => value): string =>
  word.map((part) => (typeof part === 'string' ? part : protect(asText(part.value)))).join('');

/** Parses the words of a `run` with the real command line. A flag whose value is not known yet is left out. */
export function parseCommand(words: Word[], position: Position | undefined): NestedCommand {
  const refuse = (message: string, hint?: string): ProvisioningError =>
    new ProvisioningError('invalid_command', message, { position, hint });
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
    const whole = VALUE_FLAGS.has(text) ? words.slice(index, ++index + 1) : [word];
    if (/^--health(=|$)/.test(text) && whole.flat().some((part) => typeof part !== 'string')) {
      throw refuse('a reference cannot stand inside shell text', 'Use the keys `health` and `vars`.');
    }
    if (isResolved(whole)) passed.push(...whole.map((each) => textOf(each)));
    else leftOut.push(text.replace(/=.*/s, ''));
  }

  const request = parse(passed, refuse);
  const { name, spec, flags } = request;
  if (spec.notInWorkflows) throw refuse(`a workflow cannot run "${name}"`, spec.notInWorkflows);
  const stray = leftOut.find((flag) => !spec.flags?.some((each) => each === VALUE_FLAGS.get(flag)));
  if (stray) throw refuse(`${name} does not take ${stray} here`);
  const own = OF_THE_RUN.find((flag) => flags[flag] !== undefined);
  if (own) throw refuse(`--${own} cannot be given to one operation`);
  // `server exec` hands its words to a shell, for which a value must stay text.
  const args = spec.names === 'shell words' ? operands.slice(2).map((word) => forShell(word, refuse)) : request.args;
  const known = Object.entries(flags).flatMap(([flag, value]) => (value === undefined ? [] : [flag]));
  const given = new Set([...known, ...leftOut.flatMap((flag) => VALUE_FLAGS.get(flag) ?? [])]);
  return { ...request, args, isPartial: !isResolved(words), given };
}

function forShell(word: Word, refuse: (message: string, hint: string) => Error): string {
  const hasReference = word.some((part) => typeof part !== 'string');
  if (hasReference && word.some((part) => typeof part === 'string' && /[^\w./:@%+,=~-]/.test(part)))
    throw refuse(
      'a reference cannot stand inside shell text',
      'Make it a word of its own, or use `script` with `vars`.',
    );
  return textOf(word, quote);
}

function parse(words: string[], refuse: (message: string, hint?: string) => Error): Request {
  let request: Request | undefined;
  const program = buildProgram((parsed) => (request = parsed));
  silence(program);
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

function silence(parser: Parser): void {
  parser.configureOutput({ writeOut: () => undefined, writeErr: () => undefined });
  parser.commands.forEach(silence);
}
