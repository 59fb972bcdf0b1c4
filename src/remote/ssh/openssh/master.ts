import { mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { timedOut } from '../failures.js';
import type { ConnectAttempt } from '../transport.js';
import { unlessAborted, Watchdog } from '../waiting.js';

const READY = 'provisioning-connected';
const KEPT_LOG = 8192;
/** The path of a Unix socket holds about 100 bytes, and ssh adds 17 to ours while it sets it up. */
const LONGEST_TMPDIR = 50;
/** ssh's own time limit ends with the handshake. The login may then wait for someone to touch a key. */
const LOGIN_SECONDS = 120;

/**
 * ssh runs in a session of its own, where the terminal's Ctrl-C does not reach it. A watcher beside it waits for
 * the end of our pipe, which also comes when this process is killed, and then ends ssh and any ProxyCommand.
 */
const WATCHED = `
folder=$1; shift
exec 3<&0
{ read -r _ <&3; rm -rf "$folder"; kill 0; } >/dev/null 2>&1 &
exec ssh "$@" </dev/null 3<&-`;

/** The ssh process that holds a connection. */
export interface Master {
  hasLoggedIn: boolean;
  isRunning: boolean;
  /** The end of its standard error. */
  log: string;
  /** Also removes its folder. */
  stop(): void;
}

/**
 * Runs `work` with a new folder for one ssh's sockets and files, which only its owner can enter. Removes that if `work`
 * fails. Otherwise the master removes it when it ends.
 */
export async function inFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const isUsable = tmpdir().length <= LONGEST_TMPDIR && /^[\w./-]+$/.test(tmpdir());
  const folder = mkdtempSync(join(isUsable ? tmpdir() : '/tmp', 'provisioning-ssh-'));
  try {
    return await work(folder);
  } catch (error) {
    // With no file descriptor left this may fail too, which must not hide the cause.
    await rm(folder, { recursive: true, force: true, maxRetries: 3 }).catch(() => undefined);
    throw error;
  }
}

/** Returns once ssh has logged in, or has ended. */
export async function startMaster(attempt: ConnectAttempt, folder: string, args: string[]): Promise<Master> {
  const { route, signal } = attempt;
  const { execa } = await import('execa');
  const announce = ['-o', 'PermitLocalCommand=yes', '-o', `LocalCommand=echo ${READY}`];
  const child = execa('sh', ['-c', WATCHED, 'ssh', folder, ...announce, ...args], {
    detached: true,
    reject: false,
    buffer: false,
  });
  if (child.pid === undefined) throw (await child).cause;
  const stop = (): void => {
    master.isRunning = false;
    child.stdin.end();
  };
  const master: Master = { hasLoggedIn: false, isRunning: true, log: '', stop };
  child.stderr.on('data', (chunk: Buffer) => (master.log = (master.log + chunk.toString()).slice(-KEPT_LOG)));
  child.once('exit', () => (master.isRunning = false));

  // ssh does not say when it has connected. Report it at once, so that the limit on handshakes also limits the processes.
  attempt.onConnected();
  const watchdog = new Watchdog();
  const login = new Promise<boolean>((resolve, reject) => {
    watchdog.start((route.timeoutSeconds + LOGIN_SECONDS) * 1000, () => reject(timedOut(route)));
    child.stdout.on('data', (chunk: Buffer) => {
      if (chunk.includes(READY)) resolve(true);
    });
    void child.then(() => resolve(false));
  });
  try {
    master.hasLoggedIn = await unlessAborted(login, signal);
    return master;
  } catch (error) {
    master.stop();
    throw error;
  } finally {
    watchdog.stop();
  }
}
