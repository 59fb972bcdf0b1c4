// What is to be deleted is found before the graph runs, since the operator is asked about the losses first.
import { toProvisioningError, type ProvisioningError } from '../../errors/error.js';
import type { Outcome, Step } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import type { Run } from '../../steps/run.js';
import type { Bundle } from '../bundle.js';
import { describeInstance } from '../instance.js';
import type { Site } from '../site.js';
import type { BundleUse } from '../use.js';
import { reach } from './destination.js';
import { inventoryOf, type Holding, type Made } from './inventory.js';
import type { Removal } from './removal.js';

/** A cluster to look at. A user who may not list all of it looks in the namespaces of `bundle`. */
export type Target = Site & { bundle?: Bundle };

/** What one look at a cluster found. */
export interface Sight {
  site: Target;
  api: Api;
  inventory: Made[];
}

/** Undefined where there is no cluster yet, and after a failure. */
export async function look(
  run: Run,
  site: Target,
  reached: Api | undefined,
  onFailure: (error: ProvisioningError) => unknown,
): Promise<Sight | undefined> {
  try {
    const api = reached ?? (site.destination && (await reach(run, site.destination)));
    return api && { site, api, inventory: await inventoryOf(api, run.infra.name, site.bundle) };
  } catch (error) {
    run.signal.throwIfAborted();
    onFailure(toProvisioningError(error));
    return undefined;
  }
}

export function removalOf(
  name: string,
  { site, api }: Sight,
  holdings: Holding[],
  staying: BundleUse[],
  rest: Pick<Removal, 'bundle' | 'needs' | 'after'>,
): Removal[] {
  const neighbours = staying.filter(({ place }) => place === site.place).map(({ bundle }) => bundle);
  return holdings.length > 0 ? [{ name, api, holdings, neighbours, ...rest }] : [];
}

export function warnOfOtherInstances(run: Run, { bundle, owner }: BundleUse, inventory: Made[]): void {
  const others = inventory.filter(({ marks }) => owner.isKin(marks) && !owner.owns(marks));
  for (const instance of new Set(others.map(({ marks }) => describeInstance(marks.instance)))) {
    run.events.warn(`the bundle ${bundle.name}${instance} is another instance, and stays`);
  }
}

/** Stands in for the deletions after a look that failed. */
export function failure({ name }: Bundle, error: ProvisioningError): Step {
  const message = `cannot tell what to delete of the bundle ${name}: ${error.message}`;
  const run = (): Promise<Outcome> => Promise.reject(error.with({ message }));
  return { id: `removal/${name}`, info: { kind: 'bundle', name, quiet: true }, run };
}
