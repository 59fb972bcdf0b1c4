import { list } from '../base/text/words.js';
import type { Checkpoint, OperationState } from './checkpoint.js';
import { isBatchedCommand } from './command.js';
import type { Operation, Work, Workflow } from './workflow.js';

/** An operation whose work a rollback has left in place, in whole or in part. */
export interface NotRolledBack {
  id: string;
  reason: string;
}

const OPT_IN = 'its rollback runs then only with "rollback_if_failed: true"';

/** The rollbacks that are to run, the latest first. */
export function rollbacksDue({ operations }: Workflow, checkpoint: Checkpoint): Work[] {
  const rankOf = ({ id }: Work): number => checkpoint.steps.get(id)?.rank ?? 0;
  return operations
    .toSorted((a, b) => rankOf(b) - rankOf(a))
    .flatMap((operation) => dueRollback(operation, checkpoint) ?? []);
}

function dueRollback(operation: Operation, { steps, rollsBackFinished }: Checkpoint): Work | undefined {
  const { id, rollback, rollbackIfFailed } = operation;
  const progress = steps.get(id);
  if (!rollback || !progress?.hasStarted) return undefined;
  const hasFinished = progress.status === 'finished';
  if (!rollsBackFinished && (hasFinished || !rollbackIfFailed)) return undefined;
  if (!goesByServer(operation)) return hasFinished || rollbackIfFailed ? rollback : undefined;

  const touched = new Set([...progress.servers.keys(), ...(rollbackIfFailed ? progress.failedOn : [])]);
  if (touched.size === 0) return undefined;
  return { ...rollback, settings: { ...rollback.settings, servers: [...touched].reverse() } };
}

/**
 * A script or a batched command may have finished on only some servers. If its rollback is a script that names no
 * servers, that runs on just those, even if the operation failed.
 */
function goesByServer(operation: Operation): boolean {
  const { kind, rollback } = operation;
  if (rollback?.kind !== 'script' || rollback.settings.servers || rollback.settings.labels) return false;
  return kind === 'script' || isBatchedCommand(operation);
}

/** What still stands once the rollbacks have run, and why. */
export function notRolledBack({ operations }: Workflow, checkpoint: Checkpoint): NotRolledBack[] {
  return operations.flatMap((operation) => {
    const progress = checkpoint.steps.get(operation.id);
    const reason = progress?.hasStarted ? whyItStands(operation, progress, checkpoint) : undefined;
    return reason === undefined ? [] : [{ id: operation.id, reason }];
  });
}

function whyItStands(operation: Operation, progress: OperationState, checkpoint: Checkpoint): string | undefined {
  const { rollback, rollbackIfFailed } = operation;
  const hasFinished = progress.status === 'finished';
  if (!rollback) return `it ${hasFinished ? 'finished' : 'failed'}, and has no rollback`;
  if (hasFinished && !checkpoint.rollsBackFinished) return 'it finished, and "on_failure" is not "rollback"';
  const isDue = dueRollback(operation, checkpoint) !== undefined;
  if (isDue && !checkpoint.hasFinished(rollback.id)) return 'its rollback failed';
  if (rollbackIfFailed) return undefined;
  if (!isDue && !hasFinished) return `it failed, and ${OPT_IN}`;
  const left = [...progress.failedOn].filter((hostname) => !progress.servers.has(hostname));
  return goesByServer(operation) && left.length > 0 ? `on ${list(left, 3)} it failed, and ${OPT_IN}` : undefined;
}

/** The steps that no longer count as finished after a rollback: what it touched, and all that built on that. */
export function undoneSteps({ operations }: Workflow, { steps }: Checkpoint): string[] {
  const undone = new Set<string>();
  for (const { id, rollback, needs } of operations) {
    if (rollback && steps.has(rollback.id)) undone.add(id).add(rollback.id);
    else if ([...needs].some((need) => undone.has(need.id))) undone.add(id);
  }
  return [...undone];
}
