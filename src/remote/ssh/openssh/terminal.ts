import { Transform } from 'node:stream';
import pLimit from 'p-limit';
import { quote } from '../../../base/text/shell.js';
import type { TerminalOptions } from '../types.js';

/** Starts the line that names the terminal's device. It is one byte, so it cannot be split between two chunks. */
const MARK = 0x1e;

/**
 * ssh takes a terminal's size and modes from its own standard input, which here is a pipe. So the session sets them
 * itself and prints its device's name, and a second session changes the size later. The commands suit sh, csh and fish.
 */
export class RemoteTerminal {
  /** The session's output, less the line that names the device. */
  readonly output = new Transform({ transform: (chunk: Buffer, _encoding, done) => done(null, this.filter(chunk)) });
  private announcement: string | undefined;
  private device: string | undefined;
  private wanted: string | undefined;
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly size: TerminalOptions,
    private readonly run: (command: string) => Promise<unknown>,
  ) {}

  wrap(command: string | undefined): string {
    return `stty sane; ${stty(this.size.columns, this.size.rows)}; printf '\\036'; tty; ${command ?? 'exec "$SHELL" -l'}`;
  }

  resize(columns: number, rows: number): void {
    this.wanted = stty(columns, rows);
    this.sendSize();
  }

  /** Sends the latest size. A failure is ignored, since a wrong size is no reason to end a session. */
  private sendSize(): void {
    const send = async (): Promise<void> => {
      const { wanted, device } = this;
      if (wanted === undefined || device === undefined) return;
      this.wanted = undefined;
      await this.run(`${wanted} < ${quote(device)}`);
    };
    this.oneAtATime(send).catch(() => {});
  }

  private filter(chunk: Buffer): Buffer {
    if (this.device !== undefined) return chunk;
    const start = this.announcement === undefined ? chunk.indexOf(MARK) : 0;
    if (start === -1) return chunk;
    const end = chunk.indexOf('\n', start);
    this.announcement = (this.announcement ?? '') + chunk.toString('latin1', start, end === -1 ? undefined : end);
    if (end === -1) return chunk.subarray(0, start);
    this.device = /\/dev\/[\w/]+/.exec(this.announcement)?.[0] ?? '/dev/null';
    this.sendSize();
    return Buffer.concat([chunk.subarray(0, start), chunk.subarray(end + 1)]);
  }
}

const stty = (columns: number, rows: number): string => `stty cols ${Math.trunc(columns)} rows ${Math.trunc(rows)}`;
