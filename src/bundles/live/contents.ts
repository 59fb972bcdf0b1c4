import { hasCode } from '../../base/errors/error.js';
import { list } from '../../base/text/words.js';
import type { Tree } from '../../config/yaml/tree.js';
import type { Api, ServedKind } from '../kubernetes/api.js';
import {
  DEFINITION,
  describe,
  groupOf,
  identityOf,
  keyOf,
  listAt,
  NAMESPACE,
  typeOf,
  uidOf,
  type ObjectRef,
} from '../kubernetes/object.js';
import { isTerminating } from '../kubernetes/readiness.js';

/** Kubernetes puts these into every namespace. */
const BUILT_IN_OBJECTS = ['ServiceAccount default', 'ConfigMap kube-root-ca.crt'];

/**
 * Deleting a Namespace or a CustomResourceDefinition deletes all that is in it or of its kind. Says why this one
 * must stay: it holds something whose uid is not in `going`, or that cannot be ruled out.
 */
export async function reasonToKeep(api: Api, identity: ObjectRef, going: Set<string>): Promise<string | undefined> {
  const type = typeOf(identity);
  if (type !== NAMESPACE && type !== DEFINITION) return undefined;
  const { kinds, silent } = await api.allKinds();
  const isInside = (kind: ServedKind): boolean =>
    type === NAMESPACE
      ? kind.namespaced && kind.kind !== 'Event'
      : `${kind.plural}.${groupOf(kind.apiVersion)}` === identity.name;
  if (type === NAMESPACE && silent.length > 0) return `${list(silent)} did not answer, so it may hold other objects`;
  const selection = { namespace: type === NAMESPACE ? identity.name : undefined, metadataOnly: true };
  let objects: Tree[];
  try {
    objects = (await Promise.all(kinds.filter(isInside).map((kind) => api.list(kind, selection)))).flat();
  } catch (error) {
    if (!hasCode(error, 'kubernetes_forbidden')) throw error;
    return 'this user may not list all that it holds';
  }
  const namespaced = new Set(kinds.filter((kind) => kind.namespaced).map(typeOf));
  const keys = new Set(objects.map((object) => keyOf(identityOf(object))));
  // Whether Kubernetes made it, for its namespace or for another object that is judged by itself.
  const isDerived = (object: Tree): boolean => {
    const { kind, name, namespace } = identityOf(object);
    const owners = listAt(object, 'metadata', 'ownerReferences');
    // Ignore an object whose owner is in the same namespace. That owner is in this list itself, or is gone.
    const followsOwner = (owner: Tree): boolean =>
      going.has(String(owner.uid)) || (type === NAMESPACE && namespaced.has(typeOf(identityOf(owner))));
    if (owners.length > 0) return owners.every(followsOwner);
    if (kind === 'Endpoints') return keys.has(keyOf({ apiVersion: 'v1', kind: 'Service', name, namespace }));
    return BUILT_IN_OBJECTS.includes(`${kind} ${name}`);
  };
  const staying = objects.filter((object) => !going.has(uidOf(object)) && !isTerminating(object) && !isDerived(object));
  const names = staying.map((object) => describe(identityOf(object))).sort();
  return names.length > 0 ? `deleting it would also delete ${list(names, 3)}` : undefined;
}
