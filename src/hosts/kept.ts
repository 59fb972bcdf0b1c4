import { kept as keptSchema } from '#validators';
import { KEPT_FILE, type Kept } from '../render/environment.js';
import { parseOutputs } from '../remote/runner/outputs.js';
import type { InstallRecord, Stored } from '../remote/runner/record.js';
import { damagedRecord, parseVersioned } from '../remote/runner/versioned.js';
import type { Server } from '../config/settings/infra.js';
import type { Workspace } from './workspace.js';

/** What the server kept of an install's text. The secrets that it was given are masked from here on. */
export async function readKept(
  workspace: Workspace,
  server: Server,
  place: string,
  record: Pick<InstallRecord, 'folder'>,
): Promise<Kept> {
  const bytes = await workspace.hosts
    .of(server)
    .use({}, (session) => session.readFile(place, record.folder, KEPT_FILE));
  if (!bytes) return { format: 1, secrets: [], shown: {} };
  const path = `${place}/${record.folder}/${KEPT_FILE}`;
  const kept = parseVersioned<Kept>([bytes.toString()], keptSchema.validate, path);
  if (!kept) throw damagedRecord(path);
  workspace.values.markSecret([kept.secrets, kept.former]);
  return kept;
}

/** Masks all that an install was given or has handed back as a secret. Call it before showing what its scripts print. */
export async function maskInstall(workspace: Workspace, server: Server, place: string, stored: Stored): Promise<void> {
  const { written } = parseOutputs(stored.outputs);
  workspace.values.markSecret(stored.record.secretOutputs.map((key) => written.get(key)));
  await readKept(workspace, server, place, stored.record);
}
