import { fixedUnit } from '../../engine/simple-units.js';
import type { Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import type { Bundle } from '../bundle.js';
import type { BundleUse } from '../use.js';
import { holdingsOf, survey, warnOfOtherInstances } from './inventory.js';
import { departedIn } from './leftovers.js';
import { failedSurvey, removalUnits, type BundleRemoval } from './removal.js';
import { resourceInfo } from './units.js';

/**
 * The units that delete all that these bundles own, except what the bundles in `staying` use. With `withDeparted`,
 * they also delete the bundles that have left the settings.
 */
export async function deletionUnits(
  context: Context,
  uses: BundleUse[],
  { staying = [], withDeparted = false }: { staying?: BundleUse[]; withDeparted?: boolean } = {},
): Promise<Unit[]> {
  const surveys = await context.driver.look(() => Promise.all(uses.map((use) => survey(context, use))));
  if (!surveys) return uses.flatMap(({ bundle }) => offlineDeletions(bundle));
  const failures: Unit[] = [];
  const removals: BundleRemoval[] = [];
  for (const { site: use, api, inventory, error } of surveys) {
    const { bundle, clusterKey } = use;
    if (error) failures.push(failedSurvey(bundle, error));
    if (!api) continue;
    warnOfOtherInstances(context, use, inventory);
    removals.push({ name: bundle.name, bundle, api, clusterKey, objects: holdingsOf(use, inventory) });
  }
  if (withDeparted) removals.push(...departedIn(context, surveys));
  return [...failures, ...(await removalUnits(context, removals, staying))];
}

/** `--check` cannot ask the cluster, so it lists the bundle's own resources as what would be deleted. */
function offlineDeletions(bundle: Bundle): Unit[] {
  const own = bundle.resources.filter(({ form }) => form !== 'external').reverse();
  return own.map((resource) =>
    fixedUnit({ id: resource.id, info: resourceInfo(bundle, resource) }, { action: 'delete', status: 'planned' }),
  );
}
