import { ProvisioningError } from '../../errors/error.js';
import type { Outcome, Step, StepContext } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import { referencesIn } from '../../load/references/deferred.js';
import { firstRoleOf } from '../../settings/infra.js';
import { targetOf } from '../../settings/target.js';
import { addressMilestone } from '../../steps/dependencies.js';
import type { Run } from '../../steps/run.js';
import { isFromInfra, type Bundle, type Resource } from '../bundle.js';
import type { BundleUse } from '../use.js';
import { reach } from './destination.js';
import type { Progress } from './progress.js';
import { ResourceStep } from './resource-step.js';

export const infoOf = (bundle: Bundle, { path }: Resource): Step['info'] => ({
  kind: 'resource',
  name: [bundle.name, ...path].join('/'),
});

/** The steps that apply one bundle: one that reaches the cluster, and one for each resource. */
export class BundleSteps {
  readonly connectionId: string;
  private readonly progress: Progress;

  /** Bundles that wait for each other's resources share `seen`. */
  constructor(
    private readonly run: Run,
    readonly use: BundleUse,
    seen: Progress['seen'] = new Map(),
  ) {
    this.progress = { run, bundle: use.bundle, owner: use.owner, api: undefined, seen };
    this.connectionId = `bundle/${use.bundle.name}`;
  }

  get ids(): string[] {
    return [this.connectionId, ...this.use.bundle.resources.map(({ id }) => id)];
  }

  /** Once the steps have run. */
  get api(): Api | undefined {
    return this.progress.api;
  }

  converging(): Step[] {
    const { bundle, destination } = this.use;
    const connection: Step = {
      id: this.connectionId,
      info: { kind: 'bundle', name: bundle.name, quiet: true },
      // Any member may answer, so it is for this step to say whether a failed one matters.
      after: destination && 'cluster' in destination ? destination.cluster.members.map(({ id }) => id) : [],
      run: async (context): Promise<Outcome> => {
        await this.connect(context);
        return { action: 'none', status: 'unchanged' };
      },
    };
    return [connection, ...bundle.resources.map((resource) => this.stepOf(resource))];
  }

  private async connect(context: StepContext): Promise<void> {
    const { run, progress } = this;
    const { destination } = this.use;
    if (run.phase === 'check' || !destination) return;
    progress.api = await reach(run, destination, context);
    if (progress.api || !('cluster' in destination)) return;
    const { cluster } = destination;
    if (run.phase === 'plan' && firstRoleOf(cluster).some((member) => run.planned.has(member))) return;
    throw new ProvisioningError('output_unavailable', `the cluster ${cluster.name} is not installed yet`, {
      hint: 'Install it first, or run "provisioning apply".',
    });
  }

  private stepOf(resource: Resource): Step {
    const needs = [this.connectionId, ...[...resource.needs].map(({ id }) => id)];
    const after: string[] = [];
    for (const reference of referencesIn(resource.declared).filter(isFromInfra)) {
      const target = targetOf(this.run.infra, reference);
      if (target.kind === 'address') needs.push(addressMilestone(target.server.hostname));
      if (target.kind === 'taskserv-output') needs.push(target.install.id);
      if (target.kind === 'cluster-output') after.push(...firstRoleOf(target.cluster).map(({ id }) => id));
    }
    const run: Step['run'] = (context) => new ResourceStep(this.progress, resource, context).run();
    return { id: resource.id, info: infoOf(this.use.bundle, resource), needs, after, run };
  }
}
