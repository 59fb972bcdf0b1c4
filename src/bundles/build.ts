import type { Problems } from '../base/errors/problems.js';
import { Deferred, isResolved } from '../config/references/deferred.js';
import { check } from '../config/yaml/check.js';
import { childSchema, type Schema } from '../config/yaml/schema.js';
import { mapChildren, merge, type Tree } from '../config/yaml/tree.js';
import { nameOf, type Bundle, type Resource } from './bundle.js';
import { Expansion, nonEmpty } from './forms/expansion.js';
import { expandForm } from './forms/index.js';
import { LABEL_KEY, LABEL_RULE, LABEL_VALUE } from './kubernetes/names.js';
import { treeAt } from './kubernetes/object.js';
import { podOf } from './kubernetes/pods.js';
import { brokenRules } from './kubernetes/rules.js';
import { validatorOf, withOctals } from './kubernetes/schema.js';
import { mergeManifest, withoutUndefined } from './manifest.js';

/** `declared` has the types that its schema asks for. `needs` are only those that its short form names. */
export type Built = Pick<Resource, 'object' | 'partial' | 'declared' | 'needs'>;

/**
 * Makes the object from `filled`, which is the declaration with the values known so far. It runs again as more
 * become known, so a value that comes late passes the same checks as one that was written out.
 */
export function build(bundle: Bundle, resource: Resource, filled: Tree, problems: Problems): Built {
  const { form, identity } = resource;
  const expansion = new Expansion(bundle, resource, problems);
  const validator = bundle.validatorOf(form);
  const subject = { path: [nameOf(resource)] };
  const checked = filled === resource.declared ? filled : check(validator, filled, expansion, subject);
  const declared = withoutUnknownParts(validator.schema, checked ?? {}, expansion) as Resource['declared'];
  if (resource.invalid) expansion.partial = true;
  expansion.isFormPartial = expansion.partial;
  const head = {
    apiVersion: identity.apiVersion,
    kind: identity.kind,
    metadata: { name: identity.name, namespace: identity.namespace },
  };
  if (form === 'external' || form === 'chart' || identity.kind === '' || !checked) {
    return { object: withoutUndefined(head), partial: form !== 'external', declared, needs: expansion.needs };
  }
  let body = treeAt(declared, 'object');
  if (form !== 'object') {
    const labels = nonEmpty(merge(resource.group.labels, declared.labels));
    const metadata = withoutUndefined({ labels, annotations: declared.annotations });
    const expanded = withoutUndefined(expandForm(form, declared, expansion));
    body = mergeManifest(merge({ metadata }, expanded), declared.manifest);
  }
  const object = checkObject(withoutUndefined(merge(body, head)), declared, expansion);
  return { object, partial: expansion.partial, declared, needs: expansion.needs };
}

/** Removes each reference that stands for a whole map or list, since no object can be built from it yet. */
function withoutUnknownParts(schema: Schema | undefined, value: unknown, expansion: Expansion): unknown {
  return mapChildren(value, (child, key) => {
    const inner = childSchema(schema, key);
    if (!(child instanceof Deferred)) return withoutUnknownParts(inner, child, expansion);
    if (inner?.type !== 'object' && inner?.type !== 'array') return child;
    expansion.partial = true;
    const isRequired = (schema as { required?: unknown[] }).required?.includes(key);
    if (!isRequired) return undefined;
    return inner.type === 'object' ? {} : [];
  });
}

function checkObject(object: Tree, declared: Resource['declared'], expansion: Expansion): Tree {
  const { identity } = expansion.resource;
  checkLabels(treeAt(object, 'metadata'), expansion);
  const pod = podOf(identity, object);
  if (pod !== object) checkLabels(treeAt(pod, 'metadata'), expansion);
  const isStrict = declared.check_schema !== false;
  const validator = validatorOf(identity, expansion.partial, isStrict ? expansion.bundle.customKinds : []);
  if (!isStrict) validator.validate = () => true;
  const subject = { path: [nameOf(expansion.resource)] };
  const checked =
    (check(validator, withOctals(validator.schema, object), expansion, subject) as Tree | undefined) ?? object;
  // A part that is invalid or not known yet would seem to break these rules.
  if (isStrict && !expansion.partial && isResolved(checked)) {
    for (const [message, ...location] of brokenRules(identity, checked))
      expansion.fail('invalid_value', message, location);
  }
  return checked;
}

function checkLabels(metadata: Tree, expansion: Expansion): void {
  for (const field of ['labels', 'annotations']) {
    const map = treeAt(metadata, field);
    for (const [key, value] of Object.entries(map)) {
      if (!LABEL_KEY.test(field === 'labels' ? key : key.toLowerCase())) {
        const hint = `It must be ${LABEL_RULE}. A DNS name and a slash may come first.`;
        expansion.fail('invalid_name', `"${key}" cannot be a key of ${field}`, [map, key], hint);
      } else if (field === 'labels' && typeof value === 'string' && !LABEL_VALUE.test(value)) {
        const hint = `It must be ${LABEL_RULE}.`;
        expansion.fail('invalid_name', `the label ${key} cannot be "${value}"`, [map, key], hint);
      }
    }
  }
}
