import type { ErrorObject } from 'ajv';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { curlyQuoteHint, didYouMean, suggest } from '../../base/errors/suggest.js';
import { groupBy } from '../../base/group.js';
import { Deferred, isResolved } from '../references/deferred.js';
import { list } from '../../base/text/words.js';
import { coerce } from './coerce.js';
import { childSchema, type Schema, type Validator } from './schema.js';
import { childOf, formatPath, mapChildren, positionOf, type Key } from './tree.js';

const TYPE_NAMES: Record<string, string> = {
  string: 'text',
  integer: 'a whole number',
  number: 'a number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a map',
  null: 'empty',
};

const WHOLE_VALUE_KEYWORDS = ['anyOf', 'oneOf', 'not', 'const', 'enum', 'uniqueItems', 'contains'];
const LONGEST_QUOTED = 80;
/** How many levels further in a misplaced key is looked for. */
const DEEPEST = 3;

/** The checked value's name in messages, and where it was written. */
export interface CheckedValue {
  path?: Key[];
  locate?(): Position | undefined;
  /** Where its schema was written. */
  seeAlso?: Position;
}

/** The value that a validator's error is about, and its surroundings. */
interface ErrorTarget {
  path: Key[];
  parent: unknown;
  value: unknown;
  /** The value before it was given the schema's type. */
  written: unknown;
  schema: Schema | undefined;
}

/**
 * Conforms `input` to the schema and notes each mistake. Returns the value without its invalid parts, so that later
 * checks can still run. A reference that is not resolved yet passes.
 */
export function check(validator: Validator, input: unknown, problems: Problems, subject: CheckedValue = {}): unknown {
  const related = subject.seeAlso && [subject.seeAlso];
  let value = coerce(validator.schema, input);
  // Only the first pass reports. Dropping an invalid key can leave a required one missing, which is no new mistake.
  for (let pass = 0; value !== undefined; pass++) {
    const isValid = problems.attempt(() => validator.validate(value));
    if (isValid === undefined) return undefined;
    if (isValid) return value;
    const invalid: Key[][] = [];
    for (const error of validator.validate.errors ?? []) {
      const target = targetOf(error, validator.schema, value, input);
      if (!target || shouldIgnore(error, target)) continue;
      const key = offendingKey(error);
      if (pass === 0) problems.include(describe(error, validator.schema, target, subject).with({ related }));
      invalid.push(key === undefined ? target.path : [...target.path, key]);
    }
    if (invalid.length === 0) break;
    value = without(value, invalid);
  }
  return value;
}

const UNDECLARED = { input: 'unknown_input', variable: 'unknown_variable', pool: 'unknown_pool' } as const;

/** Reports each key of `given` that its owner, such as `the bundle shop`, does not declare. */
export function checkDeclared(
  given: object,
  declared: { owner: string; kind: keyof typeof UNDECLARED; names: string[]; related?: Position[] },
  problems: Problems,
): void {
  const { owner, kind, names, related } = declared;
  for (const name of Object.keys(given).filter((each) => !names.includes(each))) {
    const options = { position: positionOf(given, name, 'key'), related, hint: suggest(name, names) };
    problems.add(UNDECLARED[kind], `${owner} has no ${kind} "${name}"`, options);
  }
}

function targetOf(error: ErrorObject, schema: Schema, root: unknown, input: unknown): ErrorTarget | undefined {
  const target: ErrorTarget = { path: [], parent: undefined, value: root, written: input, schema };
  for (const segment of error.instancePath.split('/').slice(1)) {
    if (target.value instanceof Deferred) return undefined;
    const key = Array.isArray(target.value) ? Number(segment) : segment.replaceAll('~1', '/').replaceAll('~0', '~');
    target.path.push(key);
    target.written = childOf(target.written, key);
    target.parent = target.value;
    target.value = childOf(target.value, key);
    target.schema = childSchema(target.schema, key);
  }
  return target.value instanceof Deferred ? undefined : target;
}

