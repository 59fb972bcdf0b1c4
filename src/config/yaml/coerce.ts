import { childSchema, type Schema } from './schema.js';
import { mapChildren } from './tree.js';

/** A copy in which scalars have the type that the schema asks for, and keys left empty are gone. */
export function coerce(schema: Schema | undefined, value: unknown): unknown {
  if (!schema) return value;
  if (typeof value !== 'object') return conformScalar(schema, value);
  return mapChildren(value, (child, key) => {
    const inner = childSchema(schema, key);
    if (typeof key !== 'string' || !isLeftEmpty(inner, child)) return coerce(inner, child);
    // Keep an empty entry of a map of names, such as `outputs: { id: }`, because its name declares something.
    const isName = child === null && inner === schema.additionalProperties;
    if (!isName) return undefined;
    return inner?.type === 'object' ? {} : inner?.default;
  });
}

function typesOf(schema: Schema): string[] {
  if (schema.type) return [schema.type].flat();
  return schema.enum?.map((choice) => (choice === null ? 'null' : typeof choice)) ?? [];
}

function isLeftEmpty(schema: Schema | undefined, value: unknown): boolean {
  if (!schema) return false;
  const types = typesOf(schema);
  if (value === null) return types.length > 0 && !types.includes('null');
  return value === '' && (schema.enum ? !schema.enum.includes('') : schema.patternErrorMessage !== undefined);
}

function conformScalar(schema: Schema, value: unknown): unknown {
  const types = typesOf(schema);
  const takesNumber = types.includes('number') || types.includes('integer');
  if (typeof value === 'string') {
    const takesThisText = types.includes('string') && (schema.enum?.includes(value) ?? true);
    if (takesThisText) return value;
    if (types.includes('boolean') && /^(true|yes|on)$/i.test(value)) return true;
    if (types.includes('boolean') && /^(false|no|off)$/i.test(value)) return false;
    return takesNumber && /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(value) ? Number(value) : value;
  }
  const fits = typeof value === 'number' ? takesNumber : types.includes('boolean');
  const isScalar = typeof value === 'number' || typeof value === 'boolean';
  return isScalar && !fits && types.includes('string') ? String(value) : value;
}
