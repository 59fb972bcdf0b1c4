import { toProvisioningError } from '../../errors/error.js';
import { refusal } from '../../errors/problems.js';
import type { Kind } from '../../library/package.js';
import { selectKnownByName } from '../../operations/select-known.js';
import { connectionLost } from '../../runner/channel.js';
import type { Server } from '../../settings/infra.js';
import type { Channel } from '../../ssh/types.js';
import type { Run } from '../../steps/run.js';
import type { Call, Handler } from '../call.js';

/** What `ssh` exits with when the fault is its own. */
const SSH_FAILED = 255;

export const ssh: Handler = async (call) => {
  const [hostname = '', ...words] = call.args;
  if (call.flags.json)
    throw refusal('usage', 'server ssh passes its output on as it is', { hint: '"server exec" takes --json.' });
  const run = await call.open('plan');
  await attach(
    call,
    run,
    await selectKnownByName(run, hostname, call.problems),
    words.length > 0 ? words.join(' ') : undefined,
    words.length === 0,
  );
};

export const shell =
  (kind: Kind): Handler =>
  async (call) => {
    const [name = '', ...words] = call.args;
    if (call.flags.json) throw refusal('usage', `${kind} shell passes its output on as it is, and takes no --json`);
    const { prepareShell } = await import('../../operations/shell.js');
    const run = await call.open('apply');
    const { server, command } = await prepareShell(
      run,
      kind,
      name,
      call.selectors(),
      words.length > 0 ? words.join(' ') : undefined,
      call.problems,
    );
    if (words.length === 0)
      process.stderr.write(`${name} on ${server.hostname}. The folder is removed when this shell ends.\n`);
    await attach(call, run, server, command, words.length === 0);
  };

export const trust: Handler = async (call) => {
  const [hostname = '', fingerprint = ''] = call.args;
  const run = await call.open('plan');
  const own = await run.hosts.targets.of(await selectKnownByName(run, hostname, call.problems));
  const target = call.flags.bastion ? own.bastion : own;
  if (!target) throw refusal('usage', `${hostname} has no bastion`);
  await (await run.hosts.dialer()).trust(target, fingerprint, call.signal);
  call.printer.result({ hostname: target.name, fingerprint }, () => [`${target.name} is now known by ${fingerprint}.`]);
};

async function attach(
  call: Call,
  run: Run,
  server: Server,
  command: string | undefined,
  isInteractive: boolean,
): Promise<void> {
  const { stdin, stdout } = process;
  const wantsTerminal = call.flags.tty === true || (isInteractive && stdin.isTTY);
  const terminal = { term: process.env.TERM ?? 'xterm', columns: stdout.columns || 80, rows: stdout.rows || 24 };
  try {
    const status = await run.hosts.withConnection(server, async (connection) =>
      relay(await connection.exec(command, wantsTerminal ? terminal : undefined), wantsTerminal && stdin.isTTY),
    );
    if (status === undefined) throw connectionLost();
    call.status = status;
  } catch (error) {
    call.signal.throwIfAborted();
    call.printer.fail([toProvisioningError(error)]);
    call.status = SSH_FAILED;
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
