import { setMaxListeners } from 'node:events';
import { ProvisioningError } from '../errors/error.js';
import { Problems, refusal, Refusal } from '../errors/problems.js';
import { EventStream } from '../events/stream.js';
import type { StepResult } from '../graph/step.js';
import { applyInfra } from '../operations/apply.js';
import { destroy as destroyInfra } from '../operations/destroy.js';
import type { Confirm, Report } from '../operations/execute.js';
import type { Selectors } from '../operations/select.js';
import { openWorkspace } from '../operations/workspace.js';
import type { Operator } from '../operator.js';
import { startRun, type Phase, type Run } from '../steps/run.js';
import { validateInfra } from '../validate.js';
import { checkOptions } from './options.js';
import type { ApplyOptions, RemovalOptions, RunReport, StepReport, ValidationReport } from './types.js';

export const validate = (options: ApplyOptions): Promise<ValidationReport> => withRun('check', options, validateInfra);

export const converge = (phase: Phase, options: ApplyOptions): Promise<RunReport> =>
  withRun(phase, options, (run, selectors, problems) =>
    applyInfra(run, { selectors, prune: options.prune, expectPlan: options.expectPlan }, confirmOf(options), problems),
  ).then(reportOf);

export const destroy = (options: RemovalOptions): Promise<RunReport> =>
  withRun('apply', options, (run, selectors, problems) =>
    destroyInfra(run, selectors, confirmOf(options), problems),
  ).then(reportOf);

/** The library's counterpart of one call of the command. It prints nothing and asks nothing. */
async function withRun<Result>(
  wanted: Phase,
  options: ApplyOptions,
  operation: (run: Run, selectors: Selectors, problems: Problems) => Promise<Result>,
): Promise<Result> {
  checkOptions(options);
  const provider = options.provider ?? (process.env.PROVISIONING_PROVIDER || undefined);
  const phase = options.check ? 'check' : wanted;
  const signal = AbortSignal.any(options.signal ? [options.signal] : []);
  setMaxListeners(0, signal);
  const events = new EventStream();
  events.subscribe((event) => {
    if (event.type === 'result') options.onProgress?.({ type: 'result', step: stepOf(event.result) });
    else if (event.type !== 'graph' && event.type !== 'graph-end') options.onProgress?.(event);
  });
  const operator: Operator = {
    warn: (message) => events.warn(message),
    mask: (secret) => events.masker.add(secret),
    askSecret: () => Promise.resolve(undefined),
  };
  const labels = Object.entries(options.labels ?? {}).map((pair) => pair.join('='));
  const problems = new Problems();
  let run: Run | undefined;
  try {
    const workspace = await openWorkspace(
      { events, operator, signal },
      { ...options, provider, offline: phase === 'check' },
      problems,
    );
    run = startRun(workspace, phase, options);
    const result = await operation(run, { servers: options.servers ?? [], labels }, problems);
    signal.throwIfAborted();
    return result;
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Refusal) throw new Refusal(error.errors.map((each) => events.maskError(each)));
    throw error instanceof ProvisioningError ? events.maskError(error) : error;
  } finally {
    await run?.hosts.close();
  }
}

const confirmOf =
  ({ confirm }: RemovalOptions): Confirm =>
  async (all) => {
    const losses = all.map(({ text }) => text);
    if (!confirm)
      throw refusal('needs_confirmation', 'this would delete or replace something', {
        details: losses,
        hint: 'Pass `confirm`.',
      });
    if (!(await confirm(losses))) throw refusal('declined', 'nothing was changed');
  };

const stepOf = ({ id, action, status, reason, diff, durationMs, error }: StepResult): StepReport => ({
  id,
  action,
  status,
  reason,
  diff,
  durationMs,
  error,
});

const reportOf = ({ steps, digest }: Report): RunReport => ({
  ok: steps.every(({ error }) => !error),
  steps: steps.map(stepOf),
  digest,
});
