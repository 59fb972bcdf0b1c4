import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ProvisioningError } from '../base/errors/error.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import { fingerprintOf } from '../config/yaml/fingerprint.js';
import { LastLines } from '../engine/events/lines.js';
import type { Workspace } from '../hosts/workspace.js';
import { requireWellFormed } from '../packages/outputs.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import { interpreterOf } from '../render/folders.js';
import type { Done, OperationAttempt } from './attempt.js';
import { isAlive, markOf } from './checkpoint.js';
import { secretOutputsOf } from './workflow.js';

type Sink = (bytes: Buffer) => void;

const GRACE_MS = 5000;
/** A daemon that the script started may keep its output open for good. */
const LAST_OUTPUT_MS = 5000;
const LONGEST_REASON = 200;

/**
 * Waits for a line on standard input, which comes once the checkpoint names the process. It then runs the script, and
 * writes the exit status to the file $0 for a run that resumes after a kill. Output goes through a real pipe, so that
 * the script can open /dev/stderr, which Node's socket does not allow, and can go on printing after a kill.
 */
const WRAPPER = `read -r go || exit
trap : TERM
if mkfifo "$0.pipe"; then
  (trap '' TERM; cat; cat >/dev/null) <"$0.pipe" &
  exec >"$0.pipe"
fi
"$@" </dev/null 2>&1
status=$?
echo $status >"$0"
exit $status`;

/** Where a local script and what it leaves are kept until its end is in the checkpoint. */
export const scratchOf = ({ checkpoint, work }: Pick<OperationAttempt, 'checkpoint' | 'work'>): string =>
  join(checkpoint.folder, `local.${fingerprintOf([checkpoint.round, work.id]).slice(0, 16)}`);

/** Runs a script on the operator's machine, in the infra's folder. */
export async function runLocal(workspace: Workspace, attempt: OperationAttempt): Promise<Done> {
  const { work, io, checkpoint, signal } = attempt;
  const folder = scratchOf(attempt);
  const earlier = checkpoint.steps.get(work.id)?.process;
  if (earlier && isAlive(earlier)) io.progress(`waiting for its script, which still runs as process ${earlier.pid}`);
  while (earlier && isAlive(earlier)) await sleep(100, undefined, { signal });

  const statusFile = join(folder, 'status');
  const outputFile = join(folder, 'outputs');
  const hasFinished = existsSync(statusFile) && readFileSync(statusFile, 'utf8') === '0\n';
  const secret = secretOutputsOf(work);
  const held: Buffer[] = [];
  const last = new LastLines();
  const masking = workspace.events.masker.stream();
  const show = (bytes: Buffer): void => {
    last.add(masking.write(bytes));
    io.output(bytes);
  };
  // With secret outputs, hold the log back. Their values cannot be masked until the script has ended.
  const sink: Sink = secret.length > 0 ? (bytes) => held.push(bytes) : show;
  const status = hasFinished ? 0 : await start(workspace, attempt, sink);

  const size = statSync(outputFile, { throwIfNoEntry: false })?.size ?? 0;
  const text = size > 0 && size <= LIMITS.outputBytes ? readFileSync(outputFile, 'utf8') : '';
  const { values, written, mistake } = parseOutputs(text);
  workspace.values.markSecret(secret.map((key) => written.get(key)));
  held.forEach(show);
  last.add(masking.end());
  if (status !== 0 || mistake || size > LIMITS.outputBytes) rmSync(folder, { recursive: true, force: true });
  if (status !== 0) {
    signal.throwIfAborted();
    const how = typeof status === 'number' ? 'exited with' : 'was ended by';
    throw new ProvisioningError('script_failed', `script ${how} ${status}`);
  }
  if (size > LIMITS.outputBytes)
    throw new ProvisioningError('over_limit', `script wrote over ${formatBytes(LIMITS.outputBytes)} of outputs`);
  requireWellFormed(text, { source: 'server', name: 'script', interpreter: [] });
  const reason = hasFinished ? 'it finished after its run was killed' : last.lines().at(-1)?.slice(0, LONGEST_REASON);
  return { outputs: Object.fromEntries(values), changed: true, reason };
}

/** Runs the script. Resolves to its exit status, or to the signal that ended it. */
async function start(workspace: Workspace, attempt: OperationAttempt, sink: Sink): Promise<number | string> {
  const { infra, debug } = workspace;
  const { work, variables, signal } = attempt;
  const folder = scratchOf(attempt);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { mode: 0o700 });
  writeFileSync(join(folder, 'script'), work.text);
  const outputFile = join(folder, 'outputs');
  writeFileSync(outputFile, '');
  const interpreter = interpreterOf(work.text);
  const trace = debug && interpreter[0] === 'sh' ? ['-x'] : [];
  const env = { ...process.env, ...variables, PROVISIONING_INFRA: infra.file, PROVISIONING_OUTPUT: outputFile };
  signal.throwIfAborted();
  const words = ['-c', WRAPPER, join(folder, 'status'), ...interpreter, ...trace, join(folder, 'script')];
  // In a process group of its own, so that stopping it also stops what it started.
  const child = spawn('sh', words, { cwd: infra.folder, env, detached: true, stdio: ['pipe', 'pipe', 'ignore'] });
  const closed = new Promise((resolve) => child.once('close', resolve));
  const exited = once(child, 'exit') as Promise<[number | null, string | null]>;
  const { pid } = child;
  if (pid === undefined) return (await exited)[0] ?? 1;
  const signalGroup = (name: NodeJS.Signals): void => {
    try {
      process.kill(-pid, name);
    } catch {
      // It has ended already.
    }
  };
  let timer: NodeJS.Timeout | undefined;
  const stop = (): void => {
    signalGroup('SIGTERM');
    timer = setTimeout(() => signalGroup('SIGKILL'), GRACE_MS);
  };
  signal.addEventListener('abort', stop);
  try {
    child.stdout.on('data', sink);
    child.stdin.on('error', () => undefined);
    attempt.checkpoint.note({ event: 'process', id: work.id, process: markOf(pid) });
    attempt.io.progress('running script');
    child.stdin.end('\n');
    const [status, ending] = await exited;
    if (signal.aborted) signalGroup('SIGKILL');
    await Promise.race([closed, sleep(LAST_OUTPUT_MS, undefined, { ref: false })]);
    // Count a stopped script as failed, even if it answered the signal with exit status 0.
    return signal.aborted ? 'SIGTERM' : (status ?? ending ?? 1);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', stop);
    child.stdin.destroy();
    child.stdout.off('data', sink).resume();
  }
}
