import type { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { formatPath, valueAt, type Tree } from '../config/yaml/tree.js';
import { Deferred, type Lookup } from '../config/references/deferred.js';
import type { BundleSizeLimit } from './size-limit.js';
import type { Group } from './bundle.js';

/** Resolves inputs, and makes references to resources absolute, so that they can be passed to a nested bundle. */
export function scopeOf(group: Group, inputs: Tree, sizeLimit: BundleSizeLimit, problems: Problems): Lookup {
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
    if (found !== undefined) return sizeLimit.count(found, locate);
    problems.add('invalid_reference', `${formatPath(path)}: there is no such input`, {
      position: locate(),
      hint: input === undefined ? suggest(String(name), Object.keys(inputs)) : undefined,
    });
    return new Deferred([], locate);
  };
}
