import { isEqual } from './operators.js';
import { define } from './parameters.js';
import { Namespace, type Value } from './values.js';

/** The value of `loop`. It works out its attributes when they are read. */
export class LoopState extends Namespace {
  index = 0;
  private lastSeen: Value | undefined;

  constructor(
    private readonly items: Value[],
    private readonly depth: bigint,
  ) {
    super();
  }

  override get(key: Value): Value | undefined {
    const { index, items, depth } = this;
    const left = items.length - index;
    const numbers = { index: index + 1, index0: index, revindex: left, revindex0: left - 1, length: items.length };
    if (typeof key === 'string' && Object.hasOwn(numbers, key)) return BigInt(numbers[key as keyof typeof numbers]);
    switch (key) {
      case 'first':
        return index === 0;
      case 'last':
        return left === 1;
      case 'depth':
        return depth + 1n;
      case 'depth0':
        return depth;
      case 'previtem':
        return items[index - 1];
      case 'nextitem':
        return items[index + 1];
      case 'cycle':
        return define('*values', (_, ...values) => values[index % values.length] ?? null);
      case 'changed':
        return define('*values', (context, ...values) => {
          const last = this.lastSeen;
          this.lastSeen = values;
          return last === undefined || !isEqual(context, last, values);
        });
    }
    return super.get(key);
  }
}
