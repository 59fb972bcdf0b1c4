import { createReadStream } from 'node:fs';
import { ProvisioningError } from '../../base/errors/error.js';
import type { PackageFile } from '../../config/library/file.js';
import type { Reply, RunnerChannel } from './channel.js';

/** Raw bytes go in pieces of about this long, so that the lease is renewed between them. */
const PIECE_MS = 2000;
/** Small enough to arrive before the lease runs out, even when many servers share a slow line. */
const FIRST_PIECE_BYTES = 128 * 1024;

/** Writes into one folder on a server. */
export class Transfer {
  private pieceBytes = FIRST_PIECE_BYTES;

  constructor(
    private readonly channel: RunnerChannel,
    /** A shell word. It is removed if a write fails. */
    readonly folder: string,
    private readonly signal: AbortSignal,
    /** True for a caller that holds the lock. */
    private readonly locked: boolean,
  ) {}

  /** Runs a command that must succeed. Returns what it printed. */
  async run(command: string): Promise<string> {
    this.signal.throwIfAborted();
    const reply = await (this.locked ? this.channel.requestLocked(command) : this.channel.request(command));
    requireWritten(reply);
    return reply.bytes.toString();
  }

  /** Appends raw bytes to a file. The size of the pieces adapts to the speed of the line. */
  async append(path: string, content: PackageFile['content']): Promise<void> {
    const size = Buffer.isBuffer(content) ? content.length : content.size;
    let start = 0;
    while (start < size) {
      this.signal.throwIfAborted();
      const end = Math.min(start + this.pieceBytes, size);
      const startedAt = performance.now();
      const chunks = Buffer.isBuffer(content) ? [content.subarray(start, end)] : readRange(content.file, start, end);
      requireWritten(await this.channel.append(path, this.folder, end - start, chunks));
      // A short last piece says little about the line.
      if (end - start === this.pieceBytes)
        this.pieceBytes = Math.ceil(this.pieceBytes * Math.min(16, PIECE_MS / (performance.now() - startedAt)));
      start = end;
    }
  }
}

async function* readRange(file: string, start: number, end: number): AsyncGenerator<Buffer> {
  let position = start;
  for await (const chunk of createReadStream(file, { start, end: end - 1, highWaterMark: 512 * 1024 })) {
    position += (chunk as Buffer).length;
    yield chunk as Buffer;
  }
  if (position < end) throw new ProvisioningError('invalid_package', `${file} became shorter while it was being sent`);
}

/** The error for a reply which says that the disk is full. */
export function diskFullIn({ bytes }: Reply): ProvisioningError | undefined {
  if (!/the disk is full|No space left|quota exceeded/i.test(bytes.toString())) return undefined;
  return new ProvisioningError('disk_full', "the server's disk is full", {
    hint: 'Free some space, and run the command again.',
  });
}

export function requireWritten(reply: Reply): void {
  if (reply.status === 0) return;
  const [firstLine] = reply.bytes.toString().trim().split('\n');
  const message = `cannot write to the server's state_dir${firstLine && `: ${firstLine}`}`;
  const hint = 'Set state_dir to a folder that this user can write to, or set "sudo: true".';
  throw diskFullIn(reply) ?? new ProvisioningError('state_unwritable', message, { hint });
}
