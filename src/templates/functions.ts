// The functions that every template can call.
import type { Context, Remark } from './context.js';
import { pprint } from './filters/data.js';
import { wordOf } from './filters/text.js';
import { makeDict } from './methods.js';
import { define } from './parameters.js';
import { isNone, Namespace, Unset, type Callable, type Value } from './values.js';

const LONGEST_RANGE = 100_000;
const LONGEST_REMARK = 2000;

const remark = (kind: Remark['kind']): Callable =>
  define('message?', (context, value = '') => {
    const text = isNone(value) || value instanceof Unset ? '' : wordOf(context, value);
    // Leave out a long message whole, since a secret that is cut in two would not be masked.
    const isUsable = text !== '' && text.length <= LONGEST_REMARK;
    context.remark({
      kind,
      message: isUsable ? text : `a template calls ${kind}() with an empty or very long message`,
    });
    return '';
  });

function range(context: Context, first: Value, second: Value = null, third: Value = 1n): Value {
  const [start, stop, step] = (second === null ? [0n, first, third] : [first, second, third]).map((each) =>
    context.integer(each),
  ) as [number, number, number];
  if (step === 0) throw context.error('the step of a range cannot be 0');
  const length = Math.max(0, Math.ceil((stop - start) / step));
  if (length > LONGEST_RANGE) throw context.error(`a range cannot have over ${LONGEST_RANGE} items`);
  context.step(length);
  const items: Value[] = [];
  for (let at = 0; at < length; at++) items.push(BigInt(start + at * step));
  return items;
}

const FUNCTIONS: Record<string, Callable> = {
  range: define('start stop? step?', range),
  dict: makeDict,
  namespace: (context, args) => new Namespace(context.dict(makeDict(context, args))),
  warn: remark('warn'),
  fail: remark('fail'),
  debug: define('*values', (context, ...values) => values.map((value) => pprint(context, value)).join('\n')),
  undef: define('hint?', (context) => context.unset()),
  joiner: define('sep?', (_, separator = ', ') => {
    let calls = 0;
    return () => (calls++ === 0 ? '' : separator);
  }),
};

export const functionNamed = (name: string): Callable | undefined =>
  Object.hasOwn(FUNCTIONS, name) ? FUNCTIONS[name] : undefined;
