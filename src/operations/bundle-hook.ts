// The whole-infra commands reach bundles only through here, so an infra without Kubernetes loads none of their code.
import { join } from 'node:path';
import type { Problems } from '../errors/problems.js';
import { isFolder } from '../library/folder.js';
import type { Run } from '../steps/run.js';
import type { ListedBundles, Purpose } from './bundle-list.js';
import { selectsAll, type Selectors } from './select.js';

/** A bundle belongs to no server, so selecting servers leaves all bundles out. */
export async function listedBundles(
  run: Run,
  selectors: Selectors,
  purpose: Purpose,
  problems: Problems,
): Promise<ListedBundles | undefined> {
  if (!selectsAll(selectors)) return undefined;
  const { settings, clusters } = run.infra;
  // These may still hold the last bundle that left the settings.
  const searched = [...clusters.values()].filter(
    (cluster) => purpose === 'apply' && run.phase !== 'check' && cluster.package?.manifest.outputs?.kubeconfig,
  );
  if (searched.length === 0 && Object.keys(settings.bundles ?? {}).length === 0) return undefined;
  const { ListedBundles } = await import('./bundle-list.js');
  return new ListedBundles(run, purpose, searched).load(problems);
}

export async function checkUnlistedBundles(run: Run, selectors: Selectors, problems: Problems): Promise<void> {
  if (!selectsAll(selectors) || !isFolder(join(run.infra.folder, 'bundles'))) return;
  await (await import('./bundle-list.js')).checkUnlisted(run, problems);
}
