import type { ServerSettings } from '../../../schemas/source/server.js';
import { Problems } from '../../errors/problems.js';
import { orderByNeeds } from '../../graph/order.js';
import type { Step } from '../../graph/step.js';
import { LIMITS } from '../../limits.js';
import { childOf, merge, put, type Tree } from '../../load/tree.js';
import type { Machine, Marks } from '../../providers/provider.js';
import { addClusterEntries } from '../clusters.js';
import { serverStepId, type AccountDeclaration, type Infra, type Server } from '../infra.js';
import { moveServer } from '../rehearsal.js';
import { addServer } from '../servers.js';
import type { Findings } from './conformed.js';
import { checkImmutability, type LiveServer } from './immutability.js';
import { prefixOf, type Pool, type Topology } from './pool.js';
import { expandServer } from './server.js';
import { marksOf, readStamp, type TopologyMarks } from './stamp.js';

interface Member {
  pool: Pool;
  index: number;
  settings: ServerSettings;
}

/** An infra's topologies, and the servers that they stand for. */
export class Topologies {
  readonly all = new Map<string, Topology>();
  /** Servers beyond their pool's `replicas`, which join the infra as absent once their provider is asked. */
  readonly surplus: Server[] = [];
  /** The values of secret variables. */
  readonly secrets: unknown[] = [];
  /** By the start of their hostnames. */
  readonly pools = new Map<string, Pool>();
  private readonly members = new Map<string, Member>();
  private readonly live: LiveServer[] = [];
  private readonly clustersInUse = new Set<string>();
  /** As written, before --provider moves it. */
  private readonly inherited: Tree;

  constructor(
    private readonly infra: Infra,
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
      const member = { pool, index, settings: expandServer(pool, index, this.inherited, findings) };
      put(servers, servers.length, this.enrol(member), pool.usedAt);
    }
  }

  /** Takes note of those of an account's machines that a topology made. */
  recognise(account: AccountDeclaration, machines: Machine[]): void {
    for (const { hostname, marks } of machines.filter((machine) => machine.marks.origin)) {
      const [, prefix = '', number] = /^(.*-)([1-9]\d*)$/.exec(hostname) ?? [];
      const [pool, index] = [this.pools.get(prefix), Number(number)];
      const known = this.members.get(hostname);
      if (!pool || (!known && (index <= pool.replicas || this.infra.servers.has(hostname)))) continue;
      // Its pool was checked when the settings were read.
      const ignored = { problems: new Problems(), unset: [] };
      const settings = known?.settings ?? expandServer(pool, index, this.inherited, ignored);
      this.live.push({ pool, settings, marks });
      if (known || account.name !== (this.movedTo ?? pool.account)) continue;
      const written = merge(this.enrol({ pool, index, settings }), { state: 'absent' }) as ServerSettings;
      if (this.movedTo !== undefined) moveServer(written, this.movedTo, this.inherited.provider === this.movedTo);
      const server = addServer(this.infra, written, ignored.problems);
      if (!server) continue;
      server.surplus = true;
      addClusterEntries(this.infra, server.installs);
      this.surplus.push(server);
    }
    this.surplus.sort((a, b) => this.highestFirst(a.hostname, b.hostname));
  }

  /** Refuses work on these servers if it would change what their topologies' live servers were made from. */
  guard(servers: Server[]): void {
    const touched = new Set(servers.flatMap(({ hostname }) => this.members.get(hostname)?.pool.topology ?? []));
    // Another topology of the same class holds that class to its version too.
    const classes = new Set([...touched].map((topology) => topology.class.name));
    const problems = new Problems();
    checkImmutability(
      this.live.filter(
        ({ pool: { topology } }) => classes.has(topology.class.name) && topology.settings.state !== 'absent',
      ),
      problems,
    );
    problems.throwIfAny();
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

  /** For sorting. Servers of no topology come last, in the order that they had. */
  highestFirst(a: string, b: string): number {
    const rank = (hostname: string): number => {
      const member = this.members.get(hostname);
      return member && member.index > member.pool.replicas ? member.index : 0;
    };
    return rank(b) - rank(a);
  }

  /** Each surplus server waits until the one above it is gone, so that a run which stops leaves no gap in a pool. */
  orderRemovals(steps: Step[]): void {
    const byId = new Map(steps.map((step) => [step.id, step]));
    const above = new Map<string | undefined, string>();
    const last = new Map<Pool | undefined, string>();
    for (const { hostname } of this.surplus.filter((server) => byId.has(serverStepId(server.hostname)))) {
      const pool = this.members.get(hostname)?.pool;
      const before = last.get(pool);
      if (before !== undefined) above.set(hostname, serverStepId(before));
      last.set(pool, hostname);
    }
    const waitsFor = ({ info, needs = [] }: Step): string[] => [needs, above.get(info?.server) ?? []].flat();
    const ordering = orderByNeeds(steps, (step) => waitsFor(step).flatMap((id) => byId.get(id) ?? []));
    // Where a lower one must leave its cluster first, such as a dead one, only the deletions keep this order.
    for (const step of steps) if ('order' in ordering || step.info?.kind === 'server') step.needs = waitsFor(step);
  }

  /** The entry for the settings. A cluster of the class comes with its first member, under what the settings say of it. */
  private enrol(member: Member): ServerSettings {
    const { settings, pool } = member;
    this.members.set(settings.hostname, member);
    for (const entry of settings.clusters ?? []) {
      const name = typeof entry === 'string' ? entry : entry.name;
      const shared = childOf(pool.topology.clusters, name) as Tree | undefined;
      if (!shared || this.clustersInUse.has(name)) continue;
      this.clustersInUse.add(name);
      const clusters = (this.infra.settings.clusters ??= {});
      clusters[name] = merge(shared, childOf(clusters, name) as Tree | undefined);
    }
    return settings;
  }
}
