// One attempt at an operation or a rollback, and what the three kinds of work have in common.
import { durationOr } from '../base/text/duration.js';
import { list } from '../base/text/words.js';
import type { Caller } from '../commands/call.js';
import type { EventStream } from '../engine/events/stream.js';
import type { StepResult } from '../engine/graph/step.js';
import type { Io } from '../engine/unit.js';
import { exportsOf } from '../render/environment.js';
import { paceOf } from '../render/health.js';
import type { Batching } from '../rollout/batches.js';
import { countOf, type Share } from '../rollout/shares.js';
import type { Checkpoint, Outputs } from './checkpoint.js';
import type { Work } from './workflow.js';

/** Where one attempt's events go, and the signal that stops it. */
export interface OperationContext {
  events: EventStream;
  signal: AbortSignal;
  batching?: Batching;
  watch?: Caller['watch'];
}

export interface OperationAttempt extends OperationContext {
  /** With every reference resolved. */
  work: Work;
  /** `VAR_<KEY>` → text. */
  variables: Record<string, string>;
  io: Pick<Io, 'progress' | 'output'>;
  checkpoint: Checkpoint;
}

export interface Done {
  outputs: Outputs;
  reason: string | undefined;
  changed: boolean;
}

export function batchingOf(work: Work, variables: Record<string, string>): Batching | undefined {
  const { batch, pause, health, max_failures: maxFailures, skip_health: skipHealth } = work.settings;
  if (batch === undefined) return undefined;
  return {
    sizes: Array.isArray(batch) ? batch : String(batch).split(/ *, */),
    pauseMs: durationOr(pause, 0),
    maxFailures,
    skipHealth,
    health: health && { command: health.command, ...paceOf(health), exports: exportsOf(variables) },
  };
}

/** If `max_failures` covers every failure, this warns and returns the failed servers' names. Otherwise undefined. */
export function excusedFailures(
  { work, events }: OperationAttempt,
  results: StepResult[],
  maxFailures: Share | undefined,
): string | undefined {
  const serversOf = (some: StepResult[]): (string | undefined)[] => [...new Set(some.map(({ info }) => info?.server))];
  // Leave out the servers in maintenance, whose steps are skipped with no cause.
  const active = serversOf(
    results.filter(({ status, cause, info }) => info?.server && (status !== 'skipped' || cause)),
  );
  const failed = serversOf(results.filter(({ error, cause }) => error ?? cause));
  const budget = countOf(maxFailures ?? 0, active.length);
  if (failed.length === 0 || failed.length > budget || failed.includes(undefined)) return undefined;
  const names = list(failed as string[], 3);
  events.warn(`${work.id} failed on ${names}, which is within its budget of ${budget}`);
  return names;
}
