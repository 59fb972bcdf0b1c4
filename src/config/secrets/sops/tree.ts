import { ProvisioningError, type Position } from '../../../base/errors/error.js';

export type SopsPath = (string | number)[];
export type Scalar = string | bigint | number | boolean | null;

/** Maps keep the order of the file, which the MAC depends on. An object would move integer-like keys to the front. */
export type SopsTree = Leaf | SopsTree[] | Map<string, SopsTree>;

export interface Leaf {
  /** As it stands in the file. */
  stored: Scalar;
  /** Its `text` is empty, since the line may hold a secret. */
  position: Position;
}

export const isLeaf = (tree: SopsTree): tree is Leaf => !Array.isArray(tree) && !(tree instanceof Map);

export function childrenOf(tree: SopsTree | undefined): [string | number, SopsTree][] {
  return tree === undefined || isLeaf(tree) ? [] : [...tree.entries()];
}

export function subtree(tree: SopsTree | undefined, path: SopsPath): SopsTree | undefined {
  let found = tree;
  for (const key of path.map(String)) {
    if (found instanceof Map) found = found.get(key);
    else if (Array.isArray(found) && /^\d+$/.test(key)) found = found[Number(key)];
    else return undefined;
  }
  return found;
}

export function leavesOf(tree: SopsTree, path: SopsPath = []): [Leaf, SopsPath][] {
  return isLeaf(tree) ? [[tree, path]] : childrenOf(tree).flatMap(([key, child]) => leavesOf(child, [...path, key]));
}

/** Maps merge; anything else is replaced. */
export function merge(earlier: SopsTree | undefined, later: SopsTree): SopsTree {
  if (!(earlier instanceof Map && later instanceof Map)) return later;
  const merged = new Map(earlier);
  for (const [key, child] of later) merged.set(key, merge(earlier.get(key), child));
  return merged;
}

export function invalid(message: string, position?: Position, hint?: string): ProvisioningError {
  return new ProvisioningError('secrets_invalid', message, { position, hint });
}
