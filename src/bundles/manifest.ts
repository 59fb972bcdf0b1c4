import { childOf, isTree, mapChildren, merge, originOf, put, type Tree } from '../load/tree.js';

/** Maps merge, `null` removes a key, and lists of named items merge by name. All else is replaced. */
export function mergeManifest(object: Tree, manifest: Tree | undefined): Tree {
  const merged = merge(withoutGaps(object) as Tree);
  for (const [key, value] of Object.entries(manifest ?? {})) {
    if (value === null) delete merged[key];
    else put(merged, key, mergeValue(childOf(merged, key), value), originOf(manifest ?? {}, key));
  }
  return merged;
}

function mergeValue(under: unknown, over: unknown): unknown {
  if (isTree(under) && isTree(over)) return mergeManifest(under, over);
  if (!isNamedList(under) || !isNamedList(over)) return over;
  const merged = under.map((item) =>
    mergeManifest(
      item,
      over.find(({ name }) => name === item.name),
    ),
  );
  return [...merged, ...over.filter(({ name }) => !under.some((item) => item.name === name))];
}

/** A mount's name is that of its volume, and does not tell one mount from another. */
function isNamedList(value: unknown): value is Tree[] {
  const isNamed = (item: unknown): boolean => isTree(item) && typeof item.name === 'string' && !('mountPath' in item);
  return Array.isArray(value) && value.length > 0 && value.every(isNamed);
}

/** Builders leave `undefined` for what is not set, and `mapChildren` drops it. */
const withoutGaps = (value: unknown): unknown => mapChildren(value, withoutGaps);
