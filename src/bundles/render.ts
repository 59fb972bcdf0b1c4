import { ProvisioningError, type Position } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { Deferred, referencesIn, substitute, type Lookup, type Reference } from '../config/references/deferred.js';
import { formatPath, valueAt, type Tree } from '../config/yaml/tree.js';
import { build } from './build.js';
import { isChart, nameOf, type Bundle, type Resource } from './bundle.js';
import { allResourcesOf } from './charts/contents.js';
import { renderOffline } from './charts/offline.js';
import type { Fetching } from './charts/source.js';
import { toYaml } from './kubernetes/write-yaml.js';
import { findField, readField } from './references.js';
import { configurationFor, withDigest } from './rollout.js';

export interface RenderedObject {
  /** The resource, such as `backend.server`. */
  resource: string;
  object: Record<string, unknown>;
  yaml: string;
}

/** A value that is not at hand. The objects hold the reference itself in its place. */
export interface OpenValue {
  resource: string;
  reference: string;
  needs: 'secrets' | 'cluster' | 'servers' | 'environment';
  position: Position | undefined;
}

export interface Rendering {
  /** Each after those that it needs. */
  objects: RenderedObject[];
  /** All of them, as one stream of documents. */
  yaml: string;
  open: OpenValue[];
}

export const NEEDS: Record<OpenValue['needs'], string> = {
  secrets: 'is a secret, which is rendered only on request',
  cluster: 'needs a live cluster',
  servers: "needs the infra's servers",
  environment: 'is not set',
};

/** Without `secrets`, which answers `secrets.…` references, neither those nor secret inputs are rendered. */
export async function render(bundle: Bundle, secrets: Lookup | undefined, fetching: Fetching): Promise<Rendering> {
  const problems = new Problems();
  const made = new Map<Resource, Tree>();
  const open = new Map<string, OpenValue>();
  const lookup: Lookup = (reference) => {
    const [root, name, ...rest] = reference.path;
    if (root === 'inputs') return secrets && valueAt(bundle.secretInputs.get(String(name)), ...rest);
    if (root === 'secrets') return secrets?.(reference);
    const found = findField(bundle, reference);
    return found && readField(found.resource, made.get(found.resource), found.field);
  };
  const objects: RenderedObject[] = [];
  for (const resource of bundle.resources) {
    const name = nameOf(resource);
    const filled = problems.attempt(() => substitute(resource.declared, lookup) as Tree) ?? resource.declared;
    const { object, partial } = build(bundle, resource, filled, problems);
    made.set(resource, object);
    if (resource.form === 'external') continue;
    const missing = referencesIn(partial ? filled : object).map((reference) => ({
      resource: name,
      reference: formatPath(reference.path),
      needs: needsOf(bundle, made, reference),
      position: reference.locate(),
    }));
    for (const value of missing) open.set(`${name} ${value.reference}`, value);
    if (isChart(resource) && !(filled.values instanceof Deferred)) {
      const contents = await renderOffline(bundle, resource, filled, fetching);
      objects.push(...allResourcesOf(contents).map((each) => rendered(each, each.object)));
      continue;
    }
    // Refuse an object with a part left out. It would look complete, and applying it would remove that part.
    if (partial && problems.size === 0) problems.include(unrenderable(resource, missing));
    const sources = resource.form === 'object' ? [] : configurationFor(bundle, resource, object);
    const ownSources = sources.filter(({ form }) => form !== 'external').map((each) => made.get(each) ?? {});
    objects.push(rendered(resource, withDigest(object, ownSources)));
  }
  problems.throwIfAny();
  return { objects, yaml: objects.map(({ yaml }) => `---\n${yaml}`).join(''), open: [...open.values()] };
}

function rendered(resource: Resource, object: Tree): RenderedObject {
  return { resource: nameOf(resource), object: JSON.parse(JSON.stringify(object)) as Tree, yaml: toYaml(object) };
}

function needsOf(bundle: Bundle, made: Map<Resource, Tree>, reference: Reference): OpenValue['needs'] {
  const [root] = reference.path;
  if (root === 'secrets' || root === 'inputs') return 'secrets';
  if (root !== 'resources') return root === 'env' ? 'environment' : 'servers';
  const found = findField(bundle, reference);
  const declared = found && valueAt(made.get(found.resource), ...found.field);
  const [cause] = referencesIn(declared);
  return cause ? needsOf(bundle, made, cause) : 'cluster';
}

function unrenderable(resource: Resource, missing: OpenValue[]): ProvisioningError {
  const message = `${nameOf(resource)} cannot be rendered: a whole part of it is not known`;
  const details = missing.map(({ reference, needs }) => `${reference} ${NEEDS[needs]}`);
  const position = missing[0]?.position ?? resource.locate();
  return new ProvisioningError('unknown_value', message, { position, details });
}
