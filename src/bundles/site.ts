import type { Settings } from '../../schemas/source/settings.js';
import { ProvisioningError, type Position } from '../errors/error.js';
import { suggest } from '../errors/suggest.js';
import { positionOf } from '../load/tree.js';
import type { Cluster, Infra } from '../settings/infra.js';
import type { Run } from '../steps/run.js';
import { resolvePath } from '../text/path.js';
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
  place: string | undefined;
}

export const siteOf = (cluster: Cluster): Site => ({ destination: { cluster }, place: `the cluster ${cluster.name}` });

/** The command line wins over the entry in the settings, and that over the bundle's file. */
export function chooseSite({ infra, phase }: Run, bundle: Bundle, entry: BundleEntry, options: SiteOptions): Site {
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
      if (phase === 'check') return { destination: undefined, place: undefined };
      throw new ProvisioningError('unknown_cluster', `the cluster of the bundle ${bundle.name} is not known`, {
        hint: 'Give the input or the variable that its `cluster` refers to.',
      });
    }
  }
  const isOutOfBounds = infra.isRehearsal && (options.kubeconfig ?? options.context) === undefined;
  if (phase === 'check' || isOutOfBounds) return { destination: undefined, place: JSON.stringify([file, context]) };
  const access = accessFor(bundle, file, context);
  return { destination: { access }, place: access.server.origin + access.server.pathname.replace(/\/$/, '') };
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
