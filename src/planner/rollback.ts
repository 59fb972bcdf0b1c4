// Puts earlier installs back, rolling: for the `rollback` commands, and after an update has failed elsewhere.
import { ProvisioningError } from '../base/errors/error.js';
import { groupBy } from '../base/group.js';
import type { Install } from '../config/settings/infra.js';
import { joinReasons } from '../engine/driver.js';
import { junction, maintenanceUnit } from '../engine/simple-units.js';
import type { Change, Links, Unit } from '../engine/unit.js';
import { isInService } from '../hosts/workspace.js';
import { putBack } from '../packages/put-back.js';
import { isSameRelease, previousOf } from '../packages/releases.js';
import { installPlace } from '../remote/runner/place.js';
import type { EarlierInstall, InstallRecord, Release } from '../remote/runner/record.js';
import { betweenUndrains } from '../servers/undrain-units.js';
import type { Context } from './context.js';

/** What to put back, or why nothing is. `isLeftBehind` is true for a member that has the release, and cannot undo it. */
type Choice = { target: EarlierInstall } | { why: string; isLeftBehind?: boolean };

/** Undoes the newest release among these installs of one package. Their records must have been read. */
export function rollbackUnits(context: Context, installs: Install[]): Unit[] {
  const releases = installs.flatMap((install) => recordOf(context, install)?.release ?? []);
  const at = Math.max(...releases.map((release) => release.at));
  const newest = releases.filter((release) => release.at === at);
  warnOfMixedTargets(context, installs, newest);
  const units = inRoleOrder(context, installs, '', (record) => chooseTarget(record, newest));
  const unitsOn = groupBy(units, ({ info }) => info?.server);
  const onServers = installs.flatMap(({ server }) =>
    betweenUndrains(context, server, unitsOn.get(server.hostname) ?? []),
  );
  return [...onServers, ...(unitsOn.get(undefined) ?? [])];
}

/** `undone` is one release, as each of the servers that it has reached knows it. */
function chooseTarget(record: InstallRecord | undefined, undone: Release[]): Choice {
  if (!record) return { why: 'it is not installed' };
  if (undone.length === 0)
    throw new ProvisioningError('no_earlier_install', 'it has not been updated, so there is no earlier install');
  if (!undone.some((release) => isSameRelease(release, record.release))) {
    if (undone.every(({ at }) => record.since < at)) return { why: 'it does not have the newest release' };
    return { why: 'it was first installed with that release', isLeftBehind: true };
  }
  if (record.rolledBack) {
    const unfinished =
      record.state === 'done' ? undefined : record.earlier?.find(({ folder }) => folder === record.folder);
    return unfinished ? { target: unfinished } : { why: 'it is rolled back already' };
  }
  const target = previousOf(record);
  return target ? { target } : { why: 'its server has kept no earlier install', isLeftBehind: true };
}

/** That happens where the release before had not reached all servers. */
function warnOfMixedTargets(context: Context, installs: Install[], undone: Release[]): void {
  if (undone.length === 0) return;
  const targets = installs.flatMap((install) => {
    const choice = chooseTarget(recordOf(context, install), undone);
    return 'target' in choice ? [{ hostname: install.server.hostname, ...choice.target }] : [];
  });
  const [newer] = targets.toSorted((a, b) => (b.release?.at ?? 0) - (a.release?.at ?? 0));
  const older = targets.find(
    ({ release, since }) => since < (newer?.release?.at ?? 0) && !isSameRelease(release, newer?.release),
  );
  if (newer && older)
    context.events.warn(
      `${older.hostname} goes back to an older release than ${newer.hostname}, whose earlier one it never had`,
    );
}

/** For `on_failure: rollback`: the other servers that this run has changed, or that have the same release. */
export function revertUnits(context: Context, { releases, selected }: Context['packages']): Unit[] {
  const { upstream } = context.driver;
  return [...groupBy(releases.failed, ([install]) => installPlace(install))].flatMap(([place, failures]) => {
    const undone = failures.flatMap(([, release]) => release ?? []);
    const choose: Choose = (record, install) => {
      if (record?.state !== 'done') return { why: 'it has an unfinished change' };
      const choice = undone.length > 0 ? chooseTarget(record, undone) : undefined;
      if (choice && ('target' in choice || choice.isLeftBehind)) return choice;
      const [lastGood] = record.earlier ?? [];
      const isUpdated = upstream.wasChanged(install.id) && lastGood && lastGood.digest !== record.digest;
      return isUpdated ? { target: lastGood } : { why: 'it is as it was' };
    };
    const others = [...selected].filter((install) => {
      if (installPlace(install) !== place || releases.failed.has(install)) return false;
      const choice = choose(recordOf(context, install), install);
      return 'target' in choice || choice.isLeftBehind;
    });
    return inRoleOrder(context, others, 'rollback/', choose);
  });
}

const recordOf = ({ hosts }: Context, install: Install): InstallRecord | undefined =>
  hosts.of(install.server).record(installPlace(install));

type Choose = (record: InstallRecord | undefined, install: Install) => Choice;

/** The roles go in the order in which they are installed. `prefix` starts each id. */
function inRoleOrder(context: Context, installs: Install[], prefix: string, choose: Choose): Unit[] {
  const rank = ({ package: found, role }: Install): number => found?.manifest.roles?.indexOf(role) ?? 0;
  const roles = [
    ...groupBy(
      installs.toSorted((a, b) => rank(a) - rank(b)),
      rank,
    ).values(),
  ];
  const units: Unit[] = [];
  let yieldsTo: string[] = [];
  for (const [index, members] of roles.entries()) {
    for (const install of members) {
      const { kind, name, server } = install;
      const links = {
        id: prefix + install.id,
        info: { kind: prefix ? 'rollback' : kind, name, server: server.hostname },
        yieldsTo,
      };
      units.push(server.maintenance ? maintenanceUnit(links) : rollbackUnit(context, install, links, choose));
    }
    const id = `${prefix}roles/${members[0]?.id}/${index}`;
    units.push(junction({ id, needs: [...yieldsTo, ...members.map((member) => prefix + member.id)] }));
    yieldsTo = [id];
  }
  return units;
}

function rollbackUnit(
  context: Context,
  install: Install,
  links: Links,
  choose: Choose,
): Unit<InstallRecord | undefined, Change & Choice> {
  const { server } = install;
  const place = installPlace(install);
  return {
    ...links,
    intent: 'update',
    observe(io) {
      if (!isInService(context, server)) return undefined;
      return context.hosts.of(server).use({ ...io.access, waits: false }, (session) => session.stored(place)?.record);
    },
    decide(record) {
      const choice = choose(record, install);
      if ('target' in choice) return { action: 'update', ...choice };
      return { action: 'none', isSkipped: choice.isLeftBehind, ...choice };
    },
    describe(change, record) {
      if (!('target' in change)) {
        if (change.isLeftBehind)
          context.events.warn(`${install.id} keeps the release that is rolled back: ${change.why}`);
        return change.why;
      }
      const { version } = change.target;
      return joinReasons(
        'back to the earlier install',
        version === record?.version ? undefined : `version ${record?.version} → ${version}`,
      );
    },
    disrupts(change, record) {
      if (!('target' in change)) return undefined;
      return {
        type: 'install',
        server,
        install,
        isUpdate: true,
        drains: record?.disruptive === true,
        introduces: () => false,
      };
    },
    async apply(change, _record, io) {
      if ('target' in change) await putBack(context, install, change.target, io);
    },
  };
}
