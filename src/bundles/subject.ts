// The bundles under `bundles:` in the settings, as a subject of `plan`, `apply` and `destroy`.
import { join } from 'node:path';
import type { Problems } from '../base/errors/problems.js';
import { groupBy } from '../base/group.js';
import { findYaml } from '../config/yaml/file.js';
import { readSource } from '../config/yaml/source.js';
import type { Context } from '../planner/context.js';
import type { Subject, SubjectRequest } from '../planner/subject.js';
import { deletionUnits, leftOverUnits } from './live/deleting.js';
import { BundleUnits } from './live/units.js';
import type { Applied } from './live/values.js';
import { bundleNames } from './load.js';
import { linkBundles } from './needs.js';
import { checkSecrets, requireShape } from './outside.js';
import { openBundle, siteOf, useOf, type BundleUse, type Site } from './use.js';

export async function bundleSubject(context: Context, request: SubjectRequest): Promise<Subject> {
  const { isDestroy, prune, problems } = request;
  const { infra, events } = context;
  const applied: Applied = new Map();
  const present: BundleUnits[] = [];
  const absent: BundleUse[] = [];
  const unknown: Subject['unknown'] = [];
  for (const [name, { state }] of Object.entries(infra.settings.bundles ?? {})) {
    const isAbsent = isDestroy || state === 'absent';
    const bundle = await openBundle(context, name, { mayLackInputs: isAbsent }, problems);
    const use = await useOf(context, bundle, {}, problems);
    if (infra.isRehearsal && !use.destination) {
      events.warn(`the bundle ${name} is not on a cluster of the infra, so --provider leaves it out`);
    } else if (!isAbsent) {
      requireShape(context, bundle, problems);
      unknown.push(...(await checkSecrets(context, bundle, problems)));
      present.push(new BundleUnits(context, use, applied));
    } else if (!isDestroy || !use.destination?.cluster) {
      // `destroy` leaves a bundle on a cluster of the infra to go with that cluster, which need not be in working order.
      absent.push(use);
    }
  }
  const staying = present.map(({ use }) => use);
  for (const [key, uses] of groupBy(staying, ({ clusterKey }) => clusterKey)) {
    if (key !== undefined && uses.length > 1) linkBundles(uses, problems);
  }

  return {
    unknown,
    canRehearse: true,
    wanted: () => present.flatMap((units) => units.wanted()),
    absent: () => deletionUnits(context, absent, { staying, withDeparted: isDestroy }),
    leftOver() {
      // The infra's own Kubernetes clusters may still hold the last bundle that left the settings.
      const own = [...infra.clusters.values()].filter((cluster) => cluster.package?.manifest.outputs?.kubeconfig);
      const sites = new Map([...absent, ...own.map(siteOf)].map((site: Site) => [site.clusterKey, site]));
      for (const { clusterKey } of staying) sites.delete(clusterKey);
      return leftOverUnits(context, present, { prune, elsewhere: [...sites.values()] });
    },
  };
}

/** For `validate`: the bundles that the settings do not list, with their inputs unknown. */
export async function checkUnlisted(context: Context, problems: Problems): Promise<void> {
  const { folder, settings } = context.infra;
  for (const name of bundleNames([folder]).filter((each) => !Object.hasOwn(settings.bundles ?? {}, each))) {
    const file = problems.attempt(() => findYaml(join(folder, 'bundles', name)));
    const source = file === undefined ? undefined : problems.attempt(() => readSource(file));
    // A file of plain objects may lie beside the bundle that names it.
    if (!source || /^apiVersion:|^\{\s*"apiVersion"/m.test(source.text)) continue;
    const bundle = await openBundle(context, name, { mayLackInputs: true }, problems);
    await useOf(context, bundle, {}, problems);
    await checkSecrets(context, bundle, problems);
  }
}
