import pLimit, { type LimitFunction } from 'p-limit';
import { Memo } from '../../base/memo.js';
import { retry } from '../../base/retry.js';
import { ClosedBeforeGreeting, TurnedAway } from './failures.js';
import { endpointOf, type Route } from './route.js';
import { Watchdog } from './waiting.js';

/** Enough to keep a processor busy across a slow network. */
const HANDSHAKES = 128;
/** By default, sshd starts to drop clients once 10 have not logged in yet. */
const HANDSHAKES_PER_ENDPOINT = 8;
/** An attempt with no TCP connection by then stops counting against the limits, so dead servers hold up no others. */
const SLOW_CONNECT_MS = 1000;
const RETRIES_IF_BUSY = 8;
const RETRIES_IF_IDLE = 2;
/** These take over half a minute. OpenSSH's penalty after a few failed logins lasts about 20 seconds. */
const RETRIES_IF_TURNED_AWAY = 45;
const BACKOFF = { firstMs: 50, longestMs: 1000, jitter: 0.5 };

type Handshake<Result> = (onConnected: () => void) => Promise<Result>;

/** Limits the handshakes in flight, in total and to each endpoint, and retries those that sshd drops. */
export class Pacer {
  private readonly limitAll = pLimit(HANDSHAKES);
  private readonly endpoints = new Memo<{ limit: LimitFunction; logins: number }>();

  run<Result>(route: Route, signal: AbortSignal, handshake: Handshake<Result>): Promise<Result> {
    const endpoint = this.endpoints.get(endpointOf(route), () => ({
      limit: pLimit(HANDSHAKES_PER_ENDPOINT),
      logins: 0,
    }));
    const tryOnce = async (): Promise<Result> => {
      const { finished } = await endpoint.limit(() => this.limitAll(() => startHandshake(handshake, signal)));
      const result = await finished;
      endpoint.logins++;
      return result;
    };
    const shouldRetry = (error: unknown, attempt: number): boolean => {
      if (error instanceof TurnedAway) return attempt <= RETRIES_IF_TURNED_AWAY;
      // If we have no other connection there, the cause is more likely a proxy with no server behind it yet.
      const isBusy = endpoint.limit.activeCount > 0 || endpoint.logins > 0;
      return error instanceof ClosedBeforeGreeting && attempt <= (isBusy ? RETRIES_IF_BUSY : RETRIES_IF_IDLE);
    };
    return retry(tryOnce, { ...BACKOFF, shouldRetry });
  }
}

/** Returns when the handshake stops counting against the limits: once it has ended, or is slow to connect. */
async function startHandshake<Result>(
  handshake: Handshake<Result>,
  signal: AbortSignal,
): Promise<{ finished: Promise<Result> }> {
  signal.throwIfAborted();
  const watchdog = new Watchdog();
  const tooSlow = new Promise<void>((resolve) => watchdog.start(SLOW_CONNECT_MS, resolve));
  const finished = handshake(() => watchdog.stop());
  await Promise.race([Promise.allSettled([finished]), tooSlow]);
  watchdog.stop();
  return { finished };
}
