import type { ServerSettings } from '../../../schemas/source/server.js';
import { ProvisioningError } from '../../base/errors/error.js';
import { Problems } from '../../base/errors/problems.js';
import { list } from '../../base/text/words.js';
import { merge, positionOf, positionsOf } from '../yaml/tree.js';
import type { Machine, Marks } from '../../providers/provider.js';
import { freezeServer, type AccountDeclaration, type InfraDraft, type Server } from '../settings/infra.js';
import { moveServer } from '../settings/rehearsal.js';
import { addServer } from '../settings/servers.js';
import { prefixOf } from './pool.js';
import { addClassClusters, expandServer, type Member } from './server.js';
import { changedVariables, identityOf, keepsMemberships, readStamp } from './stamp.js';
import type { Topologies } from './topologies.js';

/** A server that exists, and that a topology made. Its `settings` are what its pool would make of it today. */
interface LiveServer extends Member {
  marks: Marks;
}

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
      // Ignore mistakes here. They were reported when the settings were read.
      const ignored = { problems: new Problems(), unset: [] };
      const settings = known?.settings ?? expandServer(pool, index, inherited, ignored);
      this.live.push({ pool, settings, marks });
      if (known || account.name !== (movedTo ?? pool.account)) continue;

      addClassClusters(this.draft.settings, { pool, settings }, this.clustersInUse);
      const written = merge(settings, { state: 'absent' }) as ServerSettings;
      if (movedTo !== undefined) moveServer(this.draft.settings, written, movedTo, inherited.provider === movedTo);
      const server = addServer(this.draft, written, ignored.problems);
      if (!server) continue;
      server.surplus = { pool: prefixOf(pool), index };
      this.surplus.push(freezeServer(server));
    }
    this.surplus.sort((a, b) => (b.surplus?.index ?? 0) - (a.surplus?.index ?? 0));
  }

  /** Refuses work on these servers if it would change what their topologies' live servers were made from. */
  guard(servers: Server[]): void {
    // Check the live servers of every topology that uses one of these classes, since an edit to a class affects all.
    const classes = new Set(
      servers.map(({ hostname }) => this.topologies.members.get(hostname)?.pool.topology.class.name),
    );
    const held = this.live.filter(
      ({ pool: { topology } }) => classes.has(topology.class.name) && topology.settings.state !== 'absent',
    );
    checkImmutability(held);
  }
}

/** Throws if the files would change what live servers were made from. Each error lists the servers concerned. */
function checkImmutability(servers: LiveServer[]): void {
  const problems = new Problems();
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
  problems.throwIfAny();
}

function* objectionsTo({ pool, settings, marks }: LiveServer): Generator<ProvisioningError> {
  const { class: used, settings: written } = pool.topology;
  const { definition } = used;
  const title = `${used.name} ${definition.version}`;
  const usedAt = positionOf(written, 'class');
  // Advise "state: absent" and not zero replicas, since a class may forbid an empty pool.
  const retire = `Move the work over, then add "state: absent" to topologies.${pool.topology.name} and apply.`;
  const stamp = readStamp(marks.origin);
  if (!stamp) {
    const message = 'servers of this topology were made by a newer provisioning';
    yield new ProvisioningError('wrong_version', message, { position: usedAt, hint: 'Use that version.' });
    return;
  }
  const { release, content } = identityOf(pool);
  if (stamp.release === release && stamp.content !== content) {
    yield new ProvisioningError('class_changed', `the class ${title} has changed since servers were made from it`, {
      position: positionOf(definition, 'version'),
      related: positionsOf(written, 'class'),
      hint: 'Undo the edit, or give the class a new version. "provisioning plan" then shows what moving to it does.',
    });
    return;
  }
  if (stamp.release !== release && !keepsMemberships(pool, settings, stamp)) {
    const target = stamp.title === title ? `the pool ${pool.className}` : title;
    // A library holds one version of a class, so the new version needs another name while the old one is in use.
    const isNewVersion = stamp.title !== title && stamp.title.startsWith(`${used.name} `);
    const naming = isNewVersion ? `, from a copy of ${title} under another name` : '';
    const message = `moving from ${stamp.title} to ${target} would take servers out of a cluster, or change its package or their role`;
    yield new ProvisioningError('incompatible_class', message, {
      position: usedAt,
      related: positionsOf(definition.pools, pool.className, 'key'),
      hint: `Undo the change, and add a second topology of the new kind${naming}. ${retire}`,
    });
  }
  for (const names of changedVariables(pool, marks.immutable)) {
    const [name = ''] = names;
    const message = `the variable ${list(names, 5, 'or')} is immutable, and servers were made with another value`;
    yield new ProvisioningError('immutable_variable', message, {
      position: Object.hasOwn(pool.given, name) ? positionOf(pool.given, name) : usedAt,
      related: positionsOf(definition.variables, name, 'key'),
      hint: `Put the old value back, and add a second topology with the new one. ${retire}`,
    });
  }
}
