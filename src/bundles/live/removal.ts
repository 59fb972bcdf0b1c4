import { ProvisioningError } from '../../base/errors/error.js';
import { junction, UNCHANGED } from '../../engine/simple-units.js';
import type { Change, Io, Unit } from '../../engine/unit.js';
import type { Api } from '../kubernetes/api.js';
import { findKind } from '../kubernetes/kinds.js';
import { DEFINITION, describe, keyOf, NAMESPACE, typeOf, uidOf } from '../kubernetes/object.js';
import { POD_KINDS } from '../kubernetes/pods.js';
import { attemptsUntil } from '../kubernetes/poll.js';
import { asText } from '../../config/references/deferred.js';
import { valueAt } from '../../config/yaml/tree.js';
import type { Context } from '../../planner/context.js';
import { formatDuration } from '../../base/text/duration.js';
import { DEFAULT_TIMEOUT_MS, timeoutOf, type Bundle } from '../bundle.js';
import { reasonToKeep } from './contents.js';
import type { OwnedObject } from './inventory.js';

/** What is to go of one bundle. */
export interface BundleRemoval {
  name: string;
  /** Missing for one that has left the settings. */
  bundle?: Bundle;
  api: Api;
  objects: OwnedObject[];
  /** The bundles that stay on that cluster. */
  neighbours: Bundle[];
  needs?: string[];
  after?: string[];
}

const VOLUMES = ['PersistentVolumeClaim', 'PersistentVolume'];
const STAGES = [0, 1, 2, 3];

/** Custom objects go while their controllers still run, and pods before what they use. */
function stageOf({ identity }: OwnedObject): number {
  const type = typeOf(identity);
  if (!findKind([], identity.kind, identity.apiVersion)) return 0;
  if (POD_KINDS.includes(type)) return 1;
  return [NAMESPACE, DEFINITION, 'PersistentVolume'].includes(type) ? 3 : 2;
}

const stageId = ({ name }: BundleRemoval, stage: number): string => `removal/${name}/${stage}`;

/** No key of a resource starts with a dash, so a leftover cannot take the id of one. */
function idOf({ name }: BundleRemoval, { resource, identity }: OwnedObject): string {
  return (
    resource?.id ??
    ['resource', name, '-', typeOf(identity), identity.namespace, identity.name].filter(Boolean).join('/')
  );
}

/** The units that delete these objects, or say why one is kept. */
export async function removalUnits(context: Context, removals: BundleRemoval[]): Promise<Unit[]> {
  const goingOf = (removal: BundleRemoval): string[] =>
    removal.objects.filter((owned) => !reasonToSpare(context, removal, owned)).map(({ uid }) => uid);
  const allGoing = new Set(removals.flatMap(goingOf));
  const units = removals.flatMap((removal) => {
    const ownGoing = new Set(goingOf(removal));
    return removal.objects.map(async (owned) => {
      const kept =
        reasonToSpare(context, removal, owned) ?? (await reasonToKeep(removal.api, owned.identity, allGoing));
      return deletion(context, removal, owned, kept, ownGoing);
    });
  });
  return [...stageUnits(removals), ...(await Promise.all(units))];
}

/** All bundles go through the stages together, since one may have objects in another's Namespace. A failure stops only its own bundle. */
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

function reasonToSpare(
  { options }: Context,
  { neighbours }: BundleRemoval,
  { identity }: OwnedObject,
): string | undefined {
  if (VOLUMES.includes(typeOf(identity)) && !options.deleteVolumes) {
    return 'it holds data, which only --delete-volumes deletes';
  }
  // Its objects may be yet to be made, so a look into the Namespace would not show them.
  const livesThere = ({ resources }: Bundle): boolean =>
    typeOf(identity) === NAMESPACE && resources.some((each) => each.identity.namespace === identity.name);
  const user = neighbours.find((each) => each.byIdentity.get(keyOf(identity))?.form === 'external' || livesThere(each));
  return user && `the bundle ${user.name} uses it`;
}

/** `kept` is the reason for which the object stays after all. */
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
    losses:
      kept === undefined
        ? [{ text: `delete the ${describe(identity)}`, isData: VOLUMES.includes(typeOf(identity)) }]
        : [],
    pruneHint: '--prune deletes it',
    observe: () => undefined,
    decide: () => ({ action: kept === undefined ? 'delete' : 'none', uid }),
    describe: () => (kept === undefined ? departure : keep(kept)),
    async apply({ action }, _seen, io) {
      if (action === 'none') return {};
      // Something may have been put there since the first look, and another bundle's part may have failed to go.
      const late = await reasonToKeep(api, identity, going);
      if (late !== undefined) return { ...UNCHANGED, reason: keep(late) };
      await remove(api, owned, bundle ? timeoutOf(resource ?? bundle.root) : DEFAULT_TIMEOUT_MS, io);
      return {};
    },
  };
}

async function remove(api: Api, { identity, uid }: OwnedObject, timeoutMs: number, io: Io): Promise<void> {
  await api.delete(identity, uid);
  io.progress('waiting until it is gone');
  let finalizers: unknown;
  for await (const { isLast } of attemptsUntil(Date.now() + timeoutMs, io.signal)) {
    const live = await api.get(identity);
    if (!live || uidOf(live) !== uid) return;
    if (isLast) finalizers = valueAt(live, 'metadata', 'finalizers') ?? valueAt(live, 'spec', 'finalizers');
  }
  const cause = Array.isArray(finalizers) ? `: it waits for ${finalizers.map(asText).join(', ')}` : '';
  throw new ProvisioningError(
    'not_deleted',
    `${describe(identity)} is still there after ${formatDuration(timeoutMs)}${cause}`,
  );
}
