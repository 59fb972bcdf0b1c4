import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { fromEnvironment } from '../yaml/file.js';
import {
  childOf,
  entriesOf,
  formatPath,
  isTree,
  originOf,
  positionAt,
  put,
  type Origin,
  type Tree,
} from '../yaml/tree.js';
import { Deferred, substitute, type Path, type Reference } from '../references/deferred.js';

/** What a class's templates are filled with. */
export interface ClassScope {
  /** `vars`, `topology`, `pool` and `server`. */
  names: Tree;
  /** The variables that the settings give, and not the class's defaults. */
  given: Tree;
  /** Where the settings ask for this pool or topology. */
  usedAt: Origin | undefined;
  /** The name in the infra of a cluster that the class names. */
  clusterName: (name: string) => string;
  /** The hostname of a server that the class names as POOL-N. */
  hostname: (name: string) => string;
}

export function paired(origin: Origin | undefined, other: Origin | undefined): Origin | undefined {
  return origin && other ? { ...origin, seeAlso: other } : (origin ?? other);
}

/** The origin of a key itself. Errors point there when the key's value is a whole map. */
export function keyOrigin(container: object | undefined, key: string): Origin | undefined {
  const origin = container && originOf(container, key);
  return origin && { ...origin, valueOffset: origin.keyOffset };
}

/**
 * A copy of a template with the class's own references replaced. A key whose reference yields nothing is left out.
 * Each value remembers both its line in the class and the line of the settings that brought it about.
 */
export function fill(template: object, scope: ClassScope): Tree {
  const copy = Array.isArray(template) ? [] : {};
  for (const [key, child] of entriesOf(template)) {
    const value = fillValue(child, scope);
    if (child instanceof Deferred && value === null) continue;
    const inClass = originOf(template, key);
    const inSettings = child instanceof Deferred ? givenAt(child, scope) : undefined;
    const origin = inSettings ? paired(inSettings, inClass) : paired(inClass, scope.usedAt);
    put(copy, Array.isArray(copy) ? copy.length : key, value, origin);
  }
  return copy;
}

export function fillValue(template: unknown, scope: ClassScope): unknown {
  if (Array.isArray(template) || isTree(template)) return fill(template, scope);
  if (!(template instanceof Deferred)) return template;
  const locate = (): Position | undefined => {
    const position = template.locate();
    return position && { ...position, seeAlso: positionAt(scope.usedAt) };
  };
  const parts = template.parts.map((part) => (typeof part === 'string' ? part : renamed(part, scope)));
  return substitute(new Deferred(parts, locate), (reference) => lookUp(reference, scope.names));
}

/** Turns the class's names for its clusters and servers into those of the infra. */
function renamed(path: Path, scope: ClassScope): Path {
  const [root, name, server, ...rest] = path;
  if (root === 'clusters' && name !== undefined) return path.with(1, scope.clusterName(String(name)));
  if (root === 'topology' && name === 'servers') return ['servers', scope.hostname(String(server)), ...rest];
  return path;
}

/** Null where a name of the class has no value, and undefined for a reference that is resolved later. */
export function lookUp(reference: Reference, names: Tree): unknown {
  const { path, locate } = reference;
  const [root = '', ...rest] = path;
  if (root === 'env') return fromEnvironment(reference);
  if (!Object.hasOwn(names, root)) return undefined;
  let value = names[root];
  for (const [index, key] of rest.entries()) {
    if (value instanceof Deferred) {
      const [only, more] = value.parts;
      if (Array.isArray(only) && more === undefined)
        return new Deferred([[...only, ...rest.slice(index)]], value.locate);
      throw new ProvisioningError('invalid_reference', `${formatPath(path)} looks inside a text`, {
        position: locate(),
      });
    }
    value = childOf(value, key);
  }
  return value ?? null;
}

/** Where the settings give the first variable that this value is made from. */
export function givenAt({ paths }: Deferred, { given }: ClassScope): Origin | undefined {
  const path = paths.find(([root, name = '']) => root === 'vars' && Object.hasOwn(given, name));
  return path && originOf(given, path[1] ?? '');
}
