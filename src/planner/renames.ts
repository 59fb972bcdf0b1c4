// Warns where the settings add one thing and drop a similar one, since that is how a renaming looks.
import { join } from 'node:path';
import { Problems } from '../base/errors/problems.js';
import type { Install, Server } from '../config/settings/infra.js';
import { presentInstalls } from '../config/settings/select.js';
import { isInService, readRecords } from '../hosts/workspace.js';
import type { Installed } from '../packages/uninstall-unit.js';
import { installPlace } from '../remote/runner/place.js';
import type { InstallRecord } from '../remote/runner/record.js';
import { saltedHash } from '../render/digest.js';
import type { Context } from './context.js';

/** Similar servers are on one account, and have mostly the same packages. */
export async function suggestServerRenames(context: Context, added: Server[], orphans: Server[]): Promise<void> {
  const dropped = orphans.filter((server) => isInService(context, server));
  if (added.length === 0 || dropped.length === 0) return;
  await readRecords(context, dropped);
  for (const old of dropped) {
    const held = context.hosts.of(old).installs.map(([place]) => place);
    const [similar, other] = added.filter((server) => {
      const wanted = presentInstalls([server]).map(installPlace);
      const shared = wanted.filter((place) => held.includes(place));
      const isAlike =
        held.length === 0 ? dropped.length === 1 : 2 * shared.length > Math.max(wanted.length, held.length);
      return server.account === old.account && isAlike;
    });
    if (!similar || other) continue;
    context.events.warn(
      `${similar.hostname} is new, and ${old.hostname} has left the settings. If that is a renaming, give ` +
        `${similar.hostname} "renamed_from: ${old.hostname}", which keeps the machine and its data`,
    );
  }
}

/** Similar packages are the same package of a library, or share a script or a file. */
export function suggestPackageRenames(context: Context, dropped: Installed[]): void {
  for (const { server, kind, name, place } of dropped) {
    const host = context.hosts.of(server);
    const record = host.record(place);
    const similar = presentInstalls([server]).find((install) => {
      const isNewer = (host.record(installPlace(install))?.since ?? Infinity) > (record?.since ?? Infinity);
      return record && install.kind === kind && isNewer && isSimilar(context, install, record);
    });
    if (!similar || similar.entry.renamed_from === name) continue;
    context.events.warn(
      `the ${kind} ${similar.name} looks like ${name}, which has left the settings. If that is a renaming, give it ` +
        `"renamed_from: ${name}". Otherwise uninstalling ${name} may remove what ${similar.name} needs`,
    );
  }
}

function isSimilar({ infra }: Context, install: Install, record: InstallRecord): boolean {
  const { package: found, packageName, profile } = install;
  if (packageName === record.package) return true;
  const files = found && new Problems().attempt(() => infra.library.folders.read(join(found.folder, profile)));
  const hashes = new Set(Object.values(record.parts.files));
  return (files ?? []).some(
    ({ executable, hash, size }) => size > 0 && hashes.has(saltedHash(record.salt, [executable, hash])),
  );
}
