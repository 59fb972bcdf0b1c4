export type Ordering<Item> = { order: Item[] } | { cycle: Item[] };

/** Keeps the given order, moving an item forward only where another needs it. A cycle comes back as its path. */
export function orderByNeeds<Item>(items: Iterable<Item>, needsOf: (item: Item) => Iterable<Item>): Ordering<Item> {
  const order: Item[] = [];
  const open = new Set<Item>();
  const done = new Set<Item>();
  // An explicit stack, since a chain can be thousands of steps long.
  const stack: { item: Item; needs: Iterator<Item> }[] = [];
  const enter = (item: Item): void => {
    open.add(item);
    stack.push({ item, needs: needsOf(item)[Symbol.iterator]() });
  };
  for (const root of items) {
    if (!done.has(root)) enter(root);
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const next = top.needs.next();
      if (next.done) {
        stack.pop();
        open.delete(top.item);
        done.add(top.item);
        order.push(top.item);
      } else if (open.has(next.value)) {
        const path = stack.map(({ item }) => item);
        return { cycle: [...path.slice(path.indexOf(next.value)), next.value] };
      } else if (!done.has(next.value)) {
        enter(next.value);
      }
    }
  }
  return { order };
}

/** `start`, and all that it needs at any depth. */
export function reachableFrom<Node>(start: Node, needsOf: (node: Node) => Iterable<Node>): Set<Node> {
  const found = new Set([start]);
  for (const node of found) for (const need of needsOf(node)) found.add(need);
  return found;
}
