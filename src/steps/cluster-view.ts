import type { ProvisioningError } from '../errors/error.js';
import { shareOf } from '../graph/limit.js';
import { Queue } from '../queue.js';
import { installPlace } from '../runner/place.js';
import { isInstalled, RECORD_FORMAT, type Roster, type RosterEntry, type Stored } from '../runner/record.js';
import { installId, type Cluster, type Install, type Server } from '../settings/infra.js';
import { admits } from './dependencies.js';
import { checkHealth } from './health.js';
import { instancesAmong, mayHoldData, type Instance } from './membership/identity.js';
import { Rollout } from './rollout.js';
import { isInService, perRun, type Run } from './run.js';

export const viewOf = perRun((run, cluster: Cluster) => new ClusterView(run, cluster));

/** What one run knows of a cluster: its members' records, its roster, and who is unavailable. */
export class ClusterView {
  readonly place: string;
  readonly admits: boolean;
  readonly rollout: Rollout;
  readonly unreached = new Map<Server, ProvisioningError>();
  /** The servers whose move to another cluster the operator has been asked about. */
  readonly confirmedMoves = new Set<Server>();
  private looked: Promise<void> | undefined;
  private seized: Promise<void> | undefined;
  private assessedAt = 0;
  private readonly saves = new Queue();
  /** What this run wrote last. It has the members' locks, so nothing is newer. */
  private saved: Roster | undefined;
  private known: { basis: unknown[]; instances: Instance[] } | undefined;

  constructor(
    private readonly run: Run,
    readonly cluster: Cluster,
  ) {
    this.place = installPlace({ kind: 'cluster', name: cluster.name });
    this.admits = admits(run.infra, cluster);
    this.rollout = new Rollout(`the cluster ${cluster.name}`);
  }

  /** The servers that its settings name, and those that only its roster does. */
  servers(): Server[] {
    const listed = this.cluster.entries.map(({ server }) => server);
    const others = this.admits ? this.roster().members.flatMap((entry) => this.serverOf(entry) ?? []) : [];
    return [...new Set([...listed, ...others])];
  }

  serverOf({ hostname, serverId }: RosterEntry): Server | undefined {
    const { fleet, infra } = this.run;
    const orphan = fleet
      .orphans()
      .find((server) => server.hostname === hostname && fleet.machineOf(server)?.id === serverId);
    return orphan ?? infra.servers.get(hostname);
  }

  storedOn(server: Server): Stored | undefined {
    const isBlank = this.run.fleet.isMissing(server) || this.unreached.has(server) || server.maintenance;
    return isBlank ? undefined : this.run.hosts.of(server).records?.get(this.place);
  }

  /** Reads the members' records, with no lock. */
  look(): Promise<void> {
    return (this.looked ??= this.reachAll(false));
  }

  /** Takes the locks of all members that answer, reads their records again, and checks their health. */
  async seize(): Promise<void> {
    await (this.seized ??= this.assess());
  }

  /** Whether the members' health has been looked at. */
  get isSeized(): boolean {
    return this.seized !== undefined;
  }

  /** For when what was seen may be out of date. */
  async reassess({ ifOlderThanMs }: { ifOlderThanMs: number }): Promise<void> {
    await this.seize();
    if (Date.now() - this.assessedAt < ifOlderThanMs) return this.seized;
    this.assessedAt = Date.now();
    await (this.seized = this.assess());
  }

  /** The newest roster of the cluster that this run works on. */
  roster(): Roster {
    return this.saved ?? this.chosen()?.roster ?? { format: RECORD_FORMAT, serial: 0, members: [] };
  }

  /** The clusters of this name on which a script has succeeded. There is only one, unless it was started twice. */
  liveInstances(): Instance[] {
    return this.instances().filter(({ holders }) => holders.some(mayHoldData));
  }

  /** The servers that hold the data of another cluster than the one that this run works on. */
  outsiders(): Server[] {
    const chosen = this.chosen();
    const others = this.instances().filter((instance) => instance !== chosen);
    const hostnames = others.flatMap(({ holders }) => holders.filter(mayHoldData).map(({ entry }) => entry.hostname));
    return hostnames.flatMap((hostname) => this.run.infra.servers.get(hostname) ?? []);
  }

  /** Whether the command says that this server is to give up the cluster that it holds. */
  mayMove(server: Server): boolean {
    const { options, replacing } = this.run;
    const isBootstrapped = this.cluster.members.some((member) => member.server.hostname === options.bootstrap);
    const isLeaving = this.cluster.entries.some((entry) => entry.server === server && entry.absent);
    const isNamed = options.rejoin?.includes(server.hostname) ?? false;
    return isBootstrapped || isLeaving || isNamed || (replacing?.all.includes(server) ?? false);
  }

  private chosen(): Instance | undefined {
    const { saved, run } = this;
    const instances = this.instances();
    if (instances.length < 2 && !saved) return instances[0];
    if (saved) return instances.find(({ roster }) => roster.cluster === saved.cluster);
    const holds = ({ holders }: Instance, test: (server: Server) => boolean): boolean =>
      holders.some((holder) => mayHoldData(holder) && test(run.infra.servers.get(holder.entry.hostname) as Server));
    return (
      instances.find((instance) => holds(instance, ({ hostname }) => hostname === run.options.bootstrap)) ??
      instances.find((instance) => holds(instance, (server) => !this.mayMove(server))) ??
      instances[0]
    );
  }

