import { ProvisioningError, toProvisioningError } from '../../errors/error.js';
import type { Outcome, Step } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import { referencesIn } from '../../references/deferred.js';
import { firstRoleOf } from '../../settings/infra.js';
import { targetOf } from '../../settings/target.js';
import { addressMilestone } from '../../steps/dependencies.js';
import type { Run } from '../../steps/run.js';
import { isFromInfra, type Resource } from '../bundle.js';
import type { BundleUse } from '../use.js';
import { reach } from './destination.js';
import { holdingsOf, type Holding } from './inventory.js';
import { removalSteps } from './removal.js';
import { ResourceStep, type Progress } from './resource-step.js';

const NOTHING: Outcome = { action: 'none', status: 'unchanged' };

/** One bundle's part of a graph. */
export class BundleSteps {
  private readonly progress: Progress;
  private readonly connectionId: string;

  constructor(
    private readonly run: Run,
    private readonly use: BundleUse,
  ) {
    this.progress = { run, bundle: use.bundle, owner: use.owner, api: undefined, seen: new Map() };
    this.connectionId = `bundle/${use.bundle.name}`;
  }

  /** A step that reaches the cluster, and one for each resource. */
  converging(): Step[] {
    const { run, progress } = this;
    const { bundle, destination } = this.use;
    const connection: Step = {
      id: this.connectionId,
      info: { kind: 'bundle', name: bundle.name, quiet: true },
      // Any member may answer, so it is for this step to say whether a failed one matters.
      after: destination && 'cluster' in destination ? destination.cluster.members.map(({ id }) => id) : [],
      run: async (context) => {
        if (run.phase === 'check' || !destination) return NOTHING;
        progress.api = await reach(run, destination, context);
        if (progress.api || !('cluster' in destination)) return NOTHING;
        if (firstRoleOf(destination.cluster).some((member) => run.phase === 'plan' && run.planned.has(member)))
          return NOTHING;
        throw new ProvisioningError(
          'output_unavailable',
          `the cluster ${destination.cluster.name} is not installed yet`,
          {
            hint: 'Install it first, or run "provisioning apply".',
          },
        );
      },
    };
    return [connection, ...bundle.resources.map((resource) => this.stepOf(resource))];
  }

  /** Looks at the cluster now, since what would be lost is asked about before the graph runs. */
  async removing(what: 'leftovers' | 'all'): Promise<Step[]> {
    const { run } = this;
    const { bundle } = this.use;
    if (run.phase === 'check') {
      const planned: Outcome = { action: 'delete', status: 'planned' };
      const own = what === 'all' ? bundle.resources.filter(({ form }) => form !== 'external') : [];
      return own.reverse().map((resource) => ({ id: resource.id, info: this.infoOf(resource), run: () => planned }));
    }
    try {
      const api = this.use.destination && (await reach(run, this.use.destination));
      const holdings = await this.holdings(api, what);
      const needs = what === 'all' ? [] : [this.connectionId, ...bundle.resources.map(({ id }) => id)];
      return api && holdings.length > 0 ? await removalSteps(run, bundle, api, holdings, needs) : [];
    } catch (caught) {
      run.signal.throwIfAborted();
      const error = toProvisioningError(caught);
      const message = `cannot tell what to delete of the bundle ${bundle.name}: ${error.message}`;
      const fail = (): Promise<Outcome> => Promise.reject(error.with({ message }));
      const needs = what === 'all' ? [] : [this.connectionId];
      return [
        { id: `removal/${bundle.name}`, info: { kind: 'bundle', name: bundle.name, quiet: true }, needs, run: fail },
      ];
    }
  }

  /** What --prune would delete, once the steps have run. */
  async unpruned(): Promise<Step[]> {
    const { bundle } = this.use;
    const holdings = await this.holdings(this.progress.api, 'leftovers').catch((error: unknown) => {
      this.run.events.warn(
        `cannot tell what has left the bundle ${bundle.name}: ${toProvisioningError(error).message}`,
      );
      return [];
    });
    const held: Outcome = { action: 'delete', status: 'skipped', reason: 'it has left the bundle; --prune deletes it' };
    const { api } = this.progress;
    const steps = api && holdings.length > 0 ? await removalSteps(this.run, bundle, api, holdings, []) : [];
    // What would be kept anyway is reported in the same way with and without --prune.
    return steps.flatMap((step) =>
      step.info ? { id: step.id, info: step.info, run: step.loss ? () => held : (context) => step.run(context) } : [],
    );
  }

  private async holdings(api: Api | undefined, what: 'leftovers' | 'all'): Promise<Holding[]> {
    const all = api ? await holdingsOf(this.use.bundle, this.use.owner, api) : [];
    return all.filter(({ isLeftover }) => isLeftover || what === 'all');
  }

  private infoOf({ path }: Resource): Step['info'] {
    return { kind: 'resource', name: [this.use.bundle.name, ...path].join('/') };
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
    return { id: resource.id, info: this.infoOf(resource), needs, after, run };
  }
}
