import { rmSync } from 'node:fs';
import { messageOf } from '../errors/error.js';
import { Limit } from '../graph/limit.js';
import { Skip, type Claim, type Outcome, type Step, type StepContext, type StepResult } from '../graph/step.js';
import { asText } from '../load/references/deferred.js';
import { environmentName } from '../render/variables.js';
import type { Run } from '../steps/run.js';
import { formatDuration } from '../text/duration.js';
import type { Attempt, Done, Launcher } from './attempt.js';
import { batchingOf } from './batches.js';
import type { Checkpoint, Ending, Line } from './checkpoint.js';
import { parseCommand } from './command.js';
import { footprintOf, Territory } from './footprint.js';
import { runLocal, scratchOf } from './local.js';
import { markOf } from './processes.js';
import { withInfraValues, withOutputs } from './resolve.js';
import { withRetries, type Deadline } from './retry.js';
import { rollbacksDue } from './rollback.js';
import { runCommand } from './run-command.js';
import { runScript } from './script.js';
import { operationSteps, stepOf } from './steps.js';
import type { Operation, Scope, Work, Workflow } from './workflow.js';

interface WorkflowReport {
  status: Ending;
  /** The operations, then the rollbacks. */
  steps: StepResult[];
  /** By the id of an operation or a rollback: the steps that its last attempt was made of. */
  inner: Map<string, StepResult[]>;
}

/** One run of a workflow, from wherever its checkpoint stands. */
export class Execution {
  private readonly inner = new Map<string, StepResult[]>();
  private readonly territory = new Territory();
  private readonly limits = new Map<Scope, Limit>();
  private readonly deadlines = new Map<Scope, Deadline>();
  /** The failure after which nothing more starts. */
  private haltedBy: string | undefined;

  constructor(
    private readonly run: Run,
    private readonly workflow: Workflow,
    private readonly checkpoint: Checkpoint,
    private readonly launcher: Launcher,
  ) {}

  async execute(): Promise<WorkflowReport> {
    const { run, workflow, checkpoint, inner } = this;
    checkpoint.note({ event: 'begin', process: markOf(process.pid) });
    const forward = operationSteps(workflow, (operation, context) => this.operate(operation, context));
    // Nothing is undone until it is known how the operations that were under way have ended.
    const due = checkpoint.isRollingBack ? forward.filter(({ id }) => this.isUnderWay(id)) : forward;
    const steps = await this.runSteps(due);
    if (checkpoint.isRollingBack && !run.signal.aborted) steps.push(...(await this.runSteps(this.rollbackSteps())));
    const status = this.endingAfter(steps);
    checkpoint.note({ event: 'end', status });
    return { status, steps, inner };
  }

  private endingAfter(steps: StepResult[]): Ending {
    const { run, workflow, checkpoint } = this;
    if (workflow.operations.every(({ id }) => checkpoint.steps.get(id)?.status === 'finished')) return 'succeeded';
    if (run.signal.aborted) return 'interrupted';
    const hasFailedToUndo = steps.some(({ info, error }) => info?.kind === 'rollback' && error);
    return checkpoint.isRollingBack && !hasFailedToUndo ? 'rolled_back' : 'failed';
  }

  private isUnderWay(id: string): boolean {
    return this.checkpoint.steps.get(id)?.isUnderWay ?? false;
  }

  private async runSteps(steps: Step[]): Promise<StepResult[]> {
    const ids = new Set(steps.map(({ id }) => id));
    const unsubscribe = this.run.events.subscribe((event) => {
      if (event.type !== 'result' || !ids.has(event.result.id)) return;
      const { id, status, reason, durationMs } = event.result;
      try {
        if (status === 'failed' || status === 'skipped')
          this.noteUnlessFinished({ event: 'step', id, status, reason, durationMs });
      } catch {
        // Only `workflow status` would have read it, and the run's last line reports the cause.
      }
    });
    return this.run.events.run(steps, this.run.signal, true).finally(unsubscribe);
  }

  private noteUnlessFinished(line: Line & { id: string }): void {
    if (this.checkpoint.steps.get(line.id)?.status !== 'finished') this.note(line);
  }

