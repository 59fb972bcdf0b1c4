import { messageOf, ProvisioningError, type Position } from '../../base/errors/error.js';
import { TIME_LIMIT, withinTimeLimit } from '../../base/time-limit.js';
import { coerce } from './coerce.js';
import type { Schema, Validator } from './schema.js';
import { childOf, entriesOf, isTree, mapChildren } from './tree.js';

/** `isOwn` marks a schema of this tool, which needs no time limit. */
export type SchemaCompiler = (
  schema: unknown,
  subject: string,
  position: Position | undefined,
  isOwn?: boolean,
) => Validator;

const NUMBERS = /^(minimum|maximum|exclusiveM(in|ax)imum|multipleOf|m(in|ax)(Length|Items|Properties))$/;
const FLAGS = /^(secret|immutable|uniqueItems|nullable|additionalProperties)$/;
/** Schemas with these keywords get a time limit, since they can take for ever on a small value. */
const SLOW_KEYWORDS = /"(pattern|patternProperties|uniqueItems|\$ref)":/;

/** For the JSON Schemas that users write, such as a package's variables. Ajv loads only when there is one. */
export async function loadSchemaCompiler(): Promise<SchemaCompiler> {
  const { default: library } = await import('ajv');
  // Skip the meta-schema, which costs more than compiling. Strict mode finds the same mistakes.
  const ajv = new library.default({
    allErrors: true,
    meta: false,
    validateSchema: false,
    strictTypes: false,
    strictTuples: false,
    validateFormats: false,
    logger: false,
    code: { optimize: false },
    keywords: ['secret', 'immutable', 'patternErrorMessage'],
  });
  return (written, subject, position, isOwn = false) => {
    const schema = withTypedKeywords(written) as Schema;
    const invalid = (reason: string): ProvisioningError =>
      new ProvisioningError('invalid_schema', `the schema of ${subject} ${reason}`, { position });
    let validate: Validator['validate'];
    try {
      validate = ajv.compile(schema);
    } catch (error) {
      throw invalid(`is invalid: ${messageOf(error).replace('strict mode: ', '')}`);
    }
    if ('$async' in validate) throw invalid('is invalid: unknown keyword: "$async"');
    const mayBeSlow = !isOwn && SLOW_KEYWORDS.test(JSON.stringify(schema));
    return { schema, validate: mayBeSlow ? withTimeLimit(validate, invalid) : validate };
  };
}

/** Times each distinct value only once, since many servers share one. After a timeout, every check fails at once. */
function withTimeLimit(
  validate: Validator['validate'],
  invalid: (reason: string) => ProvisioningError,
): typeof validate {
  const quick = new Set<string>();
  let failure: ProvisioningError | undefined;
  const time = (value: unknown): ProvisioningError | undefined => {
    try {
      if (withinTimeLimit(() => validate(value))) return undefined;
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      return invalid('refers to itself without end');
    }
    const hint = 'A pattern that repeats a repetition, such as (a+)+, can take for ever.';
    return invalid(`takes over ${TIME_LIMIT} to check a value`).with({ code: 'over_limit', hint });
  };
  const guarded: typeof validate = (value) => {
    const text = JSON.stringify(value);
    if (!quick.has(text)) failure ??= time(value);
    if (failure) throw failure;
    quick.add(text);
    const isValid = validate(value);
    guarded.errors = validate.errors;
    return isValid;
  };
  return guarded;
}

/**
 * Gives a schema's keywords their proper types. The loader reads `minimum: 0.50` as text, and `enum: [1, 2]` as numbers
 * even where the schema is for text.
 */
function withTypedKeywords(schema: unknown): unknown {
  if (!isTree(schema)) return schema;
  const own = { type: childOf(schema, 'type') } as Schema;
  return mapChildren(schema, (value, keyword) => {
    if (value === null && keyword !== 'default' && keyword !== 'const') return undefined;
    if (NUMBERS.test(String(keyword))) return coerce({ type: 'number' }, value);
    if (FLAGS.test(String(keyword)) && !isTree(value)) return coerce({ type: 'boolean' }, value);
    if (keyword === 'const') return coerce(own, value);
    if (keyword === 'anyOf' || keyword === 'oneOf' || keyword === 'allOf') return mapChildren(value, withTypedKeywords);
    if (keyword === 'enum') return coerce({ items: own }, value);
    if (keyword === 'properties') return mapChildren(value, (inner) => withTypedKeywords(inner ?? {}));
    return keyword === 'items' || keyword === 'additionalProperties' ? withTypedKeywords(value) : value;
  });
}

/** The parts of `value` that its schema marks `secret`, at any depth. */
export function secretParts(schema: unknown, value: unknown): unknown[] {
  if (coerce({ type: 'boolean' }, childOf(schema, 'secret')) === true) return [value];
  if (!isTree(schema)) return [];
  return entriesOf(value).flatMap(([key, part]) => {
    const own = Array.isArray(value) ? schema.items : (childOf(schema.properties, key) ?? schema.additionalProperties);
    return secretParts(own, part);
  });
}
