import { constants } from 'node:os';
import type { Duplex } from 'node:stream';
import type { Client, ClientCallback, ClientChannel } from 'ssh2';
import { messageOf } from '../../../base/errors/error.js';
import { hostAndPort } from '../../../base/text/address.js';
import { connectionLost, forwardFailed, sessionRefused } from '../failures.js';
import type { PublicKey } from '../keys/public-key.js';
import type { Route } from '../route.js';
import { inputTo, outputFrom, socketOver, whenRead } from '../streams.js';
import type { Link } from '../transport.js';
import type { Channel, TerminalOptions } from '../types.js';
import { Watchdog } from '../waiting.js';

/** RFC 4254, section 5.1. */
const ADMINISTRATIVELY_PROHIBITED = 1;
/** With `MaxSessions 1`, a session that has just ended may still count for a moment. */
const SESSION_TRIES = 3;

export class Ssh2Link implements Link {
  readonly user: string;

  constructor(
    private readonly route: Route,
    private readonly client: Client,
    private readonly socket: Duplex,
    readonly hostKey: PublicKey,
  ) {
    this.user = route.user;
    // Each open channel listens for the end of the connection.
    socket.setMaxListeners(0);
    // Close the connection after a long silence. Any data counts, since a large upload delays the answers to keepalives.
    const silence = new Watchdog();
    silence.start(route.keepaliveSeconds * (route.keepaliveCount + 1) * 1000, () => socket.destroy());
    socket.on('data', () => silence.feed());
    if (socket.closed) silence.stop();
    else socket.once('close', () => silence.stop());
  }

  get isOpen(): boolean {
    return this.socket.writable;
  }

  async exec(command: string | undefined, terminal?: TerminalOptions): Promise<Channel> {
    const pty = terminal && { term: terminal.term, cols: terminal.columns, rows: terminal.rows };
    const request = (done: ClientCallback): unknown =>
      command === undefined ? this.client.shell(pty ?? false, done) : this.client.exec(command, { pty }, done);
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.open(request, (channel, closed) => toChannel(channel, closed, this.socket));
      } catch {
        if (!this.isOpen) throw connectionLost(this.route);
        if (attempt === SESSION_TRIES) throw sessionRefused(this.route);
      }
    }
  }

  async forward(host: string, port: number): Promise<Duplex> {
    try {
      return await this.open(
        (done) => this.client.forwardOut('127.0.0.1', 0, host, port, done),
        (channel, closed) => socketOver(channel, channel, closed, () => channel.close()),
      );
    } catch (error) {
      if (!this.isOpen) throw connectionLost(this.route);
      const isForbidden = (error as { reason?: number }).reason === ADMINISTRATIVELY_PROHIBITED;
      const reason = messageOf(error).replace('(SSH) Channel open failure: ', '');
      throw forwardFailed(this.route, hostAndPort(host, port), reason, isForbidden);
    }
  }

  close(): void {
    this.client.end();
    // Send the goodbye, which `gatherWrites` is holding back.
    this.socket.uncork();
    this.socket.destroy();
  }

  /** Opens a channel. `wrap` runs synchronously, since its output and its end may arrive together with the confirmation. */
  private open<Result>(
    request: (done: ClientCallback) => unknown,
    wrap: (channel: ClientChannel, closed: Promise<void>) => Result,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      request((error, channel) => {
        if (error) return reject(error);
        const closed = new Promise<void>((settle) => {
          this.socket.once('close', settle);
          channel.once('close', settle).once('close', () => this.socket.off('close', settle));
        });
        resolve(wrap(channel, closed));
      });
    });
  }
}

function toChannel(channel: ClientChannel, closed: Promise<void>, socket: Duplex): Channel {
  const stdout = outputFrom(channel);
  const stderr = outputFrom(channel.stderr);
  let status: number | undefined;
  channel.once('exit', (code: number | null, signal?: NodeJS.Signals) => {
    status = code ?? 128 + ((signal && constants.signals[signal]) ?? 127);
  });
  // The status can come before the last of the output, so it counts only if the server has also sent the end of file.
  let isComplete = false;
  const push = channel.push.bind(channel);
  channel.push = (chunk: Buffer | null) => {
    if (chunk === null) isComplete ||= !socket.destroyed;
    return push(chunk);
  };
  return {
    stdin: inputTo(channel, closed),
    stdout,
    stderr,
    exitStatus: closed.then(() => whenRead(stdout, stderr)).then(() => (isComplete ? status : undefined)),
    resize: (columns, rows) => channel.setWindow(rows, columns, 0, 0),
  };
}
