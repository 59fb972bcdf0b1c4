// The units of `backup run`, `backup verify` and `backup restore`.
import { toProvisioningError } from '../base/errors/error.js';
import { formatAge } from '../base/text/duration.js';
import { hostnamesOf, list } from '../base/text/words.js';
import type { Series } from '../config/settings/backups.js';
import type { Install } from '../config/settings/infra.js';
import type { Outcome } from '../engine/graph/step.js';
import { maintenanceUnit, workUnit } from '../engine/simple-units.js';
import type { Io, Links, Unit } from '../engine/unit.js';
import type { Workspace } from '../hosts/workspace.js';
import { runAgain } from '../packages/put-back.js';
import { tellAgent } from './agent.js';
import type { Snapshot } from './snapshots.js';

/** A series, and the snapshot to read for it. */
export interface Choice {
  series: Series;
  snapshot: Snapshot;
}

function linksOf(kind: string, { holders: [{ name }], hostname }: Series): Links {
  return {
    id: [kind, name, hostname].filter(Boolean).join('/'),
    info: { kind, name, server: hostname },
    intent: 'update',
  };
}

const describe = ({ id, infra, server, at }: Snapshot): string =>
  `the snapshot ${id} of ${infra}/${server}, ${formatAge(Date.now() - at)} old`;

const variablesOf = (snapshot: Snapshot): Record<string, string> => ({
  BACKUP_SNAPSHOT: snapshot.id,
  BACKUP_WITH: snapshot.with ?? '',
});

/** Tries the holders in turn, until one succeeds. Throws the first failure. */
async function onAnyHolder<Result>(
  { holders }: Series,
  io: Io,
  work: (holder: Install) => Promise<Result>,
): Promise<Result> {
  let failure: unknown;
  for (const holder of holders.filter(({ server }) => !server.maintenance)) {
    try {
      return await work(holder);
    } catch (error) {
      io.signal.throwIfAborted();
      failure ??= error;
    }
  }
  throw failure;
}

/** Each unit waits for the one before it, so that no two use one server's disk and lock at once. */
function inTurn(all: Series[], kind: string, work: (series: Series, io: Io) => Promise<Partial<Outcome>>): Unit[] {
  const lastOn = new Map<string, string>();
  return all.map((series) => {
    const links = linksOf(kind, series);
    const hostnames = series.holders.map(({ server }) => server.hostname);
    const after = hostnames.flatMap((hostname) => lastOn.get(hostname) ?? []);
    for (const hostname of hostnames) lastOn.set(hostname, links.id);
    if (series.holders.every(({ server }) => server.maintenance)) return maintenanceUnit(links);
    return workUnit({ ...links, after }, (io) => work(series, io));
  });
}

export function saveUnits(workspace: Workspace, all: Series[], isForced: boolean): Unit[] {
  const variables = { BACKUP_FORCE: isForced ? '1' : '' };
  return inTurn(all, 'backup', async (series, io) => {
    const id = await onAnyHolder(series, io, (holder) => tellAgent(workspace, holder, 'run', io, variables));
    // A restore that did not finish has left its mark on every member.
    if (isForced) await Promise.allSettled(series.holders.map((holder) => tellAgent(workspace, holder, 'finish', io)));
    return { reason: `saved as the snapshot ${id}` };
  });
}

export function verifyUnits(workspace: Workspace, choices: Choice[]): Unit[] {
  const snapshots = new Map(choices.map(({ series, snapshot }) => [series, snapshot]));
  return inTurn([...snapshots.keys()], 'verify', async (series, io) => {
    const snapshot = snapshots.get(series) as Snapshot;
    await onAnyHolder(series, io, (holder) => tellAgent(workspace, holder, 'verify', io, variablesOf(snapshot)));
    return { action: 'none', status: 'unchanged', reason: `${describe(snapshot)}, restores` };
  });
}

