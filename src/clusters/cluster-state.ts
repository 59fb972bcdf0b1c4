import pLimit from 'p-limit';
import type { Access } from '../engine/unit.js';
import type { ProvisioningError } from '../base/errors/error.js';
import { refusal } from '../base/errors/problems.js';
import { positionOf } from '../config/yaml/tree.js';
import { isBlank, isInService, type Workspace } from '../hosts/workspace.js';
import type { InstallChange } from '../packages/decide.js';
import { hasRoster } from '../packages/dependencies.js';
import type { Packages } from '../packages/packages.js';
import { changedParts } from '../packages/releases.js';
import { Budget } from '../rollout/budget.js';
import type { GuardedCluster } from '../rollout/guarded-cluster.js';
import { installPlace } from '../remote/runner/place.js';
import { isInstalled, RECORD_FORMAT, type Roster, type RosterEntry, type Stored } from '../remote/runner/record.js';
import { installId, type Cluster, type Install, type Server } from '../config/settings/infra.js';
import { noteUnavailable } from './availability.js';
import { chooseInstance, dataHolders, instancesAmong, type Instance } from './identity.js';

export interface ClusterOptions {
  bootstrap?: string;
  rejoin?: string[];
  skipEvict?: boolean;
  /** The servers that the command replaces. */
  replacing?: Server[];
}

export const evictionId = (cluster: string, hostname: string): string => `evict/${cluster}/${hostname}`;

/** What one command knows of a cluster: its members' records, its roster, and who is unavailable. */
export class ClusterState implements GuardedCluster {
  readonly workspace: Workspace;
  readonly place: string;
  readonly hasRoster: boolean;
  readonly budget: Budget;
  readonly unreached = new Map<Server, ProvisioningError>();
  /** The servers whose move to another cluster the operator is asked about. */
  readonly confirmedMoves = new Set<Server>();
  /** True from when this run starts the cluster until the founder has joined it. */
  isStarting = false;
  private reading: Promise<void> | undefined;
  private assessing: Promise<void> | undefined;
  private assessedAt = 0;
  private readonly oneWrite = pLimit(1);
  /** What this run wrote last. It has the members' locks, so nothing is newer. */
  private saved: Roster | undefined;
  private known: { basis: unknown[]; instances: Instance[] } | undefined;

  constructor(
    readonly packages: Packages,
    readonly cluster: Cluster,
    readonly options: ClusterOptions,
  ) {
    this.workspace = packages.workspace;
    this.place = installPlace({ kind: 'cluster', name: cluster.name });
    this.hasRoster = hasRoster(this.workspace.infra, cluster);
    this.budget = new Budget(`the cluster ${cluster.name}`);
  }

  /** Its entries in the settings, the absent ones too, and those of servers beyond their pool's `replicas`. */
  get entries(): Install[] {
    const surplus = this.workspace.fleet.topologies?.surplus ?? [];
    if (surplus.length === 0) return this.cluster.entries;
    const installs = surplus.flatMap((server) => server.installs);
    return [...this.cluster.entries, ...installs.filter((install) => installPlace(install) === this.place)];
  }

  /** Whether the command installs it on any member. */
  get isSelected(): boolean {
    return this.cluster.members.some((member) => this.packages.selected.has(member));
  }

  /** Whether the members' health has been checked. */
  get isAssessed(): boolean {
    return this.assessing !== undefined;
  }

  /** The servers that its entries name, and those that only its roster does. */
  servers(): Server[] {
    const others = this.hasRoster ? this.roster().members.flatMap((entry) => this.serverOf(entry) ?? []) : [];
    return [...new Set([...this.entries.map(({ server }) => server), ...others])];
  }

  serverOf({ hostname, serverId }: RosterEntry): Server | undefined {
    const { fleet } = this.workspace;
    const orphan = fleet
      .orphans()
      .find((server) => server.hostname === hostname && fleet.machineOf(server)?.id === serverId);
    return orphan ?? fleet.server(hostname);
  }

  storedOn(server: Server): Stored | undefined {
    if (server.maintenance || this.unreached.has(server) || isBlank(this.workspace, server)) return undefined;
    return this.workspace.hosts.of(server).records?.get(this.place);
  }

