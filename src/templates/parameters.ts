import type { Context } from './context.js';
import type { Callable, Value } from './values.js';

/**
 * Makes a function that takes its arguments by position or by name. `signature` lists the names, with ? after one that
 * is optional. A last one written as *name takes all further positions.
 */
export function define(signature: string, run: (context: Context, ...values: Value[]) => Value): Callable {
  const parameters = signature.split(' ').filter((each) => /^\w/.test(each));
  const names = parameters.map((each) => each.replace('?', ''));
  return (context, { positional, named }) => {
    if (positional.length > names.length && !signature.includes('*'))
      throw context.error('there are too many arguments');
    const values = [...positional];
    for (const [name, value] of named) {
      const index = names.indexOf(name);
      if (index < 0) throw context.unsupported(`the argument "${name}"`);
      if (values[index] !== undefined) throw context.error(`the argument "${name}" is given twice`);
      values[index] = value;
    }
    const missing = parameters.find((each, index) => !each.endsWith('?') && values[index] === undefined);
    if (missing) throw context.error(`the argument "${missing}" is missing`);
    return run(context, ...values);
  };
}

/** As `define`, for a function whose input is converted to text. */
export function onText(
  signature: string,
  run: (context: Context, text: string, ...values: Value[]) => Value,
): Callable {
  return define(`value ${signature}`, (context, value, ...rest) => run(context, context.text(value), ...rest));
}

/** As `define`, for a function that goes through the items of its input. */
export function onList(
  signature: string,
  run: (context: Context, items: Value[], ...values: Value[]) => Value,
): Callable {
  return define(`value ${signature}`, (context, value, ...rest) => run(context, context.items(value), ...rest));
}
