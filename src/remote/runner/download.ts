import { appendFileSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pLimit, { type LimitFunction } from 'p-limit';
import { ProvisioningError } from '../../base/errors/error.js';
import type { RunnerChannel } from './channel.js';
import { pathIn, randomId } from './place.js';
import * as requests from './requests.js';

const PIECE_BYTES = 4 * 1024 * 1024;

/** A position in a file on the server. It survives reconnections, so that no byte is missed or passed twice. */
export class Cursor {
  offset = 0;
  private oneAtATime: LimitFunction | undefined;

  constructor(
    private readonly path: string,
    private readonly sink: (bytes: Buffer) => void,
  ) {}

  /** Passes the file's new bytes to the sink, in pieces so that other requests get their turn. Reads at least one piece. */
  drain(channel: RunnerChannel, signal?: AbortSignal): Promise<void> {
    this.oneAtATime ??= pLimit(1);
    return this.oneAtATime(async () => {
      let mayHaveMore: boolean;
      do {
        const start = this.offset;
        await channel.request(requests.readRange(this.path, start, PIECE_BYTES), (bytes) => {
          this.offset += bytes.length;
          this.sink(bytes);
        });
        mayHaveMore = this.offset - start >= PIECE_BYTES;
      } while (mayHaveMore && !signal?.aborted);
    });
  }
}

/** Copies the regular files that scripts left in $PROVISIONING_FETCH. Only the operator can read the copies. */
export async function fetchFiles(channel: RunnerChannel, place: string, target: string): Promise<string[]> {
  const listing = await channel.request(requests.listFiles(pathIn(place, 'fetch')));
  if (listing.status !== 0) throw failure(`cannot list $PROVISIONING_FETCH: ${listing.bytes.toString().trim()}`);
  const paths = listing.bytes
    .toString()
    .split('\0')
    .slice(0, -1)
    .map((path) => path.slice('./'.length));
  for (const path of paths) {
    if (path.split(/[/\\]/).some((part) => part === '..' || part === ''))
      throw failure(`the server sent the path ${path}`);
    const source = pathIn(place, 'fetch', path);
    const file = join(target, path);
    if ((await channel.request(requests.isReadable(source))).status !== 0)
      throw failure(`cannot read ${path} in $PROVISIONING_FETCH`);
    const partial = join(dirname(file), `.partial-${randomId()}`);
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(partial, '', { mode: 0o600 });
    try {
      await new Cursor(source, (bytes) => appendFileSync(partial, bytes)).drain(channel);
      renameSync(partial, file);
    } finally {
      rmSync(partial, { force: true });
    }
  }
  return paths.sort();
}

const failure = (message: string): ProvisioningError => new ProvisioningError('fetch_failed', message);
