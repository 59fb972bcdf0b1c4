import { joinReasons } from '../engine/driver.js';
import type { Change, Links, Unit } from '../engine/unit.js';
import { ProvisioningError } from '../base/errors/error.js';
import { runTaskWithDrain } from '../hosts/drain.js';
import { newRecord } from '../hosts/job.js';
import { readKept } from '../hosts/kept.js';
import type { Task } from '../hosts/task.js';
import { isInService, type Workspace } from '../hosts/workspace.js';
import type { Kind } from '../config/library/package.js';
import { filesToSend, keptOf, uploadsToSend } from '../render/environment.js';
import { actionScripts } from '../render/folders.js';
import { hookPlace, installPlace, isInstallPlace } from '../remote/runner/place.js';
import { isInstalled, isRanKey, type InstallRecord } from '../remote/runner/record.js';
import type { Install, Server } from '../config/settings/infra.js';
import { outputMasker } from './outputs.js';
import { scriptLimitsOf, type Packages } from './packages.js';
import { namesOf } from '../base/text/words.js';

/** A package that is on a server, whether or not the settings still list it. */
export interface Installed {
  server: Server;
  kind: Kind;
  name: string;
  place: string;
  /** Its entry, if the settings still have one. */
  install: Install | undefined;
}

/** What is installed on a server by its records. Of one that was not reached, what the settings list. */
export function installedOn(workspace: Workspace, server: Server): Installed[] {
  if (!isInService(workspace, server)) return [];
  const { records } = workspace.hosts.of(server);
  const places = records ? [...records.keys()].filter(isInstallPlace) : server.installs.map(installPlace);
  return places.map((place) => {
    const dot = place.indexOf('.');
    const install = server.installs.find((each) => installPlace(each) === place);
    return { server, kind: place.slice(0, dot) as Kind, name: place.slice(dot + 1), place, install };
  });
}

interface UninstallOptions {
  /** All that goes from this server in the same run. */
  leaving: Installed[];
  reason: string | undefined;
  /** Given where the server itself goes: the clusters whose members all go. */
  whole?: string[];
}

/** Takes a package off a server. */
export function uninstallUnit(
  packages: Packages,
  target: Installed,
  links: Links,
  { leaving, reason, whole }: UninstallOptions,
): Unit<InstallRecord | undefined, Change & { attempt?: string }> {
  const { workspace } = packages;
  const { server, place } = target;
  const host = workspace.hosts.of(server);
  const clusters = leaving.filter(({ kind }) => kind === 'cluster').map(({ name }) => name);
  return {
    ...links,
    intent: 'delete',
    losses: [{ text: `uninstall the ${target.kind} ${target.name} from ${server.hostname}` }],
    check: () => ({ action: 'delete', status: 'planned', reason }),
    observe: (io) => host.use({ ...io.access, waits: false }, (session) => session.stored(place)?.record),
    decide: (record) => (record ? { action: 'delete', attempt: record.attempt } : { action: 'none' }),
    describe: ({ action }) => (action === 'none' ? 'it is not installed' : reason),
    disrupts: (_change, record) => record && { type: 'uninstall', server, leaving: clusters, whole },
    vet: (_change, record) => record && refuseIfRequired(packages, target, leaving),
    async apply(_change, record, io) {
      if (!record) return {};
      await host.use(io.access, (session) => session.move(place));
      const task = await uninstallTask(
        packages,
        target,
        host.record(place) ?? record,
        host.lock.reattached.delete(place),
      );
      // If another package was renamed from this one, skip uninstall.sh: the files now belong to that package.
      const successor = server.installs.find(
        ({ kind, entry, absent }) => kind === target.kind && entry.renamed_from === target.name && !absent,
      );
      if (task.scripts.length > 0 && !successor) await runTaskWithDrain(workspace, server, task, io);
      host.lock.expect(place, undefined);
      await host.use(io.access, async (session) => {
        if (session.stored(hookPlace(target.name)) && target.kind === 'cluster')
          await session.forget(hookPlace(target.name));
        await session.forget(place);
      });
      if (successor) return { reason: joinReasons(reason, `it is now ${successor.name}, so only its record went`) };
      const note = task.scripts.length === 0 ? 'it has no uninstall.sh, so only its record went' : undefined;
      return { reason: joinReasons(reason, note) };
    },
  };
}

function refuseIfRequired({ workspace, selected }: Packages, target: Installed, leaving: Installed[]): void {
  const { server, kind, name } = target;
  if (kind !== 'taskserv') return;
  for (const other of installedOn(workspace, server)) {
    if (leaving.some(({ place }) => place === other.place)) continue;
    if (!workspace.hosts.of(server).record(other.place)?.requires.includes(name)) continue;
    // The settings that this run applies may have it require something else now.
    const { install } = other;
    if (install && selected.has(install) && !namesOf(install.requires).includes(name)) continue;
    const message = `the ${other.kind} ${other.name} on ${server.hostname} requires ${name}`;
    throw new ProvisioningError('still_required', message, { hint: 'Uninstall that first.' });
  }
}

/** From the library and settings of today where they still can be rendered, else from what the server kept. */
async function uninstallTask(
  packages: Packages,
  { server, place, install }: Installed,
  record: InstallRecord,
  isReattached: boolean,
): Promise<Task<InstallRecord>> {
  const { workspace } = packages;
  const { secrets } = await readKept(workspace, server, place, record);
  const asInstalled = install && !isReattached ? { ...install, profile: record.profile, role: record.role } : undefined;
  const rendering = asInstalled && (await packages.render(asInstalled, record.mode).catch(() => undefined));
  const begun = newRecord();
  const kept = Object.entries(record).filter(([key]) => record.removing === true || !isRanKey(key));
  const initial: InstallRecord = {
    ...(Object.fromEntries(kept) as InstallRecord),
    ...begun,
    running: null,
    failed: null,
    reboot: record.removing ? record.reboot : null,
    installed: isInstalled(record),
    removing: true,
    earlier: undefined,
  };
  if (rendering) {
    initial.folder = `files.${begun.attempt}`;
    initial.uninstall = actionScripts(rendering.folders, 'uninstall').reverse();
  }
  return {
    place,
    initial: isReattached && record.removing ? record : initial,
    replaces: record.attempt,
    continues: record.removing,
    home: { place, folder: initial.folder },
    files:
      rendering &&
      filesToSend(rendering, keptOf(rendering, [...secrets, ...workspace.values.secretsIn(rendering.vars)])),
    uploads: rendering && uploadsToSend(rendering),
    scripts: initial.uninstall,
    ...scriptLimitsOf(workspace, install),
    locked: true,
    maskOutputs: outputMasker(workspace, record.secretOutputs),
  };
}
