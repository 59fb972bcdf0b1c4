import { ProvisioningError } from '../../base/errors/error.js';
import { firstRoleOf } from '../../config/settings/infra.js';
import { readingUnit } from '../../engine/simple-units.js';
import type { Io, Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import type { Bundle } from '../bundle.js';
import type { Api } from '../kubernetes/api.js';
import type { BundleUse } from '../use.js';
import { installIdsOf, reach } from './destination.js';
import { resourceUnit } from './resource-unit.js';
import type { Applied, BundleState } from './values.js';

export const connectionIdOf = (bundle: Bundle): string => `bundle/${bundle.name}`;

export const unitIdsOf = (bundle: Bundle): string[] => [
  connectionIdOf(bundle),
  ...bundle.resources.map(({ id }) => id),
];

/** The units that apply one bundle: one that connects to the cluster, and one for each resource. */
export class BundleUnits implements BundleState {
  /** Set once the connection is made. It stays undefined in a plan whose cluster is yet to be installed. */
  api: Api | undefined;

  /** Bundles that wait for each other's resources share `applied`. */
  constructor(
    readonly workspace: Context,
    readonly use: BundleUse,
    readonly applied: Applied = new Map(),
  ) {}

  wanted(): Unit[] {
    const { bundle, destination } = this.use;
    const links = {
      id: connectionIdOf(bundle),
      info: { kind: 'bundle', name: bundle.name, quiet: true },
      // Wait for all members to end, even in failure. Any one of them can supply the connection.
      after: installIdsOf(destination),
    };
    return [
      readingUnit(links, (io) => this.connect(io)),
      ...bundle.resources.map((each) => resourceUnit(this, each, links.id)),
    ];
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
}
