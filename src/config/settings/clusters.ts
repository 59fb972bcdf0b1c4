import type { Problems } from '../../base/errors/problems.js';
import { groupBy } from '../../base/group.js';
import { positionOf } from '../yaml/tree.js';
import type { InfraDraft } from './infra.js';

/** Gathers the servers' entries into clusters. */
export function addClusters(infra: InfraDraft, problems: Problems): void {
  const all = [...infra.installs.values()].filter(({ kind }) => kind === 'cluster');
  for (const [name, entries] of groupBy(all, (install) => install.name)) {
    const found = entries[0]?.package;
    const roles = found?.manifest.roles ?? [];
    const members = entries
      .filter(({ absent }) => !absent)
      .sort((a, b) => roles.indexOf(a.role) - roles.indexOf(b.role));
    infra.clusters.set(name, { name, package: found, roles, members, entries });
    const [first] = members;
    const admits = first?.package && infra.library.hasScript(first.package, first.profile, 'admit');
    if (admits && roles.indexOf(first.role) > 0) {
      problems.add('no_leader', `the cluster ${name} has no member of the role ${roles[0]}`, {
        position: positionOf(first.entry, 'role'),
        hint: 'The first role starts the cluster and admits the others.',
      });
    }
  }
}
