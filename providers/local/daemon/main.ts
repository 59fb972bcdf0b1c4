// The daemon of one local server. Its arguments are the server's folder and a token for this launch.
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { claimAfter, isRunning, lastClaim, LOOPBACK } from '../claims.js';
import { sshService } from './ssh-service.js';
import { endProcesses } from '../end-processes.js';
import { ServerFolder } from '../folder.js';

const STARTING_FD = 3;
const WATCH_MS = 1000;
const RACE_PAUSE_MS = 200;

const [path = '', token = ''] = process.argv.slice(2);
const folder = new ServerFolder(path);
const record = folder.read();
if (!record || record.deleting) process.exit();
const marker = folder.marker(record);

const listener = createServer({ noDelay: true }, sshService(folder, record, token));
void serve().then(() => process.exit());

async function serve(): Promise<void> {
  if (!(await becomeTheDaemon())) return;
  // A failure to accept one connection is no reason to end the others.
  listener.on('error', () => undefined);
  closeSync(STARTING_FD);
  while (isWanted()) await sleep(WATCH_MS);
  listener.close();
  await endProcesses(marker);
}

async function becomeTheDaemon(): Promise<boolean> {
  for (;;) {
    const last = lastClaim(folder);
    if (await isRunning(last, marker)) return false;
    // Reuse the last port, unless this folder is a copy: the original may still need it.
    const lastPort = last?.daemon?.marker === marker ? last.daemon.port : 0;
    try {
      await listen(lastPort);
    } catch {
      // The port may be held by a racing daemon that is about to claim the server.
      await sleep(RACE_PAUSE_MS);
      await listen(0);
    }
    const { port } = listener.address() as AddressInfo;
    if (claimAfter(folder, last, { pid: process.pid, port, marker, token })) return true;
    listener.close();
  }
}

async function listen(port: number): Promise<void> {
  await once(listener.listen(port, LOOPBACK), 'listening');
}

/** False once the server is deleted, or another daemon has claimed it. */
function isWanted(): boolean {
  try {
    const current = folder.read();
    return current?.id === record?.id && !current?.deleting && lastClaim(folder)?.daemon?.token === token;
  } catch {
    // Keep running after a read error, which does not mean that the server was deleted.
    return true;
  }
}
