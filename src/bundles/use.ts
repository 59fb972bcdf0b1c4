// A bundle as one infra uses it: with which inputs, as which instance, and on which cluster.
import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { Settings } from '../../schemas/source/settings.js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { Memo } from '../base/memo.js';
import { resolvePath } from '../base/text/path.js';
import { Deferred, isResolved, referencesIn } from '../config/references/deferred.js';
import type { Cluster, Infra } from '../config/settings/infra.js';
import { targetOf } from '../config/settings/target.js';
import { isTree, merge, positionOf, type Tree } from '../config/yaml/tree.js';
import type { Workspace } from '../hosts/workspace.js';
import type { Bundle, BundleRequest } from './bundle.js';
import { instanceOf } from './instance.js';
import { accessFrom, readKubeconfig } from './kubernetes/kubeconfig.js';
import type { Destination } from './live/destination.js';
import { BundleOwner } from './live/ownership.js';
import { loadBundle, outlineBundle, readerOf } from './load.js';

type BundleEntry = NonNullable<Settings['bundles']>[string];

/** What the command line adds to a bundle's entry in the settings. */
export interface BundleOptions {
  inputs?: Record<string, string>;
  kubeconfig?: string;
  context?: string;
}

/** The cluster that a bundle is for. */
export interface Site {
  /** Undefined in an offline check and in a rehearsal, unless it is a cluster of the infra. */
  destination?: Destination;
  /** The same for bundles that are known to share a cluster. */
  clusterKey?: string;
  /** What leads to a cluster outside the infra. */
  kubeconfig?: { files: string[]; context: string };
}

export interface BundleUse extends Site {
  bundle: Bundle;
  owner: BundleOwner;
  /** See `instanceOf`. */
  renaming: string[];
}

/** Loads a bundle of the infra. With `mayLackInputs`, a missing input stays unknown and is not reported. */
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

/** Works out a loaded bundle's cluster and instance. */
export async function useOf(
  workspace: Workspace,
  bundle: Bundle,
  options: BundleOptions,
  problems: Problems,
): Promise<BundleUse> {
  const entry = entryOf(workspace.infra, bundle.name);
  const site = problems.attempt(() => chooseSite(workspace, bundle, entry ?? {}, options));
  const { instance, renaming } = await instanceOf(bundle);
  let isListed = entry !== undefined;
  // --input may ask for another instance than the one in the settings.
  if (isListed && Object.keys(options.inputs ?? {}).length > 0) {
    const listed = await instanceOf(await outlineBundle(requestOf(workspace, bundle.name), new Problems()));
    isListed = isDeepStrictEqual(instance, listed.instance);
  }
  const owner = new BundleOwner(workspace.infra.name, bundle.name, instance, isListed);
  return { bundle, owner, renaming, ...site };
}

function requestOf({ infra, values }: Workspace, name: string, inputs?: Tree): BundleRequest {
  const entry = entryOf(infra, name);
  return {
    name,
    folders: infra.searchFolders,
    inputs: merge(isTree(entry?.with) ? entry.with : undefined, inputs),
    position: entry && positionOf(infra.settings.bundles, name, 'key'),
    read: readerOf(infra.searchFolders),
    checkReference: (reference) => void targetOf(infra, reference),
    mask: (secret) => values.markSecret(secret),
    objects: new Memo(),
  };
}

function entryOf({ settings: { bundles = {} } }: Infra, name: string): BundleEntry | undefined {
  return Object.hasOwn(bundles, name) ? bundles[name] : undefined;
}

export function siteOf(cluster: Cluster): Site {
  return { destination: { cluster }, clusterKey: `the cluster ${cluster.name}` };
}

/** Chooses the cluster. The command line wins over the entry in the settings, and that over the bundle's file. */
function chooseSite({ infra, values }: Workspace, bundle: Bundle, entry: BundleEntry, options: BundleOptions): Site {
  if (entry.cluster !== undefined && (entry.kubeconfig ?? entry.context) !== undefined) {
    const message = `the bundle ${bundle.name} has both a cluster and a kubeconfig or context`;
    throw new ProvisioningError('invalid_value', message, { position: positionOf(entry, 'cluster') });
  }
  let file = entry.kubeconfig && resolvePath(infra.folder, entry.kubeconfig);
  let context = options.context ?? entry.context;
  if (options.kubeconfig !== undefined) {
    file = resolvePath('.', options.kubeconfig);
    context = options.context;
  }
  if (file === undefined && context === undefined) {
    if (entry.cluster !== undefined) return siteOf(findCluster(infra, entry.cluster, positionOf(entry, 'cluster')));
    if (bundle.cluster) return siteOf(findCluster(infra, bundle.cluster.name, bundle.cluster.position));
    if (!isResolved(bundle.head.cluster)) {
      if (values.offline) return {};
      throw new ProvisioningError('unknown_cluster', `the cluster of the bundle ${bundle.name} is not known`, {
        hint: 'Give the input or the variable that its `cluster` refers to.',
      });
    }
  }
  // A rehearsal touches a cluster outside the infra only if the command line names it.
  const isOutOfBounds = infra.isRehearsal && (options.kubeconfig ?? options.context) === undefined;
  if (values.offline || isOutOfBounds) return { clusterKey: JSON.stringify([file, context]) };
  const files = file === undefined ? defaultKubeconfigs(context) : [file];
  if (files.length === 0) {
    throw new ProvisioningError('no_cluster', `nothing says which cluster the bundle ${bundle.name} is for`, {
      hint: 'Name one of the infra with "cluster:" in the bundle, or use --kubeconfig, --context or KUBECONFIG.',
    });
  }
  return outsideSite(files, context);
}

export function outsideSite(files: string[], context: string | undefined): Site {
  const access = accessFrom(files.map(readKubeconfig), context);
  const clusterKey = access.server.origin + access.server.pathname.replace(/\/$/, '');
  return { destination: { access }, clusterKey, kubeconfig: { files, context: access.context } };
}

/** The files in KUBECONFIG. ~/.kube/config needs a context, so that no bundle lands on whichever cluster was used last. */
function defaultKubeconfigs(context: string | undefined): string[] {
  const written = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  if (written.length === 0) return context === undefined ? [] : [resolvePath('.', '~/.kube/config')];
  const listed = written.map((each) => resolve(each));
  const existing = listed.filter((each) => existsSync(each));
  return existing.length > 0 ? existing : listed;
}

export function findCluster(infra: Infra, name: string, position: Position | undefined): Cluster {
  const cluster = infra.clusters.get(name);
  if (!cluster) {
    const hint = suggest(name, infra.clusters.keys());
    throw new ProvisioningError('unknown_cluster', `the infra has no cluster "${name}"`, { position, hint });
  }
  const outputs = cluster.package?.manifest.outputs;
  if (!outputs || Object.hasOwn(outputs, 'kubeconfig')) return cluster;
  const hint = 'This needs a Kubernetes cluster.';
  throw new ProvisioningError('wrong_kind', `the cluster ${name} has no output "kubeconfig"`, { position, hint });
}
