import { childOf, isTree, mapChildren, originOf, put, type Tree } from '../config/yaml/tree.js';

/** Maps merge, `null` removes a key, and lists of named items merge by name. All else is replaced. */
export function mergeManifest(object: Tree, manifest: Tree = {}): Tree {
  const merged = withoutUndefined(object);
  for (const [key, value] of Object.entries(manifest)) {
    if (value === null) delete merged[key];
    else put(merged, key, mergeValue(childOf(merged, key), value), originOf(manifest, key));
  }
  return merged;
}

function mergeValue(under: unknown, over: unknown): unknown {
  if (isTree(under) && isTree(over)) return mergeManifest(under, over);
  if (!isNamedList(under) || !isNamedList(over)) return over;
  const overrideOf = (item: Tree): Tree | undefined => over.find(({ name }) => name === item.name);
  const merged = under.map((item) => mergeManifest(item, overrideOf(item)));
  return [...merged, ...over.filter(({ name }) => !under.some((item) => item.name === name))];
}

/** True for a list whose items are told apart by name. Mounts are not, since several can name the same volume. */
function isNamedList(value: unknown): value is Tree[] {
  const isNamed = (item: unknown): boolean => isTree(item) && typeof item.name === 'string' && !('mountPath' in item);
  return Array.isArray(value) && value.length > 0 && value.every(isNamed);
}

/** A deep copy without the keys that builders left `undefined`. */
export const withoutUndefined = <Value>(value: Value): Value => mapChildren(value, withoutUndefined) as Value;
