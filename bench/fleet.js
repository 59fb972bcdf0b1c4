// One OpenSSH server that answers on every 127.x.y.z address, in the benchmark's own network namespace.
import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const DIRECT_PORT = 22;
export const DELAYED_PORT = 2280;
export const ROUND_TRIP_MS = 80;

export const addressOf = (index) => `127.1.${Math.floor(index / 250)}.${(index % 250) + 1}`;

export async function startFleet(folder) {
  const [key, hostKey, knownHosts, config] = ['key', 'host_key', 'known_hosts', 'sshd_config'].map((name) =>
    join(folder, name),
  );
  for (const file of [key, hostKey])
    execFileSync('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-C', '', '-f', file]);
  writeFileSync(knownHosts, `* ${readFileSync(`${hostKey}.pub`, 'utf8')}`);
  const home = join(folder, 'home');
  for (const path of [home, '/run/sshd']) mkdirSync(path, { recursive: true });
  const settings = [
    ...[
      'ListenAddress 0.0.0.0',
      `Port ${DIRECT_PORT}`,
      `HostKey ${hostKey}`,
      `AuthorizedKeysFile ${key}.pub`,
      `SetEnv HOME=${home}`,
    ],
    ...[
      'PidFile none',
      'StrictModes no',
      'UsePAM no',
      'PrintMotd no',
      'PasswordAuthentication no',
      'MaxStartups 2000',
      'LogLevel INFO',
    ],
    // The same for every client. OpenSSH would otherwise pick a post-quantum exchange, which costs it more.
    'KexAlgorithms curve25519-sha256',
    'Subsystem sftp internal-sftp',
  ];
  writeFileSync(config, `${settings.join('\n')}\n`);
  const children = await Promise.all([
    listening('/usr/sbin/sshd', ['-D', '-e', '-f', config]),
    listening(process.execPath, [
      new URL('relay.js', import.meta.url).pathname,
      DELAYED_PORT,
      DIRECT_PORT,
      ROUND_TRIP_MS / 2,
    ]),
  ]);
  const sshFlags = [
    '-F',
    '/dev/null',
    '-i',
    key,
    '-o',
    'IdentitiesOnly=yes',
    '-o',
    `UserKnownHostsFile=${knownHosts}`,
    '-o',
    'BatchMode=yes',
  ];
  return { folder, key, knownHosts, sshFlags, stop: () => children.forEach((child) => child.kill()) };
}

function listening(program, args) {
  const child = spawn(program, args.map(String), { stdio: ['ignore', 'ignore', 'pipe'] });
  return new Promise((resolve, reject) => {
    child.once('exit', () => reject(new Error(`${program} did not start`)));
    child.stderr.on('data', (chunk) => {
      if (/listening/.test(chunk)) resolve(child);
    });
  });
}
