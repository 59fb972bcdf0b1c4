import { kubernetes } from '#bundle-schemas';
import type { ErrorObject } from 'ajv';
import { childSchema, type Schema, type Validator } from '../../config/yaml/schema.js';
import { entriesOf, isTree, mapChildren, type Tree } from '../../config/yaml/tree.js';
import { Deferred } from '../../config/references/deferred.js';
import { Memo } from '../../base/memo.js';
import { httpRouteType } from './http-route.js';
import type { ObjectRef } from './object.js';
import { parseQuantity, QUANTITY_RULE } from './quantity.js';

interface Shape extends Schema {
  required?: string[];
  format?: 'quantity';
}

const METADATA = 'ApimachineryPkgApisMetaV1ObjectMeta';

const linked = new Memo<Shape>();

/** The schema of a built-in kind. Undefined for a custom kind, and for one that is not stable yet. */
export function schemaOf(apiVersion: string, kind: string): Schema | undefined {
  if (`${apiVersion} ${kind}` === 'gateway.networking.k8s.io/v1 HTTPRoute') return link(httpRouteType(METADATA));
  const key = kubernetes.kinds[`${apiVersion} ${kind}`];
  return key === undefined ? undefined : link(key);
}

/**
 * Validates without Ajv, since compiling the 150 types below a Deployment would take longer than all else that a bundle
 * needs. With `isPartial`, a required key may be missing. Of a custom kind, it checks only the metadata.
 */
export function validatorOf({ apiVersion, kind }: ObjectRef, isPartial: boolean): Validator {
  const schema = schemaOf(apiVersion, kind) ?? { type: 'object', properties: { metadata: link(METADATA) } };
  const validate: Validator['validate'] = (value) => {
    const errors = [...mistakesIn(schema, value, '')];
    validate.errors = errors.filter(({ keyword }) => !isPartial || keyword !== 'required');
    return validate.errors.length === 0;
  };
  return { schema, validate };
}

/** Converts text such as 0644 to a number where the schema wants one, reading it as octal as Kubernetes does. */
export function withOctals(schema: Schema | undefined, value: unknown): unknown {
  if (!schema) return value;
  if (schema.type === 'integer' && typeof value === 'string' && /^0o?[0-7]+$/.test(value)) {
    return parseInt(value.replace('o', ''), 8);
  }
  return mapChildren(value, (child, key) => withOctals(childSchema(schema, key), child));
}

function link(type: unknown): Shape {
  if (typeof type === 'string') return linked.get(type, () => link(kubernetes.types[type]));
  const { properties, items, additionalProperties, ...rest } = type as Shape;
  return {
    ...rest,
    properties: properties && (mapChildren(properties, link) as Record<string, Shape>),
    items: items && link(items),
    additionalProperties: additionalProperties && link(additionalProperties),
    patternErrorMessage: rest.format && QUANTITY_RULE,
  };
}

function* mistakesIn(shape: Shape, value: unknown, instancePath: string): Generator<ErrorObject, void, void> {
  const mistake = (keyword: string, params: Tree): ErrorObject => ({ keyword, instancePath, schemaPath: '', params });
  if (value instanceof Deferred) return;
  if (shape.enum && !shape.enum.includes(value)) return yield mistake('enum', { allowedValues: shape.enum });
  if (![shape.type].flat().some((type) => hasType(value, type))) return yield mistake('type', { type: shape.type });
  if (shape.format && parseQuantity(String(value)) === undefined) yield mistake('pattern', {});
  for (const missingProperty of shape.required ?? []) {
    if (!Object.hasOwn(value as Tree, missingProperty)) yield mistake('required', { missingProperty });
  }
  for (const [key, child] of entriesOf(value)) {
    const inner = childSchema(shape, key);
    const segment = String(key).replaceAll('~', '~0').replaceAll('/', '~1');
    if (inner) yield* mistakesIn(inner, child, `${instancePath}/${segment}`);
    else if (shape.additionalProperties === false) yield mistake('additionalProperties', { additionalProperty: key });
  }
}

function hasType(value: unknown, type: string | undefined): boolean {
  if (type === 'integer') return Number.isInteger(value);
  if (type === 'array') return Array.isArray(value);
  return type === 'object' ? isTree(value) : typeof value === type;
}
