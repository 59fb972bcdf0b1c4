// Which of the objects that bundles have made are to be deleted. removal.ts says how.
import { groupBy } from '../../base/group.js';
import { fixedUnit } from '../../engine/simple-units.js';
import type { Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import { isChart, nameOf, type Bundle } from '../bundle.js';
import type { LiveChart } from '../charts/live-chart.js';
import { hasSameValues } from '../instance.js';
import { asLabelValue } from '../kubernetes/names.js';
import { keyOf } from '../kubernetes/object.js';
import { forgetCluster, type RememberedSite } from '../outside-clusters.js';
import type { BundleUse, Site } from '../use.js';
import { installIdsOf } from './destination.js';
import { holdingsOf, survey, warnOfOtherInstances, type OwnedObject, type Survey } from './inventory.js';
import { failedSurvey, removalUnits, type BundleRemoval } from './removal.js';
import { connectionIdOf, resourceInfo } from './resource-unit.js';
import { unitIdsOf, type BundleUnits } from './units.js';

/**
 * The units that delete all that these bundles own, except what the bundles in `staying` use. If `elsewhere` is given,
 * they also delete the bundles that have left the settings, there and on these bundles' clusters.
 */
export async function deletionUnits(
  context: Context,
  uses: BundleUse[],
  { staying = [], elsewhere }: { staying?: BundleUse[]; elsewhere?: Site[] } = {},
): Promise<Unit[]> {
  const surveys = await context.driver.unlessOffline(() => Promise.all(uses.map((use) => survey(context, use))));
  if (!surveys) return uses.flatMap(({ bundle }) => offlineDeletions(bundle));
  const failures: Unit[] = [];
  const removals: BundleRemoval[] = [];
  for (const { site: use, api, inventory, error } of surveys) {
    const { bundle, clusterKey } = use;
    if (error) failures.push(failedSurvey(bundle, error));
    if (!api) continue;
    warnOfOtherInstances(context, use, inventory);
    // A chart is not rendered for its deletion, so which objects have left the bundle is not known.
    const hasChart = bundle.resources.some(isChart);
    const objects = holdingsOf(use, inventory).map((owned) => (hasChart ? { ...owned, departure: undefined } : owned));
    removals.push({ name: bundle.name, bundle, api, clusterKey, objects });
  }
  if (elsewhere) removals.push(...departedIn(context, [...surveys, ...(await surveyOthers(context, elsewhere))]));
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
  const surveys = await driver.unlessOffline(() =>
    Promise.all([
      Promise.all(wanted.map(({ use, api }) => survey(context, use, api))),
      surveyOthers(context, elsewhere ?? []),
    ]),
  );
  if (!surveys) return [];
  const [own, others] = surveys;

  const failures: Unit[] = [];
  const removals: BundleRemoval[] = [];
  for (const [index, { site: use, api, inventory, error }] of own.entries()) {
    const { bundle, clusterKey, owner } = use;
    if (error && prune) failures.push(failedSurvey(bundle, error, [connectionIdOf(bundle)]));
    else if (error) events.warn(`cannot tell what has left the bundle ${bundle.name}: ${error.message}`);
    if (!api) continue;
    // Warn of an instance that differs only in its namespace. The file has changed, and no input selects that one now.
    const moved = inventory.filter(({ marks }) => hasSameValues(owner.instance, marks.instance));
    warnOfOtherInstances(context, use, moved);
    const units = wanted[index] as BundleUnits;
    const { charts } = units;
    units.api ??= api;
    const isWanted = ({ identity, parent }: OwnedObject): boolean =>
      charts.some((chart) => chart.holds(keyOf(identity)) || chart.holds(parent));
    const undeclared = holdingsOf(use, inventory).filter(({ departure }) => departure !== undefined);
    if (undeclared.length === 0 || !(await areRendered(context, charts, prune))) continue;
    const objects = undeclared.filter((owned) => !isWanted(owned));
    removals.push({ name: bundle.name, bundle, api, clusterKey, objects, isWanted, needs: unitIdsOf(bundle) });
  }
  const staying = applied.map(({ use }) => use);
  if (elsewhere) {
    const needs = staying.flatMap(({ bundle }) => unitIdsOf(bundle));
    removals.push(...departedIn(context, [...own, ...others]).map((removal) => ({ ...removal, needs })));
  }
  return [...failures, ...(await removalUnits(context, removals, staying))];
}

/** Whether it is known what each chart holds. With `prune`, their units have not run yet, so they are rendered here. */
async function areRendered(context: Context, charts: LiveChart[], prune: boolean | undefined): Promise<boolean> {
  // Its own step reports why a chart cannot be rendered.
  if (prune) await Promise.allSettled(charts.map((chart) => chart.render()));
  const unknown = charts.find(({ rendered }) => !rendered);
  if (unknown && prune) {
    context.events.warn(
      `nothing of its bundle is pruned in this run, since the chart ${nameOf(unknown.resource)} cannot be rendered yet`,
    );
  }
  return unknown === undefined;
}

/** Lists the clusters that no applied bundle is for. One outside the infra is forgotten once it is known to hold nothing. */
async function surveyOthers(context: Context, sites: (Site | RememberedSite)[]): Promise<Survey[]> {
  const surveys = await Promise.all(sites.map((site) => survey(context, site)));
  for (const { site, inventory, isComplete, error } of surveys) {
    const remedy = 'note' in site ? `. To forget it, delete ${site.note}` : '';
    if (error)
      context.events.warn(
        `cannot tell which bundles have left the settings on ${site.clusterKey}: ${error.message}${remedy}`,
      );
    else if ('note' in site && isComplete && !inventory.some(({ marks }) => marks.isListed)) forgetCluster(site);
  }
  return surveys;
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
