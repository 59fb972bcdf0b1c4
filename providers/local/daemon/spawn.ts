import { spawn, type ChildProcessWithoutNullStreams as Child, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync } from 'node:fs';
import { Socket } from 'node:net';

interface Pipe {
  read: number;
  write: number;
}

/** Holds three pipes, as descriptors 4, 5 and 6 of the process whose id it prints, until its input ends. */
const HOLD_PIPES = `exec 3<&0
: | { exec 4<&0; : | { exec 5<&0; : | { exec 6<&0
  read -r pid rest </proc/self/stat; echo "$pid"; read -r rest <&3
}; }; }`;

/** Node gives a child sockets for pipes, and on Linux `echo >/dev/stderr` fails on a socket. This gives it real ones. */
export async function spawnWithPipes([file = '', ...args]: string[], options: SpawnOptions): Promise<Child> {
  const [input, output, errors] = process.platform === 'linux' ? await borrowPipes().catch(() => []) : [];
  if (!input || !output || !errors) {
    const child = spawn(file, args, { ...options, stdio: 'pipe' });
    await once(child, 'spawn');
    return child;
  }

  const theirs = [input.read, output.write, errors.write];
  try {
    const child = spawn(file, args, { ...options, stdio: theirs });
    await once(child, 'spawn');
    child.stdin = new Socket({ fd: input.write, readable: false });
    child.stdout = new Socket({ fd: output.read, writable: false });
    child.stderr = new Socket({ fd: errors.read, writable: false });
    return child as Child;
  } catch (error) {
    [input.write, output.read, errors.read].forEach((fd) => closeSync(fd));
    throw error;
  } finally {
    theirs.forEach((fd) => closeSync(fd));
  }
}

/** Node cannot make a pipe, but it can open both ends of a shell's through /proc. */
async function borrowPipes(): Promise<Pipe[]> {
  const holder = spawn('/bin/sh', ['-c', HOLD_PIPES], { stdio: ['pipe', 'pipe', 'ignore'] });
  await once(holder, 'spawn');
  try {
    for await (const line of holder.stdout) {
      const paths = [4, 5, 6].map((fd) => `/proc/${parseInt(String(line), 10)}/fd/${fd}`);
      return paths.map((path) => ({ read: openSync(path, 'r'), write: openSync(path, 'w') }));
    }
    return [];
  } finally {
    holder.stdin.destroy();
  }
}
