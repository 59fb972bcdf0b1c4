import { join } from 'node:path';
import { bundleNames } from '../bundles/files.js';
import { deletingSteps } from '../bundles/live/deleting.js';
import { Leftovers } from '../bundles/live/leftovers.js';
import type { Progress } from '../bundles/live/progress.js';
import { BundleSteps } from '../bundles/live/steps.js';
import { joinNeighbours } from '../bundles/neighbours.js';
import { checkSecrets, requireShape } from '../bundles/outside.js';
import { siteOf, type Site } from '../bundles/site.js';
import { openBundle, useOf, type BundleUse } from '../bundles/use.js';
import type { Problems } from '../errors/problems.js';
import type { Step } from '../graph/step.js';
import { findYaml } from '../load/file.js';
import { readSource } from '../load/source.js';
import type { Reference } from '../load/references/deferred.js';
import type { Cluster } from '../settings/infra.js';
import type { Run } from '../steps/run.js';

export type Purpose = 'apply' | 'destroy';

/** The bundles under `bundles:` in the settings, as part of the whole infra's graph. */
export class ListedBundles {
  /** By step id, the references whose values an offline check did not have. */
  readonly open: [string, Reference[]][] = [];
  private readonly present: BundleSteps[] = [];
  private readonly absent: BundleUse[] = [];

  /** `clusters` are the infra's Kubernetes clusters, which may hold bundles that have left the settings. */
  constructor(
    private readonly run: Run,
    private readonly purpose: Purpose,
    private readonly clusters: Cluster[],
  ) {}

  /** For `destroy`, all are absent. Those on a cluster of the infra go with it, and it need not be in working order. */
  async load(problems: Problems): Promise<this> {
    const { run, purpose } = this;
    const seen: Progress['seen'] = new Map();
    for (const [name, { state }] of Object.entries(run.infra.settings.bundles ?? {})) {
      const isAbsent = purpose === 'destroy' || state === 'absent';
      const bundle = await openBundle(run, name, { mayLackInputs: isAbsent }, problems);
      const use = await useOf(run, bundle, {}, problems);
      if (run.infra.isRehearsal && !use.destination) {
        run.events.warn(`the bundle ${name} is not on a cluster of the infra, so --provider leaves it out`);
      } else if (isAbsent) {
        if (purpose === 'apply' || !use.destination || !('cluster' in use.destination)) this.absent.push(use);
      } else {
        requireShape(run, bundle, problems);
        this.open.push(...(await checkSecrets(run, bundle, problems)));
        this.present.push(new BundleSteps(run, use, seen));
      }
    }
    for (const place of new Set(this.staying.flatMap((use) => use.place ?? []))) {
      const there = this.staying.filter((use) => use.place === place).map(({ bundle }) => bundle);
      if (there.length > 1) joinNeighbours(there, problems);
    }
    return this;
  }

  converging(): Step[] {
    return this.present.flatMap((steps) => steps.converging());
  }

  pruning(): Promise<Step[]> {
    return this.leftovers().pruning();
  }

  unpruned(): Promise<Step[]> {
    return this.leftovers().unpruned();
  }

  /** The steps that delete the absent ones. `later` come after them, since they may take away what those run on. */
  async removingBefore(later: Step[]): Promise<Step[]> {
    const { run, absent, staying } = this;
    const own = await deletingSteps(run, absent, { staying, withDeparted: this.purpose === 'destroy' });
    for (const step of later) step.after = [...(step.after ?? []), ...own.map(({ id }) => id)];
    return own;
  }

  private get staying(): BundleUse[] {
    return this.present.map(({ use }) => use);
  }

  private leftovers(): Leftovers {
    const sites = new Map([...this.absent, ...this.clusters.map(siteOf)].map((site: Site) => [site.place, site]));
    for (const { place } of this.staying) sites.delete(place);
    return new Leftovers(this.run, this.present, [...sites.values()]);
  }
}

/** For `validate`: the bundles that the settings do not list, with their inputs unknown. */
export async function checkUnlisted(run: Run, problems: Problems): Promise<void> {
  const { folder, settings } = run.infra;
  for (const name of bundleNames(folder).filter((each) => !Object.hasOwn(settings.bundles ?? {}, each))) {
    const file = problems.attempt(() => findYaml(join(folder, 'bundles', name)));
    const source = file === undefined ? undefined : problems.attempt(() => readSource(file));
    // A file of plain objects may lie beside the bundle that names it.
    if (!source || /^apiVersion:|^\{\s*"apiVersion"/m.test(source.text)) continue;
    const bundle = await openBundle(run, name, { mayLackInputs: true }, problems);
    await useOf(run, bundle, {}, problems);
    await checkSecrets(run, bundle, problems);
  }
}
