import { hasCode } from '../../base/errors/error.js';
import type { Api, ServedKind } from '../kubernetes/api.js';
import { describe, identityOf, keyOf, listAt, uidOf, type ObjectRef } from '../kubernetes/object.js';
import { childOf, type Tree } from '../../config/yaml/tree.js';
import type { Bundle, Resource } from '../bundle.js';
import type { BundleUse } from '../use.js';
import { claimantOf, formatError, isMarked, marksOf, selectorOf, type OwnerMarks } from './ownership.js';

/** An object in the cluster that a bundle of the infra made. */
export interface Made {
  identity: ObjectRef;
  uid: string;
  marks: OwnerMarks;
  /** Of a claim: the key of its StatefulSet. */
  claimant: string | undefined;
  /** Some controllers copy every mark to what they make, which then is theirs to delete. */
  isControlled: boolean;
}

export interface OwnedObject extends Made {
  /** What asks for it, if anything still does. */
  resource?: Resource;
  /** Why it is no longer asked for. */
  departure?: string;
}

/** Asks for every kind, since the files say nothing about what has left them. `bundle` says where else to look. */
export async function inventoryOf(api: Api, infraName: string, bundle: Bundle | undefined): Promise<Made[]> {
  const namespaces = new Set(bundle?.resources.flatMap(({ identity }) => identity.namespace ?? []));
  const search = (kind: ServedKind, namespace?: string): Promise<Tree[]> =>
    api.list(kind, { namespace, labels: selectorOf(infraName), metadataOnly: true }).catch(async (error: unknown) => {
      if (!hasCode(error, 'kubernetes_forbidden')) throw error;
      // A user who is confined to some namespaces can have made objects only there.
      if (namespace !== undefined || !kind.namespaced) return [];
      return (await Promise.all([...namespaces].map((each) => search(kind, each)))).flat();
    });
  const { kinds } = await api.allKinds();
  const found = (await Promise.all(kinds.map((kind) => search(kind)))).flat().filter(isMarked);
  const unreadable = found.map(formatError).find(Boolean);
  if (unreadable) throw unreadable;
  const byKey = new Map(found.map((object) => [keyOf(identityOf(object)), object]));
  return [...new Map(found.map((object) => [uidOf(object), object])).values()]
    .map((object): Made => {
      const identity = identityOf(object);
      const name = claimantOf(object);
      const claimant =
        name && keyOf({ apiVersion: 'apps/v1', kind: 'StatefulSet', name, namespace: identity.namespace });
      const hasController = listAt(object, 'metadata', 'ownerReferences').some(
        (each) => childOf(each, 'controller') === true,
      );
      // A claim keeps the marks that its StatefulSet had at first, so that one's present marks count.
      const marks = marksOf(byKey.get(claimant ?? '') ?? object);
      return { identity, uid: uidOf(object), marks, claimant, isControlled: hasController && !claimant };
    })
    .sort((a, b) => (describe(a.identity) < describe(b.identity) ? -1 : 1));
}

/** The part of an inventory that this use may delete. */
export function holdingsOf({ bundle, owner }: BundleUse, inventory: Made[]): OwnedObject[] {
  // Only the cluster knew that a custom kind has no namespace.
  const outsideNamespaces = new Map(
    bundle.resources.map((each) => [keyOf({ ...each.identity, namespace: undefined }), each]),
  );
  return inventory
    .filter(({ marks }) => owner.owns(marks))
    .flatMap((made) => {
      const key = keyOf(made.identity);
      const resource = bundle.byIdentity.get(key) ?? outsideNamespaces.get(key);
      if (resource ? resource.form === 'external' : made.isControlled) return [];
      const isWanted = resource !== undefined || bundle.byIdentity.has(made.claimant ?? '');
      return { ...made, resource, departure: isWanted ? undefined : 'it has left the bundle' };
    });
}
