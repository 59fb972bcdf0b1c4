import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { ProvisioningError } from '../errors/error.js';
import { formatBytes, LIMITS } from '../limits.js';
import { packagePath } from '../package-root.js';
import type { Channel } from '../ssh/types.js';
import { FrameReader } from './frames.js';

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

function runner(): string {
  runnerText ??= readFileSync(packagePath('src/runner/runner.sh'), 'utf8').replace(/^ *(#.*\n|\n)?/gm, '');
  return runnerText;
}

export const connectionLost = (detail = ''): ProvisioningError =>
  new ProvisioningError('connection_lost', `the connection was lost${detail && `: ${detail}`}`, { transient: true });

/** SIGHUP, SIGKILL and SIGTERM, as a shutdown sends them. */
const KILLED = [129, 137, 143];

/** For a login that ended before it ran a command: a forced one, a `nologin` shell, an expired password. */
export function noShell(status: number, printed: string): ProvisioningError {
  if (KILLED.includes(status)) return connectionLost();
  const said = printed.trim().split('\n').at(-1) || `it exited with ${status}`;
  return new ProvisioningError('ssh_login_refused', `the login gave no shell: ${said}`, {
    hint: 'Check ssh.user, and that the account may run commands.',
  });
}

/** Requests to the runner, and its replies and events, over one SSH channel on which a `sh` waits. */
export class RunnerChannel {
  onEvent: (words: string[]) => void = () => undefined;
  /** Counts what arrives, so that silence can be noticed. */
  heard = 0;
  readonly closed: Promise<void>;
  private failure: ProvisioningError | undefined;
  private markClosed: () => void = () => undefined;
  private readonly pending: Pending[] = [];
  private outgoing = '';
  private lastWords = '';
  private hasAnswered = false;
  /** While raw bytes are sent, other requests wait for this. */
  private upload: Promise<unknown> | undefined;
  private onSend: (() => void) | undefined;

  constructor(private readonly channel: Channel) {
    const nonce = randomBytes(12).toString('hex');
    const replies = new FrameReader(nonce, this.onData.bind(this), this.onReply.bind(this));
    const overhear = (bytes: Buffer): unknown => (this.lastWords = (this.lastWords + bytes.toString()).slice(-300));
    const events = new FrameReader(nonce, overhear, (words) =>
      words === 'send' ? this.onSend?.() : this.onEvent(words.split(' ')),
    );
    channel.stdout.on('data', (chunk: Buffer) => (this.heard++, replies.add(chunk)));
    channel.stderr.on('data', (chunk: Buffer) => (this.heard++, events.add(chunk)));
    channel.stdin.on('error', () => undefined);
    this.closed = new Promise((resolve) => (this.markClosed = resolve));
    void channel.exitStatus.then((status) => this.fail(this.explainEnd(status)));
    this.outgoing = `p_nonce=${nonce} p_output_limit=${LIMITS.outputBytes}\n${runner()}`;
    // Its reply takes whatever the login shell's start-up files printed.
    this.send('', overhear).catch(() => undefined);
  }

  get isOpen(): boolean {
    return !this.failure;
  }

  /** In braces, so that a request cut short by a lost connection never runs. */
  async request(command: string, sink?: Sink): Promise<Reply> {
    while (this.upload) await this.upload;
    return this.send(`{ ${command}\n} </dev/null 2>&1; `, sink);
  }

  /** Runs only if the lock is still ours: a request may arrive long after its connection was given up. */
  async requestLocked(command: string): Promise<Reply> {
    const reply = await this.request(`p_renew && { ${command}\n}`);
    if (reply.status === LOCK_HELD) throw this.loseLease();
    return reply;
  }

  loseLease(): ProvisioningError {
    const error = connectionLost('the lock ran out, and another run took it');
    this.fail(error);
    return error;
  }

  /** Appends `length` raw bytes to a file. A failure removes `folder`, and ends the channel. */
  async append(
    path: string,
    folder: string,
    length: number,
    chunks: () => AsyncIterable<Buffer> | Buffer[],
  ): Promise<Reply> {
    while (this.upload) await this.upload;
    const reply = this.send(`p_receive ${path} ${length} ${folder} 2>&1; `);
    // The shell reads ahead, so nothing may be on its way when it starts or stops taking raw bytes.
    this.upload = reply.catch(() => undefined).then(() => (this.upload = undefined));
    await Promise.race([new Promise<void>((resolve) => (this.onSend = resolve)), reply]);
    try {
      for await (const chunk of chunks()) {
        if (this.upload === undefined || this.failure) break;
        if (this.channel.stdin.write(chunk)) continue;
        await Promise.race([new Promise((resolve) => this.channel.stdin.once('drain', resolve)), this.upload]);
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
    for (const request of this.pending.splice(0)) request.reject(this.failure);
    this.markClosed();
  }

  private send(command: string, sink?: Sink): Promise<Reply> {
    if (this.failure) return Promise.reject(this.failure);
    // Requests that are made together travel together.
    if (this.outgoing === '' || this.pending.length === 0) process.nextTick(() => this.flush());
    this.outgoing += `${command}p_reply $?\n`;
    return new Promise((resolve, reject) => this.pending.push({ chunks: [], size: 0, sink, resolve, reject }));
  }

  private flush(): void {
    if (this.outgoing !== '' && !this.failure) this.channel.stdin.write(this.outgoing);
    this.outgoing = '';
  }

  private onData(bytes: Buffer): void {
    const [request] = this.pending;
    if (!request) return;
    try {
      if (request.sink) return request.sink(bytes);
      request.chunks.push(bytes);
      if ((request.size += bytes.length) <= LIMITS.replyBytes) return;
      this.fail(new ProvisioningError('over_limit', `the server's reply is over ${formatBytes(LIMITS.replyBytes)}`));
    } catch (error) {
      request.sink = () => undefined;
      request.reject(error as Error);
    }
  }

  private onReply(status: string): void {
    const request = this.pending.shift();
    if (!this.hasAnswered) [this.hasAnswered, this.lastWords] = [true, ''];
    request?.resolve({ status: Number(status), bytes: Buffer.concat(request.chunks) });
  }

  private explainEnd(status: number | undefined): ProvisioningError {
    if (status === undefined) return connectionLost();
    if (!this.hasAnswered) return noShell(status, this.lastWords);
    return connectionLost(`the shell exited with ${status} ${this.lastWords.trim()}`.trim());
  }
}
