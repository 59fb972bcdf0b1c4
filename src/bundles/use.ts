import { isDeepStrictEqual } from 'node:util';
import { Problems } from '../base/errors/problems.js';
import { isTree, merge, positionOf } from '../config/yaml/tree.js';
import { Deferred, referencesIn } from '../config/references/deferred.js';
import type { Infra } from '../config/settings/infra.js';
import { targetOf } from '../config/settings/target.js';
import type { Workspace } from '../hosts/workspace.js';
import type { Bundle } from './bundle.js';
import { readerOf } from './files.js';
import { instanceOf } from './instance.js';
import { BundleOwner } from './live/ownership.js';
import { loadBundle, outlineBundle, type BundleRequest } from './load.js';
import { chooseSite, type BundleEntry, type Site, type SiteOptions } from './site.js';

/** What the command line adds to a bundle's entry in the settings. */
export interface BundleOptions extends SiteOptions {
  inputs?: Record<string, string>;
}

/** A bundle as this infra uses it. */
export interface BundleUse extends Site {
  bundle: Bundle;
  owner: BundleOwner;
  /** See `instanceOf`. */
  renaming: string[];
}

/** With `mayLackInputs`, a missing input is unknown, and no mistake. */
export async function openBundle(
  workspace: Workspace,
  name: string,
  { inputs, mayLackInputs }: BundleOptions & { mayLackInputs?: boolean },
  problems: Problems,
): Promise<Bundle> {
  const entry = entryOf(workspace.infra, name);
  for (const reference of referencesIn(entry?.with)) problems.attempt(() => targetOf(workspace.infra, reference));
  if (entry?.with instanceof Deferred) {
    problems.add('invalid_reference', '"with" must list its inputs', { position: positionOf(entry, 'with') });
  }
  return loadBundle({ ...requestOf(workspace, name, inputs), mayLackInputs }, problems);
}

export async function useOf(
  workspace: Workspace,
  bundle: Bundle,
  options: BundleOptions,
  problems: Problems,
): Promise<BundleUse> {
  const entry = entryOf(workspace.infra, bundle.name);
  const site = problems.attempt(() => chooseSite(workspace, bundle, entry ?? {}, options));
  const request = requestOf(workspace, bundle.name, undefined);
  const { instance, renaming } = await instanceOf(bundle, request);
  let isListed = entry !== undefined;
  // --input may ask for another instance than the one in the settings.
  if (isListed && Object.keys(options.inputs ?? {}).length > 0) {
    const listed = await instanceOf(await outlineBundle(request, new Problems()), request);
    isListed = isDeepStrictEqual(instance, listed.instance);
  }
  const owner = new BundleOwner(workspace.infra.name, bundle.name, instance, isListed);
  return { bundle, owner, renaming, destination: site?.destination, clusterKey: site?.clusterKey };
}

function requestOf({ infra, values }: Workspace, name: string, inputs: BundleOptions['inputs']): BundleRequest {
  const entry = entryOf(infra, name);
  return {
    name,
    folder: infra.folder,
    inputs: merge(isTree(entry?.with) ? entry.with : undefined, inputs),
    position: entry && positionOf(infra.settings.bundles, name, 'key'),
    read: readerOf(infra.folder),
    checkReference: (reference) => void targetOf(infra, reference),
    mask: (secret) => values.markSecret(secret),
  };
}

function entryOf({ settings: { bundles = {} } }: Infra, name: string): BundleEntry | undefined {
  return Object.hasOwn(bundles, name) ? bundles[name] : undefined;
}
