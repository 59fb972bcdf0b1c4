import { unlessThrows } from '../../base/errors/error.js';

const WORDS = ['@yearly', '@annually', '@monthly', '@weekly', '@daily', '@midnight', '@hourly'];
// The digits are limited, because the cluster refuses a duration that overflows 64 bits.
const INTERVAL = /^@every (\d{1,5}(\.\d+)?h|\d{1,7}(\.\d+)?(ms|s|m)){1,4}$/;

const FIELDS = [
  { title: 'minute', least: 0, most: 59 },
  { title: 'hour', least: 0, most: 23 },
  { title: 'day of the month', least: 1, most: 31 },
  { title: 'month', least: 1, most: 12, names: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ') },
  { title: 'day of the week', least: 0, most: 6, names: 'sun mon tue wed thu fri sat'.split(' ') },
];

/** Why Kubernetes would refuse this schedule. */
export function scheduleError(schedule: string): string | undefined {
  if (schedule.includes('TZ')) return 'the time zone belongs in timeZone';
  if (WORDS.includes(schedule) || INTERVAL.test(schedule)) return undefined;
  if (schedule.startsWith('@every')) return 'it needs a duration, such as 1h30m';
  if (schedule.startsWith('@')) return `the words are ${WORDS.join(', ')}`;
  const parts = schedule.trim().split(/\s+/);
  if (parts.length !== FIELDS.length) return `it has ${parts.length} fields, and needs 5`;
  for (const [index, field] of FIELDS.entries()) {
    const bad = parts[index]?.split(',').find((range) => !isRange(range, field));
    if (bad !== undefined) return `"${bad}" is no ${field.title}, which goes from ${field.least} to ${field.most}`;
  }
  return undefined;
}

function isRange(text: string, { least, most, names = [] }: (typeof FIELDS)[number]): boolean {
  const match = /^(?:[*?]|(\w+)(?:-(\w+))?)(?:\/(\d{1,18}))?$/.exec(text);
  if (!match) return false;
  const [, first = String(least), last = first, step = '1'] = match;
  const read = (word: string): number =>
    /^\d+$/.test(word) ? Number(word) : names.indexOf(word.toLowerCase()) + least;
  return Number(step) > 0 && least <= read(first) && read(first) <= read(last) && read(last) <= most;
}

/** Whether the time zone database has this name. Intl alone also accepts offsets, abbreviations and any letter case. */
export function isTimeZone(name: string): boolean {
  if (!/^[A-Z][\w+-]*(\/[A-Z][\w+-]*)*$/.test(name)) return false;
  if (/^[A-Z]{3}$/.test(name)) return /^(UTC|UCT|GMT|[CEMW]ET|[EMH]ST|PRC|RO[CK])$/.test(name);
  const known = unlessThrows(() => new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone);
  return known !== undefined && (known === name || known.toLowerCase() !== name.toLowerCase());
}
