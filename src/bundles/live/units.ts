// The units that apply a bundle: one that connects to the cluster, and one for each resource.
import { firstRoleOf } from '../../config/settings/infra.js';
import { readingUnit } from '../../engine/simple-units.js';
import type { Io, Unit } from '../../engine/unit.js';
import type { Context } from '../../planner/context.js';
import { isChart, type Bundle } from '../bundle.js';
import { LiveChart } from '../charts/live-chart.js';
import { chartUnit } from '../charts/units.js';
import type { Api } from '../kubernetes/api.js';
import { rememberCluster } from '../outside-clusters.js';
import type { BundleUse } from '../use.js';
import { installIdsOf, notInstalled, reach } from './destination.js';
import { connectionIdOf, resourceUnit, type BundleState } from './resource-unit.js';
import type { Applied } from './values.js';

export const unitIdsOf = (bundle: Bundle): string[] => [
  connectionIdOf(bundle),
  ...bundle.resources.map(({ id }) => id),
];

export class BundleUnits implements BundleState {
  api: Api | undefined;
  readonly charts: LiveChart[];

  /** Bundles that wait for each other's resources share `applied`. */
  constructor(
    readonly workspace: Context,
    readonly use: BundleUse,
    readonly applied: Applied = new Map(),
  ) {
    this.charts = use.bundle.resources.filter(isChart).map((resource) => new LiveChart(this, resource));
  }

  wanted(): Unit[] {
    const { bundle, destination, owner } = this.use;
    const links = {
      id: connectionIdOf(bundle),
      info: { kind: 'bundle', name: bundle.name, quiet: true },
      // Wait for all members to end, even in failure. Any one of them can supply the connection.
      after: installIdsOf(destination),
    };
    const connection: Unit = {
      ...readingUnit(links, (io) => this.connect(io)),
      apply: () => (owner.isListed ? rememberCluster(this.workspace, this.use) : undefined),
    };
    const units = bundle.resources.map((resource) => {
      const chart = this.charts.find((each) => each.resource === resource);
      return chart ? chartUnit(this, chart) : resourceUnit(this, resource);
    });
    return [connection, ...units];
  }

  private async connect(io: Io): Promise<void> {
    const { destination } = this.use;
    this.api = destination && (await reach(this.workspace, destination, io));
    const cluster = destination?.cluster;
    if (this.api || !cluster) return;
    if (firstRoleOf(cluster).some(({ id }) => this.workspace.driver.upstream.pending(id))) return;
    throw notInstalled(cluster);
  }
}
