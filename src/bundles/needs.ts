import { ProvisioningError } from '../base/errors/error.js';
import type { Problems } from '../base/errors/problems.js';
import { kindDefinedBy } from './kubernetes/kinds.js';
import { DEFINITION, keyOf, NAMESPACE, typeOf, type ObjectRef } from './kubernetes/object.js';
import { podOf, requirementsOf } from './kubernetes/pods.js';
import { entriesOf, positionOf } from '../config/yaml/tree.js';
import { referencesIn } from '../config/references/deferred.js';
import { resourcesIn, type Bundle, type Resource } from './bundle.js';
import { literalText, findField, findMember } from './members.js';

/** Adds the dependencies that no short form names: the Namespace, the CRD, references, `needs`, and what a pod uses. */
export function addNeeds(bundle: Bundle, problems: Problems): void {
  const definitions = definitionsIn(bundle.resources);
  for (const resource of bundle.resources) {
    const referenced = referencesIn(resource.declared)
      .filter(({ path }) => path[0] === 'resources')
      .flatMap((reference) => problems.attempt(() => findField(bundle.root, reference))?.resource ?? []);
    const implied = impliedNeeds(resource, bundle.byIdentity, definitions);
    for (const other of [...implied, ...referenced, ...listed(bundle, resource, problems)]) resource.needs.add(other);
  }
}

/** The CustomResourceDefinitions, by the `typeOf` of the kind that each adds. */
export function definitionsIn(resources: Resource[]): Map<string, Resource> {
  return new Map(
    resources
      .filter(({ identity, form }) => typeOf(identity) === DEFINITION && form !== 'external')
      .map((resource) => [typeOf(kindDefinedBy(resource.object)), resource]),
  );
}

/** The unwritten needs of a resource: its Namespace, its CRD, what its pods use, and its owner if it is external. */
export function impliedNeeds(
  resource: Resource,
  byIdentity: Map<string, Resource>,
  definitions: Map<string, Resource>,
): Resource[] {
  const { identity, object } = resource;
  const namespace: ObjectRef = { apiVersion: 'v1', kind: NAMESPACE, name: identity.namespace ?? '' };
  const named = [namespace, identity, ...requirementsOf(podOf(identity, object), identity.namespace)];
  return [...named.map((each) => byIdentity.get(keyOf(each))), definitions.get(typeOf(identity))].filter(
    (other): other is Resource => other !== undefined && other !== resource && other.identity.kind !== '',
  );
}

/** `cycle` ends with the resource that it starts with. */
export function cycleError(cycle: Resource[], nameOf: (resource: Resource) => string): ProvisioningError {
  const [position, ...related] = cycle.slice(0, -1).flatMap((resource) => resource.locate() ?? []);
  const message = `these resources wait for each other: ${cycle.map(nameOf).join(' → ')}`;
  return new ProvisioningError('cycle', message, { position, related });
}

function listed(bundle: Bundle, { declared, group: own }: Resource, problems: Problems): Resource[] {
  return [...own.needs, { names: declared.needs, group: own }].flatMap(({ names, group }) => {
    problems.attempt(() => literalText(bundle, names, 'needs'));
    return entriesOf(names).flatMap(([index, written]) => {
      const member = problems.attempt(() => {
        const name = literalText(bundle, written, 'needs');
        return name === undefined ? undefined : findMember(group, name, positionOf(names, index));
      });
      return member ? resourcesIn(member) : [];
    });
  });
}
