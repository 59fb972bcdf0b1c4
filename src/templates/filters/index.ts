// Finds a filter or a test by its name, and applies it.
import { didYouMean } from '../../base/errors/suggest.js';
import { pathIn } from '../access.js';
import { UnsetError, type Context } from '../context.js';
import { define } from '../parameters.js';
import { isDict, isNone, isTruthy, isTuple, Unset, type Args, type Callable, type Value } from '../values.js';
import { DATA_FILTERS } from './data.js';
import { LIST_FILTERS } from './lists.js';
import { MAP_FILTERS } from './maps.js';
import { NUMBER_FILTERS } from './numbers.js';
import { REGEX_FILTERS } from './regex.js';
import { TESTS } from './tests.js';
import { TEXT_FILTERS } from './text.js';

type Kind = 'filter' | 'test';

const ALIASES: Record<Kind, Record<string, string>> = {
  filter: { d: 'default', e: 'escape', count: 'length', sha1: 'checksum' },
  test: { int: 'integer', version_compare: 'version', issubset: 'subset', issuperset: 'superset' },
};

/** These decide for themselves what an undefined value means. */
export const TAKES_UNDEFINED = new Set(['default', 'd', 'mandatory', 'ternary', 'defined', 'undefined']);

const UNREPEATABLE = 'Its result would differ at each run. Put the value in a variable, or make it in the script.';
const REFUSALS = new Map([
  ...['random', 'shuffle', 'password_hash', 'strftime'].map((name) => [name, UNREPEATABLE] as const),
  ...['expanduser', 'expandvars', 'realpath', 'fileglob'].map((name) => [name, 'It would read this machine.'] as const),
]);

const PYTHON_TYPES: Record<string, string> = { string: 'str', bigint: 'int', number: 'float', boolean: 'bool' };

/** `select` and its like: keeps the items for which a test gives `wanted`. */
function selection(wanted: boolean, hasAttribute: boolean): Callable {
  return (context, { positional: [value = null, ...rest], named }) => {
    const [attribute = null, test = 'truthy', ...args] = hasAttribute ? rest : [null, ...rest];
    if (context.isAnsible && !isTruthy(value)) return [];
    return context.items(value).filter((item) => {
      let tested = pathIn(context, item, attribute);
      // Outside Ansible it is usual that only some items have the attribute, as with a label.
      if (hasAttribute && !context.isAnsible && tested instanceof Unset && !isNone(tested))
        tested = new Unset('omitted');
      const result = apply(context, 'test', context.text(test), { positional: [tested, ...args], named });
      return context.isTrue(result) === wanted;
    });
  };
}

const map: Callable = (context, { positional: [value = null, filter, ...args], named }) => {
  const items = context.isAnsible && !isTruthy(value) ? [] : context.items(value);
  if (filter !== undefined)
    return items.map((item) => apply(context, 'filter', context.text(filter), { positional: [item, ...args], named }));
  return define('attribute default?', (_, attribute, fallback = null) =>
    items.map((item) => {
      try {
        const found = pathIn(context, item, attribute);
        return found instanceof Unset && fallback !== null ? fallback : found;
      } catch (error) {
        if (isUnsetError(error) && fallback !== null) return fallback;
        throw error;
      }
    }),
  )(context, { positional: [], named });
};

const FILTERS: Record<string, Callable> = {
  ...TEXT_FILTERS,
  ...REGEX_FILTERS,
  ...NUMBER_FILTERS,
  ...LIST_FILTERS,
  ...MAP_FILTERS,
  ...DATA_FILTERS,
  map,
  select: selection(true, false),
  reject: selection(false, false),
  selectattr: selection(true, true),
  rejectattr: selection(false, true),
  default: define('value default_value? boolean?', (context, value, fallback = '', replacesFalse = false) => {
    const isMissing = value instanceof Unset && !(context.isAnsible && value.kind === 'omitted');
    return isMissing || (isTruthy(replacesFalse) && !isTruthy(value)) ? fallback : value;
  }),
  mandatory: define('value msg?', (context, value, message = null) => {
    if (!(value instanceof Unset)) return value;
    throw message === null ? context.unsetError(value) : context.error(context.text(message));
  }),
  ternary: define('value true_val false_val none_val?', (context, value, then, otherwise, ifNone = null) => {
    if (isNone(value) && ifNone !== null) return ifNone;
    return context.isTrue(value) ? then : otherwise;
  }),
  type_debug: define('value', (_, value) => {
    if (Array.isArray(value)) return isTuple(value) ? 'tuple' : 'list';
    return isDict(value) ? 'dict' : (PYTHON_TYPES[typeof value] ?? 'NoneType');
  }),
};

const exists = (kind: Kind): Callable =>
  define('value', (context, name) => find(kind, context.text(name)) !== undefined);

const TABLES: Record<Kind, Map<string, Callable>> = {
  filter: new Map(Object.entries(FILTERS)),
  test: new Map(Object.entries({ ...TESTS, filter: exists('filter'), test: exists('test') })),
};

const shortName = (name: string): string => name.replace(/^ansible\.(builtin|legacy)\./, '');

function find(kind: Kind, name: string): Callable | undefined {
  return TABLES[kind].get(name) ?? TABLES[kind].get(ALIASES[kind][name] ?? '');
}

export const isUnsetError = (error: unknown): error is UnsetError => error instanceof UnsetError;

export function apply(context: Context, kind: Kind, written: string, args: Args): Value {
  const name = shortName(written);
  const callable = find(kind, name);
  if (!callable) throw unknown(context, kind, name);
  if (TAKES_UNDEFINED.has(name)) return callable(context, args);
  try {
    for (const value of [...args.positional, ...args.named.values()]) context.tolerate(value);
    return context.made(callable(context, args));
  } catch (error) {
    // In Ansible a filter passes an undefined value on, so that a later `default` can still replace it.
    if (context.isAnsible && isUnsetError(error)) return error.value;
    throw error;
  }
}

function unknown(context: Context, kind: Kind, name: string): Error {
  const reason = REFUSALS.get(name);
  if (reason !== undefined) return context.unsupported(`the filter ${name}`, reason);
  if (name.includes('.'))
    return context.unsupported(`the ${kind} ${name}`, "Only Ansible's own are, and no collection's.");
  if (find(kind === 'filter' ? 'test' : 'filter', name)) {
    const hint = kind === 'filter' ? `It is a test: write "is ${name}".` : `It is a filter: write "| ${name}".`;
    return context.error(`the ${kind} ${name} is unknown`, hint);
  }
  const names = [...TABLES[kind].keys()].sort();
  return context.error(`the ${kind} ${name} is unknown`, didYouMean(name, names) ?? `Known: ${names.join(', ')}.`);
}
