import { spawn } from 'node:child_process';
import {
  chmodSync,
  chownSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { makeFolder, removeFolder } from './folders.js';
import { freePort } from './ports.js';
import { findProgram, isRoot } from './programs.js';

/** sshd gives each terminal to the group tty, which only root can do unless the kernel has done so already. */
export const sshdHasTerminals =
  isRoot || !existsSync('/proc/mounts') || /^devpts \/dev\/pts .*\bgid=/m.test(readFileSync('/proc/mounts', 'utf8'));

/** Writes a key pair to `file` and `file.pub`, and returns the public half. */
export async function makeKey(file, { type = 'ed25519', passphrase = '', format = undefined } = {}) {
  const options = [...(format ? ['-m', format] : []), ...(type === 'rsa' ? ['-b', '2048'] : [])];
  await execa('ssh-keygen', ['-q', '-a', '1', '-t', type, '-N', passphrase, '-C', '', '-f', file, ...options]);
  return readFileSync(`${file}.pub`, 'utf8').trim();
}

/**
 * A real SSH server on a free loopback port. The caller stops it.
 *
 * `options` are lines of sshd_config, which win over the defaults here, or Dropbear's arguments.
 * `user` is an account from `testUser`; the default is whoever runs the tests.
 * `mounts` is a script that root runs first, in a mount namespace of this server's own, with `home` as $1.
 * Sessions get `home`, a scratch folder, as HOME. Dropbear needs root, for a mount namespace that puts it there.
 */
export async function startSshd({
  options = [],
  user = userInfo().username,
  dropbear = false,
  host = '127.0.0.1',
  mounts = undefined,
} = {}) {
  const folder = makeFolder();
  const [keyFile, home, authorizedKeys] = ['key', 'home', 'authorized_keys'].map((name) => join(folder, name));
  const [publicKey, hostKey] = await Promise.all([makeKey(keyFile), makeKey(join(folder, 'host_key'))]);
  writeFileSync(authorizedKeys, `${publicKey}\n`, { mode: 0o644 });
  mkdirSync(home);
  const account = await findAccount(user);
  if (isRoot) chownSync(home, account.uid, account.gid);

  const server = { host, user, keyFile, hostKey, folder, home, authorizedKeys };
  for (let attempt = 1; ; attempt++) {
    const port = await freePort(host);
    const command = await (dropbear ? dropbearCommand : sshdCommand)({ ...server, port, options, account });
    if (mounts) command.unshift('unshare', '--mount', 'sh', '-ec', `${mounts}\nshift; exec "$@"`, 'sh', home);
    try {
      const { pid, log, end } = await startListening(command);
      return { ...server, port, pid, log, stop: () => end().then(() => removeFolder(folder)) };
    } catch (error) {
      // Another test may have taken the port in the meantime.
      if (attempt < 5 && /in use/.test(error.message)) continue;
      removeFolder(folder);
      throw error;
    }
  }
}

/** As root: an ordinary account, `prov-NAME`, that can log in by key. Returns its name. */
export async function testUser(name, { shell = '/bin/sh' } = {}) {
  const user = `prov-${name}`;
  const script = `
    id "$1" >/dev/null 2>&1 || useradd --create-home --password '*' --shell "$2" "$1"
    [ "$(getent passwd "$1" | cut -d: -f7)" = "$2" ] || usermod --shell "$2" "$1"`;
  const path = shell.includes('/') ? shell : findProgram(shell);
  await execa('flock', ['/run/provisioning-test-users.lock', 'sh', '-ec', script, 'sh', user, path], {
    env: { PATH: `${process.env.PATH}:/usr/sbin:/sbin` },
  });
  return user;
}

async function findAccount(user) {
  if (user === userInfo().username) return userInfo();
  const [, , uid, gid, , homedir] = (await execa('getent', ['passwd', user])).stdout.split(':');
  return { uid: Number(uid), gid: Number(gid), homedir };
}

export function sshdCommand({ host, port, folder, home, authorizedKeys, options, hostKeyFile = `${folder}/host_key` }) {
  if (isRoot) mkdirSync('/run/sshd', { recursive: true, mode: 0o755 });
  const isMatch = (line) => /^Match\b/i.test(line);
  const firstMatch = options.some(isMatch) ? options.findIndex(isMatch) : options.length;
  const config = [
    ...options.slice(0, firstMatch),
    `ListenAddress ${address(host, port)}`,
    `HostKey ${hostKeyFile}`,
    `AuthorizedKeysFile ${authorizedKeys}`,
    `SetEnv HOME=${home}`,
    'PidFile none',
    'StrictModes no',
    'UsePAM no',
    'PrintMotd no',
    'PrintLastLog no',
    'PermitUserRC no',
    'PasswordAuthentication no',
    'KbdInteractiveAuthentication no',
    'MaxStartups 1000',
    ...options.slice(firstMatch),
  ];
  writeFileSync(join(folder, 'sshd_config'), `${config.join('\n')}\n`);
  return [findProgram('sshd'), '-D', '-e', '-f', join(folder, 'sshd_config')];
}

async function dropbearCommand({ host, port, folder, home, authorizedKeys, options, account }) {
  const hostKey = join(folder, 'dropbear_key');
  rmSync(hostKey, { force: true });
  await execa(findProgram('dropbearconvert'), ['openssh', 'dropbear', join(folder, 'host_key'), hostKey]);
  // Dropbear reads no other file than ~/.ssh/authorized_keys.
  mkdirSync(join(home, '.ssh'), { recursive: true, mode: 0o700 });
  copyFileSync(authorizedKeys, join(home, '.ssh/authorized_keys'));
  chownSync(join(home, '.ssh'), account.uid, account.gid);
  chmodSync(home, 0o755);
  const mountHome = ['unshare', '--mount', 'sh', '-ec', 'mount --bind "$1" "$2"; shift 2; exec "$@"', 'sh'];
  const flags = ['-F', '-E', '-m', '-s', '-r', hostKey, '-P', join(folder, 'pid'), '-p', address(host, port)];
  return [...mountHome, home, account.homedir, findProgram('dropbear'), ...flags, ...options];
}

const address = (host, port) => (host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`);

export async function startListening([program, ...args]) {
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = new Promise((resolve) => child.once('exit', resolve));
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  void exited.then(() => process.off('exit', kill));
  let log = '';
  await new Promise((resolve, reject) => {
    child.once('error', reject).once('close', () => reject(new Error(`The SSH server did not start:\n${log}`)));
    child.stderr.on('data', (chunk) => {
      log += chunk;
      if (/Server listening on|Not backgrounding/.test(chunk)) resolve();
    });
  });
  // Sessions may outlive the listener, and share this pipe.
  child.stderr.unref();
  return { pid: child.pid, log: () => log, end: () => (kill(), exited) };
}
