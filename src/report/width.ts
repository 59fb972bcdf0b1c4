// A speed trick: string-width and wrap-ansi take longer to load than a small command takes to do its work.
// So they load only for text that may hold a wide character, or that needs wrapping.
import { createRequire } from 'node:module';
import { stripVTControlCharacters } from 'node:util';

/** ASCII and this tool's own marks, which take one column each. */
const NARROW = /^[\n -~✔✖↷·±…→]*$/;
/** Longer text is neither measured nor wrapped, because that takes quadratic time on Node.js 20. */
const LONGEST_MEASURED = 5000;

/** How many columns of a terminal the text takes. Colours take none. */
export function widthOf(text: string): number {
  const plain = stripVTControlCharacters(text);
  if (plain.length > LONGEST_MEASURED || NARROW.test(plain)) return plain.length;
  const library = createRequire(import.meta.url)('string-width') as typeof import('string-width');
  return library.default(plain);
}

/** Breaks at spaces, and never inside a word, so that paths and commands can still be copied. */
export function wrap(text: string, width: number): string[] {
  return text.split('\n').flatMap((line) => {
    if (width === Infinity || line.length > LONGEST_MEASURED || widthOf(line) <= width) return line.trimStart();
    const library = createRequire(import.meta.url)('wrap-ansi') as typeof import('wrap-ansi');
    return library.default(line, width).split('\n');
  });
}
