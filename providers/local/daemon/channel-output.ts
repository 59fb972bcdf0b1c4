import type { Readable, Writable } from 'node:stream';
import pLimit from 'p-limit';
import type { ServerChannel } from 'ssh2';

/**
 * Writes to a channel, one chunk at a time.
 *
 * This works around two bugs. When the window is full, ssh2 1.17 keeps the rest of a chunk for later, and never
 * clears it: if standard error is the next to wait, it sends that old piece again. If both wait, it resumes only one.
 */
export class ChannelOutput {
  private readonly oneAtATime = pLimit(1);

  constructor(private readonly channel: ServerChannel) {}

  /** Settles once `source` has ended or failed, and all that it gave is sent. `target` stays open. */
  async relay(source: Readable, target: Writable): Promise<void> {
    try {
      for await (const chunk of source.iterator({ destroyOnReturn: false })) {
        await this.oneAtATime(() => this.write(chunk as Buffer, target));
      }
    } catch {
      // A source that was closed or reset counts as ended.
    }
  }

  private write(chunk: Buffer, target: Writable): Promise<void> {
    return new Promise((resolve) => {
      if (!target.writable) return resolve();
      target.write(chunk, () => {
        Object.assign(this.channel, { _chunk: null, _chunkcb: null, _chunkErr: null, _chunkcbErr: null });
        resolve();
      });
    });
  }
}
