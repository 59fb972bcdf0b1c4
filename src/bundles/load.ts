import { ProvisioningError } from '../base/errors/error.js';
import { Problems, Refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { referencesIn, substitute, type Lookup } from '../config/references/deferred.js';
import { parsePath } from '../config/references/parse.js';
import { findYamlBelow, loadFile, yamlNamesBelow } from '../config/yaml/file.js';
import { positionOf, type Tree } from '../config/yaml/tree.js';
import { loadSchemaCompiler } from '../config/yaml/user-schema.js';
import { build } from './build.js';
import { Bundle, isFromInfra, nameOf, type BundleRequest, type Resource } from './bundle.js';
import { BundleFlattener } from './flatten.js';
import { identify } from './identities.js';
import { addNeeds, inOrder } from './needs.js';
import { checkField, findField, readField } from './references.js';

export const bundleNames = (folders: string[]): string[] => yamlNamesBelow(folders, 'bundles');

/** Makes a function that reads bundles from `bundles/` in these folders. `known` resolves references in place of the environment. */
export function readerOf(folders: string[], known?: Lookup): BundleRequest['read'] {
  return (name, validator, problems, position) => {
    const file = findYamlBelow(folders, 'bundles', name);
    if (file !== undefined) return loadFile(file, validator, problems, position, known);
    const hint = suggest(name, bundleNames(folders)) ?? `Write it in bundles/${name}.yaml.`;
    throw new ProvisioningError('unknown_bundle', `there is no bundle "${name}"`, { position, hint });
  };
}

/** Reads a bundle and checks all that needs no cluster, noting every mistake in `problems`. */
export async function loadBundle(request: BundleRequest, problems: Problems): Promise<Bundle> {
  return buildAll(await outlineBundle(request, problems), problems);
}

/** Builds the objects of resources that have their identities, and puts them in order. */
export function buildAll(bundle: Bundle, problems: Problems): Bundle {
  draft(bundle);
  addNeeds(bundle, problems);
  bundle.resources = inOrder(bundle.resources, nameOf, problems) ?? bundle.resources;
  for (const resource of bundle.resources) problems.attempt(() => complete(bundle, resource, problems));
  throwIfOverLimit(bundle);
  return bundle;
}

/** Reads a bundle's resources and their identities, without building objects or dependencies. */
export async function outlineBundle(request: BundleRequest, problems: Problems): Promise<Bundle> {
  const bundle = new Bundle(request, await loadSchemaCompiler());
  const flattener = new BundleFlattener(bundle, problems);
  const call = { given: request.inputs, allowMissing: request.mayLackInputs ?? false, position: request.position };
  problems.attempt(() => flattener.fill(bundle.root, [request.name], call));
  await flattener.addKustomizations();
  throwIfOverLimit(bundle);
  identify(bundle, problems);
  throwIfOverLimit(bundle);
  return bundle;
}

/** Stops if the bundle is over a size limit. Checking the part that was read would be slow, and find false mistakes. */
function throwIfOverLimit({ sizeLimit: { excess } }: Bundle): void {
  if (excess) throw new Refusal([excess]);
}

/**
 * Builds each resource once, ignoring mistakes. That finds the dependencies, and the ports that a Service takes from
 * its target, for which it does not wait.
 */
function draft(bundle: Bundle): void {
  const ignored = new Problems();
  const drafts = new Map(bundle.resources.map((each) => [each, build(bundle, each, each.declared, ignored)]));
  for (const [resource, { object, partial, needs }] of drafts) Object.assign(resource, { object, partial, needs });
}

/** Checks a resource's references, and builds its object with the fields of other resources that are known offline. */
function complete(bundle: Bundle, resource: Resource, problems: Problems): void {
  for (const reference of referencesIn(resource.declared)) {
    problems.attempt(() => {
      const found = findField(bundle, reference);
      if (found) checkField(found.resource, found.field, reference);
      else if (isFromInfra(reference)) bundle.request.checkReference(reference);
    });
  }
  checkReadyWhen(resource, problems);
  const filled = substitute(resource.declared, (reference) => {
    const found = problems.attempt(() => findField(bundle, reference));
    const value = found ? readField(found.resource, found.resource.object, found.field) : undefined;
    return bundle.sizeLimit.count(value, reference.locate);
  });
  const { object, partial } = build(bundle, resource, filled as Tree, problems);
  Object.assign(resource, { object, partial });
}

function checkReadyWhen(resource: Resource, problems: Problems): void {
  const rule = resource.declared.ready_when;
  if (!rule || resource.invalid || Object.values(rule).some((value) => typeof value !== 'string')) return;
  const position = positionOf(rule, 'path') ?? resource.locate();
  const hasOnlyCondition = rule.condition !== undefined && rule.equals === undefined;
  const isValid = rule.path === undefined ? hasOnlyCondition : parsePath(rule.path) !== undefined;
  if (!isValid) {
    const hint = 'Write { condition: Ready }, or { path: status.phase, equals: Running }.';
    problems.add('invalid_value', `${nameOf(resource)}: ready_when needs a condition or a path`, { position, hint });
  }
}
