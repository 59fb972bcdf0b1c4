import { ProvisioningError } from '../../errors/error.js';
import type { Outcome, Step, StepContext } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import { findKind } from '../../kubernetes/kinds.js';
import { DEFINITION, describe, keyOf, NAMESPACE, typeOf, uidOf } from '../../kubernetes/object.js';
import { POD_KINDS } from '../../kubernetes/pods.js';
import { turnsUntil } from '../../kubernetes/poll.js';
import { asText } from '../../load/references/deferred.js';
import { valueAt } from '../../load/tree.js';
import type { Run } from '../../steps/run.js';
import { formatDuration } from '../../text/duration.js';
import { DEFAULT_TIMEOUT_MS, timeoutOf, type Bundle } from '../bundle.js';
import { reasonToKeep } from './contents.js';
import type { Holding } from './inventory.js';

/** What is to go of one bundle. */
export interface Removal {
  name: string;
  /** Missing for one that has left the settings. */
  bundle?: Bundle;
  api: Api;
  holdings: Holding[];
  /** The bundles that stay on that cluster. */
  neighbours: Bundle[];
  needs?: string[];
  after?: string[];
}

const VOLUMES = ['PersistentVolumeClaim', 'PersistentVolume'];
const STAGES = [0, 1, 2, 3];

/** Custom objects go while their controllers still run, and pods before what they use. */
function stageOf({ identity }: Holding): number {
  const type = typeOf(identity);
  if (!findKind([], identity.kind, identity.apiVersion)) return 0;
  if (POD_KINDS.includes(type)) return 1;
  return [NAMESPACE, DEFINITION, 'PersistentVolume'].includes(type) ? 3 : 2;
}

const stageId = ({ name }: Removal, stage: number): string => `removal/${name}/${stage}`;

/** No key of a resource starts with a dash, so a leftover cannot take the id of one. */
function idOf({ name }: Removal, { resource, identity }: Holding): string {
  return (
    resource?.id ??
    ['resource', name, '-', typeOf(identity), identity.namespace, identity.name].filter(Boolean).join('/')
  );
}

/** The steps that delete these objects. With `isHeld` they only say so, and need no other step. */
export async function removalSteps(run: Run, removals: Removal[], { isHeld = false } = {}): Promise<Step[]> {
  const goingOf = (removal: Removal): string[] =>
    removal.holdings.filter((holding) => !reasonToSpare(run, removal, holding)).map(({ uid }) => uid);
  const allGoing = new Set(removals.flatMap(goingOf));
  const steps = removals.flatMap((removal) => {
    const ownGoing = new Set(goingOf(removal));
    return removal.holdings.map(async (holding) => {
      const kept =
        reasonToSpare(run, removal, holding) ?? (await reasonToKeep(removal.api, holding.identity, allGoing));
      const step = describedStep(removal, holding);
      if (kept !== undefined) return { ...step, run: () => keep(run, holding, kept) };
      if (!isHeld) return deletion(run, removal, holding, ownGoing);
      const reason = `${holding.departure}; --prune deletes it`;
      return { ...step, run: (): Outcome => ({ action: 'delete', status: 'skipped', reason }) };
    });
  });
  return [...(isHeld ? [] : stageSteps(removals)), ...(await Promise.all(steps))];
}

/** Bundles keep pace, since one may have objects in another's Namespace. A failure stops only its own bundle. */
function stageSteps(removals: Removal[]): Step[] {
  const idsBefore = (removal: Removal, stage: number): string[] => [
    stageId(removal, stage - 1),
    ...removal.holdings.filter((each) => stageOf(each) === stage - 1).map((each) => idOf(removal, each)),
  ];
  return removals.flatMap((removal) =>
    STAGES.map((stage): Step => ({
      id: stageId(removal, stage),
      needs: stage === 0 ? removal.needs : idsBefore(removal, stage),
      after: stage === 0 ? removal.after : removals.flatMap((each) => idsBefore(each, stage)),
      run: () => ({ action: 'none', status: 'unchanged' }),
    })),
  );
}

function reasonToSpare(run: Run, { neighbours }: Removal, { identity }: Holding): string | undefined {
  if (VOLUMES.includes(typeOf(identity)) && !run.options.deleteVolumes) {
    return 'it holds data, which only --delete-volumes deletes';
  }
  // Its objects may be yet to be made, so a look into the Namespace would not show them.
  const livesThere = ({ resources }: Bundle): boolean =>
    typeOf(identity) === NAMESPACE && resources.some((each) => each.identity.namespace === identity.name);
  const user = neighbours.find((each) => each.byIdentity.get(keyOf(identity))?.form === 'external' || livesThere(each));
  return user && `the bundle ${user.name} uses it`;
}

function describedStep(removal: Removal, holding: Holding): Omit<Step, 'run'> {
  const { resource, identity } = holding;
  const name = resource ? [removal.name, ...resource.path].join('/') : `${removal.name}: ${describe(identity)}`;
  const needs = [stageId(removal, stageOf(holding))];
  return { id: idOf(removal, holding), info: { kind: 'resource', name }, needs, target: holding.uid };
}

function keep(run: Run, { identity }: Holding, reason: string): Outcome {
  run.events.warn(`${describe(identity)} is kept: ${reason}`);
  return { action: 'none', status: 'unchanged', reason: `kept: ${reason}` };
}

function deletion(run: Run, removal: Removal, holding: Holding, going: Set<string>): Step {
  const { api, bundle } = removal;
  const { identity, resource, uid, departure: reason } = holding;
  return {
    ...describedStep(removal, holding),
    loss: { text: `delete the ${describe(identity)}`, isData: VOLUMES.includes(typeOf(identity)) },
    async run(context) {
      if (run.phase !== 'apply') return { action: 'delete', status: 'planned', reason };
      context.intend('delete');
      // Something may have been put there since the first look, and another bundle's part may have failed to go.
      const late = await reasonToKeep(api, identity, going);
      if (late !== undefined) return keep(run, holding, late);
      await remove(api, holding, bundle ? timeoutOf(resource ?? bundle.root) : DEFAULT_TIMEOUT_MS, context);
      return { action: 'delete', status: 'changed', reason };
    },
  };
}

async function remove(api: Api, { identity, uid }: Holding, timeoutMs: number, context: StepContext): Promise<void> {
  await api.delete(identity, uid);
  context.progress('waiting until it is gone');
  let finalizers: unknown;
  for await (const { isLast } of turnsUntil(Date.now() + timeoutMs, context.signal)) {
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