  /** Reads the members' records. */
  read(): Promise<void> {
    return (this.reading ??= this.reachAll(this.workspace.driver.readAccess).then(() => this.refuseRenamedMembers()));
  }

  async assess(maxAgeMs = Infinity): Promise<void> {
    await (this.assessing ??= this.assessNow());
    if (Date.now() - this.assessedAt >= maxAgeMs) {
      this.assessedAt = Date.now();
      this.assessing = this.assessNow();
    }
    await this.assessing;
  }

  /** Has the next `assess` check the members again. */
  forgetHealth(): void {
    this.assessing = undefined;
  }

  /** The newest roster of the cluster that this run works on, without those that a plan would have dropped by now. */
  roster(): Roster {
    const roster = this.saved ?? this.chosen()?.roster ?? { format: RECORD_FORMAT, serial: 0, members: [] };
    const { upstream } = this.workspace.driver;
    if (!upstream.hasPending()) return roster;
    const isStartedAnew = this.cluster.members.some(({ server }) => this.pendingEntry(server) === 'founds');
    const stays = ({ hostname }: RosterEntry): boolean =>
      !isStartedAnew && !upstream.pending(evictionId(this.cluster.name, hostname));
    return { ...roster, members: roster.members.filter(stays) };
  }

  rosterEntry(hostname: string): RosterEntry | undefined {
    return this.roster().members.find((entry) => entry.hostname === hostname);
  }

  /** How the roster lists a server that is being admitted. */
  newEntry({ server, role }: Install, admission: string): RosterEntry {
    const { fleet } = this.workspace;
    const { priv, pub } = fleet.addressesOf(server);
    const serverId = fleet.machineOf(server)?.id ?? '';
    return { hostname: server.hostname, serverId, role, privateIp: priv || pub, admission, joined: false };
  }

  /** Installed, and under the admission that the roster knows. In a plan, also one that would have joined by now. */
  isMember(server: Server): boolean {
    if (this.pendingEntry(server)) return true;
    const record = this.storedOn(server)?.record;
    if (!isInstalled(record)) return false;
    return !this.hasRoster || this.rosterEntry(server.hostname)?.admission === (record?.admission ?? '');
  }

  hasEvicted(server: Server): boolean {
    return this.hasRoster && this.isAssessed && this.storedOn(server) !== undefined && !this.isMember(server);
  }

  async willUpdate(server: Server): Promise<boolean> {
    const { upstream } = this.workspace.driver;
    const member = server.installs.find((each) => installPlace(each) === this.place);
    const record = this.storedOn(server)?.record;
    if (!member || member.absent || !record || !upstream.includes(member.id) || upstream.decided(member.id))
      return false;
    const rendering = await this.packages.renderAhead(member, record);
    return rendering !== undefined && changedParts(record, rendering).length > 0;
  }

  /** The hostnames of each cluster of this name. There is only one, unless it was started twice. */
  liveInstances(): string[][] {
    return this.instances()
      .map(dataHolders)
      .filter(({ length }) => length > 0);
  }

  /** The servers that hold the data of another cluster than the one that this run works on. */
  outsiders(): Server[] {
    const chosen = this.chosen();
    const hostnames = this.instances()
      .filter((instance) => instance !== chosen)
      .flatMap(dataHolders);
    return hostnames.flatMap((hostname) => this.workspace.fleet.server(hostname) ?? []);
  }

  /** Whether the command says that this server is to give up the cluster that it holds. */
  mayMove(hostname: string): boolean {
    const { bootstrap, rejoin = [], replacing = [] } = this.options;
    if (rejoin.includes(hostname) || replacing.some((server) => server.hostname === hostname)) return true;
    if (this.entries.some(({ server, absent }) => absent && server.hostname === hostname)) return true;
    // With --bootstrap on one of this cluster's members, every server may move.
    return this.entries.some(({ server, absent }) => !absent && server.hostname === bootstrap);
  }

