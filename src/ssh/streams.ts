import { Duplex, PassThrough, Writable, type Readable } from 'node:stream';

/**
 * Writes to `sink` until `closed` settles, and discards from then on. A command that has ended is no error of its
 * input: its exit status tells what happened.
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
  // A quick command can be over before its caller has had a turn to start reading.
  await new Promise(setImmediate);
  const open = outputs.filter((output) => output.readableFlowing !== null && !output.closed);
  await Promise.all(open.map((output) => new Promise((resolve) => output.once('close', resolve))));
}

/** A stream that ends and closes as a socket does, and at once when it is destroyed. */
export function socketOver(source: Readable, sink: Writable, closed: Promise<unknown>, close: () => void): Duplex {
  const input = inputTo(sink, closed);
  const socket = new Duplex({
    read: () => void source.resume(),
    write: (chunk: Buffer, _encoding, done) => void input.write(chunk, done),
    final: (done) => void input.end(done),
    destroy(error, done) {
      close();
      source.resume();
      done(error);
    },
  });
  source.on('data', (chunk) => socket.destroyed || socket.push(chunk) || source.pause());
  source.on('end', () => socket.push(null)).on('error', (error) => socket.destroy(error));
  socket.once('end', () => void closed.then(() => socket.destroy()));
  return socket;
}
