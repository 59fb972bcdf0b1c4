import pLimit from 'p-limit';

/** Runs jobs one after the other. New code calls `pLimit(1)` itself. */
export class Queue {
  readonly add = pLimit(1);
}
