import { isDeepStrictEqual } from 'node:util';
import type { ReadyWhen } from '../../../schemas/source/bundle-forms.js';
import { hasCode, ProvisioningError } from '../../errors/error.js';
import type { StepContext } from '../../graph/step.js';
import type { Api } from '../../kubernetes/api.js';
import { describe, treeAt, type Identity } from '../../kubernetes/object.js';
import { withPodTrouble } from '../../kubernetes/pod-trouble.js';
import { turnsUntil } from '../../kubernetes/poll.js';
import { isLeaving, readinessOf, type Readiness } from '../../kubernetes/readiness.js';
import { merge, type Tree } from '../../load/tree.js';
import { formatDuration } from '../../text/duration.js';
import type { Owner } from './ownership.js';

export interface Goal {
  identity: Identity;
  readyWhen: ReadyWhen | undefined;
  timeoutMs: number;
}

export interface Change {
  action: 'create' | 'update' | 'none';
  before: Tree | undefined;
  after: Tree;
}

const DRY_RUN_MS = 10_000;

type Context = Pick<StepContext, 'signal' | 'progress' | 'intend'>;

/** What the cluster keeps for itself, and so changes without anyone applying anything. */
export function withoutBookkeeping(object: Tree): Tree {
  const { status, ...rest } = object;
  const { resourceVersion, generation, managedFields, uid, creationTimestamp, ...metadata } = treeAt(
    object,
    'metadata',
  );
  return merge(rest, { metadata: null }, { metadata });
}

/** Brings one object of a cluster to what the bundle says, within one deadline. */
export class Convergence {
  private readonly deadline: number;
  private lastProgress = '';

  constructor(
    private readonly api: Api,
    private readonly goal: Goal,
    private readonly context: Context,
  ) {
    this.deadline = Date.now() + goal.timeoutMs;
  }

  /** With `isDryRun`, the cluster says what would come of it, and stores nothing. */
  async apply(owner: Owner, object: Tree, isDryRun: boolean): Promise<Change> {
    const { api, goal, context } = this;
    const deadline = isDryRun ? Date.now() + DRY_RUN_MS : this.deadline;
    let failure: unknown;
    for await (const { isLast } of turnsUntil(deadline, context.signal)) {
      try {
        const before = await api.get(goal.identity);
        if (before) owner.requireOwn(before);
        context.intend(before && !isLeaving(before) ? 'update' : 'create');
        if (before && isLeaving(before)) {
          if (isDryRun) return { action: 'create', before: undefined, after: object };
          throw new ProvisioningError('not_ready', 'an earlier one is still being deleted', { transient: true });
        }
        const after = await api.apply(goal.identity, owner.mark(object, before), before, isDryRun);
        return { action: before ? (isChanged(before, after) ? 'update' : 'none') : 'create', before, after };
      } catch (error) {
        failure = explained(error, goal.identity);
        if (isLast || !(error instanceof ProvisioningError) || !mayPass(error, isDryRun)) break;
        this.report(error.message);
      }
    }
    throw failure;
  }

  /** Returns the object as it is once ready. */
  async awaitReady(first: Tree): Promise<Tree> {
    const { api, goal, context } = this;
    let readiness = readinessOf(first, goal.readyWhen);
    if (readiness.state === 'ready') return first;
    for await (const { isLast } of turnsUntil(this.deadline, context.signal)) {
      try {
        const live = await api.get(goal.identity);
        readiness = live
          ? await judge(api, live, goal.readyWhen)
          : { state: 'error', reason: 'it was deleted meanwhile' };
        if (live && readiness.state === 'ready') return live;
      } catch (error) {
        if (isLast || !(error instanceof ProvisioningError) || !error.transient) throw error;
        readiness = { state: 'in progress', reason: error.message };
      }
      if (readiness.state === 'error') {
        throw new ProvisioningError('resource_failed', `${describe(goal.identity)} failed: ${readiness.reason}`);
      }
      this.report(readiness.reason ?? '');
    }
    const message = `${describe(goal.identity)} is not ready after ${formatDuration(goal.timeoutMs)}: ${readiness.reason}`;
    throw new ProvisioningError('not_ready', message, {
      hint: '"timeout" on the resource or the bundle sets this deadline.',
    });
  }

  /** For an external object. With `isPatient`, something that it needs may still be making it. */
  async find(isPatient: boolean): Promise<Tree> {
    const { identity } = this.goal;
    for await (const { isLast } of turnsUntil(isPatient ? this.deadline : 0, this.context.signal)) {
      const live = await this.api.get(identity);
      if (live) return live;
      if (!isLast) this.report('it does not exist yet');
    }
    throw new ProvisioningError('missing_object', `${describe(identity)} is external, but does not exist`, {
      hint: 'If another resource makes it, name that one under "needs".',
    });
  }

  private report(reason: string): void {
    if (reason !== this.lastProgress) this.context.progress(`waiting: ${reason}`);
    this.lastProgress = reason;
  }
}

export const judge = (api: Api, live: Tree, rule: ReadyWhen | undefined): Promise<Readiness> =>
  withPodTrouble(api, live, readinessOf(live, rule));

const isChanged = (before: Tree, after: Tree): boolean =>
  !isDeepStrictEqual(withoutBookkeeping(before), withoutBookkeeping(after));

/** Besides an API or a webhook that is restarting: a lost race, and what a new namespace or kind needs a moment for. */
function mayPass(error: ProvisioningError, isDryRun: boolean): boolean {
  if (error.transient || hasCode(error, 'kubernetes_conflict')) return true;
  return !isDryRun && /serviceaccount "default" not found|could not find the requested resource/.test(error.message);
}

function explained(error: unknown, identity: Identity): unknown {
  if (!(error instanceof ProvisioningError)) return error;
  if (/^namespaces ".*" not found/.test(error.message)) {
    return error.with({
      code: 'missing_namespace',
      hint: `Add "${identity.namespace}: { kind: Namespace }" to the bundle.`,
    });
  }
  if (!/immutable|may not change fields|updates to statefulset spec|cannot change roleRef/.test(error.message))
    return error;
  // The cluster quotes the whole refused value, which says little and may hold a secret.
  const fields = [...error.message.matchAll(/([\w.[\]]+): (?:Invalid value|Forbidden)/g)].map(([, field]) => field);
  return new ProvisioningError(
    'immutable_field',
    `${describe(identity)} cannot change ${[...new Set(fields)].join(', ')} in place`,
    {
      hint: 'Give it a new name, and --prune removes the old one. Or delete it, and apply again.',
    },
  );
}
