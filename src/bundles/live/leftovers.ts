import type { ProvisioningError } from '../../errors/error.js';
import type { Step } from '../../graph/step.js';
import type { Run } from '../../steps/run.js';
import { hasSameValues } from '../instance.js';
import { departedIn } from './departed.js';
import { holdingsOf } from './inventory.js';
import { removalSteps, type Removal } from './removal.js';
import { failure, look, removalOf, warnOfOtherInstances, type Sight, type Target } from './sight.js';
import type { BundleSteps } from './steps.js';

/** What has left the bundles that are applied. With `elsewhere`, also the bundles that have left the settings. */
export class Leftovers {
  constructor(
    private readonly run: Run,
    private readonly applied: BundleSteps[],
    private readonly elsewhere?: Target[],
  ) {}

  /** Each goes once all of its bundle is ready. */
  async pruning(): Promise<Step[]> {
    const { run } = this;
    if (run.phase === 'check') return [];
    const failures = new Map<BundleSteps, Step>();
    const removals = await this.find((steps) =>
      look(run, steps.use, undefined, (error) =>
        failures.set(steps, { ...failure(steps.use.bundle, error), needs: [steps.connectionId] }),
      ),
    );
    return [...this.applied.flatMap((steps) => failures.get(steps) ?? []), ...(await removalSteps(run, removals))];
  }

  /** What --prune would delete, once the other steps have run. */
  async unpruned(): Promise<Step[]> {
    const { run } = this;
    if (run.phase === 'check') return [];
    const removals = await this.find(async ({ use, api }) => {
      const warn = this.warning(`what has left the bundle ${use.bundle.name}`);
      return api && (await look(run, use, api, warn));
    });
    return removalSteps(run, removals, { isHeld: true });
  }

  private async find(lookAt: (steps: BundleSteps) => Promise<Sight | undefined>): Promise<Removal[]> {
    const { run, applied, elsewhere } = this;
    const staying = applied.map(({ use }) => use);
    const sights = await Promise.all([
      ...applied.map(lookAt),
      ...(elsewhere ?? []).map((site) =>
        look(run, site, undefined, this.warning(`which bundles have left the settings on ${site.place}`)),
      ),
    ]);
    const removals = applied.flatMap(({ use, ids }, index) => {
      const sight = sights[index];
      if (!sight) return [];
      // After the namespace in a file is changed, no input leads to the old instance any more.
      const stranded = sight.inventory.filter(({ marks }) => hasSameValues(use.owner.instance, marks.instance));
      warnOfOtherInstances(run, use, stranded);
      const holdings = holdingsOf(use, sight.inventory).filter(({ departure }) => departure !== undefined);
      return removalOf(use.bundle.name, sight, holdings, staying, { bundle: use.bundle, needs: ids });
    });
    const needs = applied.flatMap(({ ids }) => ids);
    const departed = elsewhere ? departedIn(run, sights, staying) : [];
    return [...removals, ...departed.map((removal) => ({ ...removal, needs }))];
  }

  private warning(what: string): (error: ProvisioningError) => void {
    return ({ message }) => this.run.events.warn(`cannot tell ${what}: ${message}`);
  }
}