  /**
   * Writes a changed roster. Only the first role and the member concerned get it, so that a large cluster costs no
   * more per change. `identity` is given for a cluster that is being started.
   */
  changeRoster(concerned: string, change: (members: RosterEntry[]) => RosterEntry[], identity?: string): Promise<void> {
    return this.oneWrite(async () => {
      const before = this.roster();
      // The clock is the serial, so that an older roster on a server that comes back never wins.
      const serial = Math.max(before.serial + 1, Date.now());
      const roster = { ...before, serial, members: change(before.members), cluster: identity ?? before.cluster };
      const outsiders = this.outsiders();
      const holders = this.servers().filter((server) => {
        const record = this.storedOn(server)?.record;
        if (!record || server.hostname === concerned) return record !== undefined;
        // A server of another cluster keeps that one's roster until it is moved.
        if (roster.cluster !== before.cluster || outsiders.includes(server)) return false;
        return record.role === this.cluster.members[0]?.role;
      });
      const write = (server: Server): Promise<void> =>
        this.workspace.hosts.of(server).use({ lock: true }, (session) => session.saveRoster(this.place, roster));
      const failures = (await Promise.allSettled(holders.map(write))).filter((result) => result.status === 'rejected');
      if (failures[0] && failures.length === holders.length) throw failures[0].reason;
      this.saved = roster;
    });
  }

  /** Members know each other by hostname, so one that was renamed would pass for gone, and be evicted. */
  private refuseRenamedMembers(): void {
    if (!this.hasRoster) return;
    for (const { server } of this.entries) {
      const { renamedFrom, hostname, settings } = server;
      if (renamedFrom === undefined) continue;
      const mayBeMember =
        this.unreached.has(server) && this.workspace.fleet.knownMachine(server)?.hostname === renamedFrom;
      if (!mayBeMember && !this.rosterEntry(renamedFrom)) continue;
      const { name } = this.cluster;
      throw refusal(
        'not_supported',
        `the cluster ${name} knows ${hostname} as ${renamedFrom}, and cannot rename a member`,
        {
          position: positionOf(settings, 'renamed_from'),
          hint: `Go back to ${renamedFrom}. Then add ${hostname} as a new server, or uninstall ${name} there before you rename it.`,
        },
      );
    }
  }

  private pendingEntry({ hostname }: Server): InstallChange['entry'] {
    const id = installId('cluster', this.cluster.name, hostname);
    return this.workspace.driver.upstream.pending<InstallChange>(id)?.entry;
  }

  private chosen(): Instance | undefined {
    const { saved } = this;
    if (saved) return this.instances().find(({ roster }) => roster.cluster === saved.cluster);
    return chooseInstance(this.instances(), this.options.bootstrap, (hostname) => this.mayMove(hostname));
  }

  /** Worked out again only when a record or a roster has changed, since every step asks several times. */
  private instances(): Instance[] {
    const { entries } = this;
    const stored = entries.map(({ server }) => this.storedOn(server));
    const basis = stored.flatMap((each) => [each, each?.roster]);
    if (this.known && basis.every((each, index) => each === this.known?.basis[index])) return this.known.instances;
    const holders = entries.flatMap((install, index) => {
      const held = stored[index];
      if (!held) return [];
      const { admission = '', role } = held.record;
      return { ...held, entry: { ...this.newEntry(install, admission), role, joined: true } };
    });
    this.known = { basis, instances: instancesAmong(holders) };
    return this.known.instances;
  }

  private async assessNow(): Promise<void> {
    const { hosts, driver } = this.workspace;
    // The first member's lock stands for the whole cluster, so its connection is the last to be closed for room.
    const [first] = this.entries;
    if (first) hosts.of(first.server).closesLast = true;
    await this.reachAll({ ...driver.access, waits: false });
    await noteUnavailable(this);
    this.assessedAt = Date.now();
  }

  private async reachAll(access: Access): Promise<void> {
    const { workspace } = this;
    const tried = new Set<Server>();
    const reach = async (server: Server): Promise<void> => {
      tried.add(server);
      const failure = isInService(workspace, server) ? await workspace.hosts.of(server).reach(access) : undefined;
      if (failure) this.unreached.set(server, failure);
      else this.unreached.delete(server);
    };
    // The roster, once read, may name further servers.
    for (let next = this.servers(); next.length > 0; next = this.servers().filter((server) => !tried.has(server))) {
      await Promise.all(next.map(reach));
    }
  }
}
