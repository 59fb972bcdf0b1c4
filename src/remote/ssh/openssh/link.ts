import { spawn, type ChildProcessWithoutNullStreams as Child } from 'node:child_process';
import type { Duplex } from 'node:stream';
import { hostAndPort } from '../../../base/text/address.js';
import { quote } from '../../../base/text/shell.js';
import { connectionLost, forwardFailed, outOfFiles } from '../failures.js';
import { isOutOfFiles } from '../files.js';
import type { PublicKey } from '../keys/public-key.js';
import type { Route } from '../route.js';
import { inputTo, outputFrom, socketOver, whenRead } from '../streams.js';
import type { Link } from '../transport.js';
import type { Channel, TerminalOptions } from '../types.js';
import { sessionArguments } from './arguments.js';
import { isForbidden } from './diagnosis.js';
import type { Master } from './master.js';
import { runSsh } from './program.js';
import { RemoteTerminal } from './terminal.js';

/** ssh's status for a failure of its own, which a command may have too. */
const SSH_FAILED = 255;

/** Each channel is a small ssh that works through the master's socket, and so ends with the master. */
export class OpensshLink implements Link {
  readonly user: string;
  readonly proxyCommand: string;
  private readonly sessionArguments: string[];

  constructor(
    private readonly route: Route,
    folder: string,
    private readonly master: Master,
    readonly hostKey: PublicKey | undefined,
  ) {
    this.user = route.user;
    this.sessionArguments = sessionArguments(folder);
    this.proxyCommand = ['ssh', ...this.sessionArguments, '-W', '[%h]:%p', 'bastion'].map(quote).join(' ');
  }

  get isOpen(): boolean {
    return this.master.isRunning;
  }

  async exec(command: string | undefined, size?: TerminalOptions): Promise<Channel> {
    const terminal =
      size && new RemoteTerminal(size, (resize) => runSsh([...this.sessionArguments, '-q', 'server', resize]));
    const line = terminal ? terminal.wrap(command) : command;
    const args = ['-q', terminal ? '-tt' : '-T', '--', 'server', ...(line === undefined ? [] : [line])];
    const { child, closed } = await this.start(args, size && { TERM: size.term });
    const stdout = outputFrom(child.stdout, terminal?.output);
    const stderr = outputFrom(child.stderr);
    const exitStatus = closed.then(async (status) => {
      await whenRead(stdout, stderr);
      const wasLost = status === SSH_FAILED && !(await this.isMasterAlive());
      return wasLost ? undefined : status;
    });
    const resize = (columns: number, rows: number): void => terminal?.resize(columns, rows);
    return { stdin: inputTo(child.stdin, closed), stdout, stderr, exitStatus, resize };
  }

  async forward(host: string, port: number): Promise<Duplex> {
    const address = hostAndPort(host, port);
    const { child, closed } = await this.start(['-v', '-W', address, 'server']);
    const socket = socketOver(child.stdout, child.stdin, closed, () => {
      child.stdin.destroy();
      child.kill();
    });
    let log = '';
    const isOpen = await new Promise<boolean>((resolve) => {
      child.stderr.on('data', (chunk: Buffer) => {
        log += chunk.toString();
        if (log.includes('master session id')) resolve(true);
      });
      child.stderr.once('close', () => resolve(false));
    });
    if (isOpen) return socket;
    socket.destroy();
    if (!(await this.isMasterAlive())) throw connectionLost(this.route);
    const reason = this.lastForwardFailure();
    throw forwardFailed(this.route, address, reason, isForbidden(reason));
  }

  lastForwardFailure(): string {
    return [...this.master.log.matchAll(/open failed: (.*)/g)].at(-1)?.[1] ?? 'the connection failed';
  }

  close(): void {
    this.master.stop();
  }

  private async start(
    args: string[],
    env?: Record<string, string>,
  ): Promise<{ child: Child; closed: Promise<number | undefined> }> {
    if (!this.isOpen) throw connectionLost(this.route);
    // Not execa, which would start to read the outputs before their reader is there.
    const child = spawn('ssh', [...this.sessionArguments, ...args], {
      detached: true,
      env: { ...process.env, ...env },
    });
    const closed = new Promise<number | undefined>((resolve) =>
      child.once('close', (status) => resolve(status ?? undefined)),
    );
    await new Promise((resolve, reject) => child.once('spawn', resolve).on('error', reject)).catch((error: unknown) => {
      throw isOutOfFiles(error) ? outOfFiles(this.route.target.name) : error;
    });
    return { child, closed };
  }

  private async isMasterAlive(): Promise<boolean> {
    if (!this.isOpen) return false;
    const check = await runSsh([...this.sessionArguments, '-O', 'check', 'server']).catch(() => undefined);
    if (check?.exitCode === SSH_FAILED) this.close();
    return check?.exitCode === 0;
  }
}
