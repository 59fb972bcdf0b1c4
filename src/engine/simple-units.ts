// Units that have nothing to observe or decide.
import type { Outcome } from './graph/step.js';
import type { Disruption } from './disruption.js';
import type { Io, Links, Unit } from './unit.js';

export const UNCHANGED: Outcome = { action: 'none', status: 'unchanged' };

/** Does nothing. Other units wait for it, so that many edges become few. */
export function junction(links: Links): Unit {
  return fixedUnit(links, UNCHANGED);
}

/** Reports this outcome, and does nothing. */
export function fixedUnit(links: Links, outcome: Outcome): Unit {
  return {
    ...links,
    check: () => outcome,
    observe: () => undefined,
    decide: () => ({ action: outcome.action, isSkipped: outcome.status === 'skipped' }),
    describe: () => outcome.reason,
    apply: () => undefined,
  };
}

/** For work on a server that is in maintenance. */
export function maintenanceUnit(links: Links): Unit {
  return fixedUnit(links, { action: 'none', status: 'skipped', reason: 'the server is in maintenance' });
}

/** Only reads, and so runs in a plan too. It fails if `read` throws. */
export function readingUnit(links: Links, read: (io: Io) => unknown): Unit {
  return { ...links, observe: read, decide: () => ({ action: 'none' }), apply: () => undefined };
}

/** Work that is due every time, such as a script or a pause. Without an `intent`, it counts as no change. */
export function workUnit(
  links: Links,
  work: (io: Io) => Promise<Partial<Outcome> | void>,
  disruption?: Disruption,
): Unit {
  return {
    ...links,
    observe: () => undefined,
    decide: () => ({ action: links.intent ?? 'none' }),
    disrupts: () => disruption,
    apply: (_change, _seen, io) => work(io),
  };
}
