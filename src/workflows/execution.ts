import { rmSync } from 'node:fs';
import { messageOf } from '../base/errors/error.js';
import { formatDuration } from '../base/text/duration.js';
import { asText } from '../config/references/deferred.js';
import { Skip, type Claim, type Outcome, type StepResult } from '../engine/graph/step.js';
import { fixedUnit, UNCHANGED, workUnit } from '../engine/simple-units.js';
import type { Io, Links, Unit } from '../engine/unit.js';
import type { Workspace } from '../hosts/workspace.js';
import { environmentName } from '../render/variables.js';
import { batchingOf, type Done, type OperationContext } from './attempt.js';
import { markOf, type Checkpoint, type Ending } from './checkpoint.js';
import { parseCommand } from './command.js';
import { footprintClaims, footprintOf, type Footprint } from './footprint.js';
import type { Launcher } from './launcher.js';
import { runLocal, scratchOf } from './local.js';
import { withInfraValues, withOutputs } from './resolve.js';
import { withRetries, type Deadline } from './retry.js';
import { notRolledBack, rollbacksDue, type NotRolledBack } from './rollback.js';
import { runCommand } from './run-command.js';
import { runScript } from './script.js';
import { linksOf, nameOf, type Operation, type Scope, type Work, type Workflow } from './workflow.js';

/** One run of a workflow, from wherever its checkpoint stands. */
export class Execution {
  /** By the id of an operation or a rollback: the steps that its last attempt was made of. */
  readonly inner = new Map<string, StepResult[]>();
  /** What the rollbacks have left in place. Undefined if the run has not come to rolling back. */
  notRolledBack: NotRolledBack[] | undefined;
  /** The operations and rollbacks whose command would not show its scripts' output by itself either. */
  private readonly quiet = new Set<string>();
  /** Of the operations that are running. */
  private readonly footprints = new Set<Footprint>();
  private readonly deadlines = new Map<Scope, Deadline>();
  /** The failure after which nothing more starts. */
  private haltedBy: string | undefined;

  constructor(
    private readonly workspace: Workspace,
    private readonly workflow: Workflow,
    private readonly checkpoint: Checkpoint,
    private readonly launcher: Launcher,
  ) {}

  /** Returns the steps of the operations, then those of the rollbacks. */
  async execute(): Promise<StepResult[]> {
    const { workspace, workflow, checkpoint } = this;
    checkpoint.note({ event: 'begin', process: markOf(process.pid) });
    // Before a resumed rollback, only the operations that were under way run, to learn how they have ended.
    const due = workflow.operations.filter(({ id }) => !checkpoint.isRollingBack || this.isUnderWay(id));
    const steps = await this.run(due.map((each) => this.unitOf(linksOf(each), (io) => this.operate(each, io))));
    if (checkpoint.isRollingBack && !workspace.signal.aborted) {
      steps.push(...(await this.rollBack()));
      if (!workspace.signal.aborted) this.notRolledBack = notRolledBack(workflow, checkpoint);
    }
    checkpoint.note({ event: 'end', status: this.endingAfter(steps) });
    return steps;
  }

  /** Whether this step is part of a command such as `apply`, where what scripts print is not the point. */
  isQuiet(stepId: string): boolean {
    return [...this.quiet].some((id) => stepId.startsWith(`${id}/`));
  }

  /** Runs the rollbacks one at a time. One that fails does not keep the rest from running. */
  private rollBack(): Promise<StepResult[]> {
    const rollbacks = rollbacksDue(this.workflow, this.checkpoint);
    const units = rollbacks.map((work, index) => {
      const previous = rollbacks[index - 1];
      const links = {
        id: work.id,
        info: { kind: 'rollback', name: nameOf(work) },
        after: previous ? [previous.id] : [],
      };
      return this.unitOf(links, (io) => this.carryOut(work, io, [], []));
    });
    return this.run(units);
  }

  private unitOf(links: Links, work: (io: Io) => Promise<Outcome>): Unit {
    if (!this.checkpoint.hasFinished(links.id)) return workUnit({ ...links, intent: 'update' }, work);
    return fixedUnit(links, { ...UNCHANGED, reason: 'it finished earlier in this run' });
  }

  private endingAfter(steps: StepResult[]): Ending {
    const { workspace, workflow, checkpoint } = this;
    if (workflow.operations.every(({ id }) => checkpoint.hasFinished(id))) return 'succeeded';
    if (workspace.signal.aborted) return 'interrupted';
    const hasFailedToUndo = steps.some(({ info, error }) => info?.kind === 'rollback' && error);
    return checkpoint.rollsBackFinished && !hasFailedToUndo ? 'rolled_back' : 'failed';
  }

