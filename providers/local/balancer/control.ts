// Starts, asks and ends the daemon of a balancer.
import { spawn, type ChildProcess } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { ProvisioningError } from '../../../src/base/errors/error.js';
import { packagePath } from '../../../src/base/package-root.js';
import { poll } from '../../../src/base/retry.js';
import { parseJson } from '../../../src/base/text/json.js';
import { sendSignal } from '../../../src/base/this-machine.js';
import { balancerMissing } from '../../../src/providers/stand-in.js';
import { isRunning, lastClaim, LOOPBACK } from '../claims.js';
import { readIfThere } from '../files.js';
import type { Status } from './daemon.js';
import type { BalancerFolder } from './folder.js';

const ANSWER_MS = 10_000;
const PAUSES = { firstMs: 10, longestMs: 100 };

export interface Launch {
  name: string;
  /** The daemon's file in the package. */
  program: string;
  timeoutMs: number;
  signal: AbortSignal;
}

/** The daemon has taken up the folder's files by the time it answers. Undefined if none answers. */
export async function askDaemon(folder: BalancerFolder): Promise<Status | undefined> {
  const record = folder.read();
  const claim = lastClaim(folder);
  if (!record || !claim?.daemon || !(await isRunning(claim, folder.marker(record)))) return undefined;
  const socket = connect({ host: LOOPBACK, port: claim.daemon.port, signal: AbortSignal.timeout(ANSWER_MS) });
  const status = parseJson(await text(socket).catch(() => '')) as Status | undefined;
  return status?.token === claim.daemon.token && status.healthy ? status : undefined;
}

/** Returns once a daemon answers, whether the one started here or a racing one. */
export async function keepUp(folder: BalancerFolder, { name, program, timeoutMs, signal }: Launch): Promise<Status> {
  let daemon: ChildProcess | undefined;
  const answer = async (): Promise<Status | 'failed' | undefined> => {
    if (!folder.read()) throw balancerMissing(name);
    const status = await askDaemon(folder);
    if (status) return status;
    if (daemon?.exitCode) return 'failed';
    daemon ??= await launch(folder, program);
    return undefined;
  };
  const status = await poll(answer, { ...PAUSES, timeoutMs, signal });
  if (status && status !== 'failed') return status;
  throw new ProvisioningError('not_ready', `The process of the load balancer ${name} does not answer`, {
    details: readIfThere(folder.log)?.split('\n').filter(Boolean).slice(-10),
    hint: `Its log is ${folder.log}, and its process id is in ${folder.run}.`,
  });
}

/** Returns once the daemon has ended, and its ports are free. */
export async function endDaemon(folder: BalancerFolder, { name, timeoutMs, signal }: Launch): Promise<void> {
  const record = folder.read();
  if (!record) return;
  const marker = folder.marker(record);
  const claim = lastClaim(folder);
  if (!claim?.daemon || !(await isRunning(claim, marker))) return;
  const { pid, port } = claim.daemon;
  sendSignal(pid, 'SIGKILL');
  // A killed process loses its arguments a moment before its sockets, so watch a socket.
  if (await poll(() => isRefused(port), { ...PAUSES, timeoutMs, signal })) return;
  throw new ProvisioningError('not_ready', `The process ${pid} of the load balancer ${name} does not end`);
}

async function launch(folder: BalancerFolder, program: string): Promise<ChildProcess> {
  mkdirSync(folder.run, { recursive: true, mode: 0o700 });
  const log = openSync(folder.log, 'a', 0o600);
  const args = [packagePath(program), folder.path, randomBytes(16).toString('hex')];
  // It outlives this command, so it gets none of the operator's credentials.
  const daemon = spawn(process.execPath, args, { cwd: '/', detached: true, env: {}, stdio: ['ignore', 'ignore', log] });
  closeSync(log);
  await once(daemon, 'spawn');
  daemon.unref();
  return daemon;
}

function isRefused(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  return once(socket, 'connect')
    .then(
      () => false,
      () => true,
    )
    .finally(() => socket.destroy());
}
