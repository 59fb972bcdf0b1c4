import type { Problems } from '../base/errors/problems.js';
import { orderByNeeds } from '../engine/graph/order.js';
import { describe } from './kubernetes/object.js';
import type { Bundle, Resource } from './bundle.js';
import { isKnown } from './identities.js';
import { cycleError, definitionsIn, impliedNeeds } from './needs.js';

/** Checks bundles that go to one cluster against each other, and adds the edges between them. */
export function linkBundles(bundles: Bundle[], problems: Problems): void {
  const owners = ownersIn(bundles, problems);
  const definitions = definitionsIn([...owners.values()]);
  const resources = bundles.flatMap((bundle) => bundle.resources);
  // Report only a new cycle. One inside a single bundle has been reported already.
  const wasOrdered = 'order' in orderByNeeds(resources, ({ needs }) => needs);
  for (const resource of resources) {
    for (const other of impliedNeeds(resource, owners, definitions)) resource.needs.add(other);
  }
  const ordering = orderByNeeds(resources, ({ needs }) => needs);
  if (wasOrdered && 'cycle' in ordering) problems.include(cycleError(ordering.cycle, ({ id }) => id));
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
      const related = other.locate();
      problems.add('duplicate_object', message, {
        position: resource.locate(),
        related: related && [related],
        hint: 'Nest one in the other, or mark it "external: true" in one of them.',
      });
    }
  }
  return owners;
}
