const MILLISECONDS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const PART = /(\d+(?:\.\d+)?) ?(ms|s|m|h|d) ?/gy;
/** Durations are capped at this, because Node fires a longer timer at once. */
const LONGEST = 2 ** 31 - 1;

/** Milliseconds for `300` (seconds), `90s` or `1h30m`; undefined for anything else. */
export function parseDuration(value: string | number): number | undefined {
  const text = String(value);
  if (/^\d+(\.\d+)?$/.test(text)) return Math.min(Math.round(Number(text) * 1000), LONGEST);
  let total = 0;
  let length = 0;
  for (const [whole, amount, unit] of text.matchAll(PART)) {
    total += Number(amount) * (MILLISECONDS[unit ?? ''] ?? 0);
    length += whole.length;
  }
  return length > 0 && length === text.length ? Math.min(Math.round(total), LONGEST) : undefined;
}

/** Parses a duration that a schema has already checked, or returns `fallback` if none is set. */
export function durationOr(value: string | number | undefined, fallback: number): number {
  return (value === undefined ? undefined : parseDuration(value)) ?? fallback;
}

export function formatDuration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  if (milliseconds < 59_950) return `${Number((milliseconds / 1000).toFixed(1))}s`;
  const seconds = Math.round(milliseconds / 1000);
  return `${Math.floor(seconds / 60)}m${seconds % 60 === 0 ? '' : `${seconds % 60}s`}`;
}
