// Puts earlier installs back, rolling: for the `rollback` commands, and after an update has failed elsewhere.
import { ProvisioningError } from '../base/errors/error.js';
import { groupBy } from '../base/group.js';
import type { Install } from '../config/settings/infra.js';
import { joinReasons } from '../engine/driver.js';
import { junction, maintenanceUnit } from '../engine/simple-units.js';
import type { Change, Links, Unit } from '../engine/unit.js';
import { isInService } from '../hosts/workspace.js';
import { putBack } from '../packages/put-back.js';
import { previousOf } from '../packages/releases.js';
import { installPlace } from '../remote/runner/place.js';
import type { EarlierInstall, InstallRecord } from '../remote/runner/record.js';
import type { Context } from './context.js';

/** What to put back, or why nothing is. `isLeftBehind` is true for a member that has the release, and cannot undo it. */
type Choice = { target: EarlierInstall } | { why: string; isLeftBehind?: boolean };

/** Undoes the newest release among these installs of one package. Their records must have been read. */
export function rollbackUnits(context: Context, installs: Install[]): Unit[] {
  const records = installs.flatMap((install) => recordOf(context, install) ?? []);
  const newest = Math.max(0, ...records.map(({ release = 0 }) => release));
  return inRoleOrder(context, installs, '', (record) => chooseTarget(record, newest));
}

function chooseTarget(record: InstallRecord | undefined, newest: number): Choice {
  if (!record) return { why: 'it is not installed' };
  if (newest === 0)
    throw new ProvisioningError('no_earlier_install', 'it has not been updated, so there is no earlier install');
  if (record.release !== newest) {
    if (record.since < newest) return { why: 'it does not have the newest release' };
    return { why: 'it was first installed with the newest release', isLeftBehind: true };
  }
  if (record.rolledBack) {
    const unfinished =
      record.state === 'done' ? undefined : record.earlier?.find(({ folder }) => folder === record.folder);
    return unfinished ? { target: unfinished } : { why: 'it is rolled back already' };
  }
  const target = previousOf(record);
  return target ? { target } : { why: 'its server has kept no earlier install', isLeftBehind: true };
}

/** For `on_failure: rollback`: the other servers that `failed` has updated, or that a run before it has. */
export function revertUnits(context: Context, { releases, selected }: Context['packages']): Unit[] {
  const { upstream } = context.driver;
  return [...groupBy(releases.failed, ([install]) => installPlace(install))].flatMap(([place, failures]) => {
    const failed = new Map(failures);
    const targetOf = (install: Install, record: InstallRecord | undefined): EarlierInstall | undefined => {
      if (record?.state !== 'done' || record.rolledBack) return undefined;
      if (record.release !== undefined && [...failed.values()].includes(record.release)) return previousOf(record);
      const isUpdated = upstream.wasChanged(install.id) && upstream.decided(install.id)?.action === 'update';
      return isUpdated && record.earlier?.[0]?.digest !== record.digest ? record.earlier?.[0] : undefined;
    };
    const others = [...selected].filter(
      (install) =>
        installPlace(install) === place && !failed.has(install) && targetOf(install, recordOf(context, install)),
    );
    return inRoleOrder(context, others, 'rollback/', (record, install) => {
      const target = targetOf(install, record);
      return target ? { target } : { why: 'it is rolled back already' };
    });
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
