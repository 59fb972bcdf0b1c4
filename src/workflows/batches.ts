import type { Batching } from '../rollout/batches.js';
import { exportsOf } from '../render/environment.js';
import { paceOf } from '../render/health.js';
import { durationOr } from '../base/text/duration.js';
import type { OperationAttempt } from './attempt.js';
import { parseCommand } from './command.js';
import type { Work } from './workflow.js';

export function batchingOf({ settings, variables }: OperationAttempt): Batching | undefined {
  const { batch, pause, health, max_failures: maxFailures, skip_health: skipHealth } = settings;
  if (batch === undefined) return undefined;
  return {
    sizes: Array.isArray(batch) ? batch : String(batch).split(/ *, */),
    pauseMs: durationOr(pause, 0),
    maxFailures,
    skipHealth,
    health: health && {
      command: health.command,
      ...paceOf(health),
      exports: exportsOf(variables),
    },
  };
}

/** Whether a `run` goes in batches, by its key or by its flag. */
export const isBatchedCommand = ({ kind, settings, words, position }: Work): boolean =>
  kind === 'run' && (settings.batch !== undefined || parseCommand(words, position).given.has('batch'));
