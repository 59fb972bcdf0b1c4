// Even in strict mode, MiniJinja's filters and `~` treat an undefined name as empty. `or` fails on one, so such names
// are rewritten to use it.
import type { Position } from '../base/errors/error.js';
import { oncePerObject } from '../base/memo.js';
import { Source } from '../config/yaml/source.js';
import { endOf, tagsOf, type Token } from './tags.js';

const KEYWORDS = new Set(['and', 'or', 'not', 'in', 'is', 'if', 'elif', 'else', 'set', 'do', 'autoescape']);
/** After these, a name is an attribute, a filter, a test, or the target of a `set`. */
const NO_VALUE = new Set(['.', '|', 'is', 'filter', 'set']);
const LONGEST_PATH = 32;

interface Guard {
  /** Such as `vars.list[0]`. */
  name: string;
  start: number;
  end: number;
  guardedEnd: number;
}

/** A template with `(NAME or NAME)` wherever a name would go unchecked. Its lines keep their numbers. */
export class Guarded {
  static readonly of = oncePerObject((template: Source) => new Guarded(template));
  readonly source: Source;
  private readonly guards: Guard[];

  private constructor(private readonly template: Source) {
    this.guards = tagsOf(template).flatMap(uncheckedNames);
    let text = '';
    let copied = 0;
    for (const guard of this.guards) {
      text += `${template.text.slice(copied, guard.start)}(${guard.name} or ${template.text.slice(guard.start, guard.end)})`;
      copied = guard.end;
      guard.guardedEnd = text.length;
    }
    this.source = copied === 0 ? template : new Source(template.file, text + template.text.slice(copied));
  }

  /** Maps a position in the rewritten source to the name guarded there, and its position in the original. */
  nameAt({ line, column }: Position): { name: string; position: Position } | undefined {
    const guard = this.guards.find(({ guardedEnd }) => {
      const end = this.source.positionAt(guardedEnd);
      return end.line > line || (end.line === line && end.column > column);
    });
    return guard && { name: guard.name, position: this.template.positionAt(guard.start) };
  }
}

function uncheckedNames(tag: Token[]): Guard[] {
  const texts = tag.map(({ text }) => text);
  const guards: Guard[] = [];
  for (let at = 0; at < texts.length; at++) {
    const word = texts[at] ?? '';
    const before = texts[at - 1] ?? '';
    const isTest = before === 'not' && texts[at - 2] === 'is';
    if (!/^[A-Za-z_]/.test(word) || KEYWORDS.has(word) || NO_VALUE.has(before) || isTest) continue;
    const end = endOfPath(texts, at);
    const next = texts[end] ?? '';
    const filter = texts[end + 1];
    const isFiltered = next === '~' || (next === '|' && filter !== 'default' && filter !== 'd');
    const isJoined = before === '~' && !['|', '(', '[', '.', 'is'].includes(next);
    const name = texts.slice(at, end).join('');
    if (!(isFiltered || isJoined) || name.includes('\n')) continue;
    guards.push({ name, start: tag[at]?.start ?? 0, end: endOf(tag[end - 1]), guardedEnd: 0 });
    at = end - 1;
  }
  return guards;
}

/** The index of the first token after a name, its attributes and its simple subscripts. */
function endOfPath(texts: string[], start: number): number {
  let end = start + 1;
  while (end - start < LONGEST_PATH) {
    if (texts[end] === '.') end += 2;
    else if (texts[end] !== '[') break;
    else {
      const inside = texts.slice(end + 1, end + LONGEST_PATH);
      const length = inside.indexOf(']');
      // Stop at a subscript with a keyword, because the tokens are later joined without spaces.
      if (length < 0 || inside.slice(0, length).some((text) => text === '[' || KEYWORDS.has(text))) break;
      end += length + 2;
    }
  }
  return end;
}
