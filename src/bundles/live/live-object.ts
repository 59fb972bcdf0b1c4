import { isDeepStrictEqual } from 'node:util';
import type { ReadyWhen } from '../../../schemas/source/bundle-forms.js';
import { hasCode, ProvisioningError } from '../../base/errors/error.js';
import { poll, retry } from '../../base/retry.js';
import { formatDuration } from '../../base/text/duration.js';
import { mapChildren, type Key, type Tree } from '../../config/yaml/tree.js';
import type { Io } from '../../engine/unit.js';
import { BACKOFF, type Api } from '../kubernetes/api.js';
import { describe, treeAt, type ObjectRef } from '../kubernetes/object.js';
import { judge } from '../kubernetes/pod-failure.js';
import { deletesItself, hasFinished, isTerminating, readinessOf } from '../kubernetes/readiness.js';
import { applyWithoutStrays, withEncodedData, withoutControlledFields } from './fields.js';
import type { BundleOwner } from './ownership.js';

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
    protected readonly api: Api,
    protected readonly goal: { identity: ObjectRef; readyWhen?: ReadyWhen; timeoutMs: number },
    protected readonly io: Io,
  ) {
    this.deadline = Date.now() + goal.timeoutMs;
  }

  /** Applies the object. With `isDryRun`, the cluster returns the result but stores nothing. */
  async apply(owner: BundleOwner, object: Tree, isDryRun: boolean): Promise<ObjectChange> {
    const deadline = isDryRun ? Date.now() + DRY_RUN_MS : this.deadline;
    const shouldRetry = (error: unknown): boolean => {
      if (Date.now() >= deadline || !(error instanceof ProvisioningError) || !isTemporary(error, isDryRun))
        return false;
      this.report(error.message);
      return true;
    };
    const options = { ...BACKOFF, signal: this.io.signal, shouldRetry };
    return retry(() => this.applyOnce(owner, object, isDryRun), options).catch((error: unknown) => {
      throw explained(error, this.goal.identity);
    });
  }

  private async applyOnce(owner: BundleOwner, object: Tree, isDryRun: boolean): Promise<ObjectChange> {
    const { identity } = this.goal;
    const before = await this.api.get(identity);
    if (before) owner.requireOwn(before);
    this.io.intend(before && !isTerminating(before) ? 'update' : 'create');
    if (before && isTerminating(before)) {
      if (isDryRun) return { action: 'create', before: undefined, after: object };
      throw new ProvisioningError('not_ready', 'an earlier one is still being deleted', { transient: true });
    }
    const sent = await withoutControlledFields(this.api, withEncodedData(object), before);
    const after = await applyWithoutStrays(this.api, owner.mark(sent, before), before, isDryRun);
    if (!before) return { action: 'create', before, after };
    const isSame = isDeepStrictEqual(withoutBookkeeping(before), withoutBookkeeping(after));
    return { action: isSame ? 'none' : 'update', before, after };
  }

  /** Returns the object as it is once ready. */
  async awaitReady(first: Tree): Promise<Tree> {
    const { identity, readyWhen, timeoutMs } = this.goal;
    let readiness = readinessOf(first, readyWhen);
    if (readiness.state === 'ready') return first;
    let seen = first;
    const ready = await this.pollUntilDeadline(async () => {
      try {
        const live = (await this.api.get(identity)) ?? (await this.finishedJob(seen));
        seen = live ?? seen;
        readiness = live
          ? await judge(this.api, live, readyWhen)
          : { state: 'error', reason: 'it was deleted meanwhile' };
        if (readiness.state === 'ready') return live;
      } catch (error) {
        if (Date.now() >= this.deadline || !(error instanceof ProvisioningError) || !error.transient) throw error;
        readiness = { state: 'in progress', reason: error.message };
      }
      if (readiness.state === 'error') {
        throw new ProvisioningError('resource_failed', `${describe(identity)} failed: ${readiness.reason}`);
      }
      this.report(readiness.reason ?? '');
      return undefined;
    });
    if (ready) return ready;
    const message = `${describe(identity)} is not ready after ${formatDuration(timeoutMs)}: ${readiness.reason}`;
    const hint = '"timeout" on the resource or the bundle sets this deadline.';
    throw new ProvisioningError('not_ready', message, { hint });
  }

  /** A Job that has deleted itself, as it was at its end. It may go before a poll has seen whether it failed. */
  private async finishedJob(seen: Tree): Promise<Tree | undefined> {
    const last = deletesItself(seen) ? await this.api.lastStateOf(seen) : undefined;
    return last && hasFinished(last) ? last : undefined;
  }

  /** Reads an external object. With `waits`, it waits until the deadline for the object to appear. */
  async find(waits: boolean): Promise<Tree> {
    const { identity } = this.goal;
    let live = await this.api.get(identity);
    if (!live && waits) {
      this.report('it does not exist yet');
      live = await this.pollUntilDeadline(() => this.api.get(identity));
    }
    if (live) return live;
    throw new ProvisioningError('missing_object', `${describe(identity)} is external, but does not exist`, {
      hint: 'If another resource makes it, name that one under "needs".',
    });
  }

  private pollUntilDeadline(check: () => Promise<Tree | undefined>): Promise<Tree | undefined> {
    return poll(check, { ...BACKOFF, timeoutMs: this.deadline - Date.now(), signal: this.io.signal });
  }

  private report(reason: string): void {
    if (reason !== this.lastProgress) this.io.progress(`waiting: ${reason}`);
    this.lastProgress = reason;
  }
}

/** True for a restarting API or webhook, a write conflict, and a new namespace or kind that is not usable yet. */
function isTemporary(error: ProvisioningError, isDryRun: boolean): boolean {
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