/** True for an error that repeats another, or that judges a value which still holds references. */
function shouldIgnore(error: ErrorObject, target: ErrorTarget): boolean {
  if (['propertyNames', 'if'].includes(error.keyword) || /\/(anyOf|oneOf)\/\d+\//.test(error.schemaPath)) return true;
  if (error.keyword === 'type' && target.schema?.enum) return true;
  return WHOLE_VALUE_KEYWORDS.includes(error.keyword) && !isResolved(target.value);
}

function offendingKey(error: ErrorObject): string | undefined {
  return error.propertyName ?? (error.params as { additionalProperty?: string }).additionalProperty;
}

function describe(error: ErrorObject, root: Schema, target: ErrorTarget, subject: CheckedValue): ProvisioningError {
  const name = formatPath([...(subject.path ?? []), ...target.path]) || 'the file';
  const key = offendingKey(error);
  if (key !== undefined) {
    const position = positionOf(target.value, key, 'key');
    if (error.propertyName === undefined) {
      const known = Object.keys(target.schema?.properties ?? {});
      const elsewhere = misplacedKeyHint(root, target.path, key);
      const ofSimilarLength = known.filter(({ length }) => Math.abs(length - key.length) <= 2);
      const typo = didYouMean(key, ofSimilarLength);
      const hint = elsewhere ? [typo, elsewhere].filter(Boolean).join(' ') : suggest(key, known);
      return new ProvisioningError('unknown_key', `unknown key "${key}"`, { position, hint });
    }
    const rule = target.schema?.propertyNames?.patternErrorMessage;
    const message = `"${key}" cannot be a key of ${name}`;
    return new ProvisioningError('invalid_value', message, {
      position,
      hint: curlyQuoteHint(key) ?? (rule && `It must be ${rule}.`),
    });
  }
  const position = positionOf(target.parent, target.path.at(-1)) ?? subject.locate?.() ?? positionOf(target.value);
  const [complaint, hint] = describeValue(error, target);
  return new ProvisioningError('invalid_value', `${name} ${complaint}`, {
    position,
    hint: curlyQuoteHint(target.value) ?? hint,
  });
}

function describeValue(error: ErrorObject, { value, written, schema }: ErrorTarget): [string, string?] {
  const params = error.params as { missingProperty?: string; type?: string | string[]; allowedValues?: unknown[] };
  const actual = inWords(value, written ?? value);
  if (error.keyword === 'required') return [`needs the key "${params.missingProperty}"`];
  if (error.keyword === 'enum') {
    const choices = (params.allowedValues ?? []).map(String);
    return [`must be ${list(choices, 12, 'or')}, not ${actual}`, didYouMean(String(value), choices)];
  }
  if (error.keyword === 'pattern' && schema?.patternErrorMessage) {
    return [`cannot be ${actual}`, `It must be ${schema.patternErrorMessage}.`];
  }
  if (error.keyword === 'type') {
    const types = [params.type ?? []].flat().map((type) => TYPE_NAMES[type] ?? type);
    const isShortText = typeof value === 'string' && value.length <= LONGEST_QUOTED;
    const hint = params.type === 'array' && isShortText ? `Write it as [${value}].` : undefined;
    return [`must be ${list(types, 5, 'or')}, not ${actual}`, hint];
  }
  if (error.keyword === 'anyOf' || error.keyword === 'oneOf') return ['has none of the forms that its schema allows'];
  return [(error.message ?? 'is invalid').replace('must NOT', 'must not')];
}

/** Quotes a value whole and as it was written, or not at all. A secret that was cut or converted would not be masked. */
function inWords(value: unknown, written: unknown): string {
  if (value === null) return 'empty';
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a map';
  const isLong = typeof written === 'string' && written.length > LONGEST_QUOTED;
  return isLong ? `a text of over ${LONGEST_QUOTED} characters` : JSON.stringify(written);
}

function without(value: unknown, paths: Key[][]): unknown {
  if (paths.length === 0) return value;
  if (paths.some((path) => path.length === 0)) return undefined;
  const byFirstKey = groupBy(paths, ([first]) => first);
  return mapChildren(value, (child, key) => without(child, byFirstKey.get(key)?.map((path) => path.slice(1)) ?? []));
}

/** A hint for a key that is unknown at `path`, but known further out or further in, as after a slip in indenting. */
function misplacedKeyHint(root: Schema, path: Key[], key: string): string | undefined {
  const schemas = [root];
  for (const step of path) schemas.push(childSchema(schemas.at(-1), step) ?? {});
  const outer = schemas.findLastIndex((schema) => takes(schema, key));
  if (outer >= 0) return `It belongs further out, beside "${path[outer]}".`;

  let level = childrenOf(schemas.at(-1) ?? {}, []);
  for (let depth = 1; depth <= DEEPEST && level.length > 0; depth++) {
    const homes = level.filter(({ schema }) => takes(schema, key)).map((home) => formatPath(home.path));
    if (homes.length > 0) return `It belongs under ${list(homes, 3, 'or')}.`;
    level = level.flatMap((each) => childrenOf(each.schema, each.path));
  }
  return undefined;
}

const takes = ({ properties = {} }: Schema, key: string): boolean => Object.hasOwn(properties, key);

/** The schemas one level down. It steps through a list to its items, and through a map of names to its entries. */
function childrenOf({ properties = {} }: Schema, path: Key[]): { schema: Schema; path: Key[] }[] {
  return Object.entries(properties).map(([name, schema]) => {
    const entry = schema.properties || schema.items ? undefined : childSchema(schema, 'NAME');
    return { schema: schema.items ?? entry ?? schema, path: [...path, name, ...(entry ? ['NAME'] : [])] };
  });
}
