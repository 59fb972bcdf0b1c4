import { ProvisioningError } from '../../base/errors/error.js';
import type { Problems } from '../../base/errors/problems.js';
import { LIMITS } from '../../base/limits.js';
import { merge, positionAt, positionOf, positionsOf, put, valueAt, type Tree } from '../yaml/tree.js';
import type { Marks } from '../../providers/provider.js';
import type { InfraDraft, Server } from '../settings/infra.js';
import type { SchemaCompiler } from '../yaml/user-schema.js';
import type { Findings } from './conformed.js';
import { LiveTopologies } from './live.js';
import { prefixOf, type Pool, type Topology } from './pool.js';
import { addClassClusters, expandServer, type Member } from './server.js';
import { marksOf, readStamp, type TopologyMarks } from './stamp.js';
import { readTopology } from './topology.js';
import { addClassTraffic } from './traffic.js';
import { STAND_INS } from './variables.js';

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
  private readonly mistakes = new Map<string, ProvisioningError>();

  constructor(
    private readonly infra: InfraDraft,
    /** The value of --provider. */
    readonly movedTo: string | undefined,
  ) {
    this.inherited = merge(infra.settings.defaults_servers);
  }

  /** Turns each topology into ordinary entries of the settings. */
  expand(compile: SchemaCompiler, problems: Problems): void {
    const { infra, secrets, mistakes } = this;
    const reading = { infra, problems, unset: infra.unset, secrets, mistakes, compile };
    for (const [name, settings] of Object.entries(infra.settings.topologies ?? {})) {
      const topology = problems.attempt(() => readTopology(name, settings, reading));
      if (!topology) continue;
      this.checkClusterNames(topology, problems);
      this.all.set(name, topology);
      for (const pool of topology.pools) problems.attempt(() => this.addPool(pool, reading));
      problems.attempt(() => addClassTraffic(infra.settings, topology, reading));
    }
    // Keep one reference to an unset variable for each place, since every server of a pool adds it again.
    const byPlace = new Map(infra.unset.map((each) => [JSON.stringify([each.path, each.locate()]), each]));
    infra.unset = [...byPlace.values()];
  }

  private checkClusterNames(topology: Topology, problems: Problems): void {
    const written = this.infra.settings.topologies;
    for (const name of Object.keys(topology.clusters)) {
      const other = [...this.all.values()].find(({ clusters }) => Object.hasOwn(clusters, name));
      if (!other) continue;
      problems.add('duplicate', `the topologies ${other.name} and ${topology.name} would both have a cluster ${name}`, {
        position: positionOf(written, topology.name, 'key'),
        related: positionsOf(written, other.name, 'key'),
        hint: 'Rename one of them.',
      });
    }
  }

  private checkProvider({ topology, name, account, providerType, usedAt }: Pool): void {
    if (providerType === 'static') {
      const message = `the pool ${name} of ${topology.name} is on a provider that creates no servers`;
      const hint = 'List static servers under `servers`.';
      throw new ProvisioningError('invalid_server', message, { position: positionAt(usedAt), hint });
    }
    const { settings, warnings } = this.infra;
    const hasNetwork = STAND_INS.includes(providerType) || valueAt(settings.providers, account, 'network');
    const warning = `the class ${topology.class.name} needs a private network: give providers.${account} a "network"`;
    if (topology.class.definition.private_network && !hasNetwork && !warnings.includes(warning)) warnings.push(warning);
  }

  /** Adds a pool's servers to the settings. */
  private addPool(pool: Pool, findings: Findings): void {
    const other = this.pools.get(prefixOf(pool));
    if (other) {
      const first = positionAt(other.usedAt);
      throw new ProvisioningError('duplicate', `two pools would name their servers ${prefixOf(pool)}N`, {
        position: positionAt(pool.usedAt),
        related: first && [first],
        hint: 'Rename one of them.',
      });
    }
    if (this.movedTo === undefined) this.checkProvider(pool);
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

  /** The mistake in a pool that may be why there is no server of this name. */
  mistakeAbout(hostname: string): ProvisioningError | undefined {
    return this.mistakes.get(hostname.replace(/\d+$/, ''));
  }

  marksOf({ hostname }: Server): TopologyMarks {
    const member = this.members.get(hostname);
    return member ? marksOf(member.pool, member.settings) : {};
  }

  /** Says in words, for a plan, why a server of a topology gets new marks. */
  describeMove(from: Marks, to: TopologyMarks): string | undefined {
    const before = readStamp(from.origin);
    const after = readStamp(to.origin);
    if (!after) return undefined;
    if (!before) return `it comes under the class ${after.title}`;
    return before.title === after.title ? 'its pool or its clusters change' : `class ${before.title} → ${after.title}`;
  }

  /** Starts an empty record of the machines that these topologies have made. */
  live(): LiveTopologies {
    return new LiveTopologies(this, this.infra);
  }
}
