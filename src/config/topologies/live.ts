import type { ServerSettings } from '../../../schemas/source/server.js';
import { Problems } from '../../base/errors/problems.js';
import { merge } from '../yaml/tree.js';
import type { Machine } from '../../providers/provider.js';
import { freezeServer, type AccountDeclaration, type InfraDraft, type Server } from '../settings/infra.js';
import { moveServer } from '../settings/rehearsal.js';
import { addServer } from '../settings/servers.js';
import { checkImmutability, type LiveServer } from './immutability.js';
import { prefixOf } from './pool.js';
import { expandServer } from './server.js';
import { addClassClusters, type Topologies } from './topologies.js';

/** The machines that an infra's topologies have made, as their providers list them. */
export class LiveTopologies {
  /** Servers beyond their pool's `replicas`, which count as absent. The highest number comes first. */
  readonly surplus: Server[] = [];
  private readonly live: LiveServer[] = [];
  /** Surplus servers are built on a copy, since the infra itself never changes. */
  private readonly draft: InfraDraft;
  private readonly clustersInUse: Set<string>;

  constructor(
    private readonly topologies: Topologies,
    infra: InfraDraft,
  ) {
    const settings = { ...infra.settings, clusters: { ...infra.settings.clusters } };
    this.draft = { ...infra, settings, servers: new Map(infra.servers), installs: new Map(), warnings: [] };
    this.clustersInUse = new Set(topologies.clustersInUse);
  }

  /** Takes note of those of an account's machines that a topology made. */
  recognise(account: AccountDeclaration, machines: Machine[]): void {
    const { pools, members, inherited, movedTo } = this.topologies;
    for (const { hostname, marks } of machines.filter((machine) => machine.marks.origin)) {
      const [, prefix = '', number] = /^(.*-)([1-9]\d*)$/.exec(hostname) ?? [];
      const pool = pools.get(prefix);
      const index = Number(number);
      const known = members.get(hostname);
      if (!pool || (!known && (index <= pool.replicas || this.draft.servers.has(hostname)))) continue;
      // Its pool was checked when the settings were read.
      const ignored = { problems: new Problems(), unset: [] };
      const settings = known?.settings ?? expandServer(pool, index, inherited, ignored);
      this.live.push({ pool, settings, marks });
      if (known || account.name !== (movedTo ?? pool.account)) continue;

      addClassClusters(this.draft.settings, { pool, settings }, this.clustersInUse);
      const written = merge(settings, { state: 'absent' }) as ServerSettings;
      if (movedTo !== undefined) moveServer(written, movedTo, inherited.provider === movedTo);
      const server = addServer(this.draft, written, ignored.problems);
      if (!server) continue;
      server.surplus = { pool: prefixOf(pool), index };
      this.surplus.push(freezeServer(server));
    }
    this.surplus.sort((a, b) => (b.surplus?.index ?? 0) - (a.surplus?.index ?? 0));
  }

  /** Refuses work on these servers if it would change what their topologies' live servers were made from. */
  guard(servers: Server[]): void {
    // Another topology of the same class holds that class to its version too.
    const classes = new Set(
      servers.map(({ hostname }) => this.topologies.members.get(hostname)?.pool.topology.class.name),
    );
    const held = this.live.filter(
      ({ pool: { topology } }) => classes.has(topology.class.name) && topology.settings.state !== 'absent',
    );
    const problems = new Problems();
    checkImmutability(held, problems);
    problems.throwIfAny();
  }
}
