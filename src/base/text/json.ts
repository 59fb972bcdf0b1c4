import { unlessThrows } from '../errors/error.js';

/** Undefined for text that is not JSON. The parser's own message would quote the text, which may hold a secret. */
export function parseJson(text: string): unknown {
  return unlessThrows(() => JSON.parse(text) as unknown);
}
