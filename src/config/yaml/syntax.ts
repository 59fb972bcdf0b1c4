import { Composer, Lexer, Parser, type CST, type Document, type Node, type YAMLError } from 'yaml';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { LIMITS } from '../../base/limits.js';
import type { Source } from './source.js';

type Options = ConstructorParameters<typeof Composer>[0];
type Refuse = (message: string, offset?: number) => Error;
type Cause = [message: string, hint: string];

/** The parser's stack holds three more entries than the nesting, such as the document and the current scalar. */
const DEEPEST_STACK = LIMITS.yamlDepth + 3;

/** Parsing stops after this many misplaced tokens, since the rest of the file would add nothing. */
const MOST_MISPLACED = 100;

const MOST_ERRORS = 10;
/** Of a long line, only this much on each side of the mistake is searched for its cause. */
const NEARBY = 200;

export const TOO_DEEP = `values nest more than ${LIMITS.yamlDepth} levels deep`;

export const offsetOf = (node: unknown): number | undefined => (node as Node | null)?.range?.[0];

/**
 * As the library's `parseAllDocuments`, but it stops at the limits before memory or the stack runs out.
 * The caller looks for duplicate keys, since the library's search is quadratic.
 */
export function parseDocuments(text: string, options: Options, refuse: Refuse): Document.Parsed[] {
  const { stackTraceLimit } = Error;
  // Record no stacks while parsing: a broken file can hold a million mistakes, and each becomes an Error.
  Error.stackTraceLimit = 0;
  try {
    return [...new Composer({ ...options, uniqueKeys: false }).compose(tokensOf(text, refuse), true, text.length)];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function* tokensOf(text: string, refuse: Refuse): Generator<CST.Token> {
  // Count the tokens before parsing them, since counting takes little memory.
  const lexemes: string[] = [];
  let escapes = 0;
  for (const lexeme of new Lexer().lex(text)) {
    // Count escapes as tokens, since each can cause an error of its own.
    if (lexeme.startsWith('"')) escapes += lexeme.length - lexeme.replaceAll('\\', '').length;
    lexemes.push(lexeme);
    if (lexemes.length + escapes > LIMITS.yamlTokens) throw refuse(`the file holds over ${LIMITS.yamlTokens} tokens`);
  }
  const parser = new Parser();
  let misplaced = 0;
  for (const lexeme of lexemes) {
    const { offset } = parser;
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error' && ++misplaced === MOST_MISPLACED) return;
    }
    if (parser.stack.length > DEEPEST_STACK) throw refuse(TOO_DEEP, offset);
  }
  yield* parser.end();
}

/**
 * Explains the first syntax error of each line. Once a known cause is found, unexplained errors are left out, because
 * they usually follow from it.
 */
export function explainSyntax(errors: YAMLError[], source: Source): ProvisioningError[] {
  const byLine = new Map<number, ProvisioningError>();
  let hasCause = false;
  for (const error of errors.slice(0, MOST_ERRORS ** 2)) {
    const position = source.positionAt(error.pos[0]);
    if (byLine.has(position.line)) continue;
    const cause = causeAt(position, source);
    if (hasCause && !cause) continue;
    hasCause ||= cause !== undefined;
    const [message, hint] = cause ?? [error.message.replace(/^\w(?=[a-z])/, (it) => it.toLowerCase())];
    byLine.set(position.line, new ProvisioningError('invalid_yaml', message, { position, hint }));
    if (byLine.size === MOST_ERRORS) break;
  }
  return [...byLine.values()];
}

/** Recognises what gets pasted in from a web page or a chat. It may parse, but never as it was meant. */
export function pasteMistake(line: string): Cause | undefined {
  if (/^ *\u00a0/.test(line)) return ['this line is indented with a no-break space', 'Use ordinary spaces.'];
  if (/^ *(- +)?("?[\w.-]+"?:|-)\u00a0/.test(line))
    return ['a no-break space stands where YAML needs a space', 'Use ordinary spaces.'];
  if (line.startsWith('```')) return ['this line is a Markdown code fence', 'Remove it.'];
  return undefined;
}

/** The likely cause of a syntax error. It never quotes the line, which may hold a secret. */
export function causeAt({ text, column }: Position, source: Source): Cause | undefined {
  const isJson = source.text.trimStart().startsWith('{');
  if (!isJson && /^ *\t/.test(text)) return ['this line is indented with a tab', 'YAML indents with spaces only.'];
  if (/^(<{7}|={7}|>{7})( |$)/.test(text)) return ['this line marks a merge conflict', 'Finish the merge.'];
  const nearby = text.slice(Math.max(0, column - NEARBY), column + NEARBY);
  // Within brackets, a plain text ends at the reference's first brace.
  if (column > 1 && text.startsWith('${{', column - 2))
    return ['a reference inside { } or [ ] needs quotes', 'Write it as "${{ … }}".'];
  const pasted = pasteMistake(text);
  if (pasted || !/[“”‘„]/.test(nearby)) return pasted;
  return ['YAML cannot read this line, which has curly quotes', 'Use straight ones.'];
}
