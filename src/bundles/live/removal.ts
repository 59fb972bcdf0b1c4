import { hasCode, ProvisioningError } from '../../base/errors/error.js';
import { poll } from '../../base/retry.js';
import { formatDuration } from '../../base/text/duration.js';
import { list } from '../../base/text/words.js';
import { asText } from '../../config/references/deferred.js';
import { valueAt, type Tree } from '../../config/yaml/tree.js';
import { junction, readingUnit, UNCHANGED } from '../../engine/simple-units.js';
import type { Change, Io, Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import { DEFAULT_TIMEOUT_MS, timeoutOf, type Bundle } from '../bundle.js';
import { BACKOFF, type Api, type ServedKind } from '../kubernetes/api.js';
import { findKind } from '../kubernetes/kinds.js';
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
import { POD_KINDS } from '../kubernetes/pods.js';
import { isTerminating } from '../kubernetes/readiness.js';
import type { BundleUse } from '../use.js';
import type { OwnedObject } from './inventory.js';

/** The objects of one bundle that are to be deleted from one cluster. */
export interface BundleRemoval {
  name: string;
  /** Missing for one that has left the settings. */
  bundle?: Bundle;
  api: Api;
  clusterKey: string | undefined;
  objects: OwnedObject[];
  /** Asked just before a deletion, since a chart may have come to hold the object during the run. */
  isWanted?: (owned: OwnedObject) => boolean;
  needs?: string[];
  after?: string[];
}

const STAGES = [0, 1, 2, 3];

/** Kubernetes puts these into every namespace. */
const BUILT_IN_OBJECTS = ['ServiceAccount default', 'ConfigMap kube-root-ca.crt'];

export const isVolume = (identity: ObjectRef): boolean =>
  ['PersistentVolumeClaim', 'PersistentVolume'].includes(typeOf(identity));

/** Orders the deletions: custom objects and webhooks while their pods still run, then pods, then what pods use. */
function stageOf({ identity }: OwnedObject): number {
  const type = typeOf(identity);
  if (!findKind([], identity.kind, identity.apiVersion) || identity.kind.endsWith('WebhookConfiguration')) return 0;
  if (POD_KINDS.includes(type)) return 1;
  return [NAMESPACE, DEFINITION, 'PersistentVolume'].includes(type) ? 3 : 2;
}

const stageId = ({ name }: BundleRemoval, stage: number): string => `removal/${name}/${stage}`;

/** An object with no resource gets an id with a dash, which no resource's key can start with. */
function idOf({ name }: BundleRemoval, { resource, identity }: OwnedObject): string {
  if (resource) return resource.id;
  return ['resource', name, '-', typeOf(identity), identity.namespace, identity.name].filter(Boolean).join('/');
}

/** A unit that fails in place of a bundle's deletions, because its cluster could not be listed. */
export function failedSurvey({ name }: Bundle, error: ProvisioningError, needs: string[] = []): Unit {
  const message = `cannot tell what to delete of the bundle ${name}: ${error.message}`;
  const links = { id: `removal/${name}`, info: { kind: 'bundle', name, quiet: true }, needs };
  return readingUnit(links, () => Promise.reject(error.with({ message })));
}

/** The units that delete these objects, or say why one is kept, such as that a bundle in `staying` uses it. */
export async function removalUnits(context: Context, all: BundleRemoval[], staying: BundleUse[]): Promise<Unit[]> {
  const removals = all.filter(({ objects }) => objects.length > 0);
  const whySpared = ({ clusterKey }: BundleRemoval, { identity, isKeptByChart }: OwnedObject): string | undefined => {
    if (isKeptByChart) return 'its chart gives it the annotation helm.sh/resource-policy: keep';
    if (isVolume(identity) && !context.options.deleteVolumes)
      return 'it holds data, which only --delete-volumes deletes';
    const user = staying.find((use) => use.clusterKey === clusterKey && uses(use.bundle, identity));
    return user && `the bundle ${user.bundle.name} uses it`;
  };
  const goingOf = (removal: BundleRemoval): string[] =>
    removal.objects.filter((owned) => !whySpared(removal, owned)).map(({ uid }) => uid);
  const allGoing = new Set(removals.flatMap(goingOf));
  const units = removals.flatMap((removal) => {
    const ownGoing = new Set(goingOf(removal));
    return removal.objects.map(async (owned) => {
      const kept = whySpared(removal, owned) ?? (await reasonToKeep(removal.api, owned.identity, allGoing));
      return deletion(context, removal, owned, kept, ownGoing);
    });
  });
  return [...stageUnits(removals), ...(await Promise.all(units))];
}

/** Judges by the bundle's files, because its objects may not be in the cluster yet. */
function uses({ byIdentity, resources }: Bundle, identity: ObjectRef): boolean {
  if (byIdentity.get(keyOf(identity))?.form === 'external') return true;
  return typeOf(identity) === NAMESPACE && resources.some((each) => each.identity.namespace === identity.name);
}

/**
 * Deleting a Namespace or a CustomResourceDefinition deletes all that is in it or of its kind. Says why this one
 * must stay: it holds something whose uid is not in `going`, or that cannot be ruled out.
 */
async function reasonToKeep(api: Api, identity: ObjectRef, going: Set<string>): Promise<string | undefined> {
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

/**
 * Takes all bundles through the stages together, since one may have objects in another's Namespace. A failure stops
 * only its own bundle.
 */
function stageUnits(removals: BundleRemoval[]): Unit[] {
  const idsBefore = (removal: BundleRemoval, stage: number): string[] => [
    stageId(removal, stage - 1),
    ...removal.objects.filter((each) => stageOf(each) === stage - 1).map((each) => idOf(removal, each)),
  ];
  return removals.flatMap((removal) =>
    STAGES.map((stage) =>
      junction({
        id: stageId(removal, stage),
        needs: stage === 0 ? removal.needs : idsBefore(removal, stage),
        after: stage === 0 ? removal.after : removals.flatMap((each) => idsBefore(each, stage)),
      }),
    ),
  );
}

/** The unit for one object. If `kept` gives a reason to keep it, the unit only warns. */
function deletion(
  { events }: Context,
  removal: BundleRemoval,
  owned: OwnedObject,
  kept: string | undefined,
  going: Set<string>,
): Unit<void, Change & { uid: string }> {
  const { api, bundle } = removal;
  const { identity, resource, uid, departure } = owned;
  const name = resource ? [removal.name, ...resource.path].join('/') : `${removal.name}: ${describe(identity)}`;
  const keep = (reason: string): string => {
    events.warn(`${describe(identity)} is kept: ${reason}`);
    return `kept: ${reason}`;
  };
  return {
    id: idOf(removal, owned),
    info: { kind: 'resource', name },
    needs: [stageId(removal, stageOf(owned))],
    losses: kept === undefined ? [{ text: `delete the ${describe(identity)}`, isData: isVolume(identity) }] : [],
    pruneHint: '--prune deletes it',
    observe: () => undefined,
    decide: () => ({ action: kept === undefined ? 'delete' : 'none', uid }),
    describe: () => (kept === undefined ? departure : keep(kept)),
    async apply({ action }, _seen, io) {
      if (action === 'none') return {};
      if (removal.isWanted?.(owned)) return { ...UNCHANGED, reason: 'its chart has it after all' };
      // Check again: something may have been added since the survey, or another bundle's deletion may have failed.
      const late = await reasonToKeep(api, identity, going);
      if (late !== undefined) return { ...UNCHANGED, reason: keep(late) };
      await remove(api, owned, bundle ? timeoutOf(resource ?? bundle.root) : DEFAULT_TIMEOUT_MS, io);
      return {};
    },
  };
}

/** Deletes an object, and waits until it is gone. */
export async function remove(
  api: Api,
  { identity, uid }: Pick<OwnedObject, 'identity' | 'uid'>,
  timeoutMs: number,
  io: Io,
): Promise<void> {
  await api.delete(identity, uid);
  io.progress('waiting until it is gone');
  let finalizers: unknown;
  const isGone = async (): Promise<boolean> => {
    const live = await api.get(identity);
    finalizers = valueAt(live, 'metadata', 'finalizers') ?? valueAt(live, 'spec', 'finalizers');
    return !live || uidOf(live) !== uid;
  };
  if (await poll(isGone, { ...BACKOFF, timeoutMs, signal: io.signal })) return;
  const cause = Array.isArray(finalizers) ? `: it waits for ${finalizers.map(asText).join(', ')}` : '';
  const message = `${describe(identity)} is still there after ${formatDuration(timeoutMs)}${cause}`;
  throw new ProvisioningError('not_deleted', message);
}
