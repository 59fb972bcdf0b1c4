// What a template does with values that are not known yet, as far as its text tells.
import { Deferred, isResolved } from '../config/references/deferred.js';
import { childOf, entriesOf, valueAt, type Tree } from '../config/yaml/tree.js';
import type { Tag } from '../templates/syntax/lexer.js';
import type { Reads } from './reads.js';

/** What a template reads of a server that does not exist yet. */
export const ADDRESS_NAMES = ['ip_addresses', 'device', 'ansible_host'];

/** Filters whose result still shows the mark that they were given. */
const PRINTING_FILTERS = ['quote', 'host_port', 'trim', 'tojson', 'string', 'join', 'default', 'map'];
const OPERATORS = /^(if|and|or|not|in|is|[-+*/%<>:]+|[=!<>]=)$/;

/** Whether a tag has this name, also as a quoted key. */
const mentions = ({ tokens }: Tag, name: string): boolean =>
  tokens.some(({ text }) => text === name || (/^["']/.test(text) && text.includes(name)));

/** Whether a tag reads `vars` as a whole, or by a key that is computed. */
const readsAllVars = ({ tokens: tag }: Tag): boolean =>
  tag.some(({ text }, at) => text === 'vars' && tag[at + 1]?.text !== '.' && !/^["']/.test(tag[at + 2]?.text ?? ''));

/** The keys whose own value is unknown, at any depth. */
export function unknownKeys(value: unknown): string[] {
  return entriesOf(value).flatMap(([key, child]) =>
    child instanceof Deferred && typeof key === 'string' ? [key] : unknownKeys(child),
  );
}

/** Whether the values of these names are only printed, so that nothing else in the result depends on them. */
export function onlyPrints({ tags, code, isAnsible }: Reads, names: string[]): boolean {
  if (isAnsible) return !names.some((name) => code.includes(name));
  if (names.length === 0) return true;
  return tags.filter((tag) => readsAllVars(tag) || names.some((name) => mentions(tag, name))).every(isPrinting);
}

function isPrinting({ type, tokens }: Tag): boolean {
  const words = tokens.map(({ text }) => text);
  if (type !== 'print') return false;
  return words.every((word, at) => {
    const isCalled = words[at - 1] === '|' || words[at + 1] === '(';
    return isCalled ? PRINTING_FILTERS.includes(word) : !OPERATORS.test(word);
  });
}

/**
 * Whether a template may read the unknown part of a variable. A property that the schema declares, such as a role's
 * `password`, counts only if the template names it, or walks through maps.
 */
export function mayReadUnknown({ tags, code, isAnsible }: Reads, name: string, vars: Tree, schema: unknown): boolean {
  if (isAnsible) return code.includes(name) && !isResolved(vars[name]);
  const isNamed = (key: string): boolean => tags.some((tag) => mentions(tag, key));
  if (!isNamed(name) && !tags.some(readsAllVars)) return false;
  if (/\b(items|values|dictsort|tojson|string|pprint)\b/.test(code)) return !isResolved(vars[name]);
  const reaches = (value: unknown, own: unknown): boolean =>
    value instanceof Deferred ||
    entriesOf(value).some(([key, child]) => {
      const declared = valueAt(own, 'properties', key);
      if (declared !== undefined) return isNamed(String(key)) && reaches(child, declared);
      return reaches(child, childOf(own, typeof key === 'number' ? 'items' : 'additionalProperties'));
    });
  return reaches(vars[name], schema);
}
