import { fstatSync, writeFileSync } from 'node:fs';
import { hasCode, messageOf } from '../base/errors/error.js';

/** Success, and "plan found changes". A caller goes on to read the output after either. */
const STATUSES_WITH_A_RESULT = [0, 3];

/**
 * Makes a failed write to standard output fail the command. It is reported at the end, so that no script is stopped
 * halfway. A reader that has gone, such as `head`, is no failure.
 */
export function watchOutput(): void {
  let failure: unknown;
  process.stderr.on('error', () => undefined);
  process.stdout.on('error', (error) => {
    if (!hasCode(error, 'EPIPE', 'ECONNRESET')) failure ??= error;
  });
  process.on('exit', (status) => {
    if (failure === undefined) return;
    process.stderr.write(`error: cannot write to standard output: ${messageOf(failure)}\n`);
    if (STATUSES_WITH_A_RESULT.includes(status)) process.exitCode = 1;
  });

  const target = fstatSync(process.stdout.fd);
  if (target.isFile() || (target.isCharacterDevice() && !process.stdout.isTTY)) process.stdout._write = writeWhole;
}

/** Node's own stream for a file drops the rest of a chunk, without an error, when the disk fills in the middle of it. */
function writeWhole(chunk: Buffer, _encoding: string, done: (error?: Error) => void): void {
  try {
    writeFileSync(process.stdout.fd, chunk);
  } catch (error) {
    done(error as Error);
    return;
  }
  done();
}
