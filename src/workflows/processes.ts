import { readFileSync } from 'node:fs';
import { hostname } from 'node:os';

/** A process of the operator's machine, as a later run can recognise it. */
export interface ProcessMark {
  host: string;
  pid: number;
  /** Tells it from a later one with the same id. Null where the system does not say. */
  started: string | null;
}

export const markOf = (pid: number): ProcessMark => ({ host: hostname(), pid, started: statOf(pid)?.[19] ?? null });

export function isAlive({ host, pid, started }: ProcessMark): boolean {
  if (host !== hostname()) return false;
  if (started !== null) return [statOf(pid)].some((stat) => stat?.[19] === started && stat[0] !== 'Z');
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function statOf(pid: number): string[] | undefined {
  try {
    return readFileSync(`/proc/${pid}/stat`, 'latin1')
      .replace(/^.*\) /s, '')
      .split(' ');
  } catch {
    return undefined;
  }
}
