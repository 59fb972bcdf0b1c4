import type { ServerSettings } from '../../../schemas/source/server.js';
import type { Settings } from '../../../schemas/source/settings.js';
import { LIMITS } from '../../base/limits.js';
import { childOf, merge, put, type Tree } from '../yaml/tree.js';
import type { Marks } from '../../providers/provider.js';
import type { InfraDraft, Server } from '../settings/infra.js';
import type { Findings } from './conformed.js';
import { LiveTopologies } from './live.js';
import { prefixOf, type Pool, type Topology } from './pool.js';
import { expandServer } from './server.js';
import { marksOf, readStamp, type TopologyMarks } from './stamp.js';

interface Member {
  pool: Pool;
  settings: ServerSettings;
}

/** An infra's topologies, and the servers that they stand for. */
export class Topologies {
  readonly all = new Map<string, Topology>();
  /** The values of secret variables. */
  readonly secrets: unknown[] = [];
  /** By the start of their hostnames. */
  readonly pools = new Map<string, Pool>();
  readonly members = new Map<string, Member>();
  readonly clustersInUse = new Set<string>();
  /** As written, before --provider moves it. */
  readonly inherited: Tree;

  constructor(
    private readonly infra: InfraDraft,
    /** The value of --provider. */
    readonly movedTo: string | undefined,
  ) {
    this.inherited = merge(infra.settings.defaults_servers);
  }

  /** Adds a pool's servers to the settings. */
  expand(pool: Pool, findings: Findings): void {
    this.pools.set(prefixOf(pool), pool);
    const servers = (this.infra.settings.servers ??= []);
    // An empty pool is checked too, so that its mistakes do not wait for the day it is scaled up.
    if (pool.replicas === 0) expandServer(pool, 1, this.inherited, findings);
    for (let index = 1; index <= pool.replicas && servers.length <= LIMITS.servers; index++) {
      const member = { pool, settings: expandServer(pool, index, this.inherited, findings) };
      this.members.set(member.settings.hostname, member);
      addClassClusters(this.infra.settings, member, this.clustersInUse);
      put(servers, servers.length, member.settings, pool.usedAt);
    }
  }

  marksOf({ hostname }: Server): TopologyMarks {
    const member = this.members.get(hostname);
    return member ? marksOf(member.pool, member.settings) : {};
  }

  /** For a plan: what giving a server of a topology new marks means. */
  describeMove(from: Marks, to: TopologyMarks): string | undefined {
    const [before, after] = [readStamp(from.origin), readStamp(to.origin)];
    if (!after) return undefined;
    if (!before) return `it comes under the class ${after.title}`;
    return before.title === after.title ? 'its pool or its clusters change' : `class ${before.title} → ${after.title}`;
  }

  /** A new, empty record of what the providers say about them. */
  live(): LiveTopologies {
    return new LiveTopologies(this, this.infra);
  }
}

/** A cluster of the class comes into the settings with its first member, under what the settings say of it. */
export function addClassClusters(into: Settings, { pool, settings }: Member, inUse: Set<string>): void {
  for (const entry of settings.clusters ?? []) {
    const name = typeof entry === 'string' ? entry : entry.name;
    const shared = childOf(pool.topology.clusters, name) as Tree | undefined;
    if (!shared || inUse.has(name)) continue;
    inUse.add(name);
    const clusters = (into.clusters ??= {});
    clusters[name] = merge(shared, childOf(clusters, name) as Tree | undefined);
  }
}
