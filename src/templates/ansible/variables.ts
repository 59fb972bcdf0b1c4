// Variables as Ansible reads them: `no` with no quotes is false, and a value that holds {{ … }} is a template itself.
import { ProvisioningError } from '../../base/errors/error.js';
import { childSchema, type Schema } from '../../config/yaml/schema.js';
import { Source } from '../../config/yaml/source.js';
import { entriesOf, isTree, originOf, positionAt, type Key, type Origin, type Tree } from '../../config/yaml/tree.js';
import { toValue } from '../data.js';
import { isUnsetError } from '../filters/index.js';
import { readPlainScalar } from '../formats/yaml-scalars.js';
import type { RenderSession } from '../render.js';
import type { Lookup } from '../scope.js';
import { optionsOf } from '../syntax/options.js';
import { isDict, Unset, type Value } from '../values.js';
import { lookupFunction } from './lookup.js';

export interface AnsibleNames {
  vars: Tree;
  /** The schemas that the manifest declares. */
  schemas: Record<string, Schema> | undefined;
  /** The facts and the inventory. A variable of the same name comes first. */
  provided: Lookup;
}

export const HAS_TAGS = /\{[{%#]/;
const VALUE_OPTIONS = { ...optionsOf('ansible'), hasRawStrings: true };

export function ansibleLookup(session: RenderSession, { vars, schemas, provided }: AnsibleNames): Lookup {
  const known = new Map<string, Value>();
  const expanding = new Set<string>();
  const lookup: Lookup = (name) => {
    if (known.has(name)) return known.get(name);
    if (!Object.hasOwn(vars, name)) return lookupFunction(session, name, lookup) ?? provided(name);
    if (expanding.has(name)) throw session.context.error(`the variable ${name} refers to itself`);
    expanding.add(name);
    const value = childValue(session, vars, name, childSchema({ properties: schemas }, name));
    expanding.delete(name);
    known.set(name, value);
    return value;
  };
  return lookup;
}

function childValue(session: RenderSession, parent: object, key: Key, schema: Schema | undefined): Value {
  const data = (parent as Tree)[key];
  const origin = originOf(parent, key);
  // Only what was written in a file is expanded. A secret or an output stays as it is.
  if (!origin || origin.style === 'data') return toValue(data, 'ansible');
  if (Array.isArray(data)) return data.map((_, index) => childValue(session, data, index, childSchema(schema, index)));
  if (isTree(data)) {
    const entry = (name: Key): [Value, Value] => [
      keyOf(data, name),
      childValue(session, data, name, childSchema(schema, name)),
    ];
    return new Map(entriesOf(data).map(([name]) => entry(name)));
  }
  if (typeof data !== 'string') return toValue(data, 'ansible');
  if (HAS_TAGS.test(data)) return expand(session, data, origin);
  return origin.style === 'plain' && schema?.type === undefined ? readPlainScalar(data) : data;
}

function keyOf(tree: Tree, key: Key): Value {
  const origin = originOf(tree, key);
  const isPlain = origin?.source.text.startsWith(String(key), origin.keyOffset) && key !== '';
  return isPlain ? readPlainScalar(String(key)) : String(key);
}

function expand(session: RenderSession, text: string, origin: Origin): Value {
  const source = new Source(origin.source.file, text);
  const { span } = session.context;
  try {
    return copyOf(session.render(source, VALUE_OPTIONS));
  } catch (error) {
    // What needs an undefined name is undefined too, and no error until it is used.
    if (isUnsetError(error)) return new Unset('undefined', span, error.value.name);
    if (!(error instanceof ProvisioningError)) throw error;
    const isInValue = !error.position || (error.position.file === source.file && text.includes(error.position.text));
    throw isInValue ? error.with({ position: positionAt(origin) }) : error;
  } finally {
    session.context.span = span;
  }
}

/** Two variables never share a list or a map, and a tuple becomes a list. */
function copyOf(value: Value): Value {
  if (Array.isArray(value)) return value.map(copyOf);
  if (!isDict(value) || value.constructor !== Map) return value;
  return new Map([...value].map(([key, child]) => [key, copyOf(child)]));
}
