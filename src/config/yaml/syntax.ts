import { Composer, Lexer, Parser, type CST, type Document } from 'yaml';
import { LIMITS } from '../../base/limits.js';

type Options = ConstructorParameters<typeof Composer>[0];
type Refuse = (message: string, offset?: number) => Error;

/** The parser's stack holds three more entries than the nesting, such as the document and the current scalar. */
const DEEPEST_STACK = LIMITS.yamlDepth + 3;

/** Parsing stops after this many misplaced tokens, since the rest of the file would add nothing. */
const MOST_MISPLACED = 100;

export const TOO_DEEP = `values nest more than ${LIMITS.yamlDepth} levels deep`;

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
