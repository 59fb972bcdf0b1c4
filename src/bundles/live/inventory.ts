import { hasCode } from '../../errors/error.js';
import type { Api, ServedKind } from '../../kubernetes/api.js';
import { describe, identityOf, keyOf, listAt, textAt, type Identity } from '../../kubernetes/object.js';
import { childOf, type Tree } from '../../load/tree.js';
import type { Bundle, Resource } from '../bundle.js';
import { claimantOf, type Owner } from './ownership.js';

/** An object in the cluster that the bundle made. */
export interface Holding {
  identity: Identity;
  uid: string;
  resource: Resource | undefined;
  /** The bundle no longer asks for it. */
  isLeftover: boolean;
}

export const uidOf = (object: Tree): string => textAt(object, 'metadata', 'uid') ?? '';

/** Asks for every kind, since the bundle's files say nothing about what has left them. */
export async function holdingsOf(bundle: Bundle, owner: Owner, api: Api): Promise<Holding[]> {
  const namespaces = new Set(bundle.resources.flatMap(({ identity }) => identity.namespace ?? []));
  const search = (kind: ServedKind, namespace?: string): Promise<Tree[]> =>
    api.list(kind, { namespace, labels: owner.selector, metadataOnly: true }).catch(async (error: unknown) => {
      if (!hasCode(error, 'kubernetes_forbidden')) throw error;
      // A user who is confined to some namespaces can have made objects only there.
      if (namespace !== undefined || !kind.namespaced) return [];
      return (await Promise.all([...namespaces].map((each) => search(kind, each)))).flat();
    });
  // Some controllers copy every mark to what they make, which then is theirs to delete.
  const isDerived = (object: Tree): boolean =>
    listAt(object, 'metadata', 'ownerReferences').some((each) => childOf(each, 'controller') === true) &&
    claimantOf(object) === undefined &&
    !bundle.byIdentity.has(keyOf(identityOf(object)));
  const isOurs = (object: Tree): boolean => owner.made(object) && !isDerived(object);
  const { kinds } = await api.allKinds();
  const objects = (await Promise.all(kinds.map((kind) => search(kind)))).flat().filter(isOurs);
  // Only the cluster knew that a custom kind has no namespace.
  const outsideNamespaces = new Map(
    bundle.resources.map((each) => [keyOf({ ...each.identity, namespace: undefined }), each]),
  );
  return [...new Map(objects.map((object) => [uidOf(object), object])).values()]
    .map((object) => {
      const identity = identityOf(object);
      const resource = bundle.byIdentity.get(keyOf(identity)) ?? outsideNamespaces.get(keyOf(identity));
      const claimant = {
        apiVersion: 'apps/v1',
        kind: 'StatefulSet',
        name: claimantOf(object) ?? '',
        namespace: identity.namespace,
      };
      return {
        identity,
        uid: uidOf(object),
        resource,
        isLeftover: !resource && !bundle.byIdentity.has(keyOf(claimant)),
      };
    })
    .filter(({ resource }) => resource?.form !== 'external')
    .sort((a, b) => (describe(a.identity) < describe(b.identity) ? -1 : 1));
}
