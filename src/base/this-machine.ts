import { existsSync, readFileSync } from 'node:fs';
import { userInfo, type UserInfo } from 'node:os';
import { delimiter, join } from 'node:path';
import { unlessThrows } from './errors/error.js';

export function isOnPath(program: string): boolean {
  return (process.env.PATH ?? '').split(delimiter).some((folder) => existsSync(join(folder, program)));
}

/** Tells a process from a later one with the same id. Undefined if it has ended, and where there is no /proc. */
export function startTimeOf(pid: number): string | undefined {
  const stat = unlessThrows(() => readFileSync(`/proc/${pid}/stat`, 'latin1')) ?? '';
  // The program's name comes first, in brackets, and may hold anything.
  const fields = stat.replace(/^.*\) /s, '').split(' ');
  return fields[0] === 'Z' ? undefined : fields[19];
}

/** False if the process has ended, or belongs to another user. Signal 0 only tests for that. */
export function sendSignal(pid: number, signal: NodeJS.Signals | 0): boolean {
  return unlessThrows(() => process.kill(pid, signal)) ?? false;
}

export const processExists = (pid: number): boolean => sendSignal(pid, 0);

let account: UserInfo<string> | undefined;

/** Who runs this process. A container may run it under an id that has no account. */
export function localAccount(): UserInfo<string> | undefined {
  account ??= unlessThrows(() => userInfo());
  return account;
}
