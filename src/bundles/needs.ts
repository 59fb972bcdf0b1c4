import type { Problems } from '../errors/problems.js';
import { kindDefinedBy } from '../kubernetes/kinds.js';
import { DEFINITION, keyOf, NAMESPACE, typeOf, type Identity } from '../kubernetes/object.js';
import { podOf, requirementsOf } from '../kubernetes/pods.js';
import { entriesOf, positionOf } from '../load/tree.js';
import { referencesIn } from '../references/deferred.js';
import { resourcesIn, type Bundle, type Resource } from './bundle.js';
import { early, findField, findMember } from './members.js';

/** Adds the edges that no short form names: the Namespace, the CRD, references, `needs`, and what a pod uses. */
export function addNeeds(bundle: Bundle, problems: Problems): void {
  const definitions = new Map(
    bundle.resources
      .filter(({ identity, form }) => typeOf(identity) === DEFINITION && form !== 'external')
      .map((resource) => [typeOf(kindDefinedBy(resource.object)), resource]),
  );
  for (const resource of bundle.resources) {
    const { identity, object } = resource;
    const namespace: Identity = { apiVersion: 'v1', kind: NAMESPACE, name: identity.namespace ?? '' };
    // An external resource may be one that another part of this bundle makes.
    const implied = [namespace, identity, ...requirementsOf(podOf(identity, object), identity.namespace)]
      .map((each) => bundle.byIdentity.get(keyOf(each)))
      .filter((other) => other !== resource && other?.identity.kind !== '');
    const referenced = referencesIn(resource.declared)
      .filter(({ path }) => path[0] === 'resources')
      .map((reference) => problems.attempt(() => findField(bundle.root, reference))?.resource);
    for (const other of [
      ...implied,
      definitions.get(typeOf(identity)),
      ...referenced,
      ...listed(bundle, resource, problems),
    ]) {
      if (other) resource.needs.add(other);
    }
  }
}

function listed(bundle: Bundle, { declared, group: own }: Resource, problems: Problems): Resource[] {
  return [...own.needs, { names: declared.needs, group: own }].flatMap(({ names, group }) => {
    problems.attempt(() => early(bundle, names, 'needs'));
    return entriesOf(names).flatMap(([index, written]) => {
      const member = problems.attempt(() => {
        const name = early(bundle, written, 'needs');
        return name === undefined ? undefined : findMember(group, name, positionOf(names, index));
      });
      return member ? resourcesIn(member) : [];
    });
  });
}
