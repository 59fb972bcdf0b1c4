import type { WorkSettings } from '../../schemas/source/workflow.js';
import { ProvisioningError } from '../base/errors/error.js';
import { Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { Deferred, substitute, type Lookup, type Reference } from '../config/references/deferred.js';
import { check } from '../config/yaml/check.js';
import { formatPath } from '../config/yaml/tree.js';
import type { Workspace } from '../hosts/workspace.js';
import { readFacts } from '../packages/outputs.js';
import { notKnown, type Facts } from '../render/values.js';
import type { OperationContext } from './attempt.js';
import type { Checkpoint, Outputs } from './checkpoint.js';
import type { Launcher } from './launcher.js';
import { isToOperation, outputTarget } from './references.js';
import { checkSettings } from './work.js';
import { nameOf, referencesOf, type Word, type Work, type Workflow } from './workflow.js';
import { isLive } from '../config/settings/target.js';

/** Reads another operation's output from the checkpoint. Null if it held a secret, and so was not recorded. */
export function recordedOutput({ root }: Workflow, { steps }: Checkpoint, reference: Reference): string | null {
  const { operation, hostname, key } = outputTarget(root, reference);
  const progress = steps.get(operation.id);
  // Search each server's outputs too, since a rollback may refer to an operation that finished on only some.
  const servers = progress?.servers ?? new Map<string, Outputs>();
  const candidates = hostname === undefined ? [progress?.outputs, ...servers.values()] : [servers.get(hostname)];
  const value = candidates.find((outputs) => outputs && Object.hasOwn(outputs, key))?.[key];
  if (value !== undefined) return value;
  const where = hostname === undefined ? '' : ` on ${hostname}`;
  const hint =
    suggest(key, Object.keys(candidates[0] ?? {})) ?? 'Its script writes key=value lines to $PROVISIONING_OUTPUT.';
  const message = `${nameOf(operation)} left no output "${key}"${where}`;
  throw new ProvisioningError('missing_output', message, { position: reference.locate(), hint });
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
export async function withInfraValues(launcher: Launcher, context: OperationContext, work: Work): Promise<Work> {
  const live = referencesOf(work).filter(isLive);
  const observe = async (fresh: Workspace): Promise<Map<string, unknown>> => {
    await fresh.fleet.observe();
    const facts = await readFacts(fresh, live);
    return new Map(live.map((reference) => [formatPath(reference.path), valueOf(fresh, reference, facts)]));
  };
  const observed = live.length > 0 ? await launcher.open(context, observe) : undefined;
  const { workspace } = launcher;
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
