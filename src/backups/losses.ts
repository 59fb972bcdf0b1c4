import { firstErrorOf } from '../base/errors/problems.js';
import { formatAge } from '../base/text/duration.js';
import { hasData, seriesOf } from '../config/settings/backups.js';
import type { Loss } from '../engine/unit.js';
import type { Workspace } from '../hosts/workspace.js';
import { listSnapshots } from './repository.js';
import type { Snapshot } from './snapshots.js';

/** Adds to the loss of each server or volume how old the backups of its data are. */
export async function withBackupAges(workspace: Workspace, losses: Loss[]): Promise<Loss[]> {
  const { infra, signal, events } = workspace;
  if (infra.isRehearsal || losses.every(({ hostname }) => hostname === undefined)) return losses;
  let snapshots: Snapshot[] | undefined = [];
  if (infra.settings.backups) {
    snapshots = await listSnapshots(workspace).catch((error: unknown) => {
      signal.throwIfAborted();
      events.warn(`the age of the backups is not known: ${firstErrorOf(error).message}`);
      return undefined;
    });
  }
  const regular = snapshots?.filter((each) => each.infra === infra.name && each.type === 'regular');
  const shared = seriesOf(infra).flatMap(({ holders, hostname }) => (hostname === undefined ? holders[0].name : []));

  const agesOn = (hostname: string): string[] => {
    // A server that has left the settings is known by its snapshots alone.
    const listed = infra.servers.get(hostname)?.installs ?? [];
    const withData = listed.filter(hasData);
    const names = new Set(
      [...withData, ...(regular ?? []).filter(({ server }) => server === hostname)].map(({ name }) => name),
    );
    return [...names].map((name) => {
      if (!regular) return `${name} unknown`;
      const newest = regular.findLast(
        (each) => each.name === name && (shared.includes(name) || each.server === hostname),
      );
      return newest ? `${name} ${formatAge(Date.now() - newest.at)} old` : `${name} none`;
    });
  };
  return losses.map((loss) => {
    const ages = loss.hostname === undefined ? [] : agesOn(loss.hostname);
    return ages.length === 0 ? loss : { ...loss, text: `${loss.text}; newest backup: ${ages.join(', ')}` };
  });
}
