// MiniJinja's own filters and `~` take an undefined name as empty, even when it is strict. `or` does not.
import { Source } from '../load/source.js';

const STRING = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;
const PATH = String.raw`[A-Za-z_]\w*(?:\.\w+|\[(?:\d+|"[\w.-]*"|'[\w.-]*')\])*`;
const RAW_BLOCK = String.raw`\{%[-+]?\s*raw\b[^]*?(?:endraw|$)`;
const TAGS = new RegExp(String.raw`${RAW_BLOCK}|\{#[^]*?(?:#\}|$)|(\{[{%](?:${STRING}|[^])*?(?:[}%]\}|$))`, 'g');
const NAMES = new RegExp(String.raw`${STRING}|(?<![\w.])(${PATH})`, 'g');
const GUARD = /\((\S+) or \1\)/g;

/** After these, a name is a filter, a test, or the target of a `set`. */
const NO_VALUE = /(\||\b(is|is\s+not|set|filter))\s*$/;
const CONTEXT = 40;

const guarded = new WeakMap<Source, Source>();

/** The template with `(NAME or NAME)` wherever a name would go unchecked. Its lines keep their numbers. */
export function withGuards(template: Source): Source {
  let result = guarded.get(template);
  if (!result) {
    const text = template.text.replace(TAGS, (whole, tag: string | undefined) => (tag ? guardNames(tag) : whole));
    guarded.set(template, (result = text === template.text ? template : new Source(template.file, text)));
  }
  return result;
}

/** The name that is guarded at this column of a guarded line. */
export const guardedName = (line: string, column: number): string | undefined =>
  [...line.matchAll(GUARD)].find((match) => match.index + match[0].length >= column)?.[1];

const guardNames = (tag: string): string =>
  tag.replace(NAMES, (whole, name: string | undefined, at: number) => {
    const [before, after] = [tag.slice(Math.max(0, at - CONTEXT), at), tag.slice(at + whole.length).slice(0, CONTEXT)];
    if (!name || NO_VALUE.test(before)) return whole;
    const isFiltered = /^\s*(~|\|(?!\s*(default|d)\b))/.test(after);
    const isJoined = /~\s*$/.test(before) && !/^\s*([|([.]|is\b)/.test(after);
    return isFiltered || isJoined ? `(${name} or ${name})` : whole;
  });
