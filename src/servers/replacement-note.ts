// `server replace` leaves a note on each new server until it has finished, so that the same command can go on after a kill.
import type { InstallMode } from '../../schemas/source/definitions.js';
import { newRecord } from '../hosts/job.js';
import type { Workspace } from '../hosts/workspace.js';
import type { JobRecord } from '../remote/runner/record.js';
import * as requests from '../remote/runner/requests.js';
import type { Server } from '../config/settings/infra.js';
import { hostnamesOf } from '../base/text/words.js';

const PLACE = 'job.replacement-note';

export interface ReplacementNote {
  /** By hostname: the id of the machine that is to go, or null where there was none. */
  machines: Record<string, string | null>;
  /** By install id: the mode in the record that goes with its server. */
  modes: Record<string, InstallMode>;
}

/** The note of an unfinished command that named just these servers. Their records must have been read. */
export function findNote({ hosts }: Workspace, servers: Server[]): ReplacementNote | undefined {
  const key = (hostnames: string[]): string => hostnames.sort().join();
  const notes = servers.map((server) => hosts.of(server).record(PLACE) as Partial<ReplacementNote> | undefined);
  const note = notes.find((each) => key(Object.keys(each?.machines ?? {})) === key(hostnamesOf(servers)));
  return note && { machines: note.machines ?? {}, modes: note.modes ?? {} };
}

export async function leaveNote({ hosts }: Workspace, server: Server, note: ReplacementNote): Promise<void> {
  const record: JobRecord = { ...newRecord(), ...note, state: 'done' };
  await hosts.of(server).use({ lock: true }, async (session) => {
    await session.change(requests.writeRecord(PLACE, record));
    session.remember(PLACE, { record, outputs: '' });
  });
}

export async function removeNote({ hosts }: Workspace, server: Server): Promise<void> {
  const host = hosts.of(server);
  if (host.records?.has(PLACE)) await host.use({ lock: true }, (session) => session.forget(PLACE));
}
