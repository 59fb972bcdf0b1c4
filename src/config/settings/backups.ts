// The key `backups` becomes the cluster of that name, on every server that has something to save.
import { parseDuration } from '../../base/text/duration.js';
import type { Problems } from '../../base/errors/problems.js';
import { groupBy } from '../../base/group.js';
import { Deferred } from '../references/deferred.js';
import { childOf, entriesOf, originOf, positionOf, put } from '../yaml/tree.js';
import type { Infra, InfraDraft, Install } from './infra.js';
import { makeInstall } from './installs.js';
import { variablesOf } from './variables.js';

export const BACKUPS = 'backups';

/** The snapshots of one body of data: that of one install, or what the members of a cluster share. */
export interface Series {
  /** The installs that hold the data, in the order in which they are asked to save it. */
  holders: [Install, ...Install[]];
  /** Undefined where members share the data. */
  hostname: string | undefined;
}

/** True for an install with backup scripts or paths, even if it has opted out. */
export const hasData = (install: Install): boolean => hasScripts(install) || pathsOf(install).length > 0;

const isBackedUp = (install: Install): boolean => !install.absent && install.entry.backup !== false && hasData(install);

const pathsOf = ({ entry }: Install): string[] => (typeof entry.backup === 'object' ? (entry.backup.paths ?? []) : []);

function hasScripts(install: Install): boolean {
  const backup = install.package?.manifest.backup;
  if (!backup || !(backup.roles?.includes(install.role) ?? true)) return false;
  if (backup.when === undefined) return true;
  const vars = variablesOf(install);
  const value = vars instanceof Deferred ? vars : childOf(vars, backup.when);
  return typeof value === 'object' && !(value instanceof Deferred) ? entriesOf(value).length > 0 : Boolean(value);
}

export function seriesOf({ installs }: Pick<Infra, 'installs'>): Series[] {
  const isShared = (install: Install): boolean =>
    install.kind === 'cluster' && hasScripts(install) && !install.package?.manifest.backup?.each_member;
  const groups = groupBy([...installs.values()].filter(isBackedUp), (install) =>
    isShared(install) ? install.name : install.id,
  );
  return ([...groups.values()] as Series['holders'][]).map((holders) => ({
    holders,
    hostname: isShared(holders[0]) ? undefined : holders[0].server.hostname,
  }));
}

/** The servers that have a series of their own under this name. */
export const hostsSaving = (all: Series[], name: string): string[] =>
  all.flatMap(({ holders, hostname }) => (holders[0].name === name && hostname !== undefined ? hostname : []));

export function addBackups(infra: InfraDraft, problems: Problems): void {
  const { backups } = infra.settings;
  for (const install of infra.installs.values()) {
    const position = positionOf(install.entry, 'backup', 'key');
    if (backups && install.kind === 'cluster' && install.name === BACKUPS) {
      const hint = 'The key `backups` adds a cluster of that name by itself. Rename yours, with `renamed_from`.';
      return problems.add('duplicate', `a server lists the cluster ${BACKUPS}`, { position: install.locate(), hint });
    }
    if (install.entry.backup === true && !install.absent && !install.package?.manifest.backup) {
      const hint = 'Name what to save: backup: { paths: [/srv/data] }.';
      problems.add('invalid_value', `${install.packageName} has no backup scripts`, { position, hint });
    }
    if (!backups && install.entry.backup)
      infra.warnings.push(`${install.name} is not backed up: the settings have no "backups"`);
  }
  // A rehearsal must not write to the real repository.
  if (!backups || infra.isRehearsal) return;
  const all = seriesOf(infra);
  if (all.length === 0) infra.warnings.push('backups is never used: no package of any server has data to save');
  for (const each of all) refusePartialOptOut(infra, each, problems);
  const series = all.map((each) => tagsOf(infra, each));
  const jobs = all.flatMap(({ holders }, index) =>
    holders.map((install, rank) => ({
      server: install.server,
      job: {
        place: `${install.kind}.${install.name}`,
        series: series[index],
        related: relatedTagsOf(infra, all[index] as Series),
        has_scripts: hasScripts(install),
        paths: pathsOf(install),
        rank,
        savers: holders.length,
        others:
          holders.length > 1 ? [] : hostsSaving(all, install.name).filter((each) => each !== install.server.hostname),
      },
    })),
  );
  for (const [server, own] of groupBy(jobs, (each) => each.server)) {
    const vars = {
      has_timer: !server.account.type.traits.onOperatorMachine,
      jobs: own.map(({ job }) => job),
      series: backups.ping ? series : [],
    };
    for (const [key, value] of Object.entries(backups)) put(vars, key, value, originOf(backups, key));
    if (backups.max_age !== undefined)
      put(vars, 'max_age', Math.ceil((parseDuration(backups.max_age, Infinity) ?? 0) / 1000), undefined);
    const entry = put({ vars }, 'name', BACKUPS, originOf(infra.settings, BACKUPS));
    const install = { ...makeInstall(infra, server, 'cluster', entry, problems), standsAlone: true };
    server.installs.push(install);
    infra.installs.set(install.id, install);
  }
}

/** A member that was left out would go on with its old data during a restore. */
function refusePartialOptOut({ installs }: Infra, { holders: [{ name }], hostname }: Series, problems: Problems): void {
  if (hostname !== undefined) return;
  for (const install of installs.values()) {
    if (install.kind !== 'cluster' || install.name !== name || install.absent) continue;
    if (install.entry.backup !== false || !hasScripts(install)) continue;
    problems.add('invalid_value', `the members of ${name} share their data, so all or none of them are backed up`, {
      position: positionOf(install.entry, 'backup'),
      hint: `Write it once, under clusters.${name}.`,
    });
  }
}

/** What restic's --tag takes to find the series. */
function tagsOf({ name: infraName }: Infra, { holders: [{ kind, name }], hostname }: Series, asName = name): string {
  const scope = hostname === undefined ? 'scope=shared' : `scope=server,server=${hostname}`;
  return `infra=${infraName},${kind}=${asName},${scope}`;
}

/** The same for any server, and for the install's former name. */
function relatedTagsOf(infra: Infra, series: Series): string[] {
  const [{ name, entry }] = series.holders;
  const names = [series.hostname === undefined ? undefined : name, entry.renamed_from];
  return names.flatMap((each) => (each === undefined ? [] : tagsOf(infra, series, each).replace(/,server=.*/, '')));
}
