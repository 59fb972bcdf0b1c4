// Starts a new run of a workflow, or finds an earlier one and checks that it can be resumed.
import { ProvisioningError } from '../base/errors/error.js';
import { refusal, type Problems } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import type { Call } from '../commands/call.js';
import { presentInstalls, presentServers } from '../config/settings/select.js';
import type { Tree } from '../config/yaml/tree.js';
import type { Workspace } from '../hosts/workspace.js';
import { checkPackages } from '../packages/check.js';
import { Packages } from '../packages/packages.js';
import { newRun } from '../report/run-record.js';
import { Checkpoint, withoutSecrets } from './checkpoint.js';
import { loadWorkflow } from './load.js';
import { isToOperation, outputTarget } from './references.js';
import { recordedOutput, withheld } from './resolve.js';
import { undoneSteps } from './rollback.js';
import { referencesOf, worksOf, type Workflow } from './workflow.js';

type Inputs = Record<string, string>;

export interface Prepared {
  workflow: Workflow;
  checkpoint: Checkpoint;
}

/** Loads a workflow. Throws with every mistake in it, its inputs and the infra. */
export async function requireWorkflow(call: Call, workspace: Workspace, name: string, inputs: Tree): Promise<Workflow> {
  const { problems } = call;
  const workflow = await loadWorkflow(workspace, name, inputs, problems);
  // Check the packages now, or a mistake in one would show only when the operation that installs it starts.
  if (workflow?.operations.some(({ kind }) => kind === 'run')) {
    const installs = presentInstalls(presentServers(workspace.infra));
    await checkPackages(new Packages(workspace, [], {}), installs, problems, { withoutSecrets: true });
  }
  problems.throwIfAny();
  return workflow as Workflow;
}

export function beginRun({ flags }: Call, { infra, events }: Workspace, workflow: Workflow, given: Inputs): Checkpoint {
  const { folder } = infra;
  const inputs = withoutSecrets(given, events.masker);
  for (const name of workflow.secretInputs) if (Object.hasOwn(inputs, name)) inputs[name] = null;
  const header = {
    workflow: workflow.name,
    digest: workflow.digest,
    inputs,
    provider: flags.provider ?? null,
    started: new Date().toISOString(),
    operations: workflow.operations.map(({ id }) => id),
  };
  return Checkpoint.create(folder, newRun(folder, 'workflow run'), header, events.masker);
}

/** The run with this id, or the latest of the workflow with this name, or the latest of all. */
export function findRun({ infra, events }: Workspace, wanted: string | undefined): Checkpoint {
  const all = Checkpoint.all(infra.folder, events.masker);
  const found = all.find(({ id, header }) => wanted === undefined || wanted === id || wanted === header.workflow);
  if (found) return found;
  const known = all.flatMap(({ id, header }) => [header.workflow, id]);
  throw refusal('no_match', wanted === undefined ? 'no workflow has run here' : `there is no run of "${wanted}" here`, {
    hint: suggest(wanted ?? '', known) ?? 'Runs are recorded in .provisioning/, on the machine that started them.',
  });
}

/** Reads the workflow again with the run's inputs, and refuses unless the run can go on as it began. */
export async function prepareResume(call: Call, workspace: Workspace, given: Inputs): Promise<Prepared> {
  const { id, header } = findRun(workspace, call.args[0]);
  const hint = `"provisioning workflow run ${header.workflow}" starts it anew.`;
  const inputs = { ...given };
  for (const name of Object.keys({ ...header.inputs, ...given })) {
    const before = header.inputs[name];
    const now = given[name];
    if (before === null && now === undefined) {
      throw refusal('missing_input', `the input "${name}" is secret, so it was not recorded`, {
        hint: `Give it again with --input ${name}=VALUE.`,
      });
    }
    if (before !== null && now !== undefined && now !== before)
      throw refusal('workflow_changed', `the run ${id} began with another value of the input "${name}"`, { hint });
    inputs[name] = before ?? now ?? '';
  }
  if (header.provider !== (call.flags.provider ?? null)) {
    const how = header.provider === null ? 'without --provider' : `with --provider ${header.provider}`;
    throw refusal('usage', `the run ${id} began ${how}, and can only go on that way`);
  }
  const workflow = await requireWorkflow(call, workspace, header.workflow, inputs);
  if (workflow.digest !== header.digest)
    throw refusal('workflow_changed', `the workflow ${workflow.name} has changed since the run ${id} began`, { hint });

  // Read the checkpoint again, since another process may have resumed the run while the workflow was loading.
  const checkpoint = findRun(workspace, id);
  if (checkpoint.status === 'running')
    throw new ProvisioningError('lock_held', `the run ${id} is still going, as process ${checkpoint.process?.pid}`);
  const undone = checkpoint.isRollingBack ? [] : undoneSteps(workflow, checkpoint);
  refuseWithheld(workflow, checkpoint, undone, call.problems);
  if (undone.length > 0) checkpoint.note({ event: 'forget', ids: undone });
  return { workflow, checkpoint };
}

/** Refuses to resume if an operation that is still to run needs an output that was secret, and so is lost. */
function refuseWithheld(workflow: Workflow, checkpoint: Checkpoint, undone: string[], problems: Problems): void {
  const stands = (id: string): boolean => checkpoint.hasFinished(id) && !undone.includes(id);
  const pending = checkpoint.isRollingBack ? [] : workflow.operations.filter(({ id }) => !stands(id));
  for (const reference of pending.flatMap(worksOf).flatMap(referencesOf).filter(isToOperation)) {
    if (!stands(outputTarget(workflow.root, reference).operation.id)) continue;
    if (problems.attempt(() => recordedOutput(workflow, checkpoint, reference)) === null)
      problems.include(withheld(reference));
  }
  problems.throwIfAny();
}
