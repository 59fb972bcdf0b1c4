import { asLabelValue } from '../kubernetes/names.js';
import type { Workspace } from '../../hosts/workspace.js';
import type { BundleUse } from '../use.js';
import type { OwnedObject } from './inventory.js';
import type { BundleRemoval } from './removal.js';
import { removalOf, type Survey } from './survey.js';

/** The bundles that the settings once listed, and no longer do. One that was applied by hand is not among them. */
export function departedIn(
  workspace: Workspace,
  surveys: (Survey | undefined)[],
  staying: BundleUse[],
): BundleRemoval[] {
  const listed = Object.keys(workspace.infra.settings.bundles ?? {}).map(asLabelValue);
  const departure = 'its bundle is no longer in the settings';
  // One cluster may be seen several times, and one bundle on several clusters.
  const seen = new Set<string>();
  const clusters = new Map<string, number>();
  return surveys.flatMap((survey) => {
    if (!survey) return [];
    const byBundle = new Map<string, OwnedObject[]>();
    for (const made of survey.inventory) {
      const { bundle, isListed } = made.marks;
      if (!bundle || !isListed || listed.includes(bundle) || made.isControlled || seen.has(made.uid)) continue;
      seen.add(made.uid);
      byBundle.set(bundle, [...(byBundle.get(bundle) ?? []), { ...made, departure }]);
    }
    const { destination } = survey.site;
    const after = destination && 'cluster' in destination ? destination.cluster.members.map(({ id }) => id) : [];
    return [...byBundle].flatMap(([bundle, objects]) => {
      const number = (clusters.get(bundle) ?? 0) + 1;
      clusters.set(bundle, number);
      return removalOf(number > 1 ? `${bundle}@${number}` : bundle, survey, objects, staying, { after });
    });
  });
}
