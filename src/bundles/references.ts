// What the names and `resources.…` references in a bundle point to.
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { Deferred, isResolved, type Path, type Reference } from '../config/references/deferred.js';
import { childSchema } from '../config/yaml/schema.js';
import { formatPath, mapChildren, valueAt, type Tree } from '../config/yaml/tree.js';
import { isChart, isGroup, nameOf, resourcesIn, type Bundle, type Group, type Resource } from './bundle.js';
import { textAt, treeAt, typeOf } from './kubernetes/object.js';
import { schemaOf } from './kubernetes/schema.js';

/** What a name such as `backend.credentials` stands for. Undefined inside a group that could not be read. */
export function findMember(group: Group, name: string, position: Position | undefined): Resource | Group | undefined {
  const [first = '', ...rest] = name.split('.');
  // Try the whole name first, because the objects of a file may have dots in their names.
  const whole = group.members.get(name);
  if (whole || group.unreadable) return whole;
  const outer = group.members.get(first);
  if (outer && isGroup(outer)) return findMember(outer, rest.join('.'), position);
  const below = resourcesIn(group).map(({ path }) => path.slice(group.path.length).join('.'));
  throw unknownResource(group, name, position, [...group.members.keys(), ...below]);
}

/** The resource that a `resources.…` reference points into, and the path in its object. Undefined for other references. */
export function findField(
  bundle: Bundle,
  { path, locate }: Reference,
): { resource: Resource; field: Path } | undefined {
  if (path[0] !== 'resources') return undefined;
  let member: Resource | Group = bundle.root;
  let rest = path;
  while (isGroup(member)) {
    if (member.unreadable) return undefined;
    const [word, key, ...more] = rest;
    if (word !== 'resources' || key === undefined) {
      const start = formatPath(path.slice(0, path.length - rest.length));
      throw new ProvisioningError('invalid_reference', `${formatPath(path)} names no single resource`, {
        position: locate(),
        hint: `Write ${start && `${start}.`}resources.NAME.FIELD.`,
      });
    }
    const next: Resource | Group | undefined = member.members.get(String(key));
    if (!next) throw unknownResource(member, String(key), locate(), member.members.keys());
    member = next;
    rest = more;
  }
  if (isChart(member)) {
    throw new ProvisioningError('invalid_reference', `${formatPath(path)} points into a chart`, {
      position: locate(),
      hint: `Name its object in a resource with "external: true" and "needs: [${member.path.at(-1)}]", and refer to that.`,
    });
  }
  return { resource: member, field: rest };
}

function unknownResource(group: Group, name: string, position: Position | undefined, known: Iterable<string>): Error {
  const where = group.path.length > 0 ? ` in ${nameOf(group)}` : '';
  const hint = suggest(name, known);
  return new ProvisioningError('unknown_resource', `there is no resource "${name}"${where}`, { position, hint });
}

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
  const isData = field[0] === 'data' && ['ConfigMap', 'Secret'].includes(typeOf(resource.identity));
  const keys = isData ? dataKeysOf(resource) : undefined;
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

/** Whether the whole object is known, so that anything missing from it is a mistake. */
export const isComplete = (resource: Resource): boolean => resource.form !== 'external' && !resource.partial;

/** The keys of a ConfigMap or Secret, where they are known. */
export function dataKeysOf(resource: Resource): string[] | undefined {
  const keys = ['data', 'binaryData', 'stringData'].flatMap((field) => Object.keys(treeAt(resource.object, field)));
  // The keys of one that is declared empty are unknown, since a controller is meant to fill it.
  return isComplete(resource) && keys.length > 0 ? keys : undefined;
}

/**
 * The text of a key that must be known at once. An unknown input or variable is added to `bundle.unknown`, and gives
 * undefined. Any other reference throws.
 */
export function literalText(bundle: Bundle, value: unknown, what: string): string | undefined {
  if (!(value instanceof Deferred)) return typeof value === 'string' ? value : undefined;
  for (const path of value.paths) {
    const [root, name] = path;
    if (root !== 'env' && (root !== 'inputs' || bundle.secretInputs.has(String(name)))) {
      throw new ProvisioningError('invalid_reference', `${what} cannot come from ${formatPath(path)}`, {
        position: value.locate(),
        hint: 'It shapes the bundle, so it must be known before a secret is read or a cluster is asked.',
      });
    }
    bundle.unknown.push({ path, locate: value.locate });
  }
  return undefined;
}
