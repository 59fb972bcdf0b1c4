import { Composer, Lexer, Parser, type CST, type Document } from 'yaml';
import { LIMITS } from '../limits.js';

type Options = ConstructorParameters<typeof Composer>[0];
type Refuse = (message: string, offset?: number) => Error;

/** The parser's stack also holds the document and the scalar in hand. */
const DEEPEST_STACK = LIMITS.yamlDepth + 3;

/** Once this many tokens fit nowhere, the rest of the file tells nothing new. */
const MOST_STRAYS = 100;

export const TOO_DEEP = `values nest more than ${LIMITS.yamlDepth} levels deep`;

/**
 * As the library's `parseAllDocuments`, but it stops at the limits before memory or the stack runs out.
 * The caller looks for duplicate keys, since the library's search is quadratic.
 */
export function parseDocuments(text: string, options: Options, refuse: Refuse): Document.Parsed[] {
  const { stackTraceLimit } = Error;
  // A broken file can hold a million mistakes, and the library makes an Error of each.
  Error.stackTraceLimit = 0;
  try {
    return [...new Composer({ ...options, uniqueKeys: false }).compose(tokensOf(text, refuse), true, text.length)];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

function* tokensOf(text: string, refuse: Refuse): Generator<CST.Token> {
  // Counting comes first, since it takes little memory.
  const lexemes: string[] = [];
  let escapes = 0;
  for (const lexeme of new Lexer().lex(text)) {
    // Each escape can be a mistake of its own.
    if (lexeme.startsWith('"')) for (let at = 0; (at = lexeme.indexOf('\\', at) + 1) > 0;) escapes++;
    if (lexemes.push(lexeme) + escapes > LIMITS.yamlTokens)
      throw refuse(`the file holds over ${LIMITS.yamlTokens} tokens`);
  }
  const parser = new Parser();
  let strays = 0;
  for (const lexeme of lexemes) {
    const { offset } = parser;
    for (const token of parser.next(lexeme)) {
      yield token;
      if (token.type === 'error' && ++strays === MOST_STRAYS) return;
    }
    if (parser.stack.length > DEEPEST_STACK) throw refuse(TOO_DEEP, offset);
  }
  yield* parser.end();
}
