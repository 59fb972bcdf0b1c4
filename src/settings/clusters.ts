import type { Problems } from '../errors/problems.js';
import { positionOf } from '../load/tree.js';
import type { Cluster, Infra, Install } from './infra.js';

/** Gathers the servers' entries into clusters. */
export function addClusters(infra: Infra, problems: Problems): void {
  addClusterEntries(infra, infra.installs.values());
  for (const { name, roles, members } of infra.clusters.values()) {
    members.sort((a, b) => roles.indexOf(a.role) - roles.indexOf(b.role));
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

export function addClusterEntries(infra: Infra, installs: Iterable<Install>): void {
  for (const install of installs) {
    if (install.kind !== 'cluster') continue;
    const cluster: Cluster = infra.clusters.get(install.name) ?? {
      name: install.name,
      package: install.package,
      roles: install.package?.manifest.roles ?? [],
      members: [],
      entries: [],
    };
    infra.clusters.set(cluster.name, cluster);
    cluster.entries.push(install);
    if (!install.absent) cluster.members.push(install);
  }
}
