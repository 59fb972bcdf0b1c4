import { KEPT_FILE, type Kept } from '../render/environment.js';
import { pathIn } from '../runner/place.js';
import type { InstallRecord } from '../runner/record.js';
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
  const kept: Kept = status === 0 ? (JSON.parse(bytes.toString()) as Kept) : { format: 1, secrets: [], shown: {} };
  workspace.values.markSecret([kept.secrets, kept.former]);
  return kept;
}
