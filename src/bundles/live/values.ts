// Resolves the references in a resource's declaration.
import type { Io } from '../../engine/unit.js';
import type { Workspace } from '../../hosts/workspace.js';
import type { Api } from '../kubernetes/api.js';
import { attemptsUntil } from '../kubernetes/poll.js';
import { referencesIn, substitute, type Reference } from '../../config/references/deferred.js';
import { formatPath, type Tree } from '../../config/yaml/tree.js';
import { readFacts, secretOutputsOf, sourcesOf } from '../../packages/outputs.js';
import type { Facts } from '../../render/values.js';
import { targetOf } from '../../config/settings/target.js';
import { isFromInfra, timeoutOf, type Resource } from '../bundle.js';
import { isSecretField, readField } from '../fields.js';
import { findField } from '../members.js';
import { outsideLookup } from '../outside.js';
import type { BundleUse } from '../use.js';

/** For each resource that has had its turn: what was asked for, and what the cluster has or would have. */
export type Applied = Map<Resource, { wanted?: Tree; live?: Tree; changes?: boolean }>;

/** What the resources of one bundle share during one command. */
export interface BundleState {
  readonly workspace: Workspace;
  readonly use: BundleUse;
  readonly applied: Applied;
  readonly api: Api | undefined;
  readonly showsDiffs: boolean;
}

/** The declaration, with each reference resolved that can be. */
export async function fillIn(
  state: BundleState,
  resource: Resource,
  io: Io,
): Promise<{ filled: Tree; readsSecretOutput: boolean }> {
  const { workspace } = state;
  const facts = await readFacts(workspace, referencesIn(resource.declared).filter(isFromInfra), io);
  const filled = await fill(state, resource, facts, io);
  // An output that is not declared secret may still contain a secret.
  return {
    filled,
    readsSecretOutput: [...(facts.outputs?.values() ?? [])].some((value) => workspace.values.isSecret(value)),
  };
}

export const fillInOffline = (state: BundleState, resource: Resource): Promise<Tree> =>
  fill(state, resource, { lenient: true }, undefined);

async function fill(state: BundleState, resource: Resource, facts: Facts, io: Io | undefined): Promise<Tree> {
  const { workspace, use } = state;
  const { declared } = resource;
  await workspace.values.unlock(declared);
  const fields = new Map<string, unknown>();
  for (const reference of referencesIn(declared).filter(({ path }) => path[0] === 'resources')) {
    fields.set(formatPath(reference.path), await read(state, reference, io?.deadline(timeoutOf(resource)) ?? 0, io));
  }
  const outside = outsideLookup(workspace, use.bundle, facts);
  return substitute(declared, (reference) => fields.get(formatPath(reference.path)) ?? outside(reference)) as Tree;
}

/** Reads a field of another resource. A controller may fill it in some time after its object counts as ready. */
async function read(
  { workspace, use, api, applied }: BundleState,
  reference: Reference,
  deadline: number,
  io: Io | undefined,
): Promise<unknown> {
  const found = findField(use.bundle.root, reference);
  if (!found) return undefined;
  const { resource, field } = found;
  const { wanted, live } = applied.get(resource) ?? {};
  let value = readField(resource, wanted, field) ?? readField(resource, live, field);
  if (value === undefined && deadline > Date.now()) {
    io?.progress(`waiting: ${formatPath(reference.path)} has no value yet`);
    for await (const { isLast } of attemptsUntil(deadline, workspace.signal)) {
      value = readField(resource, await api?.get(resource.identity), field);
      if (value !== undefined || isLast) break;
    }
  }
  if (isSecretField(resource, field)) workspace.values.markSecret(value);
  return value;
}

/** Judged by the references, so that the answer does not depend on which secrets this run happens to know. */
export function takesSecrets({ workspace, use }: BundleState, { declared }: Resource): boolean {
  return referencesIn(declared).some((reference) => {
    const [root] = reference.path;
    if (root === 'secrets' || root === 'inputs') return true;
    if (root === 'resources') {
      const found = findField(use.bundle.root, reference);
      return found !== undefined && isSecretField(found.resource, found.field);
    }
    const target = targetOf(workspace.infra, reference);
    return 'key' in target && secretOutputsOf(sourcesOf(target)[0]).includes(target.key);
  });
}
