import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkSettings } from '../../schemas/source/workflow.js';
import type { Io } from '../engine/unit.js';
import { messageOf, ProvisioningError } from '../base/errors/error.js';
import { Refusal } from '../base/errors/problems.js';
import { durationOr, formatDuration } from '../base/text/duration.js';
import { RETRY_DEFAULTS } from '../base/retry-defaults.js';

type Retry = NonNullable<WorkSettings['retry']>;

/** The end of a whole workflow's time. */
export interface Deadline {
  /** By `performance.now()`. */
  at: number;
  message: string;
}

/** The pause after this many failed attempts. */
export function delayAfter(failures: number, retry: Retry): number {
  const first = durationOr(retry.delay, RETRY_DEFAULTS.delayMs);
  const longest = durationOr(retry.max_delay, Math.max(first, RETRY_DEFAULTS.maxDelayMs));
  return first && Math.min(first * (retry.backoff ?? RETRY_DEFAULTS.backoff) ** (failures - 1), longest);
}

/**
 * Tries until one attempt succeeds. A mistake in the files or the command is not tried again. An attempt whose time is
 * up is stopped and waited for, so that the next one never overlaps it.
 */
export async function withRetries<Result>(
  { retry = { attempts: 1 }, timeout }: WorkSettings,
  deadline: Deadline | undefined,
  io: Io,
  attempt: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const timeoutMs = durationOr(timeout, 0) || Infinity;
  const end = deadline?.at ?? Infinity;
  for (let number = 1; ; number++) {
    const leftMs = end - performance.now();
    const ownMessage = `it was stopped after its timeout of ${formatDuration(timeoutMs)}`;
    const late = new ProvisioningError(
      'operation_timeout',
      deadline && leftMs < timeoutMs ? deadline.message : ownMessage,
    );
    if (leftMs <= 0) throw late;
    io.signal.throwIfAborted();
    const timeUp = new AbortController();
    const limitMs = Math.min(leftMs, timeoutMs);
    const timer = Number.isFinite(limitMs) ? setTimeout(() => timeUp.abort(), limitMs) : undefined;
    const signal = AbortSignal.any([io.signal, timeUp.signal]);
    setMaxListeners(0, signal);
    try {
      return await attempt(signal).finally(() => clearTimeout(timer));
    } catch (caught) {
      io.signal.throwIfAborted();
      const error = timeUp.signal.aborted ? late : caught;
      const pause = delayAfter(number, retry);
      if (number >= retry.attempts || error instanceof Refusal || performance.now() + pause >= end) throw error;
      io.progress(`${messageOf(error)}; attempt ${number + 1} of ${retry.attempts} in ${formatDuration(pause)}`);
      await sleep(pause, undefined, { signal: io.signal });
    }
  }
}
