import type { Problems } from '../../base/errors/problems.js';
import { positionOf } from '../yaml/tree.js';
import type { Infra } from './infra.js';

/** A name in `renamed_from` must be free. Otherwise two servers would share a machine, or two packages a record. */
export function checkFormerNames({ servers }: Infra, problems: Problems): void {
  const claim = (taken: Set<string>, name: string, owner: object): void => {
    if (taken.has(name)) {
      problems.add('duplicate', `renamed_from names ${name}, which is in use`, {
        position: positionOf(owner, 'renamed_from'),
        hint: 'Give a new name to what had that one, and apply. Drop renamed_from before you use the name again.',
      });
    }
    taken.add(name);
  };
  const hostnames = new Set(servers.keys());
  for (const { renamedFrom, settings, installs } of servers.values()) {
    if (renamedFrom !== undefined) claim(hostnames, renamedFrom, settings);
    if (!installs.some(({ entry }) => entry.renamed_from)) continue;
    const packages = new Set(installs.map(({ kind, name }) => `the ${kind} ${name}`));
    for (const { kind, entry } of installs) {
      if (entry.renamed_from !== undefined) claim(packages, `the ${kind} ${entry.renamed_from}`, entry);
    }
  }
}
