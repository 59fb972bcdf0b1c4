import type { ReadyWhen } from '../../../schemas/source/bundle-forms.js';
import { readRecord } from '../charts/record.js';
import type { Api } from '../kubernetes/api.js';
import { describe, JOB, typeOf, type ObjectRef } from '../kubernetes/object.js';
import { judge } from '../kubernetes/pod-failure.js';
import type { Readiness } from '../kubernetes/readiness.js';
import { isResolved } from '../../config/references/deferred.js';
import { list } from '../../base/text/words.js';
import { isChart, nameOf, type Bundle, type Resource } from '../bundle.js';
import type { BundleOwner } from './ownership.js';
import { completionOf } from './self-deleting-job.js';

type ResourceStatus = { resource: Resource; state: Readiness['state'] | 'blocked'; reason?: string };

const COMPLETED: Readiness = { state: 'ready', reason: 'it has completed, and deleted itself' };
const missing = (identity: ObjectRef): Readiness => ({
  state: 'error',
  reason: `${describe(identity)} does not exist`,
});

/** The state of each resource. `api` is undefined if the cluster is not installed yet. */
export async function statusOf(bundle: Bundle, owner: BundleOwner, api: Api | undefined): Promise<ResourceStatus[]> {
  const lookAt = async (identity: ObjectRef, rule?: ReadyWhen, isExternal = false): Promise<Readiness | undefined> => {
    if (!api) return undefined;
    const live = await api.get(identity);
    if (!live && isExternal) return missing(identity);
    if (!live) return typeOf(identity) === JOB && (await api.get(completionOf(identity))) ? COMPLETED : undefined;
    const objection = isExternal ? undefined : owner.objectionTo(live);
    return objection ? { state: 'error', reason: objection.message } : judge(api, live, rule);
  };
  /** A chart is as ready as the worst of the objects in its record. */
  const lookAtChart = async (chart: Resource): Promise<Readiness | undefined> => {
    const secret = await api?.get(chart.identity);
    if (!secret) return undefined;
    const { installed, objects } = readRecord(secret);
    const all = await Promise.all(
      objects.map(async (identity) => {
        const own = await lookAt(identity);
        return own ? { ...own, reason: `${describe(identity)}: ${own.reason}` } : missing(identity);
      }),
    );
    const worst = all.find(({ state }) => state === 'error') ?? all.find(({ state }) => state !== 'ready');
    return worst ?? (installed ? { state: 'ready' } : { state: 'in progress', reason: 'its install has not finished' });
  };
  const look = (resource: Resource): Promise<Readiness | undefined> => {
    if (isChart(resource)) return lookAtChart(resource);
    const rule = resource.declared.ready_when;
    return lookAt(resource.identity, isResolved(rule) ? rule : undefined, resource.form === 'external');
  };
  const found = new Map(
    await Promise.all(bundle.resources.map(async (resource) => [resource, await look(resource)] as const)),
  );
  return bundle.resources.map((resource) => {
    const awaited = [...resource.needs].filter((need) => found.get(need)?.state !== 'ready').map(nameOf);
    let blocked = api ? 'it is not applied yet' : 'its cluster is not installed yet';
    if (awaited.length > 0) blocked = `it waits for ${list(awaited)}`;
    const own = found.get(resource);
    // An external object that another resource is yet to make is no error.
    const isBlocked = !own || (resource.form === 'external' && own.state === 'error' && awaited.length > 0);
    return isBlocked ? { resource, state: 'blocked', reason: blocked } : { resource, ...own };
  });
}
