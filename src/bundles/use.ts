import { ProvisioningError } from '../errors/error.js';
import type { Problems } from '../errors/problems.js';
import { suggest } from '../errors/suggest.js';
import { valueAt } from '../kubernetes/object.js';
import { formatPath, isTree, merge, positionOf, type Tree } from '../load/tree.js';
import { Deferred, referencesIn, substitute, type Lookup, type Reference } from '../references/deferred.js';
import type { Facts } from '../render/values.js';
import type { Infra } from '../settings/infra.js';
import { unsetVariable } from '../settings/read.js';
import { targetOf } from '../settings/target.js';
import type { Run, Workspace } from '../steps/run.js';
import { resolvePath } from '../text/path.js';
import { build } from './build.js';
import { isFromInfra, type Bundle } from './bundle.js';
import { readerOf } from './files.js';
import { accessFor, type Destination } from './live/destination.js';
import { Owner } from './live/ownership.js';
import { loadBundle } from './load.js';

/** What the command line adds to a bundle's entry in the settings. */
export interface BundleOptions {
  inputs?: Record<string, string>;
  kubeconfig?: string;
  context?: string;
}

/** A bundle as this infra uses it. */
export interface BundleUse {
  bundle: Bundle;
  owner: Owner;
  /** Undefined in an offline check and in a rehearsal, unless it is a cluster of the infra. */
  destination: Destination | undefined;
}

/** With `mayLackInputs`, a missing input is unknown, and no mistake. */
export async function openBundle(
  workspace: Workspace,
  name: string,
  options: BundleOptions & { mayLackInputs?: boolean },
  problems: Problems,
): Promise<Bundle> {
  const { infra, values } = workspace;
  const entry = entryOf(infra, name);
  for (const reference of referencesIn(entry?.with)) problems.attempt(() => targetOf(infra, reference));
  if (entry?.with instanceof Deferred) {
    problems.add('invalid_reference', '"with" must list its inputs', { position: positionOf(entry, 'with') });
  }
  const request = {
    name,
    folder: infra.folder,
    inputs: merge(isTree(entry?.with) ? entry.with : undefined, options.inputs),
    mayLackInputs: options.mayLackInputs,
    position: entry && positionOf(infra.settings.bundles, name, 'key'),
    read: readerOf(infra.folder),
    checkReference: (reference: Reference) => void targetOf(infra, reference),
    mask: (secret: string) => values.markSecret(secret),
  };
  return loadBundle(request, problems);
}

export function useOf(run: Run, bundle: Bundle, options: BundleOptions, problems: Problems): BundleUse {
  const destination = problems.attempt(() => destinationOf(run, bundle, options));
  return { bundle, owner: new Owner(run.infra.name, bundle.name), destination };
}

function entryOf({ settings: { bundles = {} } }: Infra, name: string): (typeof bundles)[string] | undefined {
  return Object.hasOwn(bundles, name) ? bundles[name] : undefined;
}

function destinationOf({ infra, phase }: Run, bundle: Bundle, options: BundleOptions): Destination | undefined {
  const entry = entryOf(infra, bundle.name) ?? {};
  if (entry.cluster !== undefined && (entry.kubeconfig ?? entry.context) !== undefined) {
    const message = `the bundle ${bundle.name} has both a cluster and a kubeconfig or context`;
    throw new ProvisioningError('invalid_value', message, { position: positionOf(entry, 'cluster') });
  }
  const file =
    options.kubeconfig === undefined
      ? entry.kubeconfig && resolvePath(infra.folder, entry.kubeconfig)
      : resolvePath('.', options.kubeconfig);
  const context = options.context ?? (options.kubeconfig === undefined ? entry.context : undefined);
  const named =
    entry.cluster === undefined ? bundle.cluster : { name: entry.cluster, position: positionOf(entry, 'cluster') };
  if (!named && bundle.isClusterUnknown && (file ?? context) === undefined && phase !== 'check') {
    throw new ProvisioningError('unknown_cluster', `the cluster of the bundle ${bundle.name} is not known`, {
      hint: 'Give the input or the variable that its `cluster` refers to.',
    });
  }
  if (!named || (file ?? context) !== undefined) {
    const isOutOfBounds = infra.isRehearsal && (options.kubeconfig ?? options.context) === undefined;
    return phase === 'check' || isOutOfBounds ? undefined : { access: accessFor(bundle, file, context) };
  }
  const cluster = infra.clusters.get(named.name);
  if (!cluster) {
    const hint = suggest(named.name, infra.clusters.keys());
    throw new ProvisioningError('unknown_cluster', `the infra has no cluster "${named.name}"`, {
      position: named.position,
      hint,
    });
  }
  const outputs = cluster.package?.manifest.outputs;
  if (!outputs || Object.hasOwn(outputs, 'kubeconfig')) return { cluster };
  throw new ProvisioningError('wrong_kind', `the cluster ${named.name} has no output "kubeconfig"`, {
    position: named.position,
    hint: 'A bundle needs a Kubernetes cluster.',
  });
}

/** What shapes the bundle must be known, except to an offline check. */
export function requireShape(
  { phase, events }: Pick<Run, 'phase' | 'events'>,
  bundle: Bundle,
  problems: Problems,
): void {
  for (const reference of bundle.unknown) {
    const name = formatPath(reference.path);
    if (phase === 'check')
      events.warn(`${name} is not set, so what depends on it in the bundle ${bundle.name} is not checked`);
    else if (reference.path[0] === 'env') problems.include(unsetVariable(reference));
    else if (problems.size === 0) {
      const hint = `Give it with --input ${String(reference.path[1])}=VALUE.`;
      problems.add('missing_input', `the names in the bundle ${bundle.name} depend on ${name}`, {
        position: reference.locate(),
        hint,
      });
    }
  }
}

/** Answers all but the references to resources. Call `unlock` first. */
export function outsideLookup({ values }: Workspace, bundle: Bundle, facts: Facts): Lookup {
  return (reference) => {
    const [root, name, ...rest] = reference.path;
    if (isFromInfra(reference)) return values.resolve(new Deferred([reference.path], reference.locate), facts);
    return root === 'inputs' ? valueAt(bundle.secretInputs.get(String(name)), ...rest) : undefined;
  };
}

/**
 * A missing secret, or one that does not fit where it goes, is found before anything is touched.
 * Returns, by step id, the references to the infra that are still open.
 */
export async function checkSecrets(run: Run, bundle: Bundle, problems: Problems): Promise<[string, Reference[]][]> {
  const open = bundle.resources.filter(({ declared }) =>
    referencesIn(declared).some(({ path }) => path[0] !== 'resources'),
  );
  await run.values.unlock(open.map(({ declared }) => declared));
  const lookup = outsideLookup(run, bundle, { lenient: run.phase === 'check' });
  return open.map((resource) => {
    const filled = substitute(resource.declared, (reference) => problems.attempt(() => lookup(reference)));
    build(bundle, resource, filled as Tree, problems);
    return [resource.id, referencesIn(filled).filter(isFromInfra)];
  });
}
