import { messageOf } from '../base/errors/error.js';
import type { StepResult } from '../engine/graph/step.js';
import type { OperationAttempt, Done } from './attempt.js';
import { batchingOf, isBatchedCommand } from './batches.js';
import { excusedFailures } from './budget.js';
import { parseCommand } from './command.js';
import type { Launcher } from './launcher.js';
import { RESULT_OUTPUT } from './references.js';

/** Runs one of the tool's own commands. `results` fills with its steps as they end. */
export async function runCommand(launcher: Launcher, attempt: OperationAttempt, results: StepResult[]): Promise<Done> {
  const { work, settings, io } = attempt;
  const command = parseCommand(work.words, work.position);
  io.progress(`running ${command.name}`);
  const stopNoting = isBatchedCommand(work) ? noteChangedServers(attempt) : undefined;
  const { lines, failure } = await launcher.runCommand(attempt, command, batchingOf(attempt)).finally(stopNoting);
  // A command that acts has shown its steps already.
  if (results.length === 0) io.output(Buffer.from(lines.map((line) => `${line}\n`).join('')));
  if (failure && !excusedFailures(attempt, results, settings.max_failures ?? command.flags.maxFailures)) throw failure;
  return {
    outputs: { [RESULT_OUTPUT]: lines.join('\n') },
    changed: results.some(({ status }) => status === 'changed'),
    reason: [command.name, tally(results)].filter(Boolean).join(': '),
  };
}

/** Records each server as it changes, so that a canary is rolled back although its operation never finished. */
function noteChangedServers(attempt: OperationAttempt): () => void {
  return attempt.events.subscribe((event) => {
    if (event.type !== 'result') return;
    const { status, action, info: { server: hostname } = {} } = event.result;
    // A rollback could not reach a server that has been deleted.
    if (status !== 'changed' || action === 'delete' || hostname === undefined) return;
    try {
      attempt.note({ event: 'server', id: attempt.work.id, hostname, outputs: {} });
    } catch (error) {
      attempt.events.warn(`cannot record that ${hostname} has changed: ${messageOf(error)}`);
    }
  });
}

function tally(results: StepResult[]): string {
  const statuses = results.map(({ status }) => status);
  return [...new Set(statuses)]
    .sort()
    .map((status) => `${statuses.filter((each) => each === status).length} ${status}`)
    .join(', ');
}
