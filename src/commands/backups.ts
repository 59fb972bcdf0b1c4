import { listSnapshots } from '../backups/repository.js';
import { chooseSnapshot, type Snapshot } from '../backups/snapshots.js';
import { restoreUnits, saveUnits, verifyUnits, type Choice } from '../backups/units.js';
import { ProvisioningError } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import { suggest } from '../base/errors/suggest.js';
import { formatAge } from '../base/text/duration.js';
import { hostsSaving, seriesOf, type Series } from '../config/settings/backups.js';
import type { Server } from '../config/settings/infra.js';
import { matcherOf, matcherOfAny, selectsAll } from '../config/settings/select.js';
import type { Workspace } from '../hosts/workspace.js';
import { askProviders, openContext } from '../planner/context.js';
import type { Call, Command } from './call.js';
import { tableResult } from './result.js';

export const run: Command = async (call) => {
  const context = openContext(await call.start(), call.options);
  const all = await selectSeries(call, context);
  return call.run(context, { units: saveUnits(context, all, call.flags.force === true) });
};

export const verify: Command = async (call) => {
  // What a package's check has found is the point, so it is shown in a terminal too.
  const context = openContext(await call.start({ progress: 'lines' }), call.options);
  const choices = await chooseSnapshots(call, context, await selectSeries(call, context));
  return call.run(context, { units: verifyUnits(context, choices) });
};

export const restore: Command = async (call) => {
  const context = openContext(await call.start(), call.options);
  const choices = await chooseSnapshots(call, context, await selectSeries(call, context));
  const servers = choices.flatMap(({ series }) => serversOf(series));
  const paused = servers.find(({ maintenance }) => maintenance);
  if (paused) throw refusal('usage', `${paused.hostname} is in maintenance, so nothing can be restored there`);
  return call.run(context, { units: restoreUnits(context, choices, call.flags.force === true), locked: servers });
};

export const list: Command = async (call) => {
  const workspace = await call.open();
  requireBackups(call, workspace);
  await askProviders(workspace, call.problems);
  const { infra = workspace.infra.name, host } = call.flags.from ?? {};
  const isNamed = matcherOfAny(call.args);
  const isOnServer = matcherOfAny(host === undefined ? call.selectors.servers : [host]);
  const snapshots = (await listSnapshots(workspace)).filter(
    (each) => each.infra === infra && isNamed(each.name) && isOnServer(each.server),
  );
  const items = snapshots.map(({ id, infra, kind, name, server, version, type, at }) => ({
    id,
    infra,
    kind,
    name,
    server,
    version,
    type,
    time: new Date(at).toISOString(),
  }));
  return tableResult(items, {
    SNAPSHOT: 'id',
    PACKAGE: 'name',
    SERVER: 'server',
    TIME: ({ time }) => time.replace(/\.\d+/, ''),
    AGE: ({ time }) => formatAge(Date.now() - Date.parse(time)),
    VERSION: 'version',
    TYPE: 'type',
  });
};

const serversOf = ({ holders }: Series): Server[] => holders.map(({ server }) => server);

function requireBackups({ problems }: Call, { infra }: Workspace): void {
  if (infra.isRehearsal)
    problems.add('usage', 'a rehearsal has no backups, so that it cannot write to the real repository');
  else if (!infra.settings.backups && problems.size === 0) problems.add('usage', 'the settings have no "backups"');
}

/** What members share is selected as a whole, by any of them. */
async function selectSeries(call: Call, workspace: Workspace): Promise<Series[]> {
  const { args: patterns, problems, flags } = call;
  requireBackups(call, workspace);
  if (flags.snapshot !== undefined && flags.before !== undefined)
    problems.add('usage', 'pass --snapshot or --before, not both');
  const servers = call.servers(workspace);
  const candidates = seriesOf(workspace.infra).filter((series) =>
    serversOf(series).some((each) => servers.includes(each)),
  );
  const names = candidates.map(({ holders }) => holders[0].name);
  const subject = selectsAll(call.selectors) ? 'no server' : 'no selected server';
  for (const pattern of patterns.filter((each) => !names.some(matcherOf(each))))
    problems.add('no_match', `${subject} backs up "${pattern}"`, { hint: suggest(pattern, names) });
  if (names.length === 0 && problems.size === 0) problems.add('no_match', `${subject} has anything to back up`);
  await askProviders(workspace, problems);
  const isNamed = matcherOfAny(patterns);
  return candidates.filter(({ holders }) => isNamed(holders[0].name));
}

/** Leaves out, with a warning, a series that has no snapshot. Throws if none has. */
async function chooseSnapshots({ flags }: Call, workspace: Workspace, selected: Series[]): Promise<Choice[]> {
  const { infra: own, events } = workspace;
  const { infra = own.name, host: fromHost } = flags.from ?? {};
  if (flags.snapshot !== undefined && selected.length > 1)
    throw refusal(
      'usage',
      '--snapshot is for one package on one server. Name the package, and the server with --server',
    );
  const snapshots = await listSnapshots(workspace);
  const choices: Choice[] = [];
  const missing: string[] = [];
  for (const series of selected) {
    const {
      holders: [{ kind, name, entry }],
      hostname,
    } = series;
    const taken = hostsSaving(seriesOf(own), name);
    const wanted = {
      infra,
      kind,
      name,
      formerName: entry.renamed_from,
      hostname,
      taken,
      fromHost,
      id: flags.snapshot,
      before: flags.before,
    };
    const snapshot = chooseSnapshot(snapshots, wanted);
    if (snapshot) choices.push({ series, snapshot });
    else
      missing.push(
        `the repository has no snapshot of ${name}${hostname ? ` for ${hostname}` : ''} in the infra ${infra}`,
      );
  }
  if (choices.length === 0)
    throw new ProvisioningError('no_snapshot', missing[0] ?? '', { hint: otherInfras(snapshots, infra) });
  for (const message of missing) events.warn(message);
  return choices;
}

function otherInfras(snapshots: Snapshot[], wanted: string): string | undefined {
  const others = new Set(snapshots.map(({ infra }) => infra).filter((name) => name !== wanted));
  return others.size > 0 ? `With --from, it has those of: ${[...others].join(', ')}.` : undefined;
}
