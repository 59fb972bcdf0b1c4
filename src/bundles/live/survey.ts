// What is to be deleted is found before the graph runs, since the operator is asked about the losses first.
import { toProvisioningError, type ProvisioningError } from '../../base/errors/error.js';
import { readingUnit } from '../../engine/simple-units.js';
import type { Unit } from '../../engine/unit.js';
import type { Api } from '../kubernetes/api.js';
import type { Workspace } from '../../hosts/workspace.js';
import type { Bundle } from '../bundle.js';
import { describeInstance } from '../instance.js';
import type { Site } from '../site.js';
import type { BundleUse } from '../use.js';
import { reach } from './destination.js';
import { inventoryOf, type OwnedObject, type Made } from './inventory.js';
import type { BundleRemoval } from './removal.js';

/** A cluster to look at. A user who may not list all of it looks in the namespaces of `bundle`. */
export type SurveySite = Site & { bundle?: Bundle };

/** What one look at a cluster found. */
export interface Survey {
  site: SurveySite;
  api: Api;
  inventory: Made[];
}

/** Undefined where there is no cluster yet, and after a failure. */
export async function survey(
  workspace: Workspace,
  site: SurveySite,
  reached: Api | undefined,
  onFailure: (error: ProvisioningError) => unknown,
): Promise<Survey | undefined> {
  try {
    const api = reached ?? (site.destination && (await reach(workspace, site.destination)));
    return api && { site, api, inventory: await inventoryOf(api, workspace.infra.name, site.bundle) };
  } catch (error) {
    workspace.signal.throwIfAborted();
    onFailure(toProvisioningError(error));
    return undefined;
  }
}

export function removalOf(
  name: string,
  { site, api }: Survey,
  objects: OwnedObject[],
  staying: BundleUse[],
  rest: Pick<BundleRemoval, 'bundle' | 'needs' | 'after'>,
): BundleRemoval[] {
  const neighbours = staying.filter(({ clusterKey }) => clusterKey === site.clusterKey).map(({ bundle }) => bundle);
  return objects.length > 0 ? [{ name, api, objects, neighbours, ...rest }] : [];
}

export function warnOfOtherInstances(workspace: Workspace, { bundle, owner }: BundleUse, inventory: Made[]): void {
  const others = inventory.filter(({ marks }) => owner.isKin(marks) && !owner.owns(marks));
  for (const instance of new Set(others.map(({ marks }) => describeInstance(marks.instance)))) {
    workspace.events.warn(`the bundle ${bundle.name}${instance} is another instance, and stays`);
  }
}

/** Stands in for the deletions after a survey that failed. */
export function failedSurvey({ name }: Bundle, error: ProvisioningError, needs: string[] = []): Unit {
  const message = `cannot tell what to delete of the bundle ${name}: ${error.message}`;
  const links = { id: `removal/${name}`, info: { kind: 'bundle', name, quiet: true }, needs };
  return readingUnit(links, () => Promise.reject(error.with({ message })));
}
