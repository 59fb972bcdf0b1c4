import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const READY = 'provisioning-connected';
const KEPT_LOG = 8192;
/** The path of a Unix socket holds about 100 bytes, and ssh adds 17 to ours while it sets it up. */
const LONGEST_TMPDIR = 50;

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
  /** True once it has logged in; false if it ended first. */
  loggedIn: Promise<boolean>;
  isRunning: boolean;
  /** The end of its standard error. */
  log: string;
  /** Also removes its folder. */
  stop(): void;
}

/** Makes a folder for one ssh's sockets and files, which only its owner can enter. */
export function privateFolder(): string {
  const isUsable = tmpdir().length <= LONGEST_TMPDIR && /^[\w./-]+$/.test(tmpdir());
  return mkdtempSync(join(isUsable ? tmpdir() : '/tmp', 'provisioning-ssh-'));
}

export async function startMaster(folder: string, args: string[]): Promise<Master> {
  const { execa } = await import('execa');
  const announce = ['-o', 'PermitLocalCommand=yes', '-o', `LocalCommand=echo ${READY}`];
  const child = execa('sh', ['-c', WATCHED, 'ssh', folder, ...announce, ...args], {
    detached: true,
    reject: false,
    buffer: false,
  });
  if (child.pid === undefined) throw (await child).cause;
  const loggedIn = new Promise<boolean>((resolve) => {
    child.stdout.on('data', (chunk: Buffer) => {
      if (chunk.includes(READY)) resolve(true);
    });
    void child.then(() => resolve(false));
  });
  const stop = (): void => {
    master.isRunning = false;
    child.stdin.end();
  };
  const master: Master = { loggedIn, isRunning: true, log: '', stop };
  child.stderr.on('data', (chunk: Buffer) => (master.log = (master.log + chunk.toString()).slice(-KEPT_LOG)));
  child.once('exit', () => (master.isRunning = false));
  return master;
}
