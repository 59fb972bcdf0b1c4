import { isDeepStrictEqual } from 'node:util';
import type { ReadyWhen } from '../../../schemas/source/bundle-forms.js';
import { hasCode, ProvisioningError } from '../../base/errors/error.js';
import { formatDuration } from '../../base/text/duration.js';
import { mapChildren, type Key, type Tree } from '../../config/yaml/tree.js';
import type { Io } from '../../engine/unit.js';
import type { Api } from '../kubernetes/api.js';
import { describe, treeAt, type ObjectRef } from '../kubernetes/object.js';
import { withPodFailure } from '../kubernetes/pod-failure.js';
import { attemptsUntil } from '../kubernetes/poll.js';
import { isTerminating, readinessOf, type Readiness } from '../kubernetes/readiness.js';
import type { BundleOwner } from './ownership.js';

interface ObjectGoal {
  identity: ObjectRef;
  readyWhen: ReadyWhen | undefined;
  timeoutMs: number;
}

export interface ObjectChange {
  action: 'create' | 'update' | 'none';
  before: Tree | undefined;
  after: Tree;
}

const DRY_RUN_MS = 10_000;
const BOOKKEEPING = new Set<Key>(['resourceVersion', 'generation', 'managedFields', 'uid', 'creationTimestamp']);

/** Leaves out the fields that the cluster maintains, since they change without any apply. */
export function withoutBookkeeping(object: Tree): Tree {
  const { status, ...rest } = object;
  const metadata = mapChildren(treeAt(object, 'metadata'), (value, key) => (BOOKKEEPING.has(key) ? undefined : value));
  return { ...rest, metadata };
}

/** Brings one object of a cluster to what the bundle says, within one deadline. */
export class LiveObject {
  private readonly deadline: number;
  private lastProgress = '';

  constructor(
    private readonly api: Api,
    private readonly goal: ObjectGoal,
    private readonly io: Io,
  ) {
    this.deadline = Date.now() + goal.timeoutMs;
  }

  /** Applies the object. With `isDryRun`, the cluster returns the result but stores nothing. */
  async apply(owner: BundleOwner, object: Tree, isDryRun: boolean): Promise<ObjectChange> {
    const { api, goal, io } = this;
    const deadline = isDryRun ? Date.now() + DRY_RUN_MS : this.deadline;
    let failure: unknown;
    for await (const { isLast } of attemptsUntil(deadline, io.signal)) {
      try {
        const before = await api.get(goal.identity);
        if (before) owner.requireOwn(before);
        io.intend(before && !isTerminating(before) ? 'update' : 'create');
        if (before && isTerminating(before)) {
          if (isDryRun) return { action: 'create', before: undefined, after: object };
          throw new ProvisioningError('not_ready', 'an earlier one is still being deleted', { transient: true });
        }
        const after = await api.apply(goal.identity, owner.mark(object, before), before, isDryRun);
        if (!before) return { action: 'create', before, after };
        const isSame = isDeepStrictEqual(withoutBookkeeping(before), withoutBookkeeping(after));
        return { action: isSame ? 'none' : 'update', before, after };
      } catch (error) {
        failure = explained(error, goal.identity);
        if (isLast || !(error instanceof ProvisioningError) || !shouldRetry(error, isDryRun)) break;
        this.report(error.message);
      }
    }
    throw failure;
  }

  /** Returns the object as it is once ready. */
  async awaitReady(first: Tree): Promise<Tree> {
    const { api, goal, io } = this;
    let readiness = readinessOf(first, goal.readyWhen);
    if (readiness.state === 'ready') return first;
    for await (const { isLast } of attemptsUntil(this.deadline, io.signal)) {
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

  /** Reads an external object. With `waits`, it waits until the deadline for the object to appear. */
  async find(waits: boolean): Promise<Tree> {
    const { identity } = this.goal;
    for await (const { isLast } of attemptsUntil(waits ? this.deadline : 0, this.io.signal)) {
      const live = await this.api.get(identity);
      if (live) return live;
      if (!isLast) this.report('it does not exist yet');
    }
    throw new ProvisioningError('missing_object', `${describe(identity)} is external, but does not exist`, {
      hint: 'If another resource makes it, name that one under "needs".',
    });
  }

  private report(reason: string): void {
    if (reason !== this.lastProgress) this.io.progress(`waiting: ${reason}`);
    this.lastProgress = reason;
  }
}

export const judge = (api: Api, live: Tree, rule: ReadyWhen | undefined): Promise<Readiness> =>
  withPodFailure(api, live, readinessOf(live, rule));

/** Retries a restarting API or webhook, a write conflict, and a new namespace or kind that is not usable yet. */
function shouldRetry(error: ProvisioningError, isDryRun: boolean): boolean {
  if (error.transient || hasCode(error, 'kubernetes_conflict')) return true;
  return !isDryRun && /serviceaccount "default" not found|could not find the requested resource/.test(error.message);
}

/** Rewords the cluster's errors for a missing namespace and an immutable field. */
function explained(error: unknown, identity: ObjectRef): unknown {
  if (!(error instanceof ProvisioningError)) return error;
  if (/^namespaces ".*" not found/.test(error.message)) {
    const hint = `Add "${identity.namespace}: { kind: Namespace }" to the bundle.`;
    return error.with({ code: 'missing_namespace', hint });
  }
  if (!/immutable|may not change fields|updates to statefulset spec|cannot change roleRef/.test(error.message))
    return error;
  // Keep only the fields' names. The cluster quotes the whole refused value, which may hold a secret.
  const fields = [...error.message.matchAll(/([\w.[\]]+): (?:Invalid value|Forbidden)/g)].map(([, field]) => field);
  const message = `${describe(identity)} cannot change ${[...new Set(fields)].join(', ')} in place`;
  const hint = 'Give it a new name, and --prune removes the old one. Or delete it, and apply again.';
  return new ProvisioningError('immutable_field', message, { hint });
}
