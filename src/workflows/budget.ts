import { budgetOf, type Batching } from '../steps/batches/batching.js';
import type { StepResult } from '../graph/step.js';
import { list } from '../text/words.js';
import type { Attempt } from './attempt.js';

/** The servers that failed, if those are all that did and the budget covers them. It warns of them. */
export function excusedFailures(
  { work, events }: Attempt,
  results: StepResult[],
  maxFailures: Batching['maxFailures'],
): string | undefined {
  const serversOf = (some: StepResult[]): (string | undefined)[] => [...new Set(some.map(({ info }) => info?.server))];
  // A step that was skipped with no cause is one of a server in maintenance.
  const active = serversOf(
    results.filter(({ status, cause, info }) => info?.server && (status !== 'skipped' || cause)),
  );
  const failed = serversOf(results.filter(({ error, cause }) => error ?? cause));
  const budget = budgetOf(maxFailures, active.length);
  if (failed.length === 0 || failed.length > budget || failed.includes(undefined)) return undefined;
  const names = list(failed as string[], 3);
  events.warn(`${work.id} failed on ${names}, which is within its budget of ${budget}`);
  return names;
}
