import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { ignoring } from '../../src/base/errors/error.js';

export const MARKER_VARIABLE = 'PROVISIONING_LOCAL_SERVER';

const KERNEL_THREAD_FLAG = 0x200000;

export interface Process {
  pid: number;
  parent: number;
  /** Differs for a later process with the same id. */
  identity: string;
  marked: boolean;
}

/**
 * A second marker, for `ulimit -m`. Programs such as nginx overwrite their environment, and `env -i` drops it, but
 * every descendant inherits a limit. Linux shows this one, and does not enforce it.
 */
export function markerLimitKib(marker: string): number {
  return 2 ** 48 + parseInt(marker.slice(0, 12), 16);
}

/** All living processes. */
export function processTable(marker: string): Process[] {
  return process.platform === 'linux' ? fromProc(marker) : fromPs(marker);
}

function fromProc(marker: string): Process[] {
  const variable = `\0${MARKER_VARIABLE}=${marker}\0`;
  const limit = new RegExp(`^Max resident set +${BigInt(markerLimitKib(marker)) * 1024n} `, 'm');
  return readdirSync('/proc').flatMap((pid) => {
    const stat = /^\d+$/.test(pid) ? readProc(pid, 'stat') : '';
    // The program's name comes first, in brackets, and may hold anything.
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    const [state, parent] = fields;
    const isKernelThread = (Number(fields[6]) & KERNEL_THREAD_FLAG) !== 0;
    const threads = fields[17];
    const started = fields[19];
    if (!state || isKernelThread || (/[ZX]/.test(state) && Number(threads) <= 1)) return [];
    const marked = limit.test(readProc(pid, 'limits')) || `\0${readProc(pid, 'environ')}`.includes(variable);
    return { pid: Number(pid), parent: Number(parent), identity: `${pid} ${started}`, marked };
  });
}

/** A file of /proc/PID. Empty if the process has ended, or belongs to another user. */
export function readProc(pid: string | number, file: string): string {
  // Node.js reads a small file much faster as UTF-8 than in any other encoding.
  return ignoring(['ENOENT', 'ESRCH', 'EACCES', 'EPERM'], () => readFileSync(`/proc/${pid}/${file}`, 'utf8')) ?? '';
}

function fromPs(marker: string): Process[] {
  const withEnvironment = process.platform === 'darwin' ? '-axwwE' : 'axwwe';
  const listing = execFileSync('/bin/ps', [withEnvironment, '-o', 'pid=,ppid=,stat=,lstart=,command='], {
    encoding: 'latin1',
    env: { LC_ALL: 'C' },
    maxBuffer: Infinity,
  });
  return [...listing.matchAll(/^ *(\d+) +(\d+) +[^Z\s]\S* +(.{24})(.*)$/gm)].map(([, pid, parent, started, rest]) => ({
    pid: Number(pid),
    parent: Number(parent),
    identity: `${pid} ${started}`,
    marked: `${rest} `.includes(` ${MARKER_VARIABLE}=${marker} `),
  }));
}
