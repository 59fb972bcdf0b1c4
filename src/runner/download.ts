import { appendFileSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ProvisioningError } from '../errors/error.js';
import { Queue } from '../queue.js';
import type { RunnerChannel } from './channel.js';
import { pathIn, randomId } from './place.js';

const PIECE_BYTES = 4 * 1024 * 1024;

/** A position in a file on the server. It survives reconnections, so that no byte is missed or passed twice. */
export class Cursor {
  offset = 0;
  private readonly reads = new Queue();

  constructor(
    private readonly path: string,
    private readonly sink: (bytes: Buffer) => void,
  ) {}

  /** Passes on what the file has gained, in pieces so that other requests get their turn. */
  drain(channel: RunnerChannel, signal?: AbortSignal): Promise<void> {
    return this.reads.add(async () => {
      for (let before = -Infinity; this.offset - before >= PIECE_BYTES && (before < 0 || !signal?.aborted);) {
        before = this.offset;
        await channel.request(`p_read ${this.path} ${this.offset} ${PIECE_BYTES}`, (bytes) => {
          this.offset += bytes.length;
          this.sink(bytes);
        });
      }
    });
  }
}

/** Copies the regular files that scripts left in $PROVISIONING_FETCH, for the operator's eyes only. */
export async function fetchFiles(channel: RunnerChannel, place: string, target: string): Promise<string[]> {
  const listing = await channel.request(`(cd ${pathIn(place, 'fetch')} && find . -type f -exec printf '%s\\0' {} +)`);
  if (listing.status !== 0) throw failure(`cannot list $PROVISIONING_FETCH: ${listing.bytes.toString().trim()}`);
  const paths = listing.bytes
    .toString()
    .split('\0')
    .slice(0, -1)
    .map((path) => path.slice('./'.length));
  for (const path of paths) {
    if (path.split(/[/\\]/).some((part) => part === '..' || part === ''))
      throw failure(`the server sent the path ${path}`);
    const [source, file] = [pathIn(place, 'fetch', path), join(target, path)];
    if ((await channel.request(`[ -r ${source} ]`)).status !== 0)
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
