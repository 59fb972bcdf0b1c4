import type { ClassFile } from '../../../schemas/source/class.js';
import { ProvisioningError, type Position } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import { check, checkDeclared } from '../yaml/check.js';
import {
  childOf,
  isTree,
  mapChildren,
  merge,
  originOf,
  positionOf,
  positionsOf,
  put,
  valueAt,
  type Tree,
} from '../yaml/tree.js';
import type { SchemaCompiler } from '../yaml/user-schema.js';
import { substitute } from '../references/deferred.js';
import type { ClusterClass } from './class.js';
import { lookUp } from './fill.js';

/** Providers that stand in for a cloud, and so take what any cloud of the class takes. */
export const STAND_INS = ['local', 'container', 'qemu'];

/** The schemas of a class's variables at one type of provider. */
export function schemasAt(definition: ClassFile, type: string | undefined): Record<string, Tree> {
  const { variables = {}, providers = {} } = definition;
  const own = valueAt(providers, type ?? '', 'variables') as Tree | undefined;
  const schemas = merge(variables, own) as Record<string, Tree>;
  if (!STAND_INS.includes(type ?? '')) return schemas;
  for (const [name, schema] of Object.entries(schemas)) {
    const lists = Object.values(providers).map((provider) => valueAt(provider.variables, name, 'enum'));
    const choices = lists.filter((each) => Array.isArray(each)).flat() as unknown[];
    if (choices.length > 0 && !schema.enum) schemas[name] = merge(schema, { enum: [...new Set(choices)] });
  }
  return schemas;
}

/** The defaults under the given values, unchecked. A variable with neither is null. */
export function withDefaults(schemas: Record<string, Tree>, given: Tree): Tree {
  const defaults: Tree = {};
  for (const [name, schema] of Object.entries(schemas)) {
    const value = substitute(schema.default ?? null, (reference) => lookUp(reference, {}));
    put(defaults, name, value, originOf(schema, 'default'));
  }
  return merge(defaults, given);
}

/** The variables that a topology or pool writes. One without a value is left out, so that its default applies. */
export function writtenVariables(owner: object): Tree {
  const written = childOf(owner, 'variables') ?? {};
  if (!isTree(written)) {
    throw new ProvisioningError('invalid_value', 'variables must be a map', {
      position: positionOf(owner, 'variables'),
      hint: 'Each variable in it can be a reference.',
    });
  }
  return mapChildren(written, (value) => value ?? undefined) as Tree;
}

export interface VariableUse {
  given: Tree;
  providerType: string | undefined;
  isNeeded: (name: string) => boolean;
  position: Position | undefined;
}

/** Checks the variables of one use against the class, and throws all their mistakes. */
export function resolveVariables(used: ClusterClass, use: VariableUse, compile: SchemaCompiler): Tree {
  const { name: className, definition } = used;
  const problems = new Problems();
  const schemas = schemasAt(definition, use.providerType);
  const values = withDefaults(schemas, use.given);
  const owner = `the class ${className}`;
  const related = positionsOf(definition, 'variables', 'key');
  checkDeclared(use.given, { owner, kind: 'variable', names: Object.keys(schemas), related }, problems);
  for (const [name, schema] of Object.entries(schemas)) {
    const declared = positionOf(schemas, name, 'key');
    const validator = problems.attempt(() => compile(schema, `variables.${name}`, declared));
    if (values[name] === null && !('default' in schema) && use.isNeeded(name)) {
      problems.add('missing_variable', `${owner} needs the variable "${name}"`, {
        position: use.position,
        related: declared && [declared],
        hint: typeof schema.description === 'string' ? schema.description : undefined,
      });
    } else if (validator && values[name] !== null) {
      const locate = (): Position | undefined => positionOf(values, name);
      values[name] = check(validator, values[name], problems, { path: ['variables', name], locate, seeAlso: declared });
    }
  }
  problems.throwIfAny();
  return values;
}
