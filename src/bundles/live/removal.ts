import { ProvisioningError } from '../../errors/error.js';
import type { Outcome, Step, StepContext } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import { findKind } from '../../kubernetes/kinds.js';
import { DEFINITION, describe, NAMESPACE, typeOf, valueAt } from '../../kubernetes/object.js';
import { POD_KINDS } from '../../kubernetes/pods.js';
import { turnsUntil } from '../../kubernetes/poll.js';
import { asText } from '../../references/deferred.js';
import type { Run } from '../../steps/run.js';
import { formatDuration } from '../../text/duration.js';
import { timeoutOf, type Bundle } from '../bundle.js';
import { reasonToKeep } from './contents.js';
import { uidOf, type Holding } from './inventory.js';

const VOLUMES = ['PersistentVolumeClaim', 'PersistentVolume'];

/** Custom objects go while their controllers still run, and pods before what they use. */
function stageOf({ identity }: Holding): number {
  const type = typeOf(identity);
  if (!findKind([], identity.kind, identity.apiVersion)) return 0;
  if (POD_KINDS.includes(type)) return 1;
  return [NAMESPACE, DEFINITION, 'PersistentVolume'].includes(type) ? 3 : 2;
}

/** The steps that delete these objects, once all of `needs` have succeeded. */
export async function removalSteps(
  run: Run,
  bundle: Bundle,
  api: Api,
  holdings: Holding[],
  needs: string[],
): Promise<Step[]> {
  const keepsData = ({ identity }: Holding): boolean =>
    VOLUMES.includes(typeOf(identity)) && !run.options.deleteVolumes;
  const going = new Set(holdings.filter((holding) => !keepsData(holding)).map(({ uid }) => uid));
  const stageId = (stage: number): string => `removal/${bundle.name}/${stage}`;
  const stages = [0, 1, 2, 3].map((stage): Step => ({
    id: stageId(stage),
    needs:
      stage === 0
        ? needs
        : [
            stageId(stage - 1),
            ...holdings.filter((each) => stageOf(each) === stage - 1).map((each) => idOf(bundle, each)),
          ],
    run: () => ({ action: 'none', status: 'unchanged' }),
  }));
  const steps = holdings.map(async (holding): Promise<Step> => {
    const { identity, resource } = holding;
    const kept = keepsData(holding)
      ? 'it holds data, which only --delete-volumes deletes'
      : await reasonToKeep(api, identity, going);
    const keep = (reason: string): Outcome => {
      run.events.warn(`${describe(identity)} is kept: ${reason}`);
      return { action: 'none', status: 'unchanged', reason: `kept: ${reason}` };
    };
    return {
      id: idOf(bundle, holding),
      info: {
        kind: 'resource',
        name: resource ? [bundle.name, ...resource.path].join('/') : `${bundle.name}: ${describe(identity)}`,
      },
      needs: [stageId(stageOf(holding))],
      loss: kept === undefined ? `delete the ${describe(identity)}` : undefined,
      async run(context) {
        if (kept !== undefined) return keep(kept);
        const reason = holding.isLeftover ? 'it has left the bundle' : undefined;
        if (run.phase !== 'apply') return { action: 'delete', status: 'planned', reason, fingerprint: holding.uid };
        context.intend('delete');
        // Something may have been put there since the first look.
        const late = await reasonToKeep(api, identity, going);
        if (late !== undefined) return keep(late);
        await remove(api, holding, timeoutOf(resource ?? bundle.root), context);
        return { action: 'delete', status: 'changed', reason };
      },
    };
  });
  return [...stages, ...(await Promise.all(steps))];
}

/** No key of a resource starts with a dash, so a leftover cannot take the id of one. */
function idOf(bundle: Bundle, { resource, identity }: Holding): string {
  return (
    resource?.id ??
    ['resource', bundle.name, '-', typeOf(identity), identity.namespace, identity.name].filter(Boolean).join('/')
  );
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
