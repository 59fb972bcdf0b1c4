import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { LIMITS } from '../../base/limits.js';
import { Deferred, type Path } from './deferred.js';

/** An escaped opening, or else a reference, which runs to the end of the text if it is not closed. */
const REFERENCE = /\$\$\{\{|\$\{\{(.*?)(\}\}|$)/gs;
const SEGMENT = /\.([\w-]+)|\[(\d{1,9})\]|\["([^"]*)"\]|\['([^']*)'\]/gy;

/** Parses the references in a text. Returns plain text if it holds none. */
export function parseReferences(text: string, locate: () => Position | undefined): string | Deferred {
  if (!text.includes('${{')) return text;
  const parts: (string | Path)[] = [];
  let literal = '';
  let done = 0;
  let references = 0;
  for (const { 0: whole, 1: inside, 2: closing, index } of text.matchAll(REFERENCE)) {
    literal += text.slice(done, index);
    done = index + whole.length;
    if (inside === undefined) {
      literal += '${{';
      continue;
    }
    const path = closing ? parsePath(inside.trim()) : undefined;
    if (!path) {
      const message = closing ? `"${whole}" is not a reference` : 'a reference is not closed with }}';
      const hint = /[“”‘’]/.test(message)
        ? 'These quotes are curly. Use straight ones.'
        : 'A reference is a path, such as ${{ env.NAME }}; there are no expressions. $${{ is a literal ${{.';
      throw new ProvisioningError('invalid_reference', message, { position: locate(), hint });
    }
    if (references++ === LIMITS.referencesInText) {
      const message = `this text holds over ${LIMITS.referencesInText} references`;
      throw new ProvisioningError('over_limit', message, { position: locate() });
    }
    if (literal) parts.push(literal);
    parts.push(path);
    literal = '';
  }
  literal += text.slice(done);
  return parts.length === 0 ? literal : new Deferred(literal ? [...parts, literal] : parts, locate);
}

/** Splits a path such as `a.b["c.d"][0]` into its keys. */
export function parsePath(text: string): Path | undefined {
  const path: Path = [];
  let length = 0;
  for (const [whole, name, index, doubleQuoted, singleQuoted] of `.${text}`.matchAll(SEGMENT)) {
    path.push(name ?? doubleQuoted ?? singleQuoted ?? Number(index));
    length += whole.length;
  }
  return length === text.length + 1 ? path : undefined;
}
