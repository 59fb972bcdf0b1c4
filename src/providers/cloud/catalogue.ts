import { suggest } from '../../base/errors/suggest.js';
import type { Objection } from '../provider.js';

/** Objects unless `value` is unset or among the choices. `place` is such as "Hetzner in fsn1". */
export function unlessOffered(
  key: 'zone' | 'plan' | 'image',
  value: string | undefined,
  choices: string[],
  place: string,
): Objection[] {
  if (value === undefined || choices.includes(value)) return [];
  return [{ key, message: `There is no ${key} "${value}" at ${place}`, hint: suggest(value, choices) }];
}
