import { isDeepStrictEqual } from 'node:util';
import { list } from '../../base/text/words.js';
import type { Path } from '../../config/references/deferred.js';
import { childOf, entriesOf, formatPath, isTree, mapChildren, merge, type Tree } from '../../config/yaml/tree.js';
import type { Values } from '../../render/values.js';
import { describe, identityOf, treeAt, typeOf } from '../kubernetes/object.js';
import { toYaml } from '../kubernetes/write-yaml.js';
import { withoutUndefined } from '../manifest.js';
import { withoutBookkeeping, type ObjectChange } from './live-object.js';

const HOLDS_SECRETS = 'provisioning/holds-secrets';

/** Notes on the object that it holds a secret, since a later run may no longer know that value as one. */
export function withSecretsNoted(object: Tree): Tree {
  return merge(object, { metadata: { annotations: { [HOLDS_SECRETS]: 'true' } } });
}

export const heldSecrets = (object: Tree): boolean => HOLDS_SECRETS in treeAt(object, 'metadata', 'annotations');

/** The fields that an update changes. */
export function changedPaths({ action, before, after }: ObjectChange): string[] {
  if (action !== 'update' || !before) return [];
  return differingPaths(withoutBookkeeping(before), withoutBookkeeping(after)).map(formatPath);
}

/** Names the changed fields for the report, without their values. */
export function changedFields(change: ObjectChange): string | undefined {
  if (change.action !== 'update') return undefined;
  const words = changedPaths(change).map((path) =>
    path.endsWith('["provisioning/configuration"]') ? 'a ConfigMap or Secret that it uses' : path,
  );
  return `${list(words, 3)} changed`;
}

export function differingPaths(before: unknown, after: unknown, path: Path = []): Path[] {
  if (isDeepStrictEqual(before, after)) return [];
  const isSameShape = (isTree(before) && isTree(after)) || (Array.isArray(before) && Array.isArray(after));
  if (!isSameShape) return [path];
  const keys = new Set([...entriesOf(before), ...entriesOf(after)].map(([key]) => key));
  return [...keys].flatMap((key) => differingPaths(childOf(before, key), childOf(after, key), [...path, key]));
}

/** A diff of the object, with no secret in it. */
export async function diffOfChange({ before, after }: ObjectChange, values: Values): Promise<string> {
  const identity = identityOf(after);
  const old = before && withoutBookkeeping(before);
  const now = withoutBookkeeping(after);
  let shownOld = old;
  let shownNow = masked(now, values);
  if (typeOf(identity) === 'Secret') {
    shownOld = old && withKeysOnly(old, now, 'old');
    shownNow = withKeysOnly(now, old, 'new');
  } else if (old && (heldSecrets(old) || values.secretsIn(now).length > 0)) {
    // Hide all text that goes away. It may be an earlier secret, which the masker does not know.
    shownOld = withoutOldText(old, now) as Tree;
  }
  const { diffOf } = await import('../../render/diff.js');
  const name = describe(identity);
  return diffOf(shownOld ? { [name]: toYaml(masked(shownOld, values)) } : {}, { [name]: toYaml(shownNow) });
}

/** Hides a Secret's values and annotations. A value that differs in `other` is marked with `word`. */
function withKeysOnly(secret: Tree, other: Tree | undefined, word: string): Tree {
  const hide = (field: string): unknown =>
    mapChildren(secret[field], (value, key) => (value === treeAt(other, field)[key] ? '***' : `*** (${word})`));
  const annotations = mapChildren(treeAt(secret, 'metadata').annotations, () => '***');
  return withoutUndefined(
    merge(secret, { data: hide('data'), stringData: hide('stringData'), metadata: { annotations } }),
  );
}

function withoutOldText(old: unknown, now: unknown): unknown {
  if (typeof old === 'string') return old === now ? old : '*** (old)';
  return mapChildren(old, (child, key) => withoutOldText(child, childOf(now, key)));
}

/** Masks secrets in the values. This must come before the YAML, whose indenting and quoting would disguise them. */
function masked<Value>(value: Value, values: Values): Value {
  if (typeof value !== 'string') return mapChildren(value, (child) => masked(child, values)) as Value;
  return values.secretsIn(value).reduce((text, secret) => text.replaceAll(secret, '***'), value as string) as Value;
}
