import { list } from '../../base/text/words.js';
import { childSchema, type Schema } from './schema.js';
import { formatPath, type Key } from './tree.js';

const DEEPEST = 3;

/** A hint for a key that is unknown at `path`, but known further out or further in, as after a slip in indenting. */
export function misplacedKeyHint(root: Schema, path: Key[], key: string): string | undefined {
  const schemas = [root];
  for (const step of path) schemas.push(childSchema(schemas.at(-1), step) ?? {});
  const outer = schemas.findLastIndex((schema) => takes(schema, key));
  if (outer >= 0) return `It belongs further out, beside "${path[outer]}".`;

  let level = childrenOf(schemas.at(-1) ?? {}, []);
  for (let depth = 1; depth <= DEEPEST && level.length > 0; depth++) {
    const homes = level.filter(({ schema }) => takes(schema, key)).map((home) => formatPath(home.path));
    if (homes.length > 0) return `It belongs under ${list(homes, 3, 'or')}.`;
    level = level.flatMap((each) => childrenOf(each.schema, each.path));
  }
  return undefined;
}

const takes = ({ properties = {} }: Schema, key: string): boolean => Object.hasOwn(properties, key);

/** The schemas one level down. It steps through a list to its items, and through a map of names to its entries. */
function childrenOf({ properties = {} }: Schema, path: Key[]): { schema: Schema; path: Key[] }[] {
  return Object.entries(properties).map(([name, schema]) => {
    const entry = schema.properties ? undefined : childSchema(schema, 'NAME');
    return { schema: schema.items ?? entry ?? schema, path: [...path, name, ...(entry ? ['NAME'] : [])] };
  });
}
