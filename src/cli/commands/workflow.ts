import { ProvisioningError } from '../../errors/error.js';
import { Problems, refusal } from '../../errors/problems.js';
import type { Step, StepResult } from '../../graph/step.js';
import { describeReport, stepJson } from '../../report/steps.js';
import { table } from '../../report/table.js';
import type { Run } from '../../steps/run.js';
import { formatDuration } from '../../text/duration.js';
import { oneLine } from '../../text/printable.js';
import { Checkpoint } from '../../workflows/checkpoint.js';
import { Execution } from '../../workflows/execution.js';
import { readWorkflow, workflowNames } from '../../workflows/files.js';
import { beginRun, findRun, prepareResume, requireWorkflow } from '../../workflows/start.js';
import { operationSteps } from '../../workflows/steps.js';
import type { Workflow } from '../../workflows/workflow.js';
import type { Call, Handler } from '../call.js';
import { launcherFor } from '../nested.js';

export const run: Handler = async (call) => {
  const inputs = call.inputs();
  const outer = await call.open('apply');
  const workflow = await requireWorkflow(outer, call.args[0] ?? '', inputs, call.problems);
  if (outer.phase === 'check')
    return call.report({
      phase: 'check',
      steps: await outer.events.run(operationSteps(workflow), outer.signal, false),
    });
  await carryOut(call, outer, workflow, beginRun(outer, workflow, inputs, call.flags.provider));
};

export const resume: Handler = async (call) => {
  const inputs = call.inputs();
  const outer = await call.open('apply');
  const { workflow, checkpoint } = await prepareResume(outer, call.args[0], inputs, call.flags.provider, call.problems);
  await carryOut(call, outer, workflow, checkpoint);
};

async function carryOut(call: Call, outer: Run, workflow: Workflow, checkpoint: Checkpoint): Promise<void> {
  const { printer } = call;
  const { id } = checkpoint;
  call.afterInterruption = `"provisioning workflow resume ${id}" goes on from here.`;
  // What a script prints is often its point, so it is shown in a terminal too.
  await call.watch(outer, { plain: true, folder: checkpoint.folder });
  const { status, steps, inner } = await new Execution(
    outer,
    workflow,
    checkpoint,
    launcherFor(call, outer.infra),
  ).execute();

  const failuresOf = (step: StepResult): StepResult[] => {
    const failed = step.error ? (inner.get(step.id) ?? []).filter(({ error }) => error) : [];
    return failed.some(({ error }) => error?.code === step.error?.code) ? failed : [...failed, step];
  };
  // A resumed rollback has no step for the failure that set it off.
  for (const step of workflow.operations.map((operation) => operation.id)) {
    const { status: earlier, reason = '' } = checkpoint.steps.get(step) ?? {};
    if (earlier !== 'failed' || steps.some((each) => each.id === step)) continue;
    printer.fail([new ProvisioningError('operation_failed', reason)], { step });
  }
  call.failSteps({ steps: steps.flatMap(failuresOf) });
  if (status === 'failed' || status === 'rolled_back') call.status ||= 1;
  const all = steps.flatMap((step) => [step, ...(inner.get(step.id) ?? [])]);
  printer.result({ workflow: workflow.name, run: id, status, steps: all.map(stepJson) }, () => [
    ...describeReport({ phase: 'apply', steps }, printer.out, performance.now()),
    ...(status === 'failed' ? [`To go on from here: provisioning workflow resume ${id}`] : []),
    ...(status === 'rolled_back' ? ['What had finished was rolled back, where it has a rollback.'] : []),
  ]);
}

export async function graphOf(call: Call): Promise<{ steps: Step[] }> {
  const { server, label, mode } = call.flags;
  if (server ?? label ?? mode) throw refusal('usage', "a workflow's graph takes no --server, --label or --mode");
  return {
    steps: operationSteps(await requireWorkflow(await call.open('check'), call.args[0] ?? '', {}, call.problems)),
  };
}

export const list: Handler = async (call) => {
  const { folder } = (await call.open('check')).infra;
  const runs = Checkpoint.all(folder);
  const items = workflowNames(folder).map((name) => {
    // A file with a mistake is listed all the same; `validate` says what is wrong with it.
    const problems = new Problems();
    const { description, inputs = {} } = problems.attempt(() => readWorkflow(folder, name, problems))?.content ?? {};
    const own = runs
      .filter(({ header }) => header.workflow === name)
      .map(({ id, status, header }) => ({ id, status, started: header.started }));
    return { name, description: description ?? null, inputs: Object.keys(inputs), runs: own };
  });
  const rows = items.map(({ name, inputs, runs: [last], description }) =>
    [name, inputs.join(', ') || '-', last?.id ?? '-', last?.status ?? '-', String(description ?? '')].map(oneLine),
  );
  call.printer.result({ items }, () =>
    table(call.printer.out, rows, ['WORKFLOW', 'INPUTS', 'LAST RUN', 'STATUS', 'DESCRIPTION']),
  );
};

export const status: Handler = async (call) => {
  const checkpoint = findRun(await call.open('check'), call.args[0]);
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
  const rows = items.map((item) =>
    [item.id, item.status, item.duration_ms === null ? '-' : formatDuration(item.duration_ms), item.reason ?? ''].map(
      oneLine,
    ),
  );
  const { workflow, started, inputs } = header;
  call.printer.result({ workflow, run: id, status: state, started, inputs, items }, () => [
    oneLine(`${workflow}, run ${id}, started ${started}: ${state.replace('_', ' ')}`),
    '',
    ...table(call.printer.out, rows, ['STEP', 'STATUS', 'TIME', 'NOTE']),
  ]);
};
