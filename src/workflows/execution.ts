import { rmSync } from 'node:fs';
import type { Io, Unit } from '../engine/unit.js';
import { messageOf } from '../base/errors/error.js';
import { Limit } from '../engine/graph/limit.js';
import { Skip, type Claim, type Outcome, type StepResult } from '../engine/graph/step.js';
import { asText } from '../config/references/deferred.js';
import { environmentName } from '../render/variables.js';
import type { Workspace } from '../hosts/workspace.js';
import { formatDuration } from '../base/text/duration.js';
import type { OperationAttempt, Done } from './attempt.js';
import { batchingOf } from './batches.js';
import type { Checkpoint, Ending, Line } from './checkpoint.js';
import { parseCommand } from './command.js';
import { footprintOf, Footprints } from './footprint.js';
import type { Launcher } from './launcher.js';
import { runLocal, scratchOf } from './local.js';
import { markOf } from './processes.js';
import { withInfraValues, withOutputs } from './resolve.js';
import { withRetries, type Deadline } from './retry.js';
import { rollbacksDue } from './rollback.js';
import { runCommand } from './run-command.js';
import { runScript } from './script.js';
import { operationUnits, rollbackUnits } from './units.js';
import type { Operation, Scope, Work, Workflow } from './workflow.js';

export interface WorkflowReport {
  status: Ending;
  /** The operations, then the rollbacks. */
  steps: StepResult[];
  /** By the id of an operation or a rollback: the steps that its last attempt was made of. */
  inner: Map<string, StepResult[]>;
}

/** One run of a workflow, from wherever its checkpoint stands. */
export class Execution {
  private readonly inner = new Map<string, StepResult[]>();
  private readonly footprints = new Footprints();
  private readonly limits = new Map<Scope, Limit>();
  private readonly deadlines = new Map<Scope, Deadline>();
  /** The failure after which nothing more starts. */
  private haltedBy: string | undefined;

  constructor(
    private readonly workspace: Workspace,
    private readonly workflow: Workflow,
    private readonly checkpoint: Checkpoint,
    private readonly launcher: Launcher,
  ) {}

  async execute(): Promise<WorkflowReport> {
    const { workspace, workflow, checkpoint, inner } = this;
    checkpoint.note({ event: 'begin', process: markOf(process.pid) });
    const hasFinished = ({ id }: Work): boolean => checkpoint.steps.get(id)?.status === 'finished';
    const forward = operationUnits(workflow, { hasFinished, carryOut: (operation, io) => this.operate(operation, io) });
    // Nothing is undone until it is known how the operations that were under way have ended.
    const due = checkpoint.isRollingBack ? forward.filter(({ id }) => this.isUnderWay(id)) : forward;
    const steps = await this.run(due);
    if (checkpoint.isRollingBack && !workspace.signal.aborted) {
      const carryOut = (work: Work, io: Io): Promise<Outcome> => this.carryOut(work, io, [], []);
      steps.push(...(await this.run(rollbackUnits(rollbacksDue(workflow, checkpoint), { hasFinished, carryOut }))));
    }
    const status = this.endingAfter(steps);
    checkpoint.note({ event: 'end', status });
    return { status, steps, inner };
  }

  private endingAfter(steps: StepResult[]): Ending {
    const { workspace, workflow, checkpoint } = this;
    if (workflow.operations.every(({ id }) => checkpoint.steps.get(id)?.status === 'finished')) return 'succeeded';
    if (workspace.signal.aborted) return 'interrupted';
    const hasFailedToUndo = steps.some(({ info, error }) => info?.kind === 'rollback' && error);
    return checkpoint.isRollingBack && !hasFailedToUndo ? 'rolled_back' : 'failed';
  }

  private isUnderWay(id: string): boolean {
    return this.checkpoint.steps.get(id)?.isUnderWay ?? false;
  }

  private async run(units: Unit[]): Promise<StepResult[]> {
    const ids = new Set(units.map(({ id }) => id));
    const unsubscribe = this.workspace.events.subscribe((event) => {
      if (event.type !== 'result' || !ids.has(event.result.id)) return;
      const { id, status, reason, durationMs } = event.result;
      try {
        if (status === 'failed' || status === 'skipped')
          this.noteUnlessFinished({ event: 'step', id, status, reason, durationMs });
      } catch {
        // Only `workflow status` would have read it, and the run's last line reports the cause.
      }
    });
    return (await this.workspace.driver.run({ units }).finally(unsubscribe)).steps;
  }

  private noteUnlessFinished(line: Line & { id: string }): void {
    if (this.checkpoint.steps.get(line.id)?.status !== 'finished') this.note(line);
  }

  private async operate(operation: Operation, io: Io): Promise<Outcome> {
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
      return await this.carryOut(operation, io, claims, operation.scopes);
    } catch (error) {
      if (error instanceof Skip || io.signal.aborted || operation.onFailure === 'continue') throw error;
      this.haltedBy ??= operation.id;
      if (operation.onFailure !== 'rollback') throw error;
      // The failure is recorded first. Otherwise a resume would take this operation for one that is under way.
      this.note({ event: 'step', id: operation.id, status: 'failed', reason: messageOf(error) });
      this.note({ event: 'rollback' });
      throw error;
    }
  }

  private async carryOut(written: Work, io: Io, claims: Claim[], scopes: Scope[]): Promise<Outcome> {
    const { workspace, checkpoint } = this;
    const { id } = written;
    const work = withOutputs(this.workflow, checkpoint, written);
    const command = work.kind === 'run' ? parseCommand(work.words, work.position) : undefined;
    await io.hold([...claims, ...this.footprints.claim(footprintOf(workspace.infra, work, command))]);

    const startedAt = performance.now();
    this.note({ event: 'step', id, status: 'running' });
    const { outputs, reason, changed } = await withRetries(work.settings, this.deadlineOf(scopes), io, (signal) =>
      this.attempt(work, io, signal),
    );
    this.note({ event: 'step', id, status: 'finished', outputs, reason, durationMs: performance.now() - startedAt });
    if (work.kind === 'local') rmSync(scratchOf({ checkpoint, work }), { recursive: true, force: true });
    return changed ? { action: 'update', status: 'changed', reason } : { action: 'none', status: 'unchanged', reason };
  }

  private async attempt(written: Work, io: Io, signal: AbortSignal): Promise<Done> {
    const { workspace, launcher, checkpoint } = this;
    const results: StepResult[] = [];
    this.inner.set(written.id, results);
    const surroundings = { signal, events: workspace.events.nested(written.id, (result) => results.push(result)) };
    const work = await withInfraValues(workspace, launcher, surroundings, written);
    const { settings } = work;
    const variables = Object.fromEntries(
      Object.entries(settings.vars ?? {}).map(([name, value]) => [environmentName('VAR', name), asText(value)]),
    );
    const attempt: OperationAttempt = {
      ...surroundings,
      work,
      settings,
      variables,
      io,
      checkpoint,
      note: (line) => this.note(line),
    };
    if (work.kind === 'local') return runLocal(workspace, attempt);
    if (work.kind === 'run') return runCommand(launcher, attempt, results);
    return launcher.withWorkspace(surroundings, (fresh, call) => runScript(call, fresh, attempt), batchingOf(attempt));
  }

  private note(line: Line): void {
    const { masker } = this.workspace.events;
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
