import type { Api } from '../kubernetes/api.js';
import { describe } from '../kubernetes/object.js';
import { judge } from '../kubernetes/pod-failure.js';
import type { Readiness } from '../kubernetes/readiness.js';
import { isResolved } from '../../config/references/deferred.js';
import { list } from '../../base/text/words.js';
import { nameOf, type Bundle, type Resource } from '../bundle.js';
import type { BundleOwner } from './ownership.js';

type ResourceStatus = { resource: Resource; state: Readiness['state'] | 'blocked'; reason?: string };

/** The state of each resource. `api` is undefined if the cluster is not installed yet. */
export async function statusOf(bundle: Bundle, owner: BundleOwner, api: Api | undefined): Promise<ResourceStatus[]> {
  const look = async ({ identity, form, declared }: Resource): Promise<Readiness | undefined> => {
    if (!api) return undefined;
    const live = await api.get(identity);
    if (!live && form === 'external') return { state: 'error', reason: `${describe(identity)} does not exist` };
    if (!live) return undefined;
    const objection = form === 'external' ? undefined : owner.objectionTo(live);
    if (objection) return { state: 'error', reason: objection.message };
    return judge(api, live, isResolved(declared.ready_when) ? declared.ready_when : undefined);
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
