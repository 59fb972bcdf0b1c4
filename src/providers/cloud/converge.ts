import { ProvisioningError } from '../../base/errors/error.js';
import { formatDuration } from '../../base/text/duration.js';
import { ApiError } from './api-error.js';
import type { ProgressCheck, Started } from './cloud.js';
import type { Waiter } from './waiter.js';

export interface Move {
  /** Completes "HOST is still waiting …". */
  title: string;
  /** The id of the server that it is for. */
  on?: string;
  /** Without it, there is nothing to do but wait. */
  run?: () => Started;
}

export interface Goal {
  hostname: string;
  timeoutMs: number;
  /** Looks at the provider, and names what to do now. Undefined once all is done. */
  next: () => Promise<Move | undefined>;
}

/**
 * Looks, makes one move, and looks again. No move relies on an earlier one's reply, so a lost reply,
 * a killed run and a second run at the same time all come to the same thing.
 */
export async function converge(waiter: Waiter, { hostname, timeoutMs, next }: Goal): Promise<void> {
  const deadline = waiter.now() + timeoutMs;
  const late = ({ title }: Move, cause?: ApiError): ProvisioningError =>
    new ProvisioningError('not_ready', `${hostname} is still waiting ${title} after ${formatDuration(timeoutMs)}`, {
      hint: 'running_timeout sets this deadline. The same command takes it up from here.',
      details: cause && [cause.message],
    });
  const done: string[] = [];
  let failed: { key: string; error: ApiError; attempts: number } | undefined;
  let looks = 0;

  for (let move = await next(); move; move = await next()) {
    const key = `${move.on} ${move.title}`;
    const before = failed?.key === key ? failed : undefined;
    if (before?.error.spent) throw before.error;
    // A list may lag behind a move that worked.
    const isWait = !move.run || key === done.at(-1);
    const isRepeat = before !== undefined || done.includes(key);
    if ((isWait || isRepeat) && waiter.now() >= deadline) throw late(move, before?.error);
    if (isWait) {
      await waiter.pause(looks++);
      continue;
    }
    let progress: ProgressCheck | void;
    try {
      progress = await move.run?.();
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      // Even a final "no" gets one more look: another run may have made this move.
      failed = { key, error, attempts: (before?.attempts ?? 0) + 1 };
      await waiter.backOff(error, failed.attempts);
      continue;
    }
    if (progress && !(await waiter.until(progress, deadline - waiter.now()))) throw late(move);
    done.push(key);
    failed = undefined;
    looks = 0;
  }
}
