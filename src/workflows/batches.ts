import { budgetOf, type Batching } from '../batches/batching.js';
import { COMMANDS, nameOf } from '../cli/catalogue.js';
import type { Problems } from '../errors/problems.js';
import type { StepResult } from '../graph/step.js';
import { positionOf } from '../load/tree.js';
import { exportsOf } from '../render/environment.js';
import { durationOr } from '../text/duration.js';
import { list } from '../text/words.js';
import type { Attempt } from './attempt.js';
import type { Command } from './command.js';
import type { Work } from './workflow.js';

export function batchingOf({ settings, variables }: Attempt): Batching | undefined {
  const { batch, pause, health, max_failures: maxFailures, skip_health: skipHealth } = settings;
  if (batch === undefined) return undefined;
  return {
    sizes: Array.isArray(batch) ? batch : String(batch).split(/ *, */),
    pauseMs: durationOr(pause, 0),
    maxFailures,
    skipHealth,
    health: health && {
      command: health.command,
      timeoutMs: durationOr(health.timeout, 60_000),
      intervalMs: durationOr(health.interval, 1000),
      exports: exportsOf(variables),
    },
  };
}

/** Notes batches that the command of a `run` cannot go in. */
export function checkBatches({ settings }: Work, { name, spec, flags }: Command, problems: Problems): void {
  const key = (['batch', 'max_failures'] as const).find((each) => settings[each] !== undefined);
  if (key === undefined) return;
  const position = positionOf(settings, key, 'key');
  if (!spec.flags?.includes('batch')) {
    const fit = COMMANDS.filter((each) => each.flags?.includes('batch')).map(nameOf);
    problems.add('invalid_value', `"${key}" does not go with ${name}, which cannot be split by server`, {
      position,
      hint: `It goes with a script, and with ${list(fit, fit.length)}.`,
    });
  } else if (flags.batch) {
    problems.add('invalid_value', `"${key}" and --batch cannot both be given`, {
      position,
      hint: 'Use the keys alone.',
    });
  }
}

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
