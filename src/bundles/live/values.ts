// Resolves the references in a resource's declaration.
import { poll } from '../../base/retry.js';
import { referencesIn, substitute, type Reference } from '../../config/references/deferred.js';
import { targetOf } from '../../config/settings/target.js';
import { formatPath, type Tree } from '../../config/yaml/tree.js';
import type { Io } from '../../engine/unit.js';
import { secretOutputsOf, sourcesOf } from '../../packages/outputs.js';
import type { Facts } from '../../render/values.js';
import { timeoutOf, type Resource } from '../bundle.js';
import { BACKOFF } from '../kubernetes/api.js';
import { outsideLookup } from '../outside.js';
import { findField, isSecretField, readField } from '../references.js';
import type { BundleState } from './resource-unit.js';

/** For each resource whose unit has run: the object that is wanted, and the one that the cluster has or would have. */
export type Applied = Map<Resource, { wanted?: Tree; live?: Tree; changes?: boolean }>;

/** The declaration, with each reference resolved that can be. An offline check has no `io`. */
export async function fillIn(state: BundleState, resource: Resource, facts: Facts, io?: Io): Promise<Tree> {
  const { workspace, use } = state;
  const { declared } = resource;
  await workspace.values.unlock(declared);
  const fields = new Map<string, unknown>();
  for (const reference of referencesIn(declared)) {
    fields.set(formatPath(reference.path), await read(state, reference, timeoutOf(resource), io));
  }
  const outside = outsideLookup(workspace, use.bundle, facts);
  return substitute(declared, (reference) => fields.get(formatPath(reference.path)) ?? outside(reference)) as Tree;
}

/** Reads a field of another resource. A controller may fill it in some time after its object counts as ready. */
async function read(state: BundleState, reference: Reference, timeoutMs: number, io?: Io): Promise<unknown> {
  const { workspace, use, api, applied } = state;
  const deadline = io?.deadline(timeoutMs) ?? 0;
  const found = findField(use.bundle, reference);
  if (!found) return undefined;
  const { resource, field } = found;
  // Before its unit has run, as when a chart is rendered for --prune, the cluster is asked.
  const { wanted, live } = applied.get(resource) ?? {
    wanted: resource.object,
    live: await api?.get(resource.identity),
  };
  let value = readField(resource, wanted, field) ?? readField(resource, live, field);
  if (value === undefined && deadline > Date.now()) {
    io?.progress(`waiting: ${formatPath(reference.path)} has no value yet`);
    const hasValue = async (): Promise<boolean> => {
      value = readField(resource, await api?.get(resource.identity), field);
      return value !== undefined;
    };
    await poll(hasValue, { ...BACKOFF, timeoutMs: deadline - Date.now(), signal: workspace.signal });
  }
  if (isSecretField(resource, field)) workspace.values.markSecret(value);
  return value;
}

/** Whether a resource's object will hold a secret. */
export function takesSecrets({ workspace, use }: BundleState, { declared }: Resource, facts: Facts): boolean {
  // An output that is not declared secret may still contain a secret.
  if ([...(facts.outputs?.values() ?? [])].some((value) => workspace.values.isSecret(String(value)))) return true;
  // Judge the rest by the references, so that the answer does not depend on which secrets this run happens to know.
  return referencesIn(declared).some((reference) => {
    const [root] = reference.path;
    if (root === 'secrets' || root === 'inputs') return true;
    if (root === 'resources') {
      const found = findField(use.bundle, reference);
      return found !== undefined && isSecretField(found.resource, found.field);
    }
    const target = targetOf(workspace.infra, reference);
    return 'key' in target && secretOutputsOf(sourcesOf(target)[0]).includes(target.key);
  });
}
