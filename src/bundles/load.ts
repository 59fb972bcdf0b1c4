import { bundleFile, bundleForms } from '#bundle-schemas';
import type { BundleFile } from '../../schemas/source/bundle.js';
import type { FormName } from '../../schemas/source/bundle-forms.js';
import type { Position } from '../base/errors/error.js';
import { Problems, Refusal } from '../base/errors/problems.js';
import { orderByNeeds } from '../engine/graph/order.js';
import type { Validator } from '../config/yaml/schema.js';
import { positionOf, type Tree } from '../config/yaml/tree.js';
import { loadSchemaCompiler, type SchemaCompiler } from '../config/yaml/user-schema.js';
import { referencesIn, substitute, type Reference } from '../config/references/deferred.js';
import { parsePath } from '../config/references/parse.js';
import { Memo } from '../base/memo.js';
import { build } from './build.js';
import { isFromInfra, nameOf, type Bundle, type Resource } from './bundle.js';
import { checkField, readField } from './fields.js';
import { BundleFlattener } from './flatten.js';
import { identify } from './identities.js';
import { findField } from './members.js';
import { addNeeds, cycleError } from './needs.js';
import { BundleSizeLimit } from './size-limit.js';

export interface BundleRequest {
  name: string;
  /** Where relative paths start. */
  folder: string;
  inputs: Tree;
  /** Leaves a missing input unknown, where that does no harm. */
  mayLackInputs?: boolean;
  /** Where it was asked for, if in a file. */
  position?: Position;
  read(name: string, validator: Validator, problems: Problems, namedAt: Position | undefined): Tree;
  /** Throws for a reference to the infra that can never have a value. */
  checkReference(reference: Reference): void;
  mask(secret: string): void;
}

const validators = new Memo<Validator>();

/** Reads a bundle and checks all that needs no cluster, noting every mistake in `problems`. */
export async function loadBundle(request: BundleRequest, problems: Problems): Promise<Bundle> {
  const bundle = await outlineBundle(request, problems);
  draft(bundle);
  addNeeds(bundle, problems);
  const ordering = orderByNeeds(bundle.resources, (resource) => resource.needs);
  if ('order' in ordering) bundle.resources = ordering.order;
  else problems.include(cycleError(ordering.cycle, nameOf));
  for (const resource of bundle.resources) problems.attempt(() => complete(bundle, resource, request, problems));
  throwIfOverLimit(bundle);
  return bundle;
}

/** Reads a bundle's resources and their identities, without building objects or dependencies. */
export async function outlineBundle(request: BundleRequest, problems: Problems): Promise<Bundle> {
  const compile = await loadSchemaCompiler();
  const validatorOf = (form: FormName | 'root'): Validator =>
    validators.get(form, () => compile(form === 'root' ? bundleFile : bundleForms[form], form, undefined, true));
  const bundle: Bundle = {
    name: request.name,
    folder: request.folder,
    head: { inputs: {} },
    root: {
      path: [],
      members: new Map(),
      unreadable: true,
      namespace: 'default',
      labels: {},
      timeout: undefined,
      needs: [],
    },
    resources: [],
    byIdentity: new Map(),
    customKinds: [],
    secretInputs: new Map(),
    unknown: [],
    sizeLimit: new BundleSizeLimit(request.name),
    validatorOf,
  };
  const files = new Memo<Tree>();
  const read = (name: string, namedAt: Position | undefined): BundleFile =>
    files.get(name, () => request.read(name, validatorOf('root'), problems, namedAt)) as BundleFile;
  const sources = { read, compile: withCache(compile), mask: (secret: string) => request.mask(secret) };
  const flattener = new BundleFlattener(bundle, sources, problems);
  const call = { given: request.inputs, allowMissing: request.mayLackInputs ?? false, position: request.position };
  problems.attempt(() => flattener.fill(bundle.root, [request.name], call));
  throwIfOverLimit(bundle);
  identify(bundle, problems);
  throwIfOverLimit(bundle);
  return bundle;
}

/** Caches compiled schemas, since compiling is slow and a nested bundle may be used thousands of times. */
function withCache(compile: SchemaCompiler): SchemaCompiler {
  const compiled = new Memo<Validator>();
  return (schema, ...rest) => compiled.get(JSON.stringify(schema), () => compile(schema, ...rest));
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
  const drafts = bundle.resources.map(
    (resource) => [resource, build(bundle, resource, resource.declared, ignored)] as const,
  );
  for (const [resource, { object, partial, needs }] of drafts) Object.assign(resource, { object, partial, needs });
}

function complete(bundle: Bundle, resource: Resource, request: BundleRequest, problems: Problems): void {
  for (const reference of referencesIn(resource.declared)) {
    problems.attempt(() => {
      const [root] = reference.path;
      const found = root === 'resources' ? findField(bundle.root, reference) : undefined;
      if (found) checkField(found.resource, found.field, reference);
      else if (isFromInfra(reference)) request.checkReference(reference);
    });
  }
  checkReadyWhen(resource, problems);
  const filled = substitute(resource.declared, (reference) => {
    const found = reference.path[0] === 'resources' && problems.attempt(() => findField(bundle.root, reference));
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
