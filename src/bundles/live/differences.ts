import { isDeepStrictEqual } from 'node:util';
import { describe, identityOf, treeAt, typeOf } from '../kubernetes/object.js';
import { toYaml } from '../kubernetes/write-yaml.js';
import {
  childOf,
  entriesOf,
  formatPath,
  isTree,
  mapChildren,
  merge,
  type Key,
  type Tree,
} from '../../config/yaml/tree.js';
import type { Values } from '../../render/values.js';
import { list } from '../../base/text/words.js';
import { withoutBookkeeping, type ObjectChange } from './live-object.js';

const HOLDS_SECRETS = 'provisioning/holds-secrets';

/** Notes on the object that it holds a secret, since a later run may no longer know that value as one. */
export function withSecretsNoted(object: Tree): Tree {
  return merge(object, { metadata: { annotations: { [HOLDS_SECRETS]: 'true' } } });
}

const heldSecrets = (object: Tree): boolean => HOLDS_SECRETS in treeAt(object, 'metadata', 'annotations');

/** The fields that an update changes. */
export function changedPaths({ action, before, after }: ObjectChange): string[] {
  if (action !== 'update' || !before) return [];
  return differingPaths(withoutBookkeeping(before), withoutBookkeeping(after), []).map(formatPath);
}

/** Names those fields, without their values. */
export function changedFields(change: ObjectChange): string | undefined {
  if (change.action !== 'update') return undefined;
  const words = changedPaths(change).map((path) =>
    path.endsWith('["provisioning/configuration"]') ? 'a ConfigMap or Secret that it uses' : path,
  );
  return `${list(words, 3)} changed`;
}

function differingPaths(before: unknown, after: unknown, path: Key[]): Key[][] {
  if (isDeepStrictEqual(before, after)) return [];
  const isSameShape = (isTree(before) && isTree(after)) || (Array.isArray(before) && Array.isArray(after));
  if (!isSameShape) return [path];
  const keys = new Set([...entriesOf(before), ...entriesOf(after)].map(([key]) => key));
  return [...keys].flatMap((key) => differingPaths(childOf(before, key), childOf(after, key), [...path, key]));
}

/**
 * The masker knows only today's secrets, so in an object that holds one, no text that goes away is shown either.
 * Of a Secret, only the keys are.
 */
export async function diffOfChange({ before, after }: ObjectChange, values: Values): Promise<string> {
  const identity = identityOf(after);
  const isSecret = typeOf(identity) === 'Secret';
  const [old, now] = [before && withoutBookkeeping(before), withoutBookkeeping(after)];
  const hidden = (object: Tree, other: Tree | undefined, word: string): Tree => {
    const hide = (field: string): unknown =>
      mapChildren(object[field], (value, key) => (value === treeAt(other, field)[key] ? '***' : `*** (${word})`));
    const annotations = mapChildren(treeAt(object, 'metadata').annotations, () => '***');
    return mapChildren(
      merge(
        object,
        { data: hide('data'), stringData: hide('stringData') },
        annotations ? { metadata: { annotations } } : undefined,
      ),
      (value) => value,
    ) as Tree;
  };
  const [shownOld, shownNow] = isSecret
    ? [old && hidden(old, now, 'old'), hidden(now, old, 'new')]
    : [
        old && (heldSecrets(old) || values.secretsIn(now).length > 0) ? (withoutOldText(old, now) as Tree) : old,
        masked(now, values),
      ];
  const { diffOf } = await import('../../render/diff.js');
  const name = describe(identity);
  return diffOf(shownOld ? { [name]: toYaml(masked(shownOld, values)) } : {}, { [name]: toYaml(shownNow) });
}

function withoutOldText(old: unknown, now: unknown): unknown {
  if (typeof old === 'string') return old === now ? old : '*** (old)';
  return mapChildren(old, (child, key) => withoutOldText(child, childOf(now, key)));
}

/** Before it becomes YAML, whose indenting and quoting would disguise a secret. */
function masked(object: Tree, values: Values): Tree {
  const mask = (value: unknown): unknown =>
    typeof value === 'string'
      ? values.secretsIn(value).reduce((text, secret) => text.replaceAll(secret, '***'), value)
      : mapChildren(value, mask);
  return mask(object) as Tree;
}
