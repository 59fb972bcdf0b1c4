import { createHash } from 'node:crypto';
import { hasCode, ProvisioningError } from '../../errors/error.js';
import { Problems } from '../../errors/problems.js';
import type { Outcome, StepContext } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import { describe, NAMESPACE, typeOf } from '../../kubernetes/object.js';
import { turnsUntil } from '../../kubernetes/poll.js';
import { formatPath, type Tree } from '../../load/tree.js';
import { referencesIn, substitute, type Reference } from '../../references/deferred.js';
import { targetOf } from '../../settings/target.js';
import { factsFor, secretOutputsOf } from '../../steps/outputs.js';
import type { Run } from '../../steps/run.js';
import { build } from '../build.js';
import { isFromInfra, timeoutOf, type Bundle, type Resource } from '../bundle.js';
import { isSecretField, readField } from '../fields.js';
import { findField } from '../members.js';
import { configurationFor, withDigest } from '../rollout.js';
import { outsideLookup } from '../use.js';
import { Convergence, type Change } from './converge.js';
import { changedFields, diffOfChange, withSecretsNoted } from './differences.js';
import type { Owner } from './ownership.js';

/** What the resources of one bundle share during one run. */
export interface Progress {
  run: Run;
  bundle: Bundle;
  owner: Owner;
  /** Undefined in an offline check, and in a plan whose cluster is yet to be made. */
  api: Api | undefined;
  /** For each resource that has had its turn: what was asked for, and what the cluster has or would have. */
  seen: Map<Resource, { wanted?: Tree; live?: Tree; willChange?: boolean }>;
}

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
    const filled = await this.fill();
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
    const wanted = withDigest(this.takesSecrets() ? withSecretsNoted(object) : object, sources);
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

  /** Judged by the references, so that the answer does not depend on which secrets this run happens to know. */
  private takesSecrets(): boolean {
    const { run, bundle } = this.progress;
    return referencesIn(this.resource.declared).some((reference) => {
      const [root] = reference.path;
      if (root === 'secrets' || root === 'inputs') return true;
      if (root === 'resources') {
        const found = findField(bundle.root, reference);
        return found !== undefined && isSecretField(found.resource, found.field);
      }
      const target = targetOf(run.infra, reference);
      if (target.kind === 'taskserv-output') return secretOutputsOf(target.install).includes(target.key);
      return target.kind === 'cluster-output' && secretOutputsOf(target.cluster.members[0]).includes(target.key);
    });
  }

  private async observe(convergence: Convergence): Promise<Outcome> {
    const { run, seen } = this.progress;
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
      if (live && !owner.owns(live)) throw owner.notOwned(live);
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

  /** The declaration, with each reference resolved that can be. */
  private async fill(): Promise<Tree> {
    const { run, bundle } = this.progress;
    const { declared } = this.resource;
    const references = referencesIn(declared);
    await run.values.unlock(declared);
    const facts =
      run.phase === 'check' ? { lenient: true } : await factsFor(run, references.filter(isFromInfra), this.context);
    const fields = new Map<string, unknown>();
    for (const reference of references.filter(({ path }) => path[0] === 'resources')) {
      fields.set(formatPath(reference.path), await this.read(reference));
    }
    const outside = outsideLookup(run, bundle, facts);
    return substitute(declared, (reference) => fields.get(formatPath(reference.path)) ?? outside(reference)) as Tree;
  }

  /** A controller may fill in a field some time after its object counts as ready. */
  private async read(reference: Reference): Promise<unknown> {
    const { run, bundle, api, seen } = this.progress;
    const found = findField(bundle.root, reference);
    if (!found) return undefined;
    const { resource, field } = found;
    let value =
      readField(resource, seen.get(resource)?.wanted, field) ?? readField(resource, seen.get(resource)?.live, field);
    if (value === undefined && run.phase === 'apply') {
      this.context.progress(`waiting: ${formatPath(reference.path)} has no value yet`);
      for await (const { isLast } of turnsUntil(Date.now() + timeoutOf(this.resource), run.signal)) {
        value = readField(resource, await api?.get(resource.identity), field);
        if (value !== undefined || isLast) break;
      }
    }
    if (isSecretField(resource, field)) run.values.markSecret(value);
    return value;
  }
}
