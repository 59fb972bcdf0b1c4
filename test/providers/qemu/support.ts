import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { makeFolder, removeFolder } from '../../support/folders.js';

/** The disks here hold x86 code. */
export const qemuNeeds = ['qemu-system-x86_64', 'qemu-img'];

/** A disk whose whole system is a boot sector. It boots at once, sleeps, and switches off when the power button is pressed. */
export function tinyDisk(fill = 0) {
  const program = [
    'ba0206 b80001 ef', // enable the power button's event
    'fb f4 ba0006 ed f6c401 74f5', // halt until it has come
    'ba0406 b80020 ef ebfe', // switch off
  ];
  const disk = Buffer.alloc(2 ** 20, fill);
  disk.write(program.join('').replaceAll(' ', ''), 'hex');
  disk.write('55aa', 510, 'hex');
  return disk;
}

/** Serves these disks on loopback. `asked` lists the paths requested, each after its login. */
export async function serveImages(disks) {
  const asked = [];
  const server = createServer(({ url, headers: { authorization } }, reply) => {
    asked.push(authorization ? `${atob(authorization.split(' ')[1])} ${url}` : url);
    const disk = disks[url.split('/').at(-1)];
    reply.writeHead(disk ? 200 : 404).end(disk);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${server.address().port}`, asked };
}

export const checksumOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;

/** Folders for the provider's data and cache. What still runs from them is ended with the test. */
export function qemuHome() {
  const folder = makeFolder();
  const store = join(folder, 'provisioning/qemu');
  onTestFinished(() => {
    for (const { pid } of processesOf(store)) process.kill(pid, 'SIGKILL');
    removeFolder(folder);
  });
  return {
    folder,
    env: { XDG_DATA_HOME: folder, XDG_CACHE_HOME: folder },
    files: () => (existsSync(store) ? readdirSync(store) : []),
    processes: () => processesOf(store),
  };
}

/** The processes that were started for this store. `name` is a server's hostname, `switch` or `balancer`. */
export function processesOf(store) {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name))
    .map((pid) => ({ pid: Number(pid), args: argumentsOf(pid) }))
    .filter(
      ({ args }) =>
        /qemu-(system|switch|balancer)/.test(args.slice(0, 2).join()) && args.some((arg) => arg.startsWith(store)),
    )
    .map(({ pid, args }) => ({ pid, name: nameIn(args) }));
}

const nameIn = (args) =>
  args.includes('-name') ? args[args.indexOf('-name') + 1] : /qemu-(\w+)\.js$/.exec(args[1])?.[1];

function argumentsOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').split('\0');
  } catch {
    return [];
  }
}
