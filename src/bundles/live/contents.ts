import { hasCode } from '../../base/errors/error.js';
import type { Api, ServedKind } from '../kubernetes/api.js';
import {
  DEFINITION,
  describe,
  groupOf,
  identityOf,
  listAt,
  NAMESPACE,
  typeOf,
  uidOf,
  type ObjectRef,
} from '../kubernetes/object.js';
import { isTerminating } from '../kubernetes/readiness.js';
import type { Tree } from '../../config/yaml/tree.js';
import { list } from '../../base/text/words.js';

/** Kubernetes puts these into every namespace. */
const FURNITURE = ['ServiceAccount default', 'ConfigMap kube-root-ca.crt'];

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
  const services = new Set(
    objects
      .map(identityOf)
      .filter((each) => typeOf(each) === 'Service')
      .map(({ name }) => name),
  );
  const isDerived = (object: Tree): boolean => {
    const { kind, name } = identityOf(object);
    const owners = listAt(object, 'metadata', 'ownerReferences');
    // An owner in the same namespace is in this list itself, or gone.
    const followsOwner = (owner: Tree): boolean =>
      going.has(String(owner.uid)) || (type === NAMESPACE && namespaced.has(typeOf(identityOf(owner))));
    if (owners.length > 0) return owners.every(followsOwner);
    return FURNITURE.includes(`${kind} ${name}`) || (kind === 'Endpoints' && services.has(name));
  };
  const staying = objects.filter((object) => !going.has(uidOf(object)) && !isTerminating(object) && !isDerived(object));
  const names = staying.map((object) => describe(identityOf(object))).sort();
  return names.length > 0 ? `deleting it would also delete ${list(names, 3)}` : undefined;
}
