import { count } from './words.js';

const MILLISECONDS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const PART = /(\d+(?:\.\d+)?) ?(ms|s|m|h|d) ?/gy;
/** Durations are capped at this, because Node fires a longer timer at once. */
const LONGEST = 2 ** 31 - 1;

/** Milliseconds for `300` (seconds), `90s` or `1h30m`; undefined for anything else. */
export function parseDuration(value: string | number, longest = LONGEST): number | undefined {
  const text = String(value);
  if (/^\d+(\.\d+)?$/.test(text)) return Math.min(Math.round(Number(text) * 1000), longest);
  let total = 0;
  let length = 0;
  for (const [whole, amount, unit] of text.matchAll(PART)) {
    total += Number(amount) * (MILLISECONDS[unit ?? ''] ?? 0);
    length += whole.length;
  }
  return length > 0 && length === text.length ? Math.min(Math.round(total), longest) : undefined;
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

/** As in "3 hours", rounded down. */
export function formatAge(milliseconds: number): string {
  const minutes = Math.max(0, Math.floor(milliseconds / 60_000));
  if (minutes < 2) return count(Math.max(0, Math.floor(milliseconds / 1000)), 'second');
  if (minutes < 120) return count(minutes, 'minute');
  return minutes < 48 * 60 ? count(Math.floor(minutes / 60), 'hour') : count(Math.floor(minutes / (24 * 60)), 'day');
}

/** Milliseconds since 1970, for an ISO date or time, which is in UTC unless it names a zone, or for a duration ago. */
export function parseTime(text: string): number | undefined {
  const [, day, time = '00:00', zone = 'Z'] =
    /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:[\d:.]+) ?(Z|[+-]\d\d:?\d\d)?)?$/.exec(text) ?? [];
  // A bare number could be a year.
  const ago = /[a-z]$/.test(text) ? parseDuration(text, Infinity) : undefined;
  if (day === undefined) return ago === undefined ? undefined : Date.now() - ago;
  return Date.parse(`${day}T${time}${zone}`) || undefined;
}
