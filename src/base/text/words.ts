export const count = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`;

/** "a, b and c", cut short where the list is long. */
export function list(words: string[], most = 5, conjunction = 'and'): string {
  const shown = words.length > most + 1 ? [...words.slice(0, most), `${words.length - most} more`] : words;
  return shown.length < 2 ? shown.join('') : `${shown.slice(0, -1).join(', ')} ${conjunction} ${shown.at(-1)}`;
}

export const namesOf = (things: readonly { name: string }[]): string[] => things.map(({ name }) => name);

export const hostnamesOf = (things: readonly { hostname: string }[]): string[] =>
  things.map(({ hostname }) => hostname);
