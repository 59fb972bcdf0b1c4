import type { Unit } from '../../engine/unit.js';
import type { ProvisioningError } from '../../base/errors/error.js';
import type { Context } from '../../planner/context.js';
import { hasSameValues } from '../instance.js';
import { departedIn } from './departed.js';
import { holdingsOf } from './inventory.js';
import { removalUnits } from './removal.js';
import { failedSurvey, removalOf, survey, warnOfOtherInstances, type Survey, type SurveySite } from './survey.js';
import type { BundleUnits } from './units.js';

/**
 * Deletes what has left the applied bundles, each once all of its bundle is ready. With `elsewhere`, it also deletes
 * the bundles that have left the settings. Without `prune` it is called after the other units, and a failure only warns.
 */
export async function leftOverUnits(
  context: Context,
  applied: BundleUnits[],
  { prune, elsewhere }: { prune: boolean | undefined; elsewhere?: SurveySite[] },
): Promise<Unit[]> {
  const warning = (what: string) => (error: ProvisioningError) =>
    context.events.warn(`cannot tell ${what}: ${error.message}`);
  const failures = new Map<BundleUnits, Unit>();
  const surveyOf = async (units: BundleUnits): Promise<Survey | undefined> => {
    const { use, api, connectionId } = units;
    if (prune)
      return survey(context, use, undefined, (error) =>
        failures.set(units, failedSurvey(use.bundle, error, [connectionId])),
      );
    return api && survey(context, use, api, warning(`what has left the bundle ${use.bundle.name}`));
  };
  const others = (elsewhere ?? []).map(
    (site) => () =>
      survey(context, site, undefined, warning(`which bundles have left the settings on ${site.clusterKey}`)),
  );
  const surveys =
    (await context.driver.look(() => Promise.all([...applied.map(surveyOf), ...others.map((start) => start())]))) ?? [];

  const staying = applied.map(({ use }) => use);
  const removals = applied.flatMap(({ use, ids }, index) => {
    const found = surveys[index];
    if (!found) return [];
    // After the namespace in a file is changed, no input leads to the old instance any more.
    warnOfOtherInstances(
      context,
      use,
      found.inventory.filter(({ marks }) => hasSameValues(use.owner.instance, marks.instance)),
    );
    const objects = holdingsOf(use, found.inventory).filter(({ departure }) => departure !== undefined);
    return removalOf(use.bundle.name, found, objects, staying, { bundle: use.bundle, needs: ids });
  });
  if (elsewhere) {
    const needs = applied.flatMap(({ ids }) => ids);
    removals.push(...departedIn(context, surveys, staying).map((removal) => ({ ...removal, needs })));
  }
  return [...applied.flatMap((units) => failures.get(units) ?? []), ...(await removalUnits(context, removals))];
}
