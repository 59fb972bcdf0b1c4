import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { ProvisioningError } from '../../base/errors/error.js';
import { formatBytes, LIMITS } from '../../base/limits.js';
import { packagePath } from '../../base/package-root.js';
import type { Channel } from '../ssh/types.js';
import { FrameReader } from './frames.js';
import * as requests from './requests.js';

export interface Reply {
  status: number;
  /** Standard output and error together; empty where a sink took them. */
  bytes: Buffer;
}

type Sink = (bytes: Buffer) => void;

interface Pending {
  chunks: Buffer[];
  size: number;
  sink: Sink | undefined;
  resolve(reply: Reply): void;
  reject(error: Error): void;
}

/** The status with which the runner says that another run has the lock. */
export const LOCK_HELD = 4;

let runnerText: string | undefined;

/** The runner's files, without their comments and indentation. */
function runner(): string {
  runnerText ??= ['runner.sh', 'watch.sh', 'upload.sh']
    .map((name) => readFileSync(packagePath(`src/remote/runner/${name}`), 'utf8'))
    .join('')
    .replace(/^ *(#.*\n|\n)?/gm, '');
  return runnerText;
}

export const connectionLost = (detail = ''): ProvisioningError =>
  new ProvisioningError('connection_lost', `the connection was lost${detail && `: ${detail}`}`, { transient: true });

/** SIGHUP, SIGKILL and SIGTERM, as a shutdown sends them. */
const KILLED = [129, 137, 143];

/** The error for a login that ended before it ran our command: a forced command, a `nologin` shell, an expired password. */
export function noShell(status: number, printed: string): ProvisioningError {
  if (KILLED.includes(status)) return connectionLost();
  const lastLine = printed.trim().split('\n').at(-1) || `it exited with ${status}`;
  return new ProvisioningError('ssh_login_refused', `the login gave no shell: ${lastLine}`, {
    hint: 'Check ssh.user, and that the account may run commands.',
  });
}

/** Requests to the runner, and its replies and events, over one SSH channel on which a `sh` waits. */
export class RunnerChannel {
  onEvent: (words: string[]) => void = () => undefined;
  /** The heartbeat watches this count to notice a silent server. */
  chunksReceived = 0;
  readonly closed: Promise<void>;
  private failure: ProvisioningError | undefined;
  private markClosed: () => void = () => undefined;
  private readonly pending: Pending[] = [];
  private outgoing = '';
  /** The end of what the shell printed outside any reply, for error messages. */
  private strayOutput = '';
  private hasAnswered = false;
  /** While raw bytes are sent, other requests wait for this. */
  private upload: Promise<unknown> | undefined;
  private onSend: (() => void) | undefined;
  /** Dropped once the channel has failed, since a session outlives its connection. */
  private stdin: Channel['stdin'] | undefined;

  constructor(channel: Channel) {
    this.stdin = channel.stdin;
    const nonce = randomBytes(12).toString('hex');
    const replies = new FrameReader(nonce, this.onData.bind(this), this.onReply.bind(this));
    const keepStray = (bytes: Buffer): void => {
      this.strayOutput = (this.strayOutput + bytes.toString()).slice(-300);
    };
    const events = new FrameReader(nonce, keepStray, (words) => {
      if (words === 'send') this.onSend?.();
      else this.onEvent(words.split(' '));
    });
    channel.stdout.on('data', (chunk: Buffer) => this.receive(replies, chunk));
    channel.stderr.on('data', (chunk: Buffer) => this.receive(events, chunk));
    channel.stdin.on('error', () => undefined);
    this.closed = new Promise((resolve) => (this.markClosed = resolve));
    void channel.exitStatus.then((status) => this.fail(this.explainEnd(status)));
    this.outgoing = requests.loadRunner(runner(), nonce, LIMITS.outputBytes);
    // Send an empty request first. Its reply absorbs whatever the login shell's start-up files printed.
    this.send('', keepStray).catch(() => undefined);
  }

  get isOpen(): boolean {
    return !this.failure;
  }

  /** Runs a shell command in the runner. With `sink`, its output is streamed there. */
  async request(command: string, sink?: Sink): Promise<Reply> {
    while (this.upload) await this.upload;
    return this.send(requests.whole(command), sink);
  }

  /** Runs only if the lock is still ours: a request may arrive long after its connection was given up. */
  async requestLocked(command: string): Promise<Reply> {
    const reply = await this.request(requests.ifStillLocked(command));
    if (reply.status === LOCK_HELD) throw this.loseLease();
    return reply;
  }

  loseLease(): ProvisioningError {
    const error = connectionLost('the lock ran out, and another run took it');
    this.fail(error);
    return error;
  }

  /** Appends `length` raw bytes to a file. A failure removes `folder`, and ends the channel. */
  async append(path: string, folder: string, length: number, chunks: AsyncIterable<Buffer> | Buffer[]): Promise<Reply> {
    while (this.upload) await this.upload;
    const reply = this.send(requests.receive(path, length, folder));
    // Hold other requests back, and wait for the event `send` before writing. The shell reads ahead, so it would
    // otherwise take raw bytes for requests, or requests for raw bytes.
    this.upload = reply.catch(() => undefined).then(() => (this.upload = undefined));
    await Promise.race([new Promise<void>((resolve) => (this.onSend = resolve)), reply]);
    try {
      for await (const chunk of chunks) {
        const { stdin, upload } = this;
        if (upload === undefined || !stdin) break;
        if (stdin.write(chunk)) continue;
        await Promise.race([new Promise((resolve) => stdin.once('drain', resolve)), upload]);
      }
    } catch (error) {
      this.fail(connectionLost());
      throw error;
    }
    if ((await reply).status !== 0) this.fail(connectionLost());
    return reply;
  }

  fail(error: ProvisioningError): void {
    this.failure ??= error;
    this.stdin = undefined;
    for (const request of this.pending.splice(0)) request.reject(this.failure);
    this.markClosed();
  }

  private send(command: string, sink?: Sink): Promise<Reply> {
    if (this.failure) return Promise.reject(this.failure);
    // Requests that are made in the same tick go out in one write.
    if (this.outgoing === '' || this.pending.length === 0) process.nextTick(() => this.flush());
    this.outgoing += requests.withReply(command);
    return new Promise((resolve, reject) => this.pending.push({ chunks: [], size: 0, sink, resolve, reject }));
  }

  private flush(): void {
    if (this.outgoing !== '') this.stdin?.write(this.outgoing);
    this.outgoing = '';
  }

  private receive(reader: FrameReader, chunk: Buffer): void {
    this.chunksReceived++;
    reader.add(chunk);
  }

  private onData(bytes: Buffer): void {
    const [request] = this.pending;
    if (!request) return;
    try {
      if (request.sink) return request.sink(bytes);
      request.chunks.push(bytes);
      request.size += bytes.length;
      if (request.size <= LIMITS.replyBytes) return;
      this.fail(new ProvisioningError('over_limit', `the server's reply is over ${formatBytes(LIMITS.replyBytes)}`));
    } catch (error) {
      request.sink = () => undefined;
      request.reject(error as Error);
    }
  }

  private onReply(status: string): void {
    const request = this.pending.shift();
    if (!this.hasAnswered) this.strayOutput = '';
    this.hasAnswered = true;
    request?.resolve({ status: Number(status), bytes: Buffer.concat(request.chunks) });
  }

  private explainEnd(status: number | undefined): ProvisioningError {
    if (status === undefined) return connectionLost();
    if (!this.hasAnswered) return noShell(status, this.strayOutput);
    return connectionLost(`the shell exited with ${status} ${this.strayOutput.trim()}`.trim());
  }
}
