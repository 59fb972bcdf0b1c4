import type { StepContext } from '../../graph/step.js';
import { turnsUntil } from '../../kubernetes/poll.js';
import { formatPath, type Tree } from '../../load/tree.js';
import { referencesIn, substitute, type Reference } from '../../load/references/deferred.js';
import { targetOf } from '../../settings/target.js';
import { factsFor, secretOutputsOf } from '../../steps/outputs.js';
import { isFromInfra, timeoutOf, type Resource } from '../bundle.js';
import { isSecretField, readField } from '../fields.js';
import { findField } from '../members.js';
import { outsideLookup } from '../outside.js';
import type { Progress } from './progress.js';

/** The declaration, with each reference resolved that can be. */
export async function fillIn(progress: Progress, resource: Resource, context: StepContext): Promise<Tree> {
  const { run, bundle } = progress;
  const { declared } = resource;
  const references = referencesIn(declared);
  await run.values.unlock(declared);
  const facts =
    run.phase === 'check' ? { lenient: true } : await factsFor(run, references.filter(isFromInfra), context);
  const fields = new Map<string, unknown>();
  for (const reference of references.filter(({ path }) => path[0] === 'resources')) {
    fields.set(formatPath(reference.path), await read(progress, reference, timeoutOf(resource), context));
  }
  const outside = outsideLookup(run, bundle, facts);
  return substitute(declared, (reference) => fields.get(formatPath(reference.path)) ?? outside(reference)) as Tree;
}

/** A controller may fill in a field some time after its object counts as ready. */
async function read(
  { run, bundle, api, seen }: Progress,
  reference: Reference,
  timeoutMs: number,
  context: StepContext,
): Promise<unknown> {
  const found = findField(bundle.root, reference);
  if (!found) return undefined;
  const { resource, field } = found;
  const { wanted, live } = seen.get(resource) ?? {};
  let value = readField(resource, wanted, field) ?? readField(resource, live, field);
  if (value === undefined && run.phase === 'apply') {
    context.progress(`waiting: ${formatPath(reference.path)} has no value yet`);
    for await (const { isLast } of turnsUntil(Date.now() + timeoutMs, run.signal)) {
      value = readField(resource, await api?.get(resource.identity), field);
      if (value !== undefined || isLast) break;
    }
  }
  if (isSecretField(resource, field)) run.values.markSecret(value);
  return value;
}

/** Judged by the references, so that the answer does not depend on which secrets this run happens to know. */
export function takesSecrets({ run, bundle }: Progress, { declared }: Resource): boolean {
  return referencesIn(declared).some((reference) => {
    const [root] = reference.path;
    if (root === 'secrets' || root === 'inputs') return true;
    if (root === 'resources') {
      const found = findField(bundle.root, reference);
      return found !== undefined && isSecretField(found.resource, found.field);
    }
    const target = targetOf(run.infra, reference);
    if (target.kind === 'taskserv-output') return secretOutputsOf(target.install).includes(target.key);
    return target.kind === 'cluster-output' && secretOutputsOf(target.cluster.members[0]).includes(target.key);
  });
}
