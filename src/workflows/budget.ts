import { countOf, type Share } from '../rollout/shares.js';
import type { StepResult } from '../engine/graph/step.js';
import { list } from '../base/text/words.js';
import type { OperationAttempt } from './attempt.js';

/** Names the servers that failed, with a warning, if `max_failures` allows that many and nothing else failed. */
export function excusedFailures(
  { work, events }: OperationAttempt,
  results: StepResult[],
  maxFailures: Share | undefined,
): string | undefined {
  const serversOf = (some: StepResult[]): (string | undefined)[] => [...new Set(some.map(({ info }) => info?.server))];
  // A step that was skipped with no cause is one of a server in maintenance.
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
