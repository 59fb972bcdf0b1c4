// The daemon of one balancer. It takes its orders only from the balancer's folder.
// A connection to the port in its claim makes it read the folder at once, and answer with its status.
import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { claimAfter, isRunning, lastClaim, LOOPBACK } from '../claims.js';
import { BalancerFolder } from './folder.js';
import type { Dial } from './pool.js';
import { Proxy } from './proxy.js';

const WATCH_MS = 1000;

export interface Status {
  token: string;
  /** The ids of the targets that pass the checks of every service. */
  healthy: string[];
  /** Its ports that another program has. */
  taken: number[];
}

/** Returns once the balancer is deleted, or another daemon has it. */
export async function runDaemon(path: string, token: string, dial: Dial): Promise<void> {
  const folder = new BalancerFolder(path);
  const record = folder.read();
  if (!record) return;
  const marker = folder.marker(record);

  const control = createServer().listen(0, LOOPBACK);
  await once(control, 'listening');
  control.on('error', () => undefined);
  const { port } = control.address() as AddressInfo;
  const last = lastClaim(folder);
  if (await isRunning(last, marker)) return;
  if (!claimAfter(folder, last, { pid: process.pid, port, marker, token })) return;

  const proxy = new Proxy(folder.ports(marker), dial);
  const inTurn = pLimit(1);
  let isWanted = true;

  async function follow(): Promise<Status | undefined> {
    const current = folder.read();
    if (!current || current.id !== record?.id || lastClaim(folder)?.daemon?.token !== token) {
      isWanted = false;
      return undefined;
    }
    const targets = folder.targets();
    const taken = await proxy.update(current.services, targets);
    if (!isDeepStrictEqual(folder.ports(marker), proxy.ports)) folder.writePorts(marker, proxy.ports);
    return { token, healthy: targets.filter((target) => proxy.isHealthy(target)).map(({ id }) => id), taken };
  }

  // It keeps serving after a read error, which does not mean that the balancer was deleted.
  const refresh = (): Promise<Status | undefined> => inTurn(follow).catch(() => undefined);

  control.on('connection', (client: Socket) => {
    client.on('error', () => undefined).resume();
    void refresh().then((status) => client.end(`${JSON.stringify(status ?? { token })}\n`));
  });
  while (isWanted) {
    await refresh();
    await sleep(WATCH_MS);
  }
}