/** One after another, taskservs first, since an app that is started again may need its database. */
export function restoreUnits(workspace: Workspace, choices: Choice[], isForced: boolean): Unit[] {
  const rank = ({ series }: Choice): number => (series.holders[0].kind === 'taskserv' ? 0 : 1);
  const ordered = choices.toSorted((a, b) => rank(a) - rank(b));
  return ordered.map((choice, index): Unit => {
    const { series, snapshot } = choice;
    const where = list(hostnamesOf(series.holders.map(({ server }) => server)));
    return {
      ...linksOf('restore', series),
      needs: ordered.slice(Math.max(0, index - 1), index).map((each) => linksOf('restore', each.series).id),
      losses: [
        {
          text: `overwrite the data of ${series.holders[0].name} on ${where} with ${describe(snapshot)}`,
          isData: true,
          isRestore: true,
        },
      ],
      observe: () => undefined,
      decide: () => ({ action: 'update' }),
      describe: () => `from ${describe(snapshot)}`,
      async apply(_change, _seen, io) {
        const former = await restore(workspace, choice, isForced, io);
        return former ? { reason: `from ${describe(snapshot)}; what was there is the snapshot ${former}` } : {};
      },
    };
  });
}

/** Returns the id of the snapshot that has the former data. Each step has ended on all members before the next begins. */
async function restore(
  workspace: Workspace,
  { series, snapshot }: Choice,
  isForced: boolean,
  io: Io,
): Promise<string | undefined> {
  const { holders } = series;
  const members = series.hostname === undefined ? workspace.infra.clusters.get(holders[0].name)?.members : undefined;
  const others = (members ?? []).filter((each) => !holders.includes(each) && !each.server.maintenance);
  const hostnames = hostnamesOf((members ?? holders).map(({ server }) => server));
  const lineOf = ({ server }: Install): string => {
    const { pub, priv } = workspace.fleet.addressesOf(server);
    return [server.hostname, pub, priv].filter(Boolean).join(' ');
  };
  const variables = {
    ...variablesOf(snapshot),
    PROVISIONING_MEMBERS: hostnames.join(' '),
    PROVISIONING_HOLDERS: holders.map(lineOf).join('\n'),
  };
  const onAll = async (installs: Install[], work: (install: Install) => Promise<unknown>): Promise<void> => {
    const failed = (await Promise.allSettled(installs.map(work))).find((each) => each.status === 'rejected');
    if (failed) throw failed.reason;
  };
  const tellAll = (command: Parameters<typeof tellAgent>[2]): Promise<void> =>
    onAll(holders, (holder) => tellAgent(workspace, holder, command, io, variables));

  let former: string | undefined;
  try {
    // The other members run their scripts at the end, so they must answer before anything is overwritten.
    await onAll(others, ({ server }) => workspace.hosts.of(server).connect({ ...io.access, waits: false }));
    io.progress('checking the snapshot');
    await tellAll('fetch');
    io.progress('saving what is there');
    former = await saveFormerData(workspace, series, isForced, io);
  } catch (error) {
    if (!io.signal.aborted) await tellAll('abandon').catch(() => undefined);
    const failure = toProvisioningError(error);
    throw io.signal.aborted ? error : failure.with({ message: `nothing was changed, since ${failure.message}` });
  }
  io.progress('restoring');
  await tellAll('begin');
  await tellAll('restore');
  // The settings win over the snapshot, as with the passwords of a database from another infra.
  await onAll(holders, (holder) => runAgain(workspace, holder, io));
  await onAll(others, (member) => runAgain(workspace, member, io));
  // Save the restored data at once. That snapshot marks it as the current data, so that later backups are accepted.
  io.progress('saving the restored data');
  await onAnyHolder(series, io, (holder) => tellAgent(workspace, holder, 'save-after', io));
  await tellAll('finish');
  return former;
}

async function saveFormerData(
  workspace: Workspace,
  series: Series,
  isForced: boolean,
  io: Io,
): Promise<string | undefined> {
  try {
    return await onAnyHolder(series, io, (holder) => tellAgent(workspace, holder, 'save-before', io));
  } catch (error) {
    io.signal.throwIfAborted();
    const failure = toProvisioningError(error);
    const message = `what is there now cannot be saved first: ${failure.message}`;
    if (!isForced) throw failure.with({ message, hint: 'To overwrite it all the same, pass --force.' });
    workspace.events.warn(`${series.holders[0].name}: ${message}`);
    return undefined;
  }
}
