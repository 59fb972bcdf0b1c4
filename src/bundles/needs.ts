// The dependencies between resources, inside one bundle and between the bundles of one cluster.
import type { Problems } from '../base/errors/problems.js';
import { referencesIn } from '../config/references/deferred.js';
import { entriesOf, positionOf } from '../config/yaml/tree.js';
import { orderByNeeds } from '../engine/graph/order.js';
import { resourcesIn, type Bundle, type Resource } from './bundle.js';
import { duplicateError, isKnown } from './identities.js';
import { kindDefinedBy } from './kubernetes/kinds.js';
import { DEFINITION, describe, keyOf, NAMESPACE, typeOf, type ObjectRef } from './kubernetes/object.js';
import { podOf, requirementsOf } from './kubernetes/pods.js';
import { findField, findMember, literalText } from './references.js';

/** Adds the dependencies that no short form names: the Namespace, the CRD, references, `needs`, and what a pod uses. */
export function addNeeds(bundle: Bundle, problems: Problems): void {
  const definitions = definitionsIn(bundle.resources);
  for (const resource of bundle.resources) {
    const referenced = referencesIn(resource.declared).flatMap(
      (reference) => problems.attempt(() => findField(bundle, reference))?.resource ?? [],
    );
    const implied = impliedNeeds(resource, bundle.byIdentity, definitions);
    for (const other of [...implied, ...referenced, ...listed(bundle, resource, problems)]) resource.needs.add(other);
  }
}

/** The CustomResourceDefinitions, by the `typeOf` of the kind that each adds. */
function definitionsIn(resources: Resource[]): Map<string, Resource> {
  return new Map(
    resources
      .filter(({ identity, form }) => typeOf(identity) === DEFINITION && form !== 'external')
      .map((resource) => [typeOf(kindDefinedBy(resource.object)), resource]),
  );
}

/** The unwritten needs of a resource: its Namespace, its CRD, what its pods use, and its owner if it is external. */
function impliedNeeds(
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

/** Sorts resources so that each follows what it needs. If there is a cycle, it reports that and returns undefined. */
export function inOrder(
  all: Resource[],
  label: (each: Resource) => string,
  problems: Problems,
): Resource[] | undefined {
  const ordering = orderByNeeds(all, ({ needs }) => needs);
  if ('order' in ordering) return ordering.order;
  const [position, ...related] = ordering.cycle.slice(0, -1).flatMap((resource) => resource.locate() ?? []);
  const message = `these resources wait for each other: ${ordering.cycle.map(label).join(' → ')}`;
  problems.add('cycle', message, { position, related });
  return undefined;
}

/** The resources under `needs`: the resource's own, and those of the bundles that it is nested in. */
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

/** Checks bundles that go to one cluster against each other, and adds the edges between them. */
export function linkBundles(uses: { bundle: Bundle }[], problems: Problems): void {
  const bundles = uses.map(({ bundle }) => bundle);
  const owners = ownersIn(bundles, problems);
  const definitions = definitionsIn([...owners.values()]);
  const resources = bundles.flatMap((bundle) => bundle.resources);
  // Report only a new cycle. One inside a single bundle has been reported already.
  const wasOrdered = 'order' in orderByNeeds(resources, ({ needs }) => needs);
  for (const resource of resources) {
    for (const other of impliedNeeds(resource, owners, definitions)) resource.needs.add(other);
  }
  if (wasOrdered) inOrder(resources, ({ id }) => id, problems);
}

/** The resource that makes each object, by `keyOf`. Reports one that two bundles make, as the second would fail. */
function ownersIn(bundles: Bundle[], problems: Problems): Map<string, Resource> {
  const owners = new Map<string, Resource>();
  for (const bundle of bundles) {
    for (const [key, resource] of bundle.byIdentity) {
      if (resource.form === 'external' || resource.identity.kind === '' || !isKnown(key)) continue;
      const other = owners.get(key);
      if (!other) {
        owners.set(key, resource);
        continue;
      }
      const first = bundles.find(({ byIdentity }) => byIdentity.get(key) === other);
      const message = `the bundles ${first?.name} and ${bundle.name} both make ${describe(resource.identity)}`;
      const hint = 'Nest one in the other, or mark it "external: true" in one of them.';
      problems.include(duplicateError(message, other, resource, hint));
    }
  }
  return owners;
}
