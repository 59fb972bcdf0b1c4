import { ProvisioningError } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { textAt, typeOf } from './kubernetes/object.js';
import { schemaOf } from './kubernetes/schema.js';
import { childSchema } from '../config/yaml/schema.js';
import { formatPath, mapChildren, valueAt, type Tree } from '../config/yaml/tree.js';
import { isResolved, type Path, type Reference } from '../config/references/deferred.js';
import { nameOf, type Resource } from './bundle.js';
import { dataKeysOf } from './forms/expansion.js';

export const isSecretField = (resource: Resource, [first]: Path): boolean =>
  typeOf(resource.identity) === 'Secret' && (first === 'data' || first === 'stringData');

/** Reads the value of `resources.NAME.FIELD` from an object, if it has one yet. A Secret's values are decoded. */
export function readField(resource: Resource, object: Tree | undefined, field: Path): unknown {
  const decode = (value: unknown): unknown =>
    typeof value === 'string' ? Buffer.from(value, 'base64').toString() : value;
  const [, key = ''] = field;
  const value = isSecretField(resource, field)
    ? (textAt(object, 'stringData', key) ?? valueAt(mapChildren(valueAt(object, 'data'), decode), key))
    : valueAt(object, ...field);
  return isResolved(value) ? value : undefined;
}

/** Throws where the field can never have a value. */
export function checkField(resource: Resource, field: Path, { path, locate }: Reference): void {
  const invalid = (reason: string, hint: string | undefined): ProvisioningError =>
    new ProvisioningError('invalid_reference', `${formatPath(path)}: ${reason}`, { position: locate(), hint });
  const { apiVersion, kind } = resource.identity;
  if (field.length === 0) throw invalid('this names no field', 'Add one, such as .metadata.name.');
  if (isSecretField(resource, field) && field.length !== 2)
    throw invalid('name one key of the Secret', 'Write .data.KEY.');
  const keys =
    field[0] === 'data' && ['ConfigMap', 'Secret'].includes(typeOf(resource.identity)) && dataKeysOf(resource);
  if (keys && field.length > 1 && !keys.includes(String(field[1]))) {
    const dotted = keys.find((key) => key.startsWith(`${field[1]}.`));
    const hint = dotted ? `Write data["${dotted}"].` : suggest(String(field[1]), keys);
    throw invalid(`${nameOf(resource)} has no key "${field[1]}"`, hint);
  }
  let schema = resource.declared.check_schema === false ? undefined : schemaOf(apiVersion, kind);
  for (const key of field) {
    const inner = childSchema(schema, key);
    const isFree = schema?.type === 'object' && schema.additionalProperties === undefined;
    if (!schema || isFree) return;
    if (!inner) {
      const hint = suggest(String(key), Object.keys(schema.properties ?? {}));
      throw invalid(`a ${kind} has no field "${key}" there`, hint);
    }
    schema = inner;
  }
}
