import { createHash } from 'node:crypto';
import { hasCode, ProvisioningError } from '../../errors/error.js';
import { Problems } from '../../errors/problems.js';
import type { Outcome, StepContext } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import { describe, keyOf, NAMESPACE, typeOf } from '../../kubernetes/object.js';
import { formatPath, type Tree } from '../../load/tree.js';
import { referencesIn } from '../../load/references/deferred.js';
import { build } from '../build.js';
import { timeoutOf, type Resource } from '../bundle.js';
import { configurationFor, withDigest } from '../rollout.js';
import { Convergence, type Change } from './converge.js';
import { changedFields, diffOfChange, withSecretsNoted } from './differences.js';
import type { Progress } from './progress.js';
import { fillIn, takesSecrets } from './values.js';

/** One resource's turn, in any of the three phases. */
export class ResourceStep {
  constructor(
    private readonly progress: Progress,
    private readonly resource: Resource,
    private readonly context: StepContext,
  ) {}

  async run(): Promise<Outcome> {
    const { progress, resource, context } = this;
    const { run, bundle, api, seen } = progress;
    const filled = await fillIn(progress, resource, context);
    const problems = new Problems();
    const { object, partial, declared } = build(bundle, resource, filled, problems);
    problems.throwIfAny();
    const [open] = referencesIn([filled, object]);
    const unknown = open
      ? `it depends on ${formatPath(open.path)}`
      : partial
        ? "it depends on its target's ports"
        : undefined;
    seen.set(resource, { wanted: object, willChange: true });
    if (run.phase === 'check') return { action: 'unknown', status: 'planned', reason: unknown };
    if (unknown && run.phase === 'apply') {
      throw new ProvisioningError('value_unavailable', `${unknown}, which is not known`, {
        position: open?.locate() ?? resource.locate(),
      });
    }
    if (!api) return this.planned(resource.form === 'external' ? 'unknown' : 'create', unknown);

    const goal = {
      identity: resource.identity,
      readyWhen: declared.ready_when,
      timeoutMs: timeoutOf(resource, declared),
    };
    const convergence = new Convergence(api, goal, context);
    if (resource.form === 'external') return this.observe(convergence);
    const sources = configurationFor(bundle, resource, object).map(
      (source) => seen.get(source)?.live ?? seen.get(source)?.wanted ?? {},
    );
    const wanted = withDigest(takesSecrets(progress, resource) ? withSecretsNoted(object) : object, sources);
    if (run.phase === 'plan') return this.plan(api, convergence, wanted, unknown);
    const change = await convergence.apply(progress.owner, wanted, false);
    seen.set(resource, {
      wanted,
      live: await convergence.awaitReady(change.after),
      willChange: change.action !== 'none',
    });
    return {
      action: change.action,
      status: change.action === 'none' ? 'unchanged' : 'changed',
      reason: changedFields(change),
    };
  }

  private async observe(convergence: Convergence): Promise<Outcome> {
    const { run, seen } = this.progress;
    const maker = [...this.resource.needs].find(
      ({ form, identity }) => form !== 'external' && keyOf(identity) === keyOf(this.resource.identity),
    );
    const made = maker && seen.get(maker);
    // Those that use it must plan with what it will be, and not with what the cluster has now.
    if (made && run.phase === 'plan') {
      seen.set(this.resource, made);
      return { action: 'none', status: 'unchanged' };
    }
    // What it needs may be what makes it, and may still be at that from an earlier run. A Namespace is soon done.
    const mayAppear = [...this.resource.needs].some(
      (need) => seen.get(need)?.willChange !== false || (run.phase === 'apply' && typeOf(need.identity) !== NAMESPACE),
    );
    try {
      const found = await convergence.find(run.phase === 'apply' && mayAppear);
      seen.set(this.resource, {
        live: run.phase === 'apply' ? await convergence.awaitReady(found) : found,
        willChange: false,
      });
      return { action: 'none', status: 'unchanged' };
    } catch (error) {
      if (run.phase === 'apply' || !mayAppear || !hasCode(error, 'missing_object')) throw error;
      return this.planned('unknown', 'it is external, and does not exist yet');
    }
  }

  private async plan(api: Api, convergence: Convergence, wanted: Tree, unknown: string | undefined): Promise<Outcome> {
    const { progress, resource } = this;
    const { owner, seen } = progress;
    if (unknown) {
      const live = await api.get(resource.identity);
      if (live) owner.requireOwn(live);
      return this.planned(live ? 'unknown' : 'create', unknown);
    }
    const change = await convergence.apply(owner, wanted, true).catch(async (error: unknown): Promise<Change> => {
      // A dry run cannot see the namespace, the kind or the account that an earlier step would make.
      const isEarly = [...resource.needs].some((need) => seen.get(need)?.willChange);
      const lacks =
        hasCode(error, 'missing_namespace', 'unknown_kind') ||
        (hasCode(error, 'kubernetes_forbidden', 'kubernetes_not_found') && /not found/.test(String(error)));
      if (!isEarly || !lacks || (await api.get(resource.identity))) throw error;
      return { action: 'create', before: undefined, after: wanted };
    });
    // What a dry run makes up for a new object, such as a cluster IP, is not what the real one will get.
    seen.set(resource, { wanted, live: change.before && change.after, willChange: change.action !== 'none' });
    if (change.action === 'none') return { action: 'none', status: 'unchanged' };
    const diff = progress.run.options.diff
      ? await diffOfChange(change.before ? change : { ...change, after: wanted }, progress.run.values)
      : undefined;
    return { ...this.planned(change.action, changedFields(change)), diff };
  }

  private planned(action: Outcome['action'], reason: string | undefined): Outcome {
    const { identity, object } = this.resource;
    // The object as loaded still has references in place of secrets. A Secret's own data is left out.
    const basis = JSON.stringify([
      this.progress.run.values.secretsFingerprint(),
      typeOf(identity) === 'Secret' ? describe(identity) : object,
    ]);
    return { action, status: 'planned', reason, fingerprint: createHash('sha256').update(basis).digest('hex') };
  }
}