  /** Worked out again only when a record or a roster has changed, since every step asks several times. */
  private instances(): Instance[] {
    const stored = this.cluster.entries.map(({ server }) => this.storedOn(server));
    const basis = stored.flatMap((each) => [each, each?.roster]);
    if (this.known?.basis.every((each, index) => each === basis[index])) return this.known.instances;
    const holders = this.cluster.entries.flatMap((install, index) => {
      const held = stored[index];
      if (!held) return [];
      const entry = { ...this.entryFor(install, held.record.admission ?? ''), role: held.record.role, joined: true };
      return { ...held, entry };
    });
    this.known = { basis, instances: instancesAmong(holders) };
    return this.known.instances;
  }

  rosterEntry(hostname: string): RosterEntry | undefined {
    return this.roster().members.find((entry) => entry.hostname === hostname);
  }

  entryFor({ server, role }: Install, admission: string): RosterEntry {
    const { priv, pub } = this.run.fleet.addressesOf(server);
    const serverId = this.run.fleet.machineOf(server)?.id ?? '';
    return { hostname: server.hostname, serverId, role, privateIp: priv || pub, admission, joined: false };
  }

  /** Installed, and under the admission that the roster knows. */
  isMember(server: Server): boolean {
    const record = this.storedOn(server)?.record;
    if (!isInstalled(record)) return false;
    return !this.admits || this.rosterEntry(server.hostname)?.admission === (record?.admission ?? '');
  }

  /** Only the first role and the member concerned are told, so that a large cluster costs no more per change. */
  changeRoster(concerned: string, change: (members: RosterEntry[]) => RosterEntry[], cluster?: string): Promise<void> {
    const save = async (): Promise<void> => {
      const before = this.roster();
      // The time outranks whatever roster a server that is down today may bring back.
      const roster = {
        ...before,
        serial: Math.max(before.serial + 1, Date.now()),
        members: change(before.members),
        cluster: cluster ?? before.cluster,
      };
      const outsiders = this.outsiders();
      const firstRole = this.cluster.members[0]?.role;
      const holders = this.servers().filter((server) => {
        const record = this.storedOn(server)?.record;
        if (!record || server.hostname === concerned) return record !== undefined;
        // A server of another cluster keeps that one's roster until it is moved.
        return record.role === firstRole && roster.cluster === before.cluster && !outsiders.includes(server);
      });
      const write = (server: Server): Promise<void> =>
        this.run.hosts.of(server).use({ lock: true }, (session) => session.saveRoster(this.place, roster));
      const results = await Promise.allSettled(holders.map(write));
      const [failure] = results.filter((result) => result.status === 'rejected');
      if (failure && results.every(({ status }) => status === 'rejected')) throw failure.reason;
      this.saved = roster;
    };
    return this.saves.add(save);
  }

  capacityFor(hostname: string): number {
    const { members, entries, package: found } = this.cluster;
    const own = this.run.infra.installs.get(installId('cluster', this.cluster.name, hostname)) ?? entries[0];
    const amount =
      this.run.options.maxUnavailable ?? own?.entry.max_unavailable ?? found?.manifest.max_unavailable ?? 1;
    return shareOf(amount, members.length);
  }

  /**
   * Members of later roles whose unfinished change this run is to finish. Their steps wait for this server's, so
   * counting them against it would make a failed change impossible to revert.
   */
  stuckBehind(hostname: string): string[] {
    const { members, roles } = this.cluster;
    const own = members.find(({ server }) => server.hostname === hostname);
    return members
      .filter((member) => own && roles.indexOf(member.role) > roles.indexOf(own.role) && this.run.installs.has(member))
      .filter(({ server }) => this.storedOn(server)?.record.state === 'started')
      .map(({ server }) => server.hostname);
  }

  private async reachAll(lock: boolean): Promise<void> {
    const { hosts } = this.run;
    const seen = new Set<Server>();
    // The roster, once read, may name further servers.
    for (let next = this.servers(); next.length > 0; next = this.servers().filter((server) => !seen.has(server))) {
      const reach = async (server: Server): Promise<void> => {
        seen.add(server);
        if (!isInService(this.run, server)) return void this.unreached.delete(server);
        const failure = await hosts.of(server).reach({ lock });
        if (failure) this.unreached.set(server, failure);
        else this.unreached.delete(server);
      };
      await Promise.all(next.map(reach));
    }
  }

  private async assess(): Promise<void> {
    const { hosts } = this.run;
    const [first] = this.cluster.entries;
    if (first) hosts.of(first.server).isPrecious = true;
    await this.reachAll(true);
    const { down } = this.rollout;
    const assessOne = async (server: Server): Promise<void> => {
      if (this.rollout.isChanging(server.hostname)) return;
      const why = await this.whyUnavailable(server);
      if (why === undefined) down.delete(server.hostname);
      else down.set(server.hostname, why);
    };
    await Promise.all(this.servers().map(assessOne));
    for (const entry of this.admits ? this.roster().members : []) {
      if (!this.serverOf(entry)) down.set(entry.hostname, 'is gone');
    }
    this.assessedAt = Date.now();
  }

  private async whyUnavailable(server: Server): Promise<string | undefined> {
    const inRoster = this.admits && this.rosterEntry(server.hostname) !== undefined;
    if (this.admits && !inRoster) return undefined;
    if (server.maintenance) return 'is in maintenance';
    if (this.unreached.has(server)) {
      // Without health checks or a roster, nothing says that the cluster depends on it.
      const matters =
        inRoster || (Boolean(this.cluster.package?.manifest.health?.length) && !this.run.fresh.has(server));
      return matters ? 'cannot be reached' : undefined;
    }
    const record = this.storedOn(server)?.record;
    if (!record || !this.isMember(server))
      return inRoster ? (record ? 'has not finished joining' : 'is gone') : undefined;
    if (record.state !== 'done') return 'has an unfinished change';
    return (await checkHealth(this.run, server, this.place, record)) && 'is unhealthy';
  }
}
