import { kubernetes } from '#bundle-schemas';
import type { ErrorObject } from 'ajv';
import { childSchema, type Schema, type Validator } from '../../config/yaml/schema.js';
import { entriesOf, isTree, mapChildren, type Tree } from '../../config/yaml/tree.js';
import { Deferred } from '../../config/references/deferred.js';
import { Memo, oncePerObject } from '../../base/memo.js';
import { httpRouteType } from './http-route.js';
import { findKind, type KindFacts } from './kinds.js';
import { listAt, treeAt, type ObjectRef } from './object.js';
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
 * needs. With `isPartial`, a required key may be missing. Of a kind that is neither built in nor in `custom`, it checks
 * only the metadata.
 */
export function validatorOf({ apiVersion, kind }: ObjectRef, isPartial: boolean, custom: KindFacts[]): Validator {
  const versions = listAt(findKind(custom, kind, apiVersion)?.definition, 'spec', 'versions');
  const version = versions.find(({ name }) => name === apiVersion.split('/')[1]);
  const schema = schemaOf(apiVersion, kind) ??
    (version && customSchemaOf(version)) ?? { type: 'object', properties: { metadata: link(METADATA) } };
  const validate: Validator['validate'] = (value) => {
    const errors = [...mistakesIn(schema, value, '')];
    validate.errors = errors.filter(({ keyword }) => !isPartial || keyword !== 'required');
    return validate.errors.length === 0;
  };
  return { schema, validate };
}

/** The schema of one version in a CustomResourceDefinition. */
const customSchemaOf = oncePerObject((version: Tree): Shape => {
  const root = customShape({ ...treeAt(version, 'schema', 'openAPIV3Schema'), 'x-kubernetes-embedded-resource': true });
  // The cluster ignores the status of what is applied.
  return { ...root, type: 'object', properties: { ...root.properties, metadata: link(METADATA), status: {} } };
});

/** Keeps the names, types and choices of a custom schema. The rest is left to the cluster, where a webhook may add a required key. */
function customShape(schema: Tree, isInOpenList = false): Shape {
  if (typeof schema.type !== 'string') return {};
  const properties = mapChildren(treeAt(schema, 'properties'), (child) => customShape(treeAt(child))) as Record<
    string,
    Shape
  >;
  if (schema['x-kubernetes-embedded-resource'] === true)
    Object.assign(properties, { apiVersion: {}, kind: {}, metadata: {} });
  const isOpen =
    isInOpenList || schema['x-kubernetes-preserve-unknown-fields'] === true || schema.additionalProperties === true;
  const isNullable = schema.nullable === true;
  return {
    type: isNullable ? [schema.type, 'null'] : schema.type,
    enum: schema.type === 'string' && !isNullable && Array.isArray(schema.enum) ? schema.enum : undefined,
    properties,
    items: customShape(treeAt(schema, 'items'), isOpen),
    additionalProperties: isTree(schema.additionalProperties) ? customShape(schema.additionalProperties) : isOpen,
  };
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
  if (value instanceof Deferred || shape.type === undefined) return;
  if (value === null && [shape.type].flat().includes('null')) return;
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
