import type { ClassFile } from '../../../schemas/source/class.js';
import type { PoolSettings, TopologySettings } from '../../../schemas/source/topology.js';
import type { Origin, Tree } from '../yaml/tree.js';
import type { ClusterClass } from './class.js';
import type { ClassScope } from './fill.js';

export type PoolClass = ClassFile['pools'][string];

export interface Topology {
  name: string;
  settings: TopologySettings;
  class: ClusterClass;
  /** What the members share, by the cluster's name in the infra. */
  clusters: Tree;
  pools: Pool[];
}

export interface Pool {
  topology: Topology;
  name: string;
  settings: PoolSettings;
  /** Its name in the class, and what the class says of it. */
  className: string;
  class: PoolClass;
  /** Where the settings ask for it. */
  usedAt: Origin | undefined;
  replicas: number;
  account: string;
  providerType: string;
  vars: Tree;
  /** The variables that the settings give. */
  given: Tree;
}

export const prefixOf = ({ topology, name }: Pick<Pool, 'topology' | 'name'>): string => `${topology.name}-${name}-`;

export const clusterNameIn = ({ name, class: { definition } }: Topology, cluster: string): string =>
  Object.hasOwn(definition.clusters ?? {}, cluster) ? `${name}-${cluster}` : cluster;

/** The pool in POOL-N, which is how a class names one of its servers. */
export const poolIn = (server: string): string | undefined => /^(.+)-[1-9]\d*$/.exec(server)?.[1];

/** The settings may give the class's pool another name. Where they use it twice, its own name wins, and else the first. */
function hostnameIn({ name, settings }: Topology, server: string): string {
  const wanted = poolIn(server) ?? server;
  const uses = Object.entries(settings.pools ?? {}).flatMap(([key, pool]) =>
    (pool.class ?? key) === wanted ? [key] : [],
  );
  const pool = uses.includes(wanted) ? wanted : (uses[0] ?? wanted);
  return `${name}-${pool}${server.slice(wanted.length)}`;
}

export function scopeOf(
  topology: Topology,
  use: Pick<Pool, 'vars' | 'given' | 'usedAt'>,
  names: Tree = {},
): ClassScope {
  return {
    names: { vars: use.vars, topology: { name: topology.name }, ...names },
    given: use.given,
    usedAt: use.usedAt,
    clusterName: (cluster) => clusterNameIn(topology, cluster),
    hostname: (server) => hostnameIn(topology, server),
  };
}
