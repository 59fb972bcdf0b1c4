import { coerce } from '../yaml/coerce.js';
import type { Tree } from '../yaml/tree.js';
import { asText } from '../references/deferred.js';
import { list } from '../../base/text/words.js';

/** A pool's `replicas` schema in words, such as "1, 3 or 5". */
export function describeReplicas(schema: Tree = {}): string {
  if (Array.isArray(schema.enum)) return list(schema.enum.map(asText), 12, 'or');
  if ('const' in schema) return asText(schema.const);
  const least = asText(schema.minimum ?? 0);
  return schema.maximum === undefined ? `${least} or more` : `${least} to ${asText(schema.maximum)}`;
}

export const defaultReplicas = (schema: Tree = {}): unknown => coerce({ type: 'integer' }, schema.default ?? 1);
