import type { Io, Unit } from '../engine/unit.js';
import type { Outcome } from '../engine/graph/step.js';
import { list } from '../base/text/words.js';
import { unknownIn } from './load.js';
import { nameOf, type Operation, type Work, type Workflow } from './workflow.js';

/** What a run does with a piece of work. */
export interface Worker<Item extends Work> {
  hasFinished(work: Item): boolean;
  carryOut(work: Item, io: Io): Promise<Partial<Outcome>>;
}

/** `--check` and `graph` need no worker. */
export function operationUnits({ operations }: Workflow, worker?: Worker<Operation>): Unit[] {
  return operations.map((operation) => ({
    ...unitOf(operation, 'operation', worker),
    needs: [...operation.needs].map(({ id }) => id),
  }));
}

/** They run one at a time. One that fails does not keep the rest from running. */
export function rollbackUnits(rollbacks: Work[], worker: Worker<Work>): Unit[] {
  return rollbacks.map((work, index) => {
    const previous = rollbacks[index - 1];
    return { ...unitOf(work, 'rollback', worker), after: previous ? [previous.id] : [] };
  });
}

function unitOf<Item extends Work>(work: Item, kind: string, worker: Worker<Item> | undefined): Unit<boolean> {
  return {
    id: work.id,
    info: { kind, name: nameOf(work) },
    check() {
      const unknown = unknownIn(work);
      const reason = unknown.length > 0 ? `not checked: what depends on ${list(unknown, 3)}` : undefined;
      return { action: 'unknown', status: 'planned', reason };
    },
    observe: () => worker?.hasFinished(work) ?? false,
    decide: (hasFinished) => ({ action: hasFinished ? 'none' : 'update' }),
    describe: (_change, hasFinished) => (hasFinished ? 'it finished earlier in this run' : undefined),
    apply: (_change, hasFinished, io) => (hasFinished ? undefined : worker?.carryOut(work, io)),
  };
}
