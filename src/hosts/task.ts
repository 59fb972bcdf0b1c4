import type { ErrorCode } from '../base/errors/codes.js';
import { ProvisioningError } from '../base/errors/error.js';
import { formatBytes, LIMITS } from '../base/limits.js';
import type { Check, FolderSource, JobRecord, Script, Stored } from '../remote/runner/record.js';
import * as requests from '../remote/runner/requests.js';
import type { Session } from '../remote/runner/session.js';
import type { Delivery } from '../remote/runner/staging.js';
import { formatDuration } from '../base/text/duration.js';

/** Scripts and health checks to run in one place on a server. */
export interface Task<Kind extends JobRecord = JobRecord> {
  place: string;
  /** The record that is written before the first script. */
  initial: Kind;
  /** The attempt that it replaces. If the place holds another one, another run has changed it. */
  replaces?: string;
  /** Continues the log and outputs of that attempt. */
  continues?: boolean;
  /** The folder with its files and environment. `files` are sent there. */
  home: { place: string; folder: string };
  files?: Delivery['files'];
  uploads?: Delivery['uploads'];
  /** Shell text that sets further variables, which are not kept. */
  exports?: string;
  scripts: Script[];
  /** The folder in which checks run. */
  checkSource?: FolderSource;
  checks?: Check[];
  /** True records what its scripts have named in $PROVISIONING_WATCH, once the checks have passed. */
  watches?: boolean;
  /** Runs before a reboot that a script has asked for. */
  beforeReboot?(): Promise<void>;
  /** False tries each check once. */
  awaitsHealth?: boolean;
  timeoutMs?: number;
  retries?: number;
  trace?: boolean;
  /** False for a task that only reads. */
  locked: boolean;
  /** Gets its outputs before any of its log is shown, to mask the secret ones in it. */
  maskOutputs?(outputs: string): void;
  /** Runs between the scripts and the checks, if there are outputs or `alwaysPauses` is set. Returns keys to add to the record. */
  afterScripts?(session: Session, stored: Stored<JobRecord>): Promise<Partial<Kind>>;
  alwaysPauses?: boolean;
}

export const scriptKey = ({ source, name }: Script): string => `${source}/${name}`;

const checkKey = (index: number): string => `health/${index}`;
const SHELLS = /(^|\/)(ba|da|a|k|mk|z)?sh$/;

export function scriptCalls(task: Task, scripts: Script[]): string[] {
  return scripts.map((script) => {
    const traced = task.trace && script.interpreter.some((word) => SHELLS.test(word));
    return requests.runScript(scriptKey(script), script, traced ? ['-x'] : [], task.timeoutMs ?? 0);
  });
}

export function checkCalls({ checks = [], checkSource = 'library', awaitsHealth = true, watches }: Task): string[] {
  const calls = checks.map((check, index) => requests.runCheck(checkKey(index), check, checkSource, awaitsHealth));
  // A file takes two lines of the recorded state.
  return watches ? [...calls, requests.recordWatched(checkSource, 2 * LIMITS.watchedPaths)] : calls;
}

/**
 * Whether scripts must write to their log through a pipe. Opening /dev/stdout would empty a log that is a file.
 * A pipe costs several processes, so it is left out where the package's files are known and name no such path.
 */
export function needsPipe({ files }: Task): boolean {
  return files?.some(({ file }) => Buffer.isBuffer(file.content) && namesOwnOutput(file.content)) ?? true;
}

const OWN_OUTPUT = ['/dev/stdout', '/dev/stderr', '/fd/1', '/fd/2'];
const namesOwnOutput = (content: Buffer): boolean => OWN_OUTPUT.some((path) => content.includes(path));

/** How a script or check is named to the user. */
export function labelOf(task: Task, key: string): string {
  const check = task.checks?.find((_, index) => checkKey(index) === key);
  if (check) return `health check "${check.label}"`;
  const [source, ...path] = key.split('/');
  const name = path.join('/') || key;
  return task.scripts.length > 1 ? `${name} (${source})` : name;
}

export class ScriptFailure extends ProvisioningError {
  constructor(
    code: ErrorCode,
    message: string,
    /** Undefined where it did not exit by itself. */
    readonly exitStatus: number | undefined,
    hint?: string,
  ) {
    super(code, message, { hint });
  }
}

export function failureOf(task: Task, { script: key, status }: NonNullable<JobRecord['failed']>): ScriptFailure {
  if (key === 'watch/line') {
    const hint = 'Write an absolute path on each line.';
    return new ScriptFailure('invalid_output', '$PROVISIONING_WATCH has a malformed line', undefined, hint);
  }
  if (key === 'watch/size') {
    const message = `$PROVISIONING_WATCH covers more than ${LIMITS.watchedPaths} files`;
    return new ScriptFailure('over_limit', message, undefined, 'A folder counts with all that is in it.');
  }
  const label = labelOf(task, key);
  const check = task.checks?.find((_, index) => checkKey(index) === key);
  const fail = (code: ErrorCode, what: string, hint?: string): ScriptFailure =>
    new ScriptFailure(code, `${label} ${what}`, undefined, hint);
  if (status === 'cancelled') return fail('script_stopped', 'was stopped from outside', UNDECLARED_REBOOT);
  if (status === 'shutdown') return fail('script_stopped', 'left the server shutting down', UNDECLARED_REBOOT);
  if (check)
    return fail('unhealthy', status === 'timeout' ? `did not pass within ${formatDuration(check.timeoutMs)}` : 'fails');
  if (status === 'timeout')
    return fail('script_timeout', `was stopped after its timeout of ${formatDuration(task.timeoutMs ?? 0)}`);
  if (status === 'overflow') {
    const what = `wrote over ${formatBytes(LIMITS.outputBytes)} of outputs`;
    return fail('over_limit', what, 'Use $PROVISIONING_FETCH for files.');
  }
  return new ScriptFailure('script_failed', `${label} exited with ${status}`, Number(status));
}

export const UNDECLARED_REBOOT =
  'A script that needs a reboot creates the file $PROVISIONING_REBOOT, and exits with 0.';