  private isUnderWay(id: string): boolean {
    return this.checkpoint.steps.get(id)?.isUnderWay ?? false;
  }

  private async run(units: Unit[]): Promise<StepResult[]> {
    const ids = new Set(units.map(({ id }) => id));
    const unsubscribe = this.workspace.events.subscribe((event) => {
      if (event.type !== 'result' || !ids.has(event.result.id)) return;
      const { id, status, reason, durationMs } = event.result;
      if ((status !== 'failed' && status !== 'skipped') || this.checkpoint.hasFinished(id)) return;
      try {
        this.checkpoint.note({ event: 'step', id, status, reason, durationMs });
      } catch {
        // Ignore a failed write. Only `workflow status` reads this line, and writing the run's last line reports the cause.
      }
    });
    return (await this.workspace.driver.run({ units }).finally(unsubscribe)).steps;
  }

  /** Carries out an operation within its workflows' limits, and follows `on_failure` if it fails. */
  private async operate(operation: Operation, io: Io): Promise<Outcome> {
    const halt: Claim = {
      admits: () => {
        if (this.haltedBy !== undefined && !this.isUnderWay(operation.id)) throw new Skip(this.haltedBy);
        return true;
      },
    };
    const claims = [halt, ...operation.scopes.map(({ limit }) => limit.claim(operation.id))];
    try {
      return await this.carryOut(operation, io, claims, operation.scopes);
    } catch (error) {
      if (error instanceof Skip || io.signal.aborted) throw error;
      if (operation.onFailure !== 'continue') this.haltedBy ??= operation.id;
      const onlyFailed = operation.onFailure !== 'rollback';
      if (onlyFailed && !operation.rollbackIfFailed) throw error;
      // Record the failure before the rollback. Otherwise a resume would take this operation for one that is under way.
      this.checkpoint.note({ event: 'step', id: operation.id, status: 'failed', reason: messageOf(error) });
      this.checkpoint.note({ event: 'rollback', onlyFailed });
      throw error;
    }
  }

  private async carryOut(written: Work, io: Io, claims: Claim[], scopes: Scope[]): Promise<Outcome> {
    const { workspace, checkpoint } = this;
    const { id } = written;
    const work = withOutputs(this.workflow, checkpoint, written);
    const command = work.kind === 'run' ? parseCommand(work.words, work.position) : undefined;
    await io.hold([...claims, ...footprintClaims(footprintOf(workspace.infra, work, command), this.footprints)]);

    const startedAt = performance.now();
    checkpoint.note({ event: 'step', id, status: 'running' });
    const { outputs, reason, changed } = await withRetries(work.settings, this.deadlineOf(scopes), io, (signal) =>
      this.attempt(work, io, signal),
    );
    const durationMs = performance.now() - startedAt;
    checkpoint.note({ event: 'step', id, status: 'finished', outputs, reason, durationMs });
    if (work.kind === 'local') rmSync(scratchOf({ checkpoint, work }), { recursive: true, force: true });
    return changed ? { action: 'update', status: 'changed', reason } : { action: 'none', status: 'unchanged', reason };
  }

  private async attempt(written: Work, io: Io, signal: AbortSignal): Promise<Done> {
    const { workspace, launcher, checkpoint } = this;
    const results: StepResult[] = [];
    this.inner.set(written.id, results);
    const context: OperationContext = {
      signal,
      events: workspace.events.nested(written.id, (result) => results.push(result)),
      watch: (_workspace, { progress }) => {
        if (progress === undefined) this.quiet.add(written.id);
        return Promise.resolve();
      },
    };
    const work = await withInfraValues(launcher, context, written);
    const variables = Object.fromEntries(
      Object.entries(work.settings.vars ?? {}).map(([name, value]) => [environmentName('VAR', name), asText(value)]),
    );
    const attempt = { ...context, work, variables, io, checkpoint, batching: batchingOf(work, variables) };
    if (work.kind === 'local') return runLocal(workspace, attempt);
    if (work.kind === 'run') return runCommand(launcher, attempt, results);
    return launcher.open(attempt, (fresh, call) => runScript(call, fresh, attempt));
  }

  /** The earliest deadline of these workflows. Each one's time starts with its first operation. */
  private deadlineOf(scopes: Scope[]): Deadline | undefined {
    for (const scope of scopes) {
      if (scope.timeoutMs === Infinity || this.deadlines.has(scope)) continue;
      const message = `${scope.label} has used up its timeout of ${formatDuration(scope.timeoutMs)}`;
      this.deadlines.set(scope, { at: performance.now() + scope.timeoutMs, message });
    }
    return scopes.flatMap((scope) => this.deadlines.get(scope) ?? []).sort((a, b) => a.at - b.at)[0];
  }
}
