// What a cloud's controllers have made for a cluster. It lacks the infra's labels, outlives the servers, and costs money.
import { toProvisioningError } from '../../base/errors/error.js';
import type { Cluster } from '../../config/settings/infra.js';
import { coerce } from '../../config/yaml/coerce.js';
import { childOf, textsIn, valueAt, type Tree } from '../../config/yaml/tree.js';
import { workUnit } from '../../engine/simple-units.js';
import type { Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import { DEFAULT_TIMEOUT_MS } from '../bundle.js';
import type { Api } from '../kubernetes/api.js';
import { describe, identityOf, textAt, uidOf } from '../kubernetes/object.js';
import { reach } from './destination.js';
import { remove } from './removal.js';

const SERVICES = { apiVersion: 'v1', kind: 'Service', plural: 'services', namespaced: true };
const VOLUMES = { apiVersion: 'v1', kind: 'PersistentVolume', plural: 'persistentvolumes', namespaced: false };
/** A cloud controller holds a Service with this until it has deleted its load balancer. */
const FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

/** For `destroy`: the units that delete the load balancers of these clusters. It warns of each volume that stays. */
export async function cloudUnits(context: Context, clusters: Cluster[]): Promise<Unit[]> {
  const controlled = clusters.filter(({ members }) =>
    members.some(({ entry }) => coerce({ type: 'boolean' }, childOf(entry.vars, 'cloud_controller'))),
  );
  const units = await context.driver.unlessOffline(() =>
    Promise.all(controlled.map((cluster) => unitsOf(context, cluster))),
  );
  return units?.flat() ?? [];
}

async function unitsOf(context: Context, cluster: Cluster): Promise<Unit[]> {
  try {
    const api = await reach(context, { cluster });
    if (!api) return [];
    const [services, volumes] = await Promise.all([api.list(SERVICES, {}), api.list(VOLUMES, {})]);
    for (const volume of volumes.filter((each) => valueAt(each, 'spec', 'csi')))
      context.events.warn(keptVolume(volume));
    const balanced = services.filter((each) => textsIn(valueAt(each, 'metadata', 'finalizers')).includes(FINALIZER));
    return balanced.map((service) => deletion(api, cluster, service));
  } catch (error) {
    context.signal.throwIfAborted();
    // A broken cluster can still be destroyed.
    const cause = toProvisioningError(error).message;
    context.events.warn(
      `the cloud may keep load balancers and volumes of the cluster ${cluster.name}, which cannot be asked: ${cause}`,
    );
    return [];
  }
}

function keptVolume(volume: Tree): string {
  const read = (...path: string[]): string => textAt(volume, 'spec', ...path) ?? '?';
  const claim = `${read('claimRef', 'namespace')}/${read('claimRef', 'name')}`;
  return `the volume ${read('csi', 'volumeHandle')} of ${read('csi', 'driver')} (${read('capacity', 'storage')}, claim ${claim}) stays at the cloud until you delete it there`;
}

function deletion(api: Api, { name }: Cluster, service: Tree): Unit {
  const identity = identityOf(service);
  const path = `${name}/${identity.namespace}/${identity.name}`;
  const links = {
    id: `service_balancer/${path}`,
    info: { kind: 'service_balancer', name: path },
    intent: 'delete' as const,
    // Once the cluster is gone, nothing leads to the load balancer any more.
    isRequired: true,
    losses: [{ text: `delete the load balancer of the ${describe(identity)}`, isData: true }],
  };
  return workUnit(links, (io) => remove(api, { identity, uid: uidOf(service) }, DEFAULT_TIMEOUT_MS, io));
}
