import { asLabelValue } from '../../kubernetes/names.js';
import type { Run } from '../../steps/run.js';
import type { BundleUse } from '../use.js';
import type { Holding } from './inventory.js';
import type { Removal } from './removal.js';
import { removalOf, type Sight } from './sight.js';

/** The bundles that the settings once listed, and no longer do. One that was applied by hand is not among them. */
export function departedIn(run: Run, sights: (Sight | undefined)[], staying: BundleUse[]): Removal[] {
  const listed = Object.keys(run.infra.settings.bundles ?? {}).map(asLabelValue);
  const departure = 'its bundle is no longer in the settings';
  // One cluster may be seen several times, and one bundle on several clusters.
  const [seen, clusters] = [new Set<string>(), new Map<string, number>()];
  return sights.flatMap((sight) => {
    if (!sight) return [];
    const byBundle = new Map<string, Holding[]>();
    for (const made of sight.inventory) {
      const { bundle, isListed } = made.marks;
      if (!bundle || !isListed || listed.includes(bundle) || made.isControlled || seen.has(made.uid)) continue;
      seen.add(made.uid);
      byBundle.set(bundle, [...(byBundle.get(bundle) ?? []), { ...made, departure }]);
    }
    const { destination } = sight.site;
    const after = destination && 'cluster' in destination ? destination.cluster.members.map(({ id }) => id) : [];
    return [...byBundle].flatMap(([bundle, holdings]) => {
      const number = (clusters.get(bundle) ?? 0) + 1;
      clusters.set(bundle, number);
      return removalOf(number > 1 ? `${bundle}@${number}` : bundle, sight, holdings, staying, { after });
    });
  });
}
