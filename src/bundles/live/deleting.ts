import { fixedUnit } from '../../engine/simple-units.js';
import type { Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import type { Bundle } from '../bundle.js';
import type { BundleUse } from '../use.js';
import { departedIn } from './departed.js';
import { holdingsOf } from './inventory.js';
import { removalUnits } from './removal.js';
import { resourceInfo } from './resource-unit.js';
import { failedSurvey, removalOf, survey, warnOfOtherInstances } from './survey.js';

/** Deletes all that these bundles own. `staying` may use some of it. With `withDeparted`, see `departedIn`. */
export async function deletionUnits(
  context: Context,
  uses: BundleUse[],
  { staying = [], withDeparted = false }: { staying?: BundleUse[]; withDeparted?: boolean } = {},
): Promise<Unit[]> {
  const failures = new Map<BundleUse, Unit>();
  const surveys = await context.driver.look(() =>
    Promise.all(
      uses.map((use) => survey(context, use, undefined, (error) => failures.set(use, failedSurvey(use.bundle, error)))),
    ),
  );
  if (!surveys) return uses.flatMap(({ bundle }) => byItsFiles(bundle));
  const removals = uses.flatMap((use, index) => {
    const found = surveys[index];
    if (!found) return [];
    warnOfOtherInstances(context, use, found.inventory);
    return removalOf(use.bundle.name, found, holdingsOf(use, found.inventory), staying, { bundle: use.bundle });
  });
  if (withDeparted) removals.push(...departedIn(context, surveys, staying));
  return [...uses.flatMap((use) => failures.get(use) ?? []), ...(await removalUnits(context, removals))];
}

/** With no cluster to ask, the bundle's own resources stand for what would go. */
function byItsFiles(bundle: Bundle): Unit[] {
  const own = bundle.resources.filter(({ form }) => form !== 'external').reverse();
  return own.map((resource) =>
    fixedUnit({ id: resource.id, info: resourceInfo(bundle, resource) }, { action: 'delete', status: 'planned' }),
  );
}
