import { hostname } from 'node:os';
import { processExists, startTimeOf } from '../base/this-machine.js';

/** A process of the operator's machine, as a later run can recognise it. */
export interface ProcessMark {
  host: string;
  pid: number;
  /** Tells it from a later one with the same id. Null where the system does not say. */
  started: string | null;
}

export const markOf = (pid: number): ProcessMark => ({ host: hostname(), pid, started: startTimeOf(pid) ?? null });

export function isAlive({ host, pid, started }: ProcessMark): boolean {
  if (host !== hostname()) return false;
  return started === null ? processExists(pid) : startTimeOf(pid) === started;
}
