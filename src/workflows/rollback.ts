import type { Checkpoint } from './checkpoint.js';
import { isBatchedCommand } from './command.js';
import type { Work, Workflow } from './workflow.js';

/**
 * The rollbacks of what has finished, the latest first. A script or a batched command may have finished on only some
 * servers. If its rollback is a script that names no servers, that runs on just those, even if the operation failed.
 */
export function rollbacksDue({ operations }: Workflow, { steps }: Checkpoint): Work[] {
  const rankOf = ({ id }: Work): number => steps.get(id)?.rank ?? 0;
  return operations
    .toSorted((a, b) => rankOf(b) - rankOf(a))
    .flatMap((operation) => {
      const { id, kind, rollback } = operation;
      const progress = steps.get(id);
      if (!rollback || !progress) return [];
      const { settings } = rollback;
      const goesByServer = kind === 'script' || isBatchedCommand(operation);
      if (!goesByServer || rollback.kind !== 'script' || settings.servers || settings.labels)
        return progress.status === 'finished' ? [rollback] : [];
      const servers = [...progress.servers.keys()].reverse();
      return servers.length > 0 ? [{ ...rollback, settings: { ...settings, servers } }] : [];
    });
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
