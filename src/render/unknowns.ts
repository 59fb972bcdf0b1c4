// What a template does with values that are not known yet, as far as its text tells.
import { Deferred, isResolved } from '../config/references/deferred.js';
import type { Source } from '../config/yaml/source.js';
import { childOf, entriesOf, valueAt, type Tree } from '../config/yaml/tree.js';
import { tagsOf, templateCode, type Token } from './tags.js';

/** What a template reads of a server that does not exist yet. */
export const ADDRESS_NAMES = ['ip_addresses', 'device'];

/** Filters whose result still shows the mark that they were given. */
const PRINTING_FILTERS = ['quote', 'host_port', 'trim', 'tojson', 'string', 'join', 'default', 'map'];
const OPERATORS = /^(if|and|or|not|in|is|[-+*/%<>!:])$/;

/** Whether a tag has this name, also as a quoted key. */
const mentions = (tag: Token[], name: string): boolean =>
  tag.some(({ text }) => text === name || (/^["']/.test(text) && text.includes(name)));

/** Whether a tag reads `vars` as a whole, or by a key that is computed. */
const readsAllVars = (tag: Token[]): boolean =>
  tag.some(({ text }, at) => text === 'vars' && tag[at + 1]?.text !== '.' && !/^["']/.test(tag[at + 2]?.text ?? ''));

/** The keys whose own value is unknown, at any depth. */
export function unknownKeys(value: unknown): string[] {
  return entriesOf(value).flatMap(([key, child]) =>
    child instanceof Deferred && typeof key === 'string' ? [key] : unknownKeys(child),
  );
}

/** Whether the values of these names are only printed, so that nothing else in the result depends on them. */
export function onlyPrints(template: Source, names: string[]): boolean {
  if (names.length === 0) return true;
  return tagsOf(template)
    .filter((tag) => readsAllVars(tag) || names.some((name) => mentions(tag, name)))
    .every(isPrinting);
}

function isPrinting(tag: Token[]): boolean {
  const [opening, ...inside] = tag.map(({ text }) => text).slice(0, -1);
  // A dash beside a bracket only strips white space.
  const words = inside.filter((word, at) => word !== '-' || (at > 0 && at < inside.length - 1));
  if (opening !== '{{' || words.join(' ').includes('= =')) return false;
  return words.every((word, at) => {
    const isCalled = words[at - 1] === '|' || words[at + 1] === '(';
    return isCalled ? PRINTING_FILTERS.includes(word) : !OPERATORS.test(word);
  });
}

/**
 * Whether a template may read the unknown part of a variable. A property that the schema declares, such as a role's
 * `password`, counts only if the template names it, or walks through maps.
 */
export function mayReadUnknown(template: Source, name: string, vars: Tree, schema: unknown): boolean {
  const tags = tagsOf(template);
  const isNamed = (key: string): boolean => tags.some((tag) => mentions(tag, key));
  if (!isNamed(name) && !tags.some(readsAllVars)) return false;
  if (/\b(items|values|dictsort|tojson|string|pprint)\b/.test(templateCode(template))) return !isResolved(vars[name]);
  const reaches = (value: unknown, own: unknown): boolean =>
    value instanceof Deferred ||
    entriesOf(value).some(([key, child]) => {
      const declared = valueAt(own, 'properties', key);
      if (declared !== undefined) return isNamed(String(key)) && reaches(child, declared);
      return reaches(child, childOf(own, typeof key === 'number' ? 'items' : 'additionalProperties'));
    });
  return reaches(vars[name], schema);
}
