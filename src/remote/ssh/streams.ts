import { Duplex, PassThrough, Writable, type Readable } from 'node:stream';

/**
 * Writes to `sink` until `closed` settles, and discards the input from then on. Writing to a command that has ended
 * raises no error, since its exit status already tells what happened.
 */
export function inputTo(sink: Writable, closed: Promise<unknown>): Writable {
  let isClosed = false;
  let resume: (() => void) | undefined;
  const release = (): void => {
    const waiting = resume;
    resume = undefined;
    waiting?.();
  };
  const stop = (): void => {
    isClosed = true;
    release();
  };
  sink.on('drain', release).on('error', stop);
  void closed.then(stop);
  return new Writable({
    write(chunk: Buffer, _encoding, done) {
      if (isClosed || !sink.writable || sink.write(chunk)) done();
      else resume = done;
    },
    destroy(error, done) {
      if (!isClosed && sink.writable) sink.end();
      done(error);
    },
  });
}

/** A plain stream of what `source` gives. Destroying it discards the rest. */
export function outputFrom(source: Readable, output = new PassThrough()): Readable {
  source.on('error', () => output.end());
  return source.pipe(output).once('close', () => source.unpipe(output).resume());
}

/** Settles when each output that someone reads has been read to its end. */
export async function whenRead(...outputs: Readable[]): Promise<void> {
  // Wait one tick first, since a quick command can end before its caller has started to read.
  await new Promise(setImmediate);
  const open = outputs.filter((output) => output.readableFlowing !== null && !output.closed);
  await Promise.all(open.map((output) => new Promise((resolve) => output.once('close', resolve))));
}

/** A stream that ends and closes as a socket does, and at once when it is destroyed. */
export function socketOver(source: Readable, sink: Writable, closed: Promise<unknown>, close: () => void): Duplex {
  const input = inputTo(sink, closed);
  const socket = new Duplex({
    read: () => source.resume(),
    write: (chunk: Buffer, _encoding, done) => input.write(chunk, done),
    final: (done) => input.end(done),
    destroy(error, done) {
      close();
      source.resume();
      done(error);
    },
  });
  source.on('data', (chunk) => {
    if (socket.destroyed) return;
    const wantsMore = socket.push(chunk);
    if (!wantsMore) source.pause();
  });
  source.on('end', () => socket.push(null)).on('error', (error) => socket.destroy(error));
  socket.once('end', () => {
    void closed.then(() => socket.destroy());
  });
  return socket;
}
