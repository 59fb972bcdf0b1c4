import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { constants } from 'node:os';
import type { PseudoTtyInfo, ServerChannel, Session } from 'ssh2';
import { messageOf } from '../../../src/base/errors/error.js';
import { isOnPath } from '../../../src/base/this-machine.js';
import type { ServerFolder } from '../folder.js';
import { ChannelOutput } from './channel-output.js';
import { spawnWithPipes } from './spawn.js';
import { Terminal } from './terminal.js';

const SHELL = '/bin/sh';
const UNKNOWN_STATUS = 255;
/** The only signals that the protocol has names for. */
const NAMED_SIGNALS = /^SIG(ABRT|ALRM|FPE|HUP|ILL|INT|KILL|PIPE|QUIT|SEGV|TERM|USR1|USR2)$/;

/** ssh2 passes no `accept` or `reject` for a request that wants no reply. */
type Reply = (() => void) | undefined;

export function serveSession(session: Session, folder: ServerFolder, closed: AbortSignal): void {
  let terminal: Terminal | undefined;

  session.on('pty', (accept: Reply, reject: Reply, info: PseudoTtyInfo & { term?: string }) => {
    if (!isOnPath('script')) return reject?.();
    terminal = new Terminal(folder, info.term || 'dumb', info);
    accept?.();
  });
  session.on('window-change', (accept: Reply, _reject, size) => {
    terminal?.resize(size);
    accept?.();
  });
  session.on('shell', (accept) => start(accept(), [SHELL]));
  session.on('exec', (accept, _reject, { command }) => start(accept(), [SHELL, '-c', '--', command]));
  // Accept SFTP and then fail. After a refusal ssh2 never closes the session, and a multiplexing client would hang.
  session.on('subsystem', (accept) => start(accept(), [SHELL, '-c', 'echo "A local server has no SFTP" >&2; exit 1']));

  function start(channel: ServerChannel | undefined, command: string[]): void {
    // There is no channel for a second command in one session.
    if (!channel) return;
    for (const stream of [channel, channel.stderr]) stream.on('error', () => undefined);
    run(channel, command, { folder, terminal, closed }).catch((error: unknown) => {
      channel.stderr.write(`The command could not be started: ${messageOf(error)}\n`);
      channel.exit(UNKNOWN_STATUS);
      channel.resume().end();
    });
  }
}

async function run(
  channel: ServerChannel,
  command: string[],
  { folder, terminal, closed }: { folder: ServerFolder; terminal?: Terminal; closed: AbortSignal },
): Promise<void> {
  const cwd = existsSync(folder.home) ? folder.home : '/';
  const child = await spawnWithPipes(terminal?.wrap(command) ?? command, {
    cwd,
    env: { ...process.env, PWD: cwd, TERM: terminal?.type },
    detached: true,
  });
  const { stdin, stdout, stderr } = child;
  const exited = once(child, 'exit').finally(() => {
    stdin.destroy();
    terminal?.release();
  });

  // Input that the command does not take is dropped, so that the client is not left waiting.
  stdin.on('error', () => undefined).on('close', () => channel.unpipe(stdin).resume());
  channel.pipe(stdin);

  const hangUp = (): void => {
    for (const pipe of [stdin, stdout, stderr]) pipe.destroy();
    // This only closes the terminal: what runs on it gets SIGHUP, as under sshd.
    if (terminal) child.kill('SIGKILL');
  };
  if (closed.aborted) hangUp();
  else closed.addEventListener('abort', hangUp);

  const output = new ChannelOutput(channel);
  await Promise.all([exited, output.relay(stdout, channel), output.relay(stderr, channel.stderr)]);

  const signal = child.signalCode;
  if (signal && NAMED_SIGNALS.test(signal)) channel.exit(signal, false, '');
  else if (signal) channel.exit(128 + constants.signals[signal]);
  else channel.exit(child.exitCode ?? UNKNOWN_STATUS);
  channel.end();
}
