import type { Outcome, Step } from '../../graph/step.js';
import type { Run } from '../../steps/run.js';
import type { Bundle } from '../bundle.js';
import type { BundleUse } from '../use.js';
import { departedIn } from './departed.js';
import { holdingsOf } from './inventory.js';
import { removalSteps } from './removal.js';
import { failure, look, removalOf, warnOfOtherInstances } from './sight.js';
import { infoOf } from './steps.js';

/** Deletes all that these bundles own. `staying` may use some of it. With `withDeparted`, see `departedIn`. */
export async function deletingSteps(
  run: Run,
  uses: BundleUse[],
  { staying = [], withDeparted = false }: { staying?: BundleUse[]; withDeparted?: boolean } = {},
): Promise<Step[]> {
  if (run.phase === 'check') return uses.flatMap(({ bundle }) => offlineDeletions(bundle));
  const failures = new Map<BundleUse, Step>();
  const sights = await Promise.all(
    uses.map((use) => look(run, use, undefined, (error) => failures.set(use, failure(use.bundle, error)))),
  );
  const removals = uses.flatMap((use, index) => {
    const sight = sights[index];
    if (!sight) return [];
    warnOfOtherInstances(run, use, sight.inventory);
    return removalOf(use.bundle.name, sight, holdingsOf(use, sight.inventory), staying, { bundle: use.bundle });
  });
  if (withDeparted) removals.push(...departedIn(run, sights, staying));
  return [...uses.flatMap((use) => failures.get(use) ?? []), ...(await removalSteps(run, removals))];
}

function offlineDeletions(bundle: Bundle): Step[] {
  const planned: Outcome = { action: 'delete', status: 'planned' };
  const own = bundle.resources.filter(({ form }) => form !== 'external');
  return own.reverse().map((resource) => ({ id: resource.id, info: infoOf(bundle, resource), run: () => planned }));
}
