// `workflow run`, `resume`, `list` and `status`, and `graph` for a workflow.
import { ProvisioningError } from '../base/errors/error.js';
import { Problems, refusal } from '../base/errors/problems.js';
import { formatDuration } from '../base/text/duration.js';
import { oneLine } from '../base/text/printable.js';
import type { Call, Command } from '../commands/call.js';
import { graphResult } from '../commands/infra.js';
import { failuresOf, stepsResult, type Result } from '../commands/result.js';
import type { StepResult } from '../engine/graph/step.js';
import type { Workspace } from '../hosts/workspace.js';
import { describeReport, stepJson } from '../report/steps.js';
import type { Screen } from '../report/style.js';
import { table } from '../report/table.js';
import type { Failure } from '../report/errors.js';
import { Checkpoint } from './checkpoint.js';
import { Execution } from './execution.js';
import { readWorkflow, workflowNames } from './files.js';
import { Launcher } from './launcher.js';
import { listedUnits } from './load.js';
import type { NotRolledBack } from './rollback.js';
import { beginRun, findRun, prepareResume, requireWorkflow, type Prepared } from './start.js';

export async function run(call: Call, dispatch: Command): Promise<Result> {
  const inputs = call.assignments('input');
  const workspace = await call.open();
  const workflow = await requireWorkflow(call, workspace, call.args[0] ?? '', inputs);
  if (call.flags.check) return stepsResult(await workspace.driver.run({ units: listedUnits(workflow) }));
  const checkpoint = beginRun(call, workspace, workflow, inputs);
  return carryOut(call, workspace, { workflow, checkpoint }, dispatch);
}

export async function resume(call: Call, dispatch: Command): Promise<Result> {
  const inputs = call.assignments('input');
  const workspace = await call.open();
  return carryOut(call, workspace, await prepareResume(call, workspace, inputs), dispatch);
}

async function carryOut(call: Call, workspace: Workspace, prepared: Prepared, dispatch: Command): Promise<Result> {
  const { workflow, checkpoint } = prepared;
  const { id, folder } = checkpoint;
  const afterInterruption = `"provisioning workflow resume ${id}" goes on from here.`;
  const launcher = new Launcher(call, workspace, dispatch);
  const execution = new Execution(workspace, workflow, checkpoint, launcher);
  // What an operation's own script prints is often its point, so it is shown in a terminal too.
  const isQuiet = (step: string): boolean => execution.isQuiet(step);
  await call.caller.watch?.(workspace, { progress: 'lines', isQuiet, folder, afterInterruption });
  const steps = await execution.execute();

  const { status } = checkpoint;
  const { inner, notRolledBack } = execution;
  const all = steps.flatMap((step) => [step, ...(inner.get(step.id) ?? [])]);
  return {
    data: { workflow: workflow.name, run: id, status, steps: all.map(stepJson), not_rolled_back: notRolledBack },
    text(screen) {
      const lines = describeReport({ phase: 'apply', steps }, screen, performance.now());
      if (notRolledBack) lines.push(...describeRollback(notRolledBack, screen));
      else if (status === 'failed' && workflow.operations.some(({ rollback }) => rollback))
        lines.push('Nothing was rolled back, since "on_failure" is not "rollback".');
      if (status === 'failed') lines.push(`To go on from here: provisioning workflow resume ${id}`);
      return lines;
    },
    failures: [...earlierFailures(prepared, steps), ...failuresOf(steps.flatMap((step) => causesOf(step, inner)))],
    status: status === 'failed' || status === 'rolled_back' ? 1 : 0,
  };
}

function describeRollback(standing: NotRolledBack[], screen: Screen): string[] {
  if (standing.length === 0) return ['Every operation that had started was rolled back.'];
  const rows = standing.map(({ id, reason }) => [`  ${id}`, oneLine(reason)]);
  return ['', screen.colour.yellow('NOT rolled back, so what these did is still in place:'), ...table(screen, rows)];
}

/** The failed steps inside an operation. The operation itself is added, unless its error only repeats one of theirs. */
function causesOf(operation: StepResult, inner: Execution['inner']): StepResult[] {
  if (!operation.error) return [];
  const failed = (inner.get(operation.id) ?? []).filter(({ error }) => error);
  return failed.some(({ error }) => error?.code === operation.error?.code) ? failed : [...failed, operation];
}

/** A resumed rollback has no step for the failure that set it off, so that is read from the checkpoint. */
function earlierFailures({ workflow, checkpoint }: Prepared, steps: StepResult[]): Failure[] {
  return workflow.operations.flatMap(({ id }) => {
    const { status, reason = '' } = checkpoint.steps.get(id) ?? {};
    if (status !== 'failed' || steps.some((step) => step.id === id)) return [];
    return [{ error: new ProvisioningError('operation_failed', reason), step: id }];
  });
}

export const graph: Command = async (call) => {
  const { server, label, mode } = call.flags;
  if (server ?? label ?? mode) throw refusal('usage', "a workflow's graph takes no --server, --label or --mode");
  const workflow = await requireWorkflow(call, await call.open({ offline: true }), call.args[0] ?? '', {});
  return graphResult(call, listedUnits(workflow));
};

export const list: Command = async (call) => {
  const { folder, searchFolders } = (await call.open({ offline: true })).infra;
  const runs = Checkpoint.all(folder, call.caller.events.masker);
  const items = workflowNames(searchFolders).map((name) => {
    // A file with a mistake is listed all the same; `validate` says what is wrong with it.
    const problems = new Problems();
    const { description, inputs = {} } =
      problems.attempt(() => readWorkflow(searchFolders, name, problems))?.content ?? {};
    const own = runs
      .filter(({ header }) => header.workflow === name)
      .map(({ id, status, header }) => ({ id, status, started: header.started }));
    return { name, description: description ?? null, inputs: Object.keys(inputs), runs: own };
  });
  const rows = items.map(({ name, inputs, runs: [last], description }) =>
    [name, inputs.join(', ') || '-', last?.id ?? '-', last?.status ?? '-', String(description ?? '')].map(oneLine),
  );
  return {
    data: { items },
    text: (screen) => table(screen, rows, ['WORKFLOW', 'INPUTS', 'LAST RUN', 'STATUS', 'DESCRIPTION']),
  };
};

export const status: Command = async (call) => {
  const checkpoint = findRun(await call.open({ offline: true }), call.args[0]);
  const { id, header, steps, status: state } = checkpoint;
  const items = [...new Set([...header.operations, ...steps.keys()])].map((step) => {
    const { status: own = 'pending', reason = null, durationMs, servers } = steps.get(step) ?? {};
    return {
      id: step,
      status: own === 'running' && state !== 'running' ? 'interrupted' : own,
      reason,
      duration_ms: durationMs === undefined ? null : Math.round(durationMs),
      finished_on: [...(servers?.keys() ?? [])],
    };
  });
  const rows = items.map(({ id, status, duration_ms: ms, reason }) =>
    [id, status, ms === null ? '-' : formatDuration(ms), reason ?? ''].map(oneLine),
  );
  const { workflow, started, inputs } = header;
  return {
    data: { workflow, run: id, status: state, started, inputs, items },
    text: (screen) => [
      oneLine(`${workflow}, run ${id}, started ${started}: ${state.replace('_', ' ')}`),
      '',
      ...table(screen, rows, ['STEP', 'STATUS', 'TIME', 'NOTE']),
    ],
  };
};
