// A daemon claims its server with the file run/N.json, where N is one more than that of the last, dead, daemon.
// Only one daemon can create that file, and nothing has to be unlocked after a crash.
import { rmSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { parseJson } from '../../src/base/text/json.js';
import { processExists } from '../../src/base/this-machine.js';
import { createFile, listFolder, readIfThere } from './files.js';
import { readProc } from './process-table.js';

export const LOOPBACK = '127.0.0.1';
const GREETING_TIMEOUT_MS = 10_000;

/** A server's folder, or a balancer's. */
interface Claimed {
  run: string;
}

export interface Daemon {
  pid: number;
  port: number;
  marker: string;
  /** Random for each launch, and shown in its arguments and its greeting. A process id alone may be reused. */
  token: string;
}

export interface Claim {
  number: number;
  /** Undefined if a power cut left the file empty. */
  daemon?: Daemon;
}

/** Undefined for a server that never ran. */
export function lastClaim(folder: Claimed): Claim | undefined {
  const number = Math.max(0, ...claimNumbers(folder));
  if (number === 0) return undefined;
  const text = readIfThere(claimFile(folder, number));
  const wasJustReplaced = text === undefined && !claimNumbers(folder).includes(number);
  if (wasJustReplaced) return lastClaim(folder);
  return { number, daemon: parseJson(text ?? '') as Daemon | undefined };
}

/** False if another daemon came first. */
export function claimAfter(folder: Claimed, last: Claim | undefined, daemon: Daemon): boolean {
  const number = (last?.number ?? 0) + 1;
  if (!createFile(claimFile(folder, number), JSON.stringify({ version: 1, ...daemon }))) return false;
  const numbers = claimNumbers(folder);
  if (numbers.some((other) => other > number)) return false;
  for (const other of numbers) if (other < number) rmSync(claimFile(folder, other), { force: true });
  return true;
}

export async function isRunning(claim: Claim | undefined, marker: string): Promise<boolean> {
  const daemon = claim?.daemon;
  if (daemon?.marker !== marker) return false;
  if (process.platform === 'linux') return readProc(daemon.pid, 'cmdline').includes(daemon.token);
  return processExists(daemon.pid) && (await greetsWithToken(daemon));
}

function greetsWithToken({ port, token }: Daemon): Promise<boolean> {
  return new Promise((resolve) => {
    let greeting = '';
    const socket = connect({ host: LOOPBACK, port, timeout: GREETING_TIMEOUT_MS });
    socket.on('data', (chunk) => {
      greeting += chunk.toString('latin1');
      if (greeting.includes('\n') || greeting.length > 255) socket.destroy();
    });
    socket.on('timeout', () => socket.destroy());
    socket.on('error', () => undefined);
    socket.on('close', () => resolve(greeting.includes(token)));
  });
}

function claimNumbers(folder: Claimed): number[] {
  return listFolder(folder.run).flatMap(({ name }) => (/^\d+\.json$/.test(name) ? parseInt(name, 10) : []));
}

function claimFile(folder: Claimed, number: number): string {
  return join(folder.run, `${number}.json`);
}
