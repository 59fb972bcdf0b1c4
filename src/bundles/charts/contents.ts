// The objects of a rendered chart, as a bundle of their own.
import { Problems } from '../../base/errors/problems.js';
import { mapChildren, positionOf, type Tree } from '../../config/yaml/tree.js';
import { Bundle, nameOf, type Resource } from '../bundle.js';
import { duplicateError, identify } from '../identities.js';
import { DEFINITION, describe, identityOf, keyOf, typeOf } from '../kubernetes/object.js';
import { buildAll } from '../load.js';
import { addObjects } from '../members.js';
import { hookEventsOf } from './hooks.js';

export interface Contents {
  /** Holds the objects that are no hooks. */
  bundle: Bundle;
  /** Each is a bundle of one object, since two hooks may have the same name. */
  hooks: Bundle[];
}

/** Checks the objects as those of a `file` are checked. Throws all mistakes at once. */
export function contentsOf(outer: Bundle, chart: Resource, objects: Tree[]): Contents {
  const problems = new Problems();
  // Definitions are applied before all else anyway, and deleting one after a hook would delete its objects.
  const isHook = (object: Tree): boolean =>
    hookEventsOf(object).length > 0 && typeOf(identityOf(object)) !== DEFINITION;
  const bundleOf = (own: Tree[]): Bundle => {
    const bundle = new Bundle(outer.request, outer.compile);
    const group = { ...chart.group, members: new Map(), needs: [], namespace: chart.identity.namespace };
    const shared = mapChildren(chart.declared, (value, key) =>
      key === 'timeout' || key === 'check_schema' ? value : undefined,
    );
    const entry = {
      group,
      key: chart.path.at(-1) ?? '',
      shared: shared as Tree,
      locate: () => positionOf(chart.declared, 'chart'),
    };
    addObjects(bundle, entry, own, false);
    identify(bundle, problems);
    return buildAll(bundle, problems);
  };
  const bundle = bundleOf(objects.filter((object) => !isHook(object)));
  const hooks = objects.filter(isHook).map((object) => bundleOf([object]));
  for (const resource of bundle.resources) {
    const other = outer.byIdentity.get(keyOf(resource.identity));
    if (!other || other.form === 'external') continue;
    const message = `${nameOf(other)} and the chart ${nameOf(chart)} both make ${describe(resource.identity)}`;
    problems.include(duplicateError(message, other, chart, 'Leave it to one of them.'));
  }
  problems.throwIfAny();
  return { bundle, hooks };
}

export const allResourcesOf = ({ bundle, hooks }: Contents): Resource[] =>
  [bundle, ...hooks].flatMap(({ resources }) => resources);
