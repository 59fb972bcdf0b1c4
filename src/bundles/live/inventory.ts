// Finds what the infra's bundles have made in a cluster. This happens before the graph runs, because the operator is
// asked about deletions first.
import { hasCode, toProvisioningError, type ProvisioningError } from '../../base/errors/error.js';
import type { Tree } from '../../config/yaml/tree.js';
import type { Workspace } from '../../hosts/workspace.js';
import { namespacesOf, type Bundle, type Resource } from '../bundle.js';
import { describeInstance } from '../instance.js';
import type { Api, ServedKind } from '../kubernetes/api.js';
import { describe, identityOf, keyOf, listAt, uidOf, type ObjectRef } from '../kubernetes/object.js';
import type { BundleUse, Site } from '../use.js';
import { reach } from './destination.js';
import {
  annotationOf,
  CHART,
  formatError,
  isMarked,
  marksOf,
  parentOf,
  selectorOf,
  type OwnerMarks,
} from './ownership.js';

/** An object in the cluster that a bundle of the infra made. */
export interface Made {
  identity: ObjectRef;
  uid: string;
  marks: OwnerMarks;
  /** See `parentOf`. */
  parent: string | undefined;
  /** True for an object that its chart wants to outlive it. */
  isKeptByChart: boolean;
  /** True if a controller made it and copied the marks. That controller deletes it too. */
  isControlled: boolean;
}

export interface OwnedObject extends Made {
  /** The resource that declares it, if one still does. */
  resource?: Resource;
  /** Why it is no longer wanted. */
  departure?: string;
}

/** What one cluster holds. The inventory is empty if the cluster is not installed yet, and after an error. */
export interface Survey<Where extends Site = Site> {
  site: Where;
  api?: Api;
  inventory: Made[];
  /** True if every kind could be listed in the whole cluster. */
  isComplete?: boolean;
  error?: ProvisioningError;
}

/** Lists a cluster's inventory, over the connection `reached` if there is one already. */
export async function survey<Where extends Site & { bundle?: Bundle; namespaces?: string[] }>(
  workspace: Workspace,
  site: Where,
  reached?: Api,
): Promise<Survey<Where>> {
  try {
    const api = reached ?? (site.destination && (await reach(workspace, site.destination)));
    const namespaces = site.bundle ? namespacesOf(site.bundle) : (site.namespaces ?? []);
    if (!api) return { site, inventory: [] };
    return { site, api, ...(await inventoryOf(api, workspace.infra.name, namespaces)) };
  } catch (error) {
    workspace.signal.throwIfAborted();
    return { site, inventory: [], error: toProvisioningError(error) };
  }
}

/** Searches every kind by label, since the files do not say what has been removed from them. */
async function inventoryOf(
  api: Api,
  infraName: string,
  namespaces: string[],
): Promise<Pick<Survey, 'inventory' | 'isComplete'>> {
  const { kinds, silent } = await api.allKinds();
  let isComplete = silent.length === 0;
  const search = (kind: ServedKind, namespace?: string): Promise<Tree[]> =>
    api.list(kind, { namespace, labels: selectorOf(infraName), metadataOnly: true }).catch(async (error: unknown) => {
      if (!hasCode(error, 'kubernetes_forbidden')) throw error;
      isComplete = false;
      // This user may not list the whole cluster, so search the bundle's own namespaces.
      if (namespace !== undefined || !kind.namespaced) return [];
      return (await Promise.all(namespaces.map((each) => search(kind, each)))).flat();
    });
  const found = (await Promise.all(kinds.map((kind) => search(kind)))).flat().filter(isMarked);
  const unreadable = found.map(formatError).find(Boolean);
  if (unreadable) throw unreadable;
  const byKey = new Map(found.map((object) => [keyOf(identityOf(object)), object]));
  const inventory = [...new Map(found.map((object) => [uidOf(object), object])).values()]
    .map((object): Made => {
      const identity = identityOf(object);
      const parent = parentOf(object);
      const hasController = listAt(object, 'metadata', 'ownerReferences').some((each) => each.controller === true);
      // For a claim, use its StatefulSet's marks. The claim's own are a copy that is never updated.
      const marks = marksOf(byKey.get(parent ?? '') ?? object);
      const isKeptByChart =
        Boolean(annotationOf(object, CHART)) && annotationOf(object, 'helm.sh/resource-policy') === 'keep';
      return { identity, uid: uidOf(object), marks, parent, isKeptByChart, isControlled: hasController && !parent };
    })
    .sort((a, b) => (describe(a.identity) < describe(b.identity) ? -1 : 1));
  return { inventory, isComplete };
}

/** The part of an inventory that this use may delete. */
export function holdingsOf({ bundle, owner }: BundleUse, inventory: Made[]): OwnedObject[] {
  // Also match without the namespace, since a custom kind is assumed to have one, and the cluster may say otherwise.
  const outsideNamespaces = new Map(
    bundle.resources.map((each) => [keyOf({ ...each.identity, namespace: undefined }), each]),
  );
  return inventory
    .filter(({ marks }) => owner.owns(marks))
    .flatMap((made) => {
      const key = keyOf(made.identity);
      const resource = bundle.byIdentity.get(key) ?? outsideNamespaces.get(key);
      if (resource ? resource.form === 'external' : made.isControlled) return [];
      const isWanted = resource !== undefined || bundle.byIdentity.has(made.parent ?? '');
      return { ...made, resource, departure: isWanted ? undefined : 'it has left the bundle' };
    });
}

export function warnOfOtherInstances(workspace: Workspace, { bundle, owner }: BundleUse, inventory: Made[]): void {
  const others = inventory.filter(({ marks }) => owner.isSameBundle(marks) && !owner.owns(marks));
  for (const instance of new Set(others.map(({ marks }) => describeInstance(marks.instance)))) {
    workspace.events.warn(`the bundle ${bundle.name}${instance} is another instance, and stays`);
  }
}
