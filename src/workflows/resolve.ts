import type { WorkSettings } from '../../schemas/source/workflow.js';
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { check } from '../config/yaml/check.js';
import { formatPath } from '../config/yaml/tree.js';
import { Deferred, referencesIn, substitute, type Lookup, type Reference } from '../config/references/deferred.js';
import { notKnown, type Facts } from '../render/values.js';
import { readFacts } from '../packages/outputs.js';
import type { Workspace } from '../hosts/workspace.js';
import type { OperationContext } from './attempt.js';
import type { Launcher } from './launcher.js';
import type { Checkpoint } from './checkpoint.js';
import { isToOperation, outputTarget } from './references.js';
import type { Word } from './words.js';
import { checkSettings } from './work.js';
import { nameOf, valuesOf, type Work, type Workflow } from './workflow.js';

/** Null where it held a secret, and was not kept. */
export function recordedOutput({ root }: Workflow, { steps }: Checkpoint, reference: Reference): string | null {
  const { operation, hostname, key } = outputTarget(root, reference);
  const progress = steps.get(operation.id);
  // A rollback may ask an operation that finished on some servers only.
  const candidates =
    hostname === undefined
      ? [progress?.outputs, ...(progress?.servers.values() ?? [])]
      : [progress?.servers.get(hostname)];
  const value = candidates.find((outputs) => outputs && Object.hasOwn(outputs, key))?.[key];
  if (value !== undefined) return value;
  const where = hostname === undefined ? '' : ` on ${hostname}`;
  throw new ProvisioningError('missing_output', `${nameOf(operation)} left no output "${key}"${where}`, {
    position: reference.locate(),
    hint:
      suggest(key, Object.keys(candidates[0] ?? {})) ?? 'Its script writes key=value lines to $PROVISIONING_OUTPUT.',
  });
}

export function withheld({ path, locate }: Reference): ProvisioningError {
  return new ProvisioningError('output_withheld', `${formatPath(path)} held a secret, so it was not recorded`, {
    position: locate(),
    hint: 'Start the workflow anew with "provisioning workflow run".',
  });
}

export function withOutputs(workflow: Workflow, checkpoint: Checkpoint, work: Work): Work {
  return fill(work, (reference) => {
    const value = isToOperation(reference) ? recordedOutput(workflow, checkpoint, reference) : undefined;
    if (value === null) throw withheld(reference);
    return value;
  });
}

/** Fills in secrets, and addresses and outputs as they are now. */
export async function withInfraValues(
  workspace: Workspace,
  launcher: Launcher,
  surroundings: OperationContext,
  work: Work,
): Promise<Work> {
  const live = referencesIn(valuesOf(work)).filter(({ path }) => path[0] === 'servers' || path[0] === 'clusters');
  const observe = async (fresh: Workspace): Promise<Map<string, unknown>> => {
    await fresh.fleet.observe();
    const facts = await readFacts(fresh, live);
    return new Map(live.map((reference) => [formatPath(reference.path), valueOf(fresh, reference, facts)]));
  };
  const observed = live.length > 0 ? await launcher.withWorkspace(surroundings, observe) : undefined;
  return fill(work, (reference) => observed?.get(formatPath(reference.path)) ?? valueOf(workspace, reference, {}));
}

function valueOf({ values }: Workspace, reference: Reference, facts: Facts): unknown {
  const value = values.resolve(new Deferred([reference.path], reference.locate), facts);
  if (value instanceof Deferred) throw notKnown(reference);
  return value;
}

function fill(work: Work, lookup: Lookup): Work {
  const problems = new Problems();
  const lateInputs = work.lateInputs.map((input) => ({ ...input, value: substitute(input.value, lookup) }));
  for (const { name, value, validator } of lateInputs) check(validator, value, problems, { path: ['inputs', name] });
  const settings: WorkSettings = checkSettings(substitute(work.settings, lookup), work.path, problems);
  problems.throwIfAny();
  return { ...work, lateInputs, settings, words: substitute(work.words, lookup) as Word[] };
}
