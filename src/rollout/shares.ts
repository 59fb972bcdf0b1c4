// Limits are written as a count, such as 2, or as a percentage, such as "25%".
export type Share = string | number;

/** A percentage of `total` is rounded down. */
export function countOf(share: Share, total: number): number {
  const text = String(share);
  return text.endsWith('%') ? Math.floor((total * parseInt(text)) / 100) : Number(text);
}

/** For how many may change at once, which is never less than one. */
export const capacityOf = (share: Share, total: number): number => Math.max(1, countOf(share, total));

/** The last size repeats. */
export function splitIntoBatches<Item>(items: Item[], sizes: Share[]): Item[][] {
  const batches: Item[][] = [];
  let start = 0;
  while (start < items.length) {
    const size = capacityOf(sizes[batches.length] ?? sizes.at(-1) ?? '100%', items.length);
    batches.push(items.slice(start, start + size));
    start += size;
  }
  return batches;
}
