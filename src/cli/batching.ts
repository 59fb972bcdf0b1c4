import type { Batching } from '../steps/batches/batching.js';
import { refusal } from '../errors/problems.js';
import type { Flags } from '../command-line/flags.js';

export function batchingOfFlags({ batch, pause, maxFailures, health, skipHealth }: Flags): Batching | undefined {
  if (batch)
    return { sizes: batch, pauseMs: pause, maxFailures, skipHealth, health: health ? { command: health } : undefined };
  if ([pause, maxFailures, health, skipHealth].every((flag) => flag === undefined)) return undefined;
  throw refusal('usage', '--pause, --max-failures, --health and --skip-health need --batch');
}
