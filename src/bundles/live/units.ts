import { readingUnit } from '../../engine/simple-units.js';
import type { Io, Unit } from '../../engine/unit.js';
import { ProvisioningError } from '../../base/errors/error.js';
import type { Context } from '../../planner/context.js';
import type { Api } from '../kubernetes/api.js';
import { referencesIn } from '../../config/references/deferred.js';
import { edgesTo } from '../../packages/dependencies.js';
import { firstRoleOf } from '../../config/settings/infra.js';
import { targetOf } from '../../config/settings/target.js';
import { isFromInfra, type Resource } from '../bundle.js';
import type { BundleUse } from '../use.js';
import { reach } from './destination.js';
import { resourceInfo, resourceUnit } from './resource-unit.js';
import type { Applied, BundleState } from './values.js';

/** The units that apply one bundle: one that connects to the cluster, and one for each resource. */
export class BundleUnits implements BundleState {
  readonly connectionId: string;
  readonly showsDiffs: boolean;
  /** Set once the connection is made. It stays undefined in a plan whose cluster is yet to be installed. */
  api: Api | undefined;

  /** Bundles that wait for each other's resources share `applied`. */
  constructor(
    readonly workspace: Context,
    readonly use: BundleUse,
    readonly applied: Applied = new Map(),
  ) {
    this.showsDiffs = workspace.options.diff ?? false;
    this.connectionId = `bundle/${use.bundle.name}`;
  }

  get ids(): string[] {
    return [this.connectionId, ...this.use.bundle.resources.map(({ id }) => id)];
  }

  wanted(): Unit[] {
    const { bundle, destination } = this.use;
    const links = {
      id: this.connectionId,
      info: { kind: 'bundle', name: bundle.name, quiet: true },
      // Any member may answer, so this unit waits for all to end, and then says whether a failed one matters.
      after: destination && 'cluster' in destination ? destination.cluster.members.map(({ id }) => id) : [],
    };
    return [readingUnit(links, (io) => this.connect(io)), ...bundle.resources.map((resource) => this.unitOf(resource))];
  }

  private async connect(io: Io): Promise<void> {
    const { destination } = this.use;
    if (!destination) return;
    this.api = await reach(this.workspace, destination, io);
    if (this.api || !('cluster' in destination)) return;
    const { cluster } = destination;
    if (firstRoleOf(cluster).some(({ id }) => this.workspace.driver.upstream.pending(id))) return;
    throw new ProvisioningError('output_unavailable', `the cluster ${cluster.name} is not installed yet`, {
      hint: 'Install it first, or run "provisioning apply".',
    });
  }

  private unitOf(resource: Resource): Unit {
    const edges = referencesIn(resource.declared)
      .filter(isFromInfra)
      .map((reference) => edgesTo(targetOf(this.workspace.infra, reference)));
    return resourceUnit(this, resource, {
      id: resource.id,
      info: resourceInfo(this.use.bundle, resource),
      needs: [this.connectionId, ...[...resource.needs].map(({ id }) => id), ...edges.flatMap(({ needs }) => needs)],
      after: edges.flatMap(({ after }) => after),
    });
  }
}
