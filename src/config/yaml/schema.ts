import type { ErrorObject } from 'ajv';

/** The JSON Schema keywords that the loader reads itself. */
export interface Schema {
  type?: string | string[];
  enum?: unknown[];
  default?: unknown;
  description?: string;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  propertyNames?: Schema;
  items?: Schema;
  patternErrorMessage?: string;
}

export interface Validator {
  schema: Schema;
  validate: ((value: unknown) => boolean) & { errors?: ErrorObject[] | null };
}

export function childSchema(schema: Schema | undefined, key: string | number): Schema | undefined {
  if (!schema) return undefined;
  if (typeof key === 'number') return schema.items;
  if (schema.properties && Object.hasOwn(schema.properties, key)) return schema.properties[key];
  return typeof schema.additionalProperties === 'object' ? schema.additionalProperties : undefined;
}
