import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import type { Readable } from 'node:stream';
import writeFileAtomic from 'write-file-atomic';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { packagePath } from '../../src/base/package-root.js';
import { isRunning, lastClaim } from './claims.js';
import { readIfThere } from './files.js';
import { loginName, type ServerFolder, type ServerRecord } from './folder.js';
import { MARKER_VARIABLE, markerLimitKib } from './process-table.js';

/** Returns once the server listens, whether by the daemon started here or by a racing one. */
export async function launch(folder: ServerFolder, record: ServerRecord, signal: AbortSignal): Promise<void> {
  const marker = folder.marker(record);
  if (await isRunning(lastClaim(folder), marker)) return;

  for (const path of [folder.home, folder.run]) mkdirSync(path, { recursive: true, mode: 0o700 });
  writeFileAtomic.sync(folder.keyFile, record.loginKey.private, { mode: 0o600 });

  const setLimit = process.platform === 'linux' ? `ulimit -S -m ${markerLimitKib(marker)} 2>/dev/null;` : '';
  const command = [process.execPath, packagePath('bin/local-server.js'), folder.path, randomBytes(16).toString('hex')];
  const log = openSync(folder.log, 'a', 0o600);
  const daemon = spawn('/bin/sh', ['-c', `${setLimit} exec "$@"`, 'sh', ...command], {
    cwd: '/',
    detached: true,
    env: environment(folder, marker),
    stdio: ['ignore', 'ignore', log, 'pipe'],
  });
  closeSync(log);
  await once(daemon, 'spawn');
  daemon.unref();

  // The daemon closes this pipe when it listens, or by ending.
  const starting = daemon.stdio[3] as Readable;
  try {
    await once(starting.resume(), 'close', { signal });
  } finally {
    starting.destroy();
  }
  if (await isRunning(lastClaim(folder), marker)) return;
  throw new ProvisioningError('local_start_failed', `The local server ${record.hostname} did not start`, {
    details: readIfThere(folder.log)?.trimEnd().split('\n').slice(-10),
    hint: `Its log is ${folder.log}`,
  });
}

/** The daemon's environment. Sessions inherit it, so it leaves out the operator's other variables. */
function environment(folder: ServerFolder, marker: string): NodeJS.ProcessEnv {
  return {
    HOME: folder.home,
    PATH: process.env.PATH ?? '/usr/local/bin:/usr/bin:/bin',
    USER: loginName(),
    LOGNAME: loginName(),
    LANG: process.env.LANG ?? (process.platform === 'darwin' ? 'en_US.UTF-8' : 'C.UTF-8'),
    SHELL: '/bin/sh',
    [MARKER_VARIABLE]: marker,
  };
}
