// The switch of one private network: a process that passes Ethernet frames between the servers' sockets.
// It keeps no state that matters, so it can be started again at any time. Arguments: the store, and the network's id.
import { once } from 'node:events';
import { rmSync, statSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { openSocket } from './monitor.js';
import { Store } from './store.js';

const SCAN_MS = 500;
/** It ends after this many scans that found no running server. */
const IDLE_SCANS = 10;
/** Frames for a server that has this much unread are dropped, as on a real switch. */
const BACKLOG_BYTES = 4 << 20;

const [root, networkId = ''] = process.argv.slice(2);
const store = new Store(root);
const ports = new Map<string, Socket>();
const portByMac = new Map<string, Socket>();

/** QEMU sends each frame after its length in four bytes. A frame starts with two addresses: to, and from. */
function forward(from: Socket, message: Buffer): void {
  portByMac.set(message.toString('hex', 10, 16), from);
  const known = portByMac.get(message.toString('hex', 4, 10));
  for (const port of known?.writable ? [known] : ports.values()) {
    if (port !== from && port.writableLength < BACKLOG_BYTES) port.write(message);
  }
}

function plugIn(id: string, port: Socket): void {
  ports.set(id, port);
  port.once('close', () => ports.delete(id));
  let unread = Buffer.alloc(0);
  port.on('data', (bytes: Buffer) => {
    unread = Buffer.concat([unread, bytes]);
    while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32BE()) {
      const end = 4 + unread.readUInt32BE();
      forward(port, unread.subarray(0, end));
      unread = unread.subarray(end);
    }
  });
}

async function scan(): Promise<void> {
  for (const server of await store.list('server')) {
    if (server.networkId !== networkId || ports.has(server.id)) continue;
    const port = await openSocket(store.path(server.id, 'net'));
    if (port) plugIn(server.id, port);
  }
}

// Its own socket tells others that it runs. It ends once that is gone, or is a newer switch's.
const ownSocket = store.path(networkId, 'switch');
const socketId = (): number | undefined => statSync(ownSocket, { throwIfNoEntry: false })?.ino;
rmSync(ownSocket, { force: true });
const listener = createServer((client) => client.on('error', () => undefined).resume());
await once(listener.listen(ownSocket), 'listening');
const ownId = socketId();

for (let idle = 0; idle < IDLE_SCANS && socketId() === ownId; idle = ports.size === 0 ? idle + 1 : 0) {
  // A record that cannot be read just now must not cut off the servers that are connected.
  await scan().catch(() => undefined);
  await sleep(SCAN_MS);
}
process.exit();
