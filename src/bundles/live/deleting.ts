// Which of the objects that bundles have made are to be deleted. removal.ts says how.
import { groupBy } from '../../base/group.js';
import { fixedUnit } from '../../engine/simple-units.js';
import type { Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import type { Bundle } from '../bundle.js';
import { hasSameValues } from '../instance.js';
import { asLabelValue } from '../kubernetes/names.js';
import type { BundleUse, Site } from '../use.js';
import { installIdsOf } from './destination.js';
import { holdingsOf, survey, warnOfOtherInstances, type Survey } from './inventory.js';
import { failedSurvey, removalUnits, type BundleRemoval } from './removal.js';
import { connectionIdOf, resourceInfo, unitIdsOf, type BundleUnits } from './units.js';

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

/**
 * The units that delete what has left the applied bundles, each once all of its bundle is ready. If `elsewhere` is given,
 * they also delete the bundles that have left the settings, there and on the applied bundles' clusters.
 * Without `prune` this is called after the other units have run, and a cluster that cannot be listed only draws a warning.
 */
export async function leftOverUnits(
  context: Context,
  applied: BundleUnits[],
  { prune, elsewhere }: { prune: boolean | undefined; elsewhere?: Site[] },
): Promise<Unit[]> {
  const { driver, events } = context;
  const wanted = prune ? applied : applied.filter(({ api }) => api);
  const surveys = await driver.look(() =>
    Promise.all([
      Promise.all(wanted.map(({ use, api }) => survey(context, use, api))),
      Promise.all((elsewhere ?? []).map((site) => survey(context, site))),
    ]),
  );
  if (!surveys) return [];
  const [own, others] = surveys;

  const failures: Unit[] = [];
  const removals: BundleRemoval[] = [];
  for (const { site: use, api, inventory, error } of own) {
    const { bundle, clusterKey, owner } = use;
    if (error && prune) failures.push(failedSurvey(bundle, error, [connectionIdOf(bundle)]));
    else if (error) events.warn(`cannot tell what has left the bundle ${bundle.name}: ${error.message}`);
    if (!api) continue;
    // Warn of an instance that differs only in its namespace. The file has changed, and no input selects that one now.
    const moved = inventory.filter(({ marks }) => hasSameValues(owner.instance, marks.instance));
    warnOfOtherInstances(context, use, moved);
    const objects = holdingsOf(use, inventory).filter(({ departure }) => departure !== undefined);
    removals.push({ name: bundle.name, bundle, api, clusterKey, objects, needs: unitIdsOf(bundle) });
  }
  for (const { site, error } of others) {
    if (error) events.warn(`cannot tell which bundles have left the settings on ${site.clusterKey}: ${error.message}`);
  }
  const staying = applied.map(({ use }) => use);
  if (elsewhere) {
    const needs = staying.flatMap(({ bundle }) => unitIdsOf(bundle));
    removals.push(...departedIn(context, [...own, ...others]).map((removal) => ({ ...removal, needs })));
  }
  return [...failures, ...(await removalUnits(context, removals, staying))];
}

/** The bundles that the settings once listed, and no longer do. One that was applied by hand is not among them. */
function departedIn({ infra }: Context, surveys: Survey[]): BundleRemoval[] {
  const listed = Object.keys(infra.settings.bundles ?? {}).map(asLabelValue);
  const removals: BundleRemoval[] = [];
  // Two surveys may be of the same cluster, so each object is taken only once.
  const seen = new Set<string>();
  // A bundle that is on several clusters gets a number from the second one on, to keep its ids apart.
  const clusterCounts = new Map<string, number>();
  for (const { site, api, inventory } of surveys) {
    const unseen = inventory.filter(
      ({ uid, marks, isControlled }) => marks.isListed && !isControlled && !seen.has(uid),
    );
    for (const { uid } of unseen) seen.add(uid);
    for (const [bundle, made] of groupBy(unseen, ({ marks }) => marks.bundle)) {
      if (!api || !bundle || listed.includes(bundle)) continue;
      const number = (clusterCounts.get(bundle) ?? 0) + 1;
      clusterCounts.set(bundle, number);
      const name = number > 1 ? `${bundle}@${number}` : bundle;
      const objects = made.map((each) => ({ ...each, departure: 'its bundle is no longer in the settings' }));
      removals.push({ name, api, clusterKey: site.clusterKey, objects, after: installIdsOf(site.destination) });
    }
  }
  return removals;
}
