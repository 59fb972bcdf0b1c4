// How a load balancer reaches a guest. QEMU forwards a port of this machine to the guest's private address, through the
// card that leads outside, and Linux answers for any of its addresses on any card.
// Each connection has a forward of its own until it is open, so there is none to restore after a guest's restart.
import { isIPv4, type Socket } from 'node:net';
import pLimit, { type LimitFunction } from 'p-limit';
import { Memo } from '../../src/base/memo.js';
import { poll, retry } from '../../src/base/retry.js';
import { failedAs } from '../../src/providers/cloud/api-error.js';
import type { Target } from '../local/balancer/folder.js';
import { dialDirectly } from '../local/balancer/pool.js';
import { freePort, Machine } from './machine.js';
import { ask, isListening } from './monitor.js';
import type { Store } from './store.js';

const PAUSES = { firstMs: 2, longestMs: 200 };
const BUSY_ATTEMPTS = 8;

const turns = new Memo<LimitFunction>();

export async function dialGuest(store: Store, target: Target, port: number, signal: AbortSignal): Promise<Socket> {
  const { monitor } = new Machine(store, target.id);
  if (!isIPv4(target.address) || !(await isListening(monitor))) throw new Error(`No guest runs at ${target.address}`);
  const hostPort = await freePort([]);
  const refusal = await command(monitor, `hostfwd_add outer tcp:127.0.0.1:${hostPort}-${target.address}:${port}`);
  if (refusal) throw new Error(refusal);
  let socket: Socket | undefined;
  try {
    socket = await dialDirectly({ address: '127.0.0.1' }, hostPort, signal);
    await untilAccepted(monitor, socket, signal);
    return socket;
  } catch (error) {
    socket?.destroy();
    throw error;
  } finally {
    // This fails only if the guest has stopped, and the forward with it.
    command(monitor, `hostfwd_remove outer tcp:127.0.0.1:${hostPort}`).catch(() => undefined);
  }
}

/** QEMU accepts a connection before the guest does. Its table of connections tells when the guest has. */
async function untilAccepted(monitor: string, socket: Socket, signal: AbortSignal): Promise<void> {
  const row = new RegExp(`TCP\\[(ESTABLISHED|CLOSE_WAIT)\\] +\\d+ +127\\.0\\.0\\.1 +${socket.remotePort} `);
  const isAccepted = async (): Promise<boolean> => {
    if (socket.readableLength > 0 || row.test(await command(monitor, 'info usernet'))) return true;
    if (!socket.readable) throw new Error('The guest refuses the connection');
    return false;
  };
  await poll(isAccepted, { ...PAUSES, signal });
}

/** Runs a command of the human monitor, which alone has these. It serves one client at a time. */
function command(monitor: string, line: string): Promise<string> {
  const send = async (): Promise<string> =>
    String(await ask(monitor, 'human-monitor-command', { 'command-line': line }));
  const shouldRetry = (error: unknown, attempt: number): boolean => failedAs(error, 'busy') && attempt < BUSY_ATTEMPTS;
  return turns.get(monitor, () => pLimit(1))(() => retry(send, { ...PAUSES, shouldRetry }));
}
