import { poll } from '../../src/base/retry.js';
import { sendSignal } from '../../src/base/this-machine.js';
import { processTable, type Process } from './process-table.js';

const GRACE_MS = 2000;
const GIVE_UP_MS = 30_000;
const BACKOFF = { firstMs: 5, longestMs: 200 };

/** Ends a server's processes, except the caller: first SIGTERM, then SIGKILL. Returns the ids of any that stay. */
export async function endProcesses(marker: string): Promise<number[]> {
  const began = performance.now();
  const signalled = new Set<string>();
  const find = (): Process[] => ofServer(processTable(marker), signalled);

  const signalAll = (): number[] | undefined => {
    let found = find();
    // Read the table twice, since one reading can miss a process that forks and exits meanwhile.
    if (found.length === 0) found = find();
    const elapsed = performance.now() - began;
    if (found.length === 0) return [];

    let reached = false;
    for (const { pid, identity } of found) {
      // Each process gets SIGTERM once. Signal 0 only tests whether it can be reached.
      const gentleSignal = signalled.has(identity) ? 0 : 'SIGTERM';
      if (sendSignal(pid, elapsed > GRACE_MS ? 'SIGKILL' : gentleSignal)) reached = true;
      signalled.add(identity);
    }
    if (elapsed > GIVE_UP_MS || (elapsed > GRACE_MS && !reached)) {
      return find().map(({ pid }) => pid);
    }
    return undefined;
  };
  return (await poll(signalAll, BACKOFF)) ?? [];
}

/** The server's processes: those with the marker, those found earlier, and all their descendants. */
function ofServer(table: Process[], known: Set<string>): Process[] {
  const others = table.filter(({ pid }) => pid !== process.pid);
  const found = new Set(others.filter(({ marked, identity }) => marked || known.has(identity)));
  for (const { pid } of found) {
    for (const other of others) if (other.parent === pid) found.add(other);
  }
  return [...found];
}
