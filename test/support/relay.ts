import { connect, createServer } from 'node:net';

/**
 * A TCP relay on a free loopback port, in front of `target`, that plays a bad network. The caller stops it.
 * `delayMs` holds back each direction, so a round trip takes twice that.
 */
export async function startRelay(target, { delayMs = 0 } = {}) {
  const links = new Set();
  let [bytesLeft, fault] = [Infinity, 'cut'];

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    const upstream = connect({ host: target.host, port: target.port, allowHalfOpen: true, noDelay: true });
    const link = { sockets: [client, upstream], frozen: false, held: [] };
    links.add(link);
    relay.connections++;
    carry(link, client, upstream);
    carry(link, upstream, client);
  });

  function carry(link, from, to) {
    const queue = [];
    const deliver = () => {
      while (queue.length > 0 && queue[0].due <= performance.now()) {
        const { action } = queue.shift();
        if (link.frozen) link.held.push(action);
        else action();
      }
      if (queue.length > 0) setTimeout(deliver, queue[0].due - performance.now());
    };
    const later = (action) => queue.push({ action, due: performance.now() + relay.delayMs }) === 1 && deliver();

    from.on('data', (chunk) => later(() => pass(chunk)));
    from.on('end', () => later(() => to.end()));
    from.on('error', () => later(() => to.destroy()));
    from.on('close', () => link.sockets.every((socket) => socket.destroyed) && links.delete(link));
    to.on('drain', () => from.resume());

    function pass(chunk) {
      if (to.destroyed) return;
      const part = chunk.subarray(0, Math.min(chunk.length, bytesLeft));
      bytesLeft -= part.length;
      relay.bytes += part.length;
      if (!to.write(part)) from.pause();
      if (bytesLeft > 0) return;
      link.held.push(() => pass(chunk.subarray(part.length)));
      relay[fault]();
    }
  }

  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
  const relay = {
    host: '127.0.0.1',
    port: server.address().port,
    delayMs,
    /** How many were accepted so far. */
    connections: 0,
    /** How many were carried so far, in both directions. */
    bytes: 0,
    /** Closes every connection. New ones work. */
    cut() {
      bytesLeft = Infinity;
      for (const { sockets } of links) sockets.forEach((socket) => socket.destroy());
      links.clear();
    },
    /** Leaves every connection half-open: nothing is carried, not even its end. New ones work. */
    freeze() {
      bytesLeft = Infinity;
      for (const link of links) link.frozen = true;
    },
    /** Delivers, late, all that the frozen connections held back. */
    thaw() {
      for (const link of links) {
        link.frozen = false;
        for (const action of link.held.splice(0)) action();
      }
    },
    /** Cuts once, after this many more bytes in either direction. */
    cutAfterBytes(count) {
      [bytesLeft, fault] = [count, 'cut'];
    },
    freezeAfterBytes(count) {
      [bytesLeft, fault] = [count, 'freeze'];
    },
    stop() {
      relay.cut();
      return new Promise((resolve) => server.close(resolve));
    },
  };
  return relay;
}
