import type { Settings } from '../../schemas/source/settings.js';
import { ProvisioningError, type Position } from '../base/errors/error.js';
import { suggest } from '../base/errors/suggest.js';
import { positionOf } from '../config/yaml/tree.js';
import type { Cluster, Infra } from '../config/settings/infra.js';
import type { Workspace } from '../hosts/workspace.js';
import { resolvePath } from '../base/text/path.js';
import type { Bundle } from './bundle.js';
import { accessFor, type Destination } from './live/destination.js';

export type BundleEntry = NonNullable<Settings['bundles']>[string];

export interface SiteOptions {
  kubeconfig?: string;
  context?: string;
}

/** The cluster that a bundle is for. */
export interface Site {
  /** Undefined in an offline check and in a rehearsal, unless it is a cluster of the infra. */
  destination: Destination | undefined;
  /** The same for bundles that are known to share a cluster. */
  clusterKey: string | undefined;
}

export const siteOf = (cluster: Cluster): Site => ({
  destination: { cluster },
  clusterKey: `the cluster ${cluster.name}`,
});

/** The command line wins over the entry in the settings, and that over the bundle's file. */
export function chooseSite(
  { infra, values }: Workspace,
  bundle: Bundle,
  entry: BundleEntry,
  options: SiteOptions,
): Site {
  if (entry.cluster !== undefined && (entry.kubeconfig ?? entry.context) !== undefined) {
    const message = `the bundle ${bundle.name} has both a cluster and a kubeconfig or context`;
    throw new ProvisioningError('invalid_value', message, { position: positionOf(entry, 'cluster') });
  }
  const file =
    options.kubeconfig === undefined
      ? entry.kubeconfig && resolvePath(infra.folder, entry.kubeconfig)
      : resolvePath('.', options.kubeconfig);
  const context = options.context ?? (options.kubeconfig === undefined ? entry.context : undefined);
  if ((file ?? context) === undefined) {
    if (entry.cluster !== undefined) return siteOf(findCluster(infra, entry.cluster, positionOf(entry, 'cluster')));
    if (bundle.cluster) return siteOf(findCluster(infra, bundle.cluster.name, bundle.cluster.position));
    if (bundle.isClusterUnknown) {
      if (values.offline) return { destination: undefined, clusterKey: undefined };
      throw new ProvisioningError('unknown_cluster', `the cluster of the bundle ${bundle.name} is not known`, {
        hint: 'Give the input or the variable that its `cluster` refers to.',
      });
    }
  }
  const isOutOfBounds = infra.isRehearsal && (options.kubeconfig ?? options.context) === undefined;
  if (values.offline || isOutOfBounds) return { destination: undefined, clusterKey: JSON.stringify([file, context]) };
  const access = accessFor(bundle, file, context);
  return { destination: { access }, clusterKey: access.server.origin + access.server.pathname.replace(/\/$/, '') };
}

function findCluster(infra: Infra, name: string, position: Position | undefined): Cluster {
  const cluster = infra.clusters.get(name);
  if (!cluster) {
    const hint = suggest(name, infra.clusters.keys());
    throw new ProvisioningError('unknown_cluster', `the infra has no cluster "${name}"`, { position, hint });
  }
  const outputs = cluster.package?.manifest.outputs;
  if (!outputs || Object.hasOwn(outputs, 'kubeconfig')) return cluster;
  throw new ProvisioningError('wrong_kind', `the cluster ${name} has no output "kubeconfig"`, {
    position,
    hint: 'A bundle needs a Kubernetes cluster.',
  });
}
