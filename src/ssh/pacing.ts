import { setTimeout as sleep } from 'node:timers/promises';
import { TurnedAway } from './failures.js';
import { Memo } from '../memo.js';
import { endpointOf, type Route } from './route.js';
import { Gate, Watchdog } from './waiting.js';

/** Enough to keep a processor busy across a slow network. */
const HANDSHAKES = 128;
/** By default, sshd starts to turn clients away at 10 that have not logged in. */
const HANDSHAKES_PER_ENDPOINT = 8;
/** A connection that the network has not taken by then burdens nobody, and must not hold up the others. */
const PATIENCE_MS = 1000;
const RETRIES = 8;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;

/** Limits the handshakes in flight, in all and to each place. */
export class Pacer {
  private readonly all = new Gate(HANDSHAKES);
  private readonly endpoints = new Memo<{ gate: Gate; logins: number }>();

  async run<Result>(
    route: Route,
    signal: AbortSignal,
    handshake: (onConnected: () => void) => Promise<Result>,
  ): Promise<Result> {
    const endpoint = this.endpoints.get(endpointOf(route), () => ({
      gate: new Gate(HANDSHAKES_PER_ENDPOINT),
      logins: 0,
    }));
    for (let retry = 0; ; retry++) {
      const exits = [await endpoint.gate.enter(), await this.all.enter()];
      const leave = (): void => exits.forEach((exit) => exit());
      const patience = new Watchdog();
      patience.start(PATIENCE_MS, leave);
      try {
        signal.throwIfAborted();
        const result = await handshake(() => patience.stop());
        endpoint.logins++;
        return result;
      } catch (error) {
        // With no sign of a crowd, it is more likely a proxy with nothing behind it yet.
        const isCrowded = endpoint.gate.holders > 1 || endpoint.logins > 0;
        if (!(error instanceof TurnedAway) || retry >= (isCrowded ? RETRIES : 2)) throw error;
      } finally {
        patience.stop();
        leave();
      }
      await sleep(Math.min(FIRST_PAUSE_MS * 2 ** retry, LONGEST_PAUSE_MS) * (0.5 + Math.random()));
    }
  }
}
