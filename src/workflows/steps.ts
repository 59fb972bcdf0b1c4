import type { Outcome, Step, StepContext } from '../graph/step.js';
import { list } from '../text/words.js';
import { unknownIn } from './load.js';
import { nameOf, type Operation, type Work, type Workflow } from './workflow.js';

export function stepOf(work: Work, run: Step['run']): Step {
  return {
    id: work.id,
    info: { kind: work.id.startsWith('rollback/') ? 'rollback' : 'operation', name: nameOf(work) },
    run,
  };
}

/** The same graph serves `--check`, `graph` and a real run. */
export function operationSteps(
  { operations }: Workflow,
  run: (operation: Operation, context: StepContext) => Promise<Outcome> | Outcome = planned,
): Step[] {
  return operations.map((operation) => ({
    ...stepOf(operation, (context) => run(operation, context)),
    needs: [...operation.needs].map(({ id }) => id),
  }));
}

function planned(operation: Operation): Outcome {
  const unknown = unknownIn(operation);
  const reason = unknown.length > 0 ? `not checked: what depends on ${list(unknown, 3)}` : undefined;
  return { action: 'unknown', status: 'planned', reason };
}
