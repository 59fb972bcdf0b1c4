import { ProvisioningError, type Position } from '../base/errors/error.js';
import { Deferred } from '../config/references/deferred.js';

/** One argument: text as it was written, and the values of references, which are never split or read as syntax. */
export type Word = (string | { value: unknown })[];

const SHELL_SYNTAX = /[|&;<>`$]/;

const partsOf = (value: unknown): Word =>
  value instanceof Deferred
    ? value.parts.map((part) => (typeof part === 'string' ? part : { value: new Deferred([part], value.locate) }))
    : [String(value)];

/** Splits a line at white space. Quotes and backslashes work as in a shell; nothing else does. */
export function splitWords(line: unknown, position: Position | undefined): Word[] {
  if (Array.isArray(line)) return line.map(partsOf);
  const refuse = (message: string, hint?: string): ProvisioningError =>
    new ProvisioningError('invalid_command', message, { position, hint });
  const words: Word[] = [];
  let word: Word | undefined;
  let [quote, isEscaped] = ['', false];
  const add = (part: Word[number]): void => {
    if (!word) words.push((word = []));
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
      throw refuse(
        `no shell reads this line, so ${part} has no meaning in it`,
        'Quote it, or use `script` or `local`.',
      );
    } else {
      add(part);
    }
  }
  if (quote || isEscaped) throw refuse(quote ? `a ${quote} is not closed` : 'the line ends with a backslash');
  return words;
}
