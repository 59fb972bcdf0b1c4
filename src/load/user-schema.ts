import { messageOf, ProvisioningError, type Position } from '../errors/error.js';
import { conform } from './conform.js';
import type { Schema, Validator } from './schema.js';
import { childOf, entriesOf, isTree, mapChildren } from './tree.js';

export type SchemaCompiler = (schema: unknown, subject: string, position: Position | undefined) => Validator;

const NUMERIC = ['minimum', 'maximum', 'exclusiveMinimum', 'exclusiveMaximum', 'multipleOf'];

/** For the JSON Schemas that users write, such as a package's variables. Ajv loads only when there is one. */
export async function loadSchemaCompiler(): Promise<SchemaCompiler> {
  const { default: library } = await import('ajv');
  // Checking a schema against the meta-schema costs more than compiling it; strict mode finds the same slips.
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
  return (written, subject, position) => {
    const schema = withTypedKeywords(written) as Schema;
    try {
      return { schema, validate: ajv.compile(schema) };
    } catch (error) {
      const message = `the schema of ${subject} is invalid: ${messageOf(error).replace('strict mode: ', '')}`;
      throw new ProvisioningError('invalid_schema', message, { position });
    }
  };
}

/** YAML leaves `minimum: 0.50` as text and `enum: [1, 2]` as numbers, whatever the schema's own type says. */
function withTypedKeywords(schema: unknown): unknown {
  if (!isTree(schema)) return schema;
  const own = { type: childOf(schema, 'type') } as Schema;
  return mapChildren(schema, (value, keyword) => {
    if (NUMERIC.includes(String(keyword))) return conform({ type: 'number' }, value);
    if (keyword === 'secret' || keyword === 'immutable') return conform({ type: 'boolean' }, value);
    if (keyword === 'enum') return conform({ items: own }, value);
    if (keyword === 'properties') return mapChildren(value, withTypedKeywords);
    return keyword === 'items' || keyword === 'additionalProperties' ? withTypedKeywords(value) : value;
  });
}

/** The parts of `value` that its schema marks `secret`, at any depth. */
export function secretParts(schema: unknown, value: unknown): unknown[] {
  if (childOf(schema, 'secret') === true) return [value];
  if (!isTree(schema)) return [];
  return entriesOf(value).flatMap(([key, part]) => {
    const own = Array.isArray(value) ? schema.items : (childOf(schema.properties, key) ?? schema.additionalProperties);
    return secretParts(own, part);
  });
}
