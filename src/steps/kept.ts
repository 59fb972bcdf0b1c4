import { KEPT_FILE, type Kept } from '../render/environment.js';
import { pathIn } from '../runner/place.js';
import type { InstallRecord } from '../runner/record.js';
import { isKept } from '../runner/shapes.js';
import { damagedRecord, parseVersioned } from '../runner/versioned.js';
import type { Server } from '../settings/infra.js';
import type { Workspace } from './run.js';

/** What the server kept of an install's text. The secrets that it was given are masked from here on. */
export async function readKept(
  workspace: Workspace,
  server: Server,
  place: string,
  record: InstallRecord,
): Promise<Kept> {
  const command = `cat ${pathIn(place, record.folder, KEPT_FILE)}`;
  const { status, bytes } = await workspace.hosts.of(server).use({}, (session) => session.channel.request(command));
  if (status !== 0) return { format: 1, secrets: [], shown: {} };
  const path = `${place}/${record.folder}/${KEPT_FILE}`;
  const kept = parseVersioned<Kept>([bytes.toString()], isKept, path);
  if (!kept) throw damagedRecord(path);
  workspace.values.markSecret([kept.secrets, kept.former]);
  return kept;
}
