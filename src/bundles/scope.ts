import type { Problems } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import { formatPath, valueAt, type Tree } from '../load/tree.js';
import { Deferred, type Lookup } from '../load/references/deferred.js';
import type { Allowance } from './allowance.js';
import type { Group } from './bundle.js';

/** Fills in inputs, and makes references to resources mean the same wherever they are passed. */
export function scopeOf(group: Group, inputs: Tree, allowance: Allowance, problems: Problems): Lookup {
  return ({ path, locate }) => {
    const [root, name = '', ...rest] = path;
    if (root === 'resources') {
      return new Deferred([[...group.path.flatMap((key) => ['resources', key]), ...path]], locate);
    }
    if (root !== 'inputs') return undefined;
    const input = valueAt(inputs, name);
    const [only, ...others] = input instanceof Deferred ? input.parts : [];
    const found =
      Array.isArray(only) && others.length === 0 ? new Deferred([[...only, ...rest]], locate) : valueAt(input, ...rest);
    if (found !== undefined) return allowance.use(found, locate);
    problems.add('invalid_reference', `${formatPath(path)}: there is no such input`, {
      position: locate(),
      hint: input === undefined ? suggest(String(name), Object.keys(inputs)) : undefined,
    });
    return new Deferred([], locate);
  };
}
