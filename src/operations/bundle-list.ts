import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundleNames } from '../bundles/files.js';
import { BundleSteps } from '../bundles/live/steps.js';
import { checkSecrets, openBundle, requireShape, useOf, type BundleUse } from '../bundles/use.js';
import type { Problems } from '../errors/problems.js';
import type { Step } from '../graph/step.js';
import { describe } from '../kubernetes/object.js';
import { findYaml } from '../load/file.js';
import type { Reference } from '../references/deferred.js';
import type { Run } from '../steps/run.js';

/** The bundles under `bundles:` in the settings, as part of the whole infra's graph. */
export class ListedBundles {
  private constructor(
    private readonly present: BundleSteps[],
    private readonly absent: BundleSteps[],
    /** By step id, the references whose values an offline check did not have. */
    readonly open: [string, Reference[]][],
  ) {}

  /** For `destroy`, all are absent. Those on a cluster of the infra go with it, and it need not be in working order. */
  static async load(run: Run, purpose: 'apply' | 'destroy', problems: Problems): Promise<ListedBundles> {
    const [present, absent]: [BundleUse[], BundleUse[]] = [[], []];
    const open: [string, Reference[]][] = [];
    for (const [name, { state }] of Object.entries(run.infra.settings.bundles ?? {})) {
      const isAbsent = purpose === 'destroy' || state === 'absent';
      const bundle = await openBundle(run, name, { mayLackInputs: isAbsent }, problems);
      const use = useOf(run, bundle, {}, problems);
      if (run.infra.isRehearsal && !use.destination) {
        run.events.warn(`the bundle ${name} is not on a cluster of the infra, so --provider leaves it out`);
        continue;
      }
      if (isAbsent) {
        if (purpose === 'apply' || !use.destination || !('cluster' in use.destination)) absent.push(use);
        continue;
      }
      requireShape(run, bundle, problems);
      open.push(...(await checkSecrets(run, bundle, problems)));
      present.push(use);
    }
    checkOverlap(present, problems);
    const stepsOf = (use: BundleUse): BundleSteps => new BundleSteps(run, use);
    return new ListedBundles(present.map(stepsOf), absent.map(stepsOf), open);
  }

  converging(): Step[] {
    return this.present.flatMap((steps) => steps.converging());
  }

  async pruning(): Promise<Step[]> {
    return (await Promise.all(this.present.map((steps) => steps.removing('leftovers')))).flat();
  }

  /** The steps that delete the absent ones. `later` come after them, since they may take away what those run on. */
  async removingBefore(later: Step[]): Promise<Step[]> {
    const own = (await Promise.all(this.absent.map((steps) => steps.removing('all')))).flat();
    for (const step of later) step.after = [...(step.after ?? []), ...own.map(({ id }) => id)];
    return own;
  }

  async unpruned(): Promise<Step[]> {
    return (await Promise.all(this.present.map((steps) => steps.unpruned()))).flat();
  }
}

/** An object has one owner, so the second bundle would fail halfway. */
function checkOverlap(uses: BundleUse[], problems: Problems): void {
  const makers = new Map<string, string>();
  for (const { bundle, destination } of uses) {
    if (!destination) continue;
    const place = 'cluster' in destination ? destination.cluster.name : destination.access.server.href;
    for (const [key, resource] of bundle.byIdentity) {
      if (resource.form === 'external' || resource.identity.kind === '') continue;
      const other = makers.get(`${place} ${key}`);
      makers.set(`${place} ${key}`, bundle.name);
      if (other === undefined) continue;
      problems.add(
        'duplicate_object',
        `the bundles ${other} and ${bundle.name} both make ${describe(resource.identity)}`,
        {
          position: resource.locate(),
          hint: 'Nest one in the other, or mark it "external: true" in one of them.',
        },
      );
    }
  }
}

/** For `validate`: the bundles that the settings do not list, with their inputs unknown. */
export async function checkUnlisted(run: Run, problems: Problems): Promise<void> {
  const { folder, settings } = run.infra;
  for (const name of bundleNames(folder).filter((each) => !Object.hasOwn(settings.bundles ?? {}, each))) {
    const file = problems.attempt(() => findYaml(join(folder, 'bundles', name)));
    // A file of plain objects may lie beside the bundle that names it.
    if (file === undefined || /^(apiVersion:|\s*\{\s*"apiVersion")/m.test(readFileSync(file, 'utf8'))) continue;
    const bundle = await openBundle(run, name, { mayLackInputs: true }, problems);
    useOf(run, bundle, {}, problems);
    await checkSecrets(run, bundle, problems);
  }
}
