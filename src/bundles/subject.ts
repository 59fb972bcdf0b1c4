// The bundles under `bundles:` in the settings, as a subject of `plan`, `apply` and `destroy`.
import { join } from 'node:path';
import type { RemoteChart } from '../../schemas/source/bundle-forms.js';
import type { Position } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { groupBy } from '../base/group.js';
import type { Infra } from '../config/settings/infra.js';
import { positionOf } from '../config/yaml/tree.js';
import { findYaml } from '../config/yaml/file.js';
import { readSource } from '../config/yaml/source.js';
import type { Context } from '../planner/context.js';
import type { Subject, SubjectRequest } from '../planner/subject.js';
import { isChart, nameOf } from './bundle.js';
import { sourceOf } from './charts/source.js';
import { cloudUnits } from './live/cloud.js';
import { deletionUnits, leftOverUnits } from './live/deleting.js';
import { BundleUnits } from './live/units.js';
import type { Applied } from './live/values.js';
import { bundleNames } from './load.js';
import { linkBundles } from './needs.js';
import { checkSecrets, requireShape } from './outside.js';
import { rememberedSites } from './outside-clusters.js';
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

  const own = [...infra.clusters.values()].filter((cluster) => cluster.package?.manifest.outputs?.kubeconfig);
  return {
    unknown,
    canRehearse: true,
    wanted: () => present.flatMap((units) => units.wanted()),
    async absent() {
      if (!isDestroy) return deletionUnits(context, absent, { staying });
      const elsewhere = rememberedSites(context, absent);
      return [...(await deletionUnits(context, absent, { elsewhere })), ...(await cloudUnits(context, own))];
    },
    leftOver() {
      // The infra's own Kubernetes clusters may still hold the last bundle that left the settings.
      const sites = new Map([...absent, ...own.map(siteOf)].map((site: Site) => [site.clusterKey, site]));
      for (const { clusterKey } of staying) sites.delete(clusterKey);
      const elsewhere = [...sites.values(), ...rememberedSites(context, [...staying, ...absent])];
      return leftOverUnits(context, present, { prune, elsewhere });
    },
  };
}

/** For `validate`: the bundles that the settings do not list, with their inputs unknown. */
export async function checkUnlisted(context: Context, problems: Problems): Promise<void> {
  for (const name of unlistedNames(context.infra, problems)) {
    const bundle = await openBundle(context, name, { mayLackInputs: true }, problems);
    await useOf(context, bundle, {}, problems);
    await checkSecrets(context, bundle, problems);
  }
}

/** For `library update`: the charts that any bundle takes from a repository. */
export async function chartsInRepositories(
  context: Context,
  problems: Problems,
): Promise<{ source: RemoteChart; position: Position | undefined }[]> {
  const { infra, events } = context;
  const found = [];
  for (const name of [...Object.keys(infra.settings.bundles ?? {}), ...unlistedNames(infra, problems)]) {
    const bundle = await openBundle(context, name, { mayLackInputs: true }, problems);
    for (const chart of bundle.resources.filter(isChart)) {
      const source = problems.attempt(() => sourceOf(bundle, chart));
      if (typeof source === 'object') found.push({ source, position: positionOf(chart.declared, 'chart') });
      if (!source)
        events.warn(`the chart ${nameOf(chart)} of ${name} is not pinned, since it depends on a value that is not set`);
    }
  }
  return found;
}

function unlistedNames({ folder, settings }: Infra, problems: Problems): string[] {
  return bundleNames([folder]).filter((name) => {
    if (Object.hasOwn(settings.bundles ?? {}, name)) return false;
    const file = problems.attempt(() => findYaml(join(folder, 'bundles', name)));
    const source = file === undefined ? undefined : problems.attempt(() => readSource(file));
    // A file of plain objects may lie beside the bundle that names it.
    return source !== undefined && !/^apiVersion:|^\{\s*"apiVersion"/m.test(source.text);
  });
}
