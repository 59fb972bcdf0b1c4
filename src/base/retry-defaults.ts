/** For what a workflow operation's `retry` leaves out. The schema's descriptions quote these. */
export const RETRY_DEFAULTS = { delayMs: 1000, backoff: 2, maxDelayMs: 300_000 };
