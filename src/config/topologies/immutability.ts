import type { ServerSettings } from '../../../schemas/source/server.js';
import { ProvisioningError } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { positionOf } from '../yaml/tree.js';
import type { Marks } from '../../providers/provider.js';
import { list } from '../../base/text/words.js';
import type { Pool } from './pool.js';
import { changedVariables, identityOf, keepsMemberships, readStamp } from './stamp.js';

/** A server that exists, and that a topology made. */
export interface LiveServer {
  pool: Pool;
  /** What its pool would make of it today. */
  settings: ServerSettings;
  marks: Marks;
}

/** Notes each way in which the files would change what live servers were made from. */
export function checkImmutability(servers: LiveServer[], problems: Problems): void {
  const found = new Map<string, { error: ProvisioningError; hostnames: string[] }>();
  for (const server of servers) {
    for (const error of objectionsTo(server)) {
      const key = JSON.stringify([error.message, error.position?.file, error.position?.line]);
      const entry = found.get(key) ?? { error, hostnames: [] };
      found.set(key, entry);
      entry.hostnames.push(server.settings.hostname);
    }
  }
  for (const { error, hostnames } of found.values()) {
    const sorted = hostnames.sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
    problems.include(error.with({ message: `${error.message} (${list(sorted, 3)})` }));
  }
}

function* objectionsTo({ pool, settings, marks }: LiveServer): Generator<ProvisioningError, void, void> {
  const { class: used, settings: written } = pool.topology;
  const { definition } = used;
  const title = `${used.name} ${definition.version}`;
  const usedAt = positionOf(written, 'class');
  // Not by scaling, since a class may forbid an empty pool.
  const retire = `Move the work over, then add "state: absent" to topologies.${pool.topology.name} and apply.`;
  const stamp = readStamp(marks.origin);
  if (!stamp) {
    return yield new ProvisioningError('wrong_version', 'servers of this topology were made by a newer provisioning', {
      position: usedAt,
      hint: 'Use that version.',
    });
  }
  const { release, content } = identityOf(pool);
  if (stamp.release === release && stamp.content !== content) {
    return yield new ProvisioningError(
      'class_changed',
      `the class ${title} has changed since servers were made from it`,
      {
        position: positionOf(definition, 'version'),
        related: usedAt && [usedAt],
        hint: 'Undo the edit, or give the class a new version. "provisioning plan" then shows what moving to it does.',
      },
    );
  }
  if (stamp.release !== release && !keepsMemberships(pool, settings, stamp)) {
    const declared = positionOf(definition.pools, pool.className, 'key');
    const target = stamp.title === title ? `the pool ${pool.className}` : title;
    // The library holds one version of a class, and the old topology still needs its own.
    const isNewVersion = stamp.title !== title && stamp.title.startsWith(`${used.name} `);
    const naming = isNewVersion ? `, from a copy of ${title} under another name` : '';
    const message = `moving from ${stamp.title} to ${target} would take servers out of a cluster, or change its package or their role`;
    yield new ProvisioningError('incompatible_class', message, {
      position: usedAt,
      related: declared && [declared],
      hint: `Undo the change, and add a second topology of the new kind${naming}. ${retire}`,
    });
  }
  for (const names of changedVariables(pool, marks.immutable)) {
    const [name = ''] = names;
    const declared = positionOf(definition.variables, name, 'key');
    const message = `the variable ${list(names, 5, 'or')} is immutable, and servers were made with another value`;
    yield new ProvisioningError('immutable_variable', message, {
      position: Object.hasOwn(pool.given, name) ? positionOf(pool.given, name) : usedAt,
      related: declared && [declared],
      hint: `Put the old value back, and add a second topology with the new one. ${retire}`,
    });
  }
}
