import { messageOf, ProvisioningError } from '../base/errors/error.js';
import { groupBy } from '../base/group.js';
import type { Call } from '../commands/call.js';
import { statusOf, type Result } from '../commands/result.js';
import type { StepResult } from '../engine/graph/step.js';
import { PLAIN_SCREEN } from '../report/style.js';
import { excusedFailures, type Done, type OperationAttempt } from './attempt.js';
import { isBatchedCommand, parseCommand } from './command.js';
import type { Launcher } from './launcher.js';
import { RESULT_OUTPUT } from './references.js';

/** Runs one of the tool's own commands. `results` fills with its steps as they end. */
export async function runCommand(launcher: Launcher, attempt: OperationAttempt, results: StepResult[]): Promise<Done> {
  const { work, io, signal } = attempt;
  const command = parseCommand(work.words, work.position);
  io.progress(`running ${command.name}`);
  const stopNoting = isBatchedCommand(work) ? noteChangedServers(attempt) : undefined;
  const lines: string[] = [];
  const keep = (more: string[]): Promise<boolean> => {
    for (const line of more) lines.push(line);
    return Promise.resolve(true);
  };
  const read = async (call: Call): Promise<ProvisioningError | undefined> => {
    const result = await launcher.dispatch(call);
    await result.stream?.(keep, PLAIN_SCREEN);
    await keep(result.text(PLAIN_SCREEN));
    return failureOf(command.name, result);
  };
  const failure = await launcher.call(attempt, command, read).finally(stopNoting);
  signal.throwIfAborted();
  // Print the result only of a command without steps. Any other has shown its steps already.
  if (results.length === 0) io.output(Buffer.from(lines.map((line) => `${line}\n`).join('')));
  if (failure && !excusedFailures(attempt, results, work.settings.max_failures ?? command.flags.maxFailures))
    throw failure;
  return {
    outputs: { [RESULT_OUTPUT]: lines.join('\n') },
    changed: results.some(({ status }) => status === 'changed'),
    reason: [command.name, tally(results)].filter(Boolean).join(': '),
  };
}

/** The command's first error, unless it ended with status 0. */
function failureOf(name: string, result: Result): ProvisioningError | undefined {
  const status = statusOf(result);
  if (status === 0) return undefined;
  const [first, ...others] = result.failures ?? [];
  if (!first) return new ProvisioningError('command_failed', `${name} exited with ${status}`);
  const where = first.step === undefined ? '' : `${first.step}: `;
  const more = others.length > 0 ? ` (and ${others.length} more)` : '';
  return first.error.with({ message: where + first.error.message + more });
}

/** Records each server as it changes or fails, so that a canary is rolled back although its operation never finished. */
function noteChangedServers({ work, events, checkpoint }: OperationAttempt): () => void {
  return events.subscribe((event) => {
    if (event.type !== 'result') return;
    const { status, action, info: { server: hostname } = {} } = event.result;
    // Leave out a deleted server, since a rollback could not reach it.
    if (action === 'delete' || hostname === undefined) return;
    try {
      if (status === 'changed') checkpoint.note({ event: 'server', id: work.id, hostname, outputs: {} });
      if (status === 'failed') checkpoint.note({ event: 'server-failed', id: work.id, hostname });
    } catch (error) {
      events.warn(`cannot record that ${hostname} has changed: ${messageOf(error)}`);
    }
  });
}

function tally(results: StepResult[]): string {
  const groups = [...groupBy(results, ({ status }) => status)].sort(([a], [b]) => a.localeCompare(b));
  return groups.map(([status, { length }]) => `${length} ${status}`).join(', ');
}
