// A chart's hooks: objects that are made, one after another, before or after its other objects change.
import type { Tree } from '../../config/yaml/tree.js';
import type { Io } from '../../engine/unit.js';
import { timeoutOf, type Resource } from '../bundle.js';
import type { Api } from '../kubernetes/api.js';
import { describe, JOB, typeOf, uidOf } from '../kubernetes/object.js';
import { LiveObject } from '../live/live-object.js';
import { annotationOf, type BundleOwner } from '../live/ownership.js';
import { isVolume, remove } from '../live/removal.js';

const wordsOf = (object: Tree, annotation: string): string[] =>
  annotationOf(object, annotation)
    ?.toLowerCase()
    .match(/[^\s,]+/g) ?? [];

/** Such as `pre-install`. Empty for an object that is no hook. */
export const hookEventsOf = (object: Tree): string[] => wordsOf(object, 'helm.sh/hook');

/** The hooks of one event, in Helm's order: by weight, and then by name. */
export function hooksFor(event: string, hooks: Resource[]): Resource[] {
  const weightOf = ({ object }: Resource): number => Number(annotationOf(object, 'helm.sh/hook-weight')) || 0;
  const byName = (a: string, b: string): number => Number(a > b) - Number(a < b);
  return hooks
    .filter(({ object }) => hookEventsOf(object).includes(event))
    .sort((a, b) => weightOf(a) - weightOf(b) || byName(a.identity.name, b.identity.name));
}

/** Makes each hook in turn, and waits for those that run. Then it deletes those whose policy says so. */
export async function runHooks(api: Api, owner: BundleOwner, hooks: Resource[], io: Io): Promise<void> {
  const clear = async (hook: Resource): Promise<void> => {
    const live = isVolume(hook.identity) ? undefined : await api.get(hook.identity);
    if (!live) return;
    owner.requireOwn(live);
    await remove(api, { identity: hook.identity, uid: uidOf(live) }, timeoutOf(hook), io);
  };
  const clearIf = async (policy: string, some: Resource[]): Promise<void> => {
    const asked = some.filter(({ object }) => wordsOf(object, 'helm.sh/hook-delete-policy').includes(policy));
    await Promise.all(asked.map(clear));
  };
  for (const hook of hooks) {
    const { identity, object } = hook;
    const runs = [JOB, 'Pod'].includes(typeOf(identity));
    // Only what runs is made anew. Others change in place, since pods may be using them.
    if (runs) await clear(hook);
    io.progress(`running ${describe(identity)}`);
    const readyWhen = identity.kind === 'Pod' ? { path: 'status.phase', equals: 'Succeeded' } : undefined;
    const live = new LiveObject(api, { identity, readyWhen, timeoutMs: timeoutOf(hook) }, io);
    const { after } = await live.apply(owner, object, false);
    try {
      if (runs) await live.awaitReady(after);
    } catch (error) {
      if (!io.signal.aborted) await clearIf('hook-failed', [hook]);
      throw error;
    }
  }
  await clearIf('hook-succeeded', hooks);
}
