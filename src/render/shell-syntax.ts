// Asks this machine's shells whether a script parses. With -n they run nothing.
import { execFile } from 'node:child_process';

export type Shell = 'sh' | 'bash';

export interface ShellComplaint {
  line: number;
  message: string;
}

const TIMEOUT_MS = 10_000;
/** As on the oldest Debian and Ubuntu that the built-in packages support. macOS has bash 3. */
const CURRENT_BASH = 5;
/** A script may turn extglob on before it uses it, which -n would not see. */
const ARGUMENTS: Record<Shell, string[]> = { sh: ['-n'], bash: ['--norc', '-O', 'extglob', '-n'] };

/** Undefined if the script parses, and also if there is no such shell, or it names no line. */
export async function complaintOf(shell: Shell, script: string): Promise<ShellComplaint | undefined> {
  const { hasFailed, stderr } = await run(shell, ARGUMENTS[shell], script);
  if (!hasFailed) return undefined;
  const [, line, message] = /^[^:\n]*: (?:line )?(\d+): (?! *warning)(.*)/m.exec(stderr) ?? [];
  return message === undefined ? undefined : { line: Number(line), message };
}

/** Whether this machine has a bash that knows all that a server's does. */
export async function hasCurrentBash(): Promise<boolean> {
  const { stdout } = await run('bash', ['--version'], '');
  return Number(/version (\d+)/.exec(stdout)?.[1]) >= CURRENT_BASH;
}

/** The script goes through a pipe, since it may hold secrets. The environment is left out, as BASH_ENV names code. */
function run(
  shell: Shell,
  args: string[],
  input: string,
): Promise<{ hasFailed: boolean; stdout: string; stderr: string }> {
  return new Promise((resolve) => {
    const options = { env: { PATH: process.env.PATH, LC_ALL: 'C' }, timeout: TIMEOUT_MS };
    const child = execFile(shell, args, options, (error, stdout, stderr) =>
      resolve({ hasFailed: error !== null, stdout, stderr }),
    );
    // A shell stops reading at the first mistake.
    child.stdin?.on('error', () => undefined).end(input);
  });
}
