// The whole-infra commands reach bundles only through here, so an infra without any loads none of their code.
import { join } from 'node:path';
import type { Problems } from '../errors/problems.js';
import { isFolder } from '../library/folder.js';
import type { Run } from '../steps/run.js';
import type { ListedBundles } from './bundle-list.js';
import { selectsAll, type Selectors } from './select.js';

/** A bundle belongs to no server, so selecting servers leaves all bundles out. */
export async function listedBundles(
  run: Run,
  selectors: Selectors,
  purpose: 'apply' | 'destroy',
  problems: Problems,
): Promise<ListedBundles | undefined> {
  if (!selectsAll(selectors) || Object.keys(run.infra.settings.bundles ?? {}).length === 0) return undefined;
  return (await import('./bundle-list.js')).ListedBundles.load(run, purpose, problems);
}

export async function checkUnlistedBundles(run: Run, selectors: Selectors, problems: Problems): Promise<void> {
  if (!selectsAll(selectors) || !isFolder(join(run.infra.folder, 'bundles'))) return;
  await (await import('./bundle-list.js')).checkUnlisted(run, problems);
}
