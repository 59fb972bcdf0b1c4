import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { until } from './lab/until.js';

// Linux gives out no port from here on by itself, and each of vitest's workers has a range of its own.
const RANGE = 500;
const FIRST_PORT = 61_000 + (Number(process.env.VITEST_POOL_ID ?? 0) % 9) * RANGE;
let last = randomInt(RANGE);

function canListen(server, port, host) {
  return once(server.listen(port, host), 'listening').then(
    () => true,
    (error) => (error.code === 'EADDRINUSE' ? false : Promise.reject(error)),
  );
}

/** A port on which nothing listens, and which no other test gets meanwhile. */
export async function freePort(host = '127.0.0.1') {
  const server = createServer();
  for (;;) {
    const port = FIRST_PORT + (++last % RANGE);
    if (!(await canListen(server, port, host))) continue;
    await once(server.close(), 'close');
    return port;
  }
}

/** Listens on the port of a process that was just ended. A killed process shows as gone before its sockets close. */
export async function takePort(server, port) {
  await until(`port ${port}`, () => canListen(server, port, '127.0.0.1'));
  return server;
}
