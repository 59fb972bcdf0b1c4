import type { Result } from '../commands/result.js';
import { toProvisioningError } from '../base/errors/error.js';
import { connectionLost } from '../remote/runner/channel.js';
import type { Channel } from '../remote/ssh/types.js';
import type { Printer } from './printer.js';

/** What `ssh` exits with when the fault is its own. */
const SSH_FAILED = 255;

/** Runs a command on a server with this process's input and output, and returns the status to exit with. */
export async function attach(
  attachment: NonNullable<Result['attach']>,
  forcesTerminal: boolean,
  printer: Printer,
): Promise<number> {
  const { workspace, server, command, isInteractive, greeting } = attachment;
  const { stdin, stdout } = process;
  const wantsTerminal = forcesTerminal || (isInteractive && stdin.isTTY);
  const terminal = { term: process.env.TERM ?? 'xterm', columns: stdout.columns || 80, rows: stdout.rows || 24 };
  if (greeting) process.stderr.write(`${greeting}\n`);
  try {
    const status = await workspace.hosts.withConnection(server, async (connection) =>
      relay(await connection.exec(command, wantsTerminal ? terminal : undefined), wantsTerminal && stdin.isTTY),
    );
    if (status === undefined) throw connectionLost();
    return status;
  } catch (error) {
    workspace.signal.throwIfAborted();
    printer.fail([toProvisioningError(error)]);
    return SSH_FAILED;
  }
}

async function relay(channel: Channel, isRaw: boolean): Promise<number | undefined> {
  const { stdin, stdout, stderr } = process;
  const resize = (): void => channel.resize(stdout.columns, stdout.rows);
  if (isRaw) stdin.setRawMode(true);
  stdout.on('resize', resize);
  channel.stdin.on('error', () => undefined);
  stdin.pipe(channel.stdin);
  channel.stdout.pipe(stdout, { end: false });
  channel.stderr.pipe(stderr, { end: false });
  try {
    // A reader that has gone ends the command, as it does for ssh.
    return await Promise.race([
      channel.exitStatus,
      new Promise<number>((resolve) => stdout.once('error', () => resolve(0))),
    ]);
  } finally {
    if (isRaw) stdin.setRawMode(false);
    stdin.unpipe().pause();
    stdout.off('resize', resize);
  }
}
