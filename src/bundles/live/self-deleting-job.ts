import { hasCode } from '../../base/errors/error.js';
import { fingerprintOf } from '../../config/yaml/fingerprint.js';
import type { Tree } from '../../config/yaml/tree.js';
import { textAt, uidOf, type ObjectRef } from '../kubernetes/object.js';
import { hasFinished, isTerminating } from '../kubernetes/readiness.js';
import { LiveObject, type ObjectChange } from './live-object.js';
import { RECORD_OF, type BundleOwner } from './ownership.js';

/** The ConfigMap that says which version of this Job has completed. */
export function completionOf({ name, namespace }: ObjectRef): ObjectRef {
  return { apiVersion: 'v1', kind: 'ConfigMap', name: `provisioning-job.${name}`, namespace };
}

/** A Job with `ttlSecondsAfterFinished`. It runs once for each version, so its completion is recorded beside it. */
export class SelfDeletingJob extends LiveObject {
  private isOver = false;
  private record: (() => Promise<unknown>) | undefined;

  override async apply(owner: BundleOwner, object: Tree, isDryRun: boolean): Promise<ObjectChange> {
    const { api, goal, io } = this;
    const identity = completionOf(goal.identity);
    const digest = fingerprintOf(object);
    const [completion, live] = await Promise.all([api.get(identity), api.get(goal.identity)]);
    if (completion) owner.requireOwn(completion);
    if (textAt(completion, 'data', 'digest') !== digest) {
      const { apiVersion, kind, name, namespace } = identity;
      const metadata = { name, namespace, annotations: { [RECORD_OF]: goal.identity.name } };
      const record = new LiveObject(api, { ...goal, identity }, io);
      this.record = () => record.apply(owner, { apiVersion, kind, metadata, data: { digest } }, false);
    } else if (!live || isTerminating(live) || hasFinished(live)) {
      this.isOver = true;
      return { action: 'none', before: undefined, after: object };
    }
    try {
      return await super.apply(owner, object, isDryRun);
    } catch (error) {
      // The old version is about to go anyway, so the new one need not wait for that.
      if (!live || !hasFinished(live) || !hasCode(error, 'immutable_field')) throw error;
      if (isDryRun) return { action: 'create', before: undefined, after: object };
      await api.delete(goal.identity, uidOf(live));
      return super.apply(owner, object, false);
    }
  }

  override async awaitReady(first: Tree): Promise<Tree> {
    if (this.isOver) return first;
    const ready = await super.awaitReady(first);
    // A Job that is suspended counts as ready too.
    if (hasFinished(ready)) await this.record?.();
    return ready;
  }
}
