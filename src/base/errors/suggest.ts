import { distance } from 'fastest-levenshtein';

const LISTED = 12;

/** A hint for a name that is not known: the nearest one, or else the choices. */
export function suggest(wanted: string, choices: Iterable<string>): string | undefined {
  const curly = curlyQuoteHint(wanted);
  if (curly) return curly;
  const known = [...new Set(choices)];
  if (known.length === 0) return undefined;
  const near = didYouMean(wanted, known);
  if (near !== undefined) return near;
  const more = known.length > LISTED ? `, and ${known.length - LISTED} more` : '';
  return `Known: ${known.slice(0, LISTED).join(', ')}${more}.`;
}

/** A hint with the nearest choice, if one is near. It never lists the choices. */
export function didYouMean(wanted: string, choices: string[]): string | undefined {
  const lower = wanted.toLowerCase();
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(wanted.length / 3)) + 1;
  for (const choice of choices) {
    const edits = distance(lower, choice.toLowerCase());
    if (edits < bestDistance && edits < choice.length) {
      best = choice;
      bestDistance = edits;
    }
  }
  if (lower.length > 2) best ??= choices.find((choice) => choice.toLowerCase().includes(lower));
  return best && `Did you mean "${best}"?`;
}

/** Removes "Did you mean …?" from a hint. Returns undefined if nothing is left. */
export function withoutSuggestion(hint: string): string | undefined {
  return hint.replace(/Did you mean .*\? ?/s, '').trim() || undefined;
}

export function curlyQuoteHint(value: unknown): string | undefined {
  const isCurly = typeof value === 'string' && /^[“”‘’„]|[“”‘’]$/.test(value);
  return isCurly ? 'These quotes are curly, so they count as part of the text. Use straight ones.' : undefined;
}