  private async operate(operation: Operation, context: StepContext): Promise<Outcome> {
    const halt: Claim = {
      admits: () => {
        if (this.haltedBy !== undefined && !this.isUnderWay(operation.id)) throw new Skip(this.haltedBy);
        return true;
      },
      take: () => undefined,
      release: () => undefined,
    };
    const claims = [halt, ...operation.scopes.map((scope) => this.limitOf(scope).claim(operation.id))];
    try {
      return await this.carryOut(operation, context, claims, operation.scopes);
    } catch (error) {
      if (error instanceof Skip || context.signal.aborted || operation.onFailure === 'continue') throw error;
      this.haltedBy ??= operation.id;
      if (operation.onFailure !== 'rollback') throw error;
      // The failure first, or a resume would take this operation for one that is under way.
      this.note({ event: 'step', id: operation.id, status: 'failed', reason: messageOf(error) });
      this.note({ event: 'rollback' });
      throw error;
    }
  }

  /** One at a time. One that fails does not keep the rest from running. */
  private rollbackSteps(): Step[] {
    const due = rollbacksDue(this.workflow, this.checkpoint);
    return due.map((work, index) => ({
      ...stepOf(work, (context) => this.carryOut(work, context, [], [])),
      after: due.slice(Math.max(0, index - 1), index).map(({ id }) => id),
    }));
  }

  private async carryOut(written: Work, context: StepContext, claims: Claim[], scopes: Scope[]): Promise<Outcome> {
    const { run, checkpoint } = this;
    const { id } = written;
    if (checkpoint.steps.get(id)?.status === 'finished')
      return { action: 'none', status: 'unchanged', reason: 'it finished earlier in this run' };
    context.intend('update');
    const work = withOutputs(this.workflow, checkpoint, written);
    const command = work.kind === 'run' ? parseCommand(work.words, work.position) : undefined;
    await context.hold([...claims, ...this.territory.claim(footprintOf(run.infra, work, command))]);

    const startedAt = performance.now();
    this.note({ event: 'step', id, status: 'running' });
    const { outputs, reason, changed } = await withRetries(work.settings, this.deadlineOf(scopes), context, (signal) =>
      this.attempt(work, context, signal),
    );
    this.note({ event: 'step', id, status: 'finished', outputs, reason, durationMs: performance.now() - startedAt });
    if (work.kind === 'local') rmSync(scratchOf({ checkpoint, work }), { recursive: true, force: true });
    return changed ? { action: 'update', status: 'changed', reason } : { action: 'none', status: 'unchanged', reason };
  }

  private async attempt(written: Work, context: StepContext, signal: AbortSignal): Promise<Done> {
    const { run, launcher, checkpoint } = this;
    const results: StepResult[] = [];
    this.inner.set(written.id, results);
    const setting = { signal, events: run.events.nested(written.id, (result) => results.push(result)) };
    const work = await withInfraValues(run, launcher, setting, written);
    const { settings } = work;
    const variables = Object.fromEntries(
      Object.entries(settings.vars ?? {}).map(([name, value]) => [environmentName('VAR', name), asText(value)]),
    );
    const attempt: Attempt = {
      ...setting,
      work,
      settings,
      variables,
      context,
      checkpoint,
      note: (line) => this.note(line),
    };
    if (work.kind === 'local') return runLocal(run, attempt);
    if (work.kind === 'script')
      return launcher.withRun(setting, (fresh) => runScript(fresh, attempt), batchingOf(attempt));
    return runCommand(launcher, attempt, results);
  }

  private note(line: Line): void {
    const { masker } = this.run.events;
    const stored = { ...line };
    if ('reason' in stored) stored.reason &&= masker.text(stored.reason);
    if ('outputs' in stored && stored.outputs) {
      const kept = Object.entries(stored.outputs).map(
        ([key, value]) => [key, masker.text(value ?? '') === value ? value : null] as const,
      );
      stored.outputs = Object.fromEntries(kept);
    }
    this.checkpoint.note(line, stored);
  }

  private limitOf(scope: Scope): Limit {
    const limit = this.limits.get(scope) ?? new Limit(scope.parallelLimit ?? Infinity);
    this.limits.set(scope, limit);
    return limit;
  }

  /** A workflow's time starts with its first operation. */
  private deadlineOf(scopes: Scope[]): Deadline | undefined {
    for (const scope of scopes) {
      if (scope.timeoutMs === undefined || this.deadlines.has(scope)) continue;
      const message = `${scope.label} has used up its timeout of ${formatDuration(scope.timeoutMs)}`;
      this.deadlines.set(scope, { at: performance.now() + scope.timeoutMs, message });
    }
    return scopes.flatMap((scope) => this.deadlines.get(scope) ?? []).sort((a, b) => a.at - b.at)[0];
  }
}
