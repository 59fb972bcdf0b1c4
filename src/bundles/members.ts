// Adds resources to the groups of a bundle.
import type { Position } from '../base/errors/error.js';
import { merge, positionOf, type Tree } from '../config/yaml/tree.js';
import type { Bundle, Group, Resource } from './bundle.js';
import { identityOf } from './kubernetes/object.js';
import type { Locate } from './size-limit.js';

/** An entry of `resources` that stands for objects in full. `shared` is what it says of all of them. */
export interface ObjectsEntry {
  group: Group;
  key: string;
  shared: Tree;
  locate: Locate;
}

/** A new group, which is unreadable until it is filled. So a reference into a broken one is not a second mistake. */
export function innerGroup(outer: Group, key: string): Group {
  return { ...outer, path: [...outer.path, key], members: new Map(), unreadable: true };
}

export function newResource(
  bundle: Bundle,
  known: Pick<Resource, 'group' | 'path' | 'form' | 'declared' | 'locate'>,
): Resource {
  const id = ['resource', bundle.name, ...known.path].join('/');
  // `identify` and `build` fill these in later.
  const unbuilt = {
    identity: { apiVersion: '', kind: '', name: '' },
    object: {},
    partial: true,
    needs: new Set<Resource>(),
  };
  const resource: Resource = { id, ...known, invalid: false, ...unbuilt };
  bundle.resources.push(resource);
  return resource;
}

/** Makes each object a resource `KEY.kind-name`. With `isAlone`, the only one takes the entry's own key. */
export function addObjects(bundle: Bundle, entry: ObjectsEntry, objects: Tree[], isAlone: boolean): Resource[] {
  const { group, key, shared, locate } = entry;
  const inner = { ...innerGroup(group, key), unreadable: false };
  group.members.set(key, inner);
  return objects.map((object) => {
    bundle.sizeLimit.countResource(locate);
    bundle.sizeLimit.count(object, locate);
    const { kind, name, namespace } = identityOf(object);
    let innerKey = `${kind.toLowerCase()}-${name}`;
    while (inner.members.has(innerKey)) innerKey += `-${namespace ?? 'again'}`;
    const holder = isAlone ? group : inner;
    const ownKey = isAlone ? key : innerKey;
    const at = (): Position | undefined => positionOf(object) ?? locate();
    const path = [...holder.path, ownKey];
    const resource = newResource(bundle, {
      group,
      path,
      form: 'object',
      declared: merge(shared, { object }),
      locate: at,
    });
    holder.members.set(ownKey, resource);
    return resource;
  });
}
