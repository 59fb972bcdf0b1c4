import type { Disruption, Ending, Eviction, Gate, InstallDisruption, Urgency } from '../engine/disruption.js';
import type { Io } from '../engine/unit.js';
import { hasCode } from '../base/errors/error.js';
import { Limit } from '../engine/graph/limit.js';
import type { Claim } from '../engine/graph/step.js';
import { drain } from '../hosts/drain.js';
import { isBlank, type Workspace } from '../hosts/workspace.js';
import { Memo } from '../base/memo.js';
import { installPlace } from '../remote/runner/place.js';
import { isInstalled } from '../remote/runner/record.js';
import type { Install, Server } from '../config/settings/infra.js';
import { BalancerBudgets } from './balancer-budgets.js';
import type { Budget } from './budget.js';
import type { GuardedCluster } from './guarded-cluster.js';
import { describeOutage } from './outages.js';
import { Repairs } from './repairs.js';
import { recover, undrainOrWarn } from './recovery.js';
import {
  clusterCapacity,
  downtimeOf,
  drainOf,
  limitsOf,
  pausesTraffic,
  waitingBehind,
  type RolloutLimits,
} from './rules.js';
import { capacityOf } from './shares.js';
import { TaskservBudgets } from './taskserv-budgets.js';
import { namesOf } from '../base/text/words.js';

/** After this long, the members' health is checked again before a change. */
const FRESH_MS = 15_000;
/** Before a change is refused, health that is older than this is checked again. */
const RECHECK_MS = 1000;

export interface RolloutOptions {
  parallel?: number;
  maxUnavailable?: string;
  /** The servers that the command replaces. */
  replacing?: Server[];
}

type ServerDisruption = Exclude<Disruption, Eviction>;

/** Every disruptive change passes through here: it waits for its turn, and then for what it took down to come back. */
export class Rollout implements Gate {
  private readonly parallel: Limit;
  private readonly paces = new Memo<Limit>();
  private readonly taskservs: TaskservBudgets;
  /** The limits that each disruption was let in under. */
  private readonly entered = new WeakMap<Disruption, RolloutLimits>();
  /** The hostnames of servers that this run has deleted, and is making anew. */
  private readonly replaced = new Set<string>();
  private readonly repairs: Repairs;
  private readonly balancers: BalancerBudgets;
  /** The disruptions that were let in because they take nothing more down. So they must not drain either. */
  private readonly harmless = new WeakSet<Disruption>();

  constructor(
    private readonly workspace: Workspace,
    private readonly clusters: ReadonlyMap<string, GuardedCluster>,
    private readonly options: RolloutOptions,
  ) {
    this.parallel = new Limit(options.parallel ?? Infinity);
    this.repairs = new Repairs(workspace, options.maxUnavailable !== undefined);
    this.taskservs = new TaskservBudgets(workspace, options.maxUnavailable);
    this.balancers = new BalancerBudgets(workspace, options.maxUnavailable);
  }

  async prepare(disruption: Disruption, io: Io): Promise<boolean> {
    if (disruption.type === 'work') return false;
    const { type } = disruption;
    if (type === 'restart' || type === 'replace' || type === 'stop' || type === 'delete') {
      // Lock the server first, so that no other run is using it. If it does not answer, go on without the lock.
      await this.workspace.hosts.of(disruption.server).reach({ ...io.access, waits: false });
    }
    const clusters = this.clustersToLock(disruption);
    if (clusters.length === 0) return false;
    await io.caughtUp();
    io.progress("taking the members' locks");
    await Promise.all(clusters.map((cluster) => cluster.assess()));
    return true;
  }

  async enter(disruption: Disruption, io: Io): Promise<boolean> {
    if (disruption.type === 'evict') {
      await this.enterEviction(disruption, io);
      return true;
    }
    const { hostname } = disruption.server;
    const limits = this.limitsOf(disruption);
    const clusters = this.clustersNamed(limits.clusters);
    const admission = disruption.type === 'install' ? disruption.admission : undefined;
    this.entered.set(disruption, limits);
    if (disruption.type === 'install')
      await Promise.all(limits.taskservs.map(({ name }) => this.taskservs.assess(name)));

    const arriving = disruption.type === 'install' ? this.introducedBy(disruption, clusters) : [];
    if (await this.repairs.takesNothingDown(disruption, clusters)) this.harmless.add(disruption);
    const excused = (cluster: GuardedCluster): string[] => this.excusedIn(cluster, disruption, arriving);
    const claims = await this.claimsOf(disruption, limits, excused, io.id);
    const isLimited = claims.length > 0 || admission !== undefined;
    if (isLimited) {
      await io.caughtUp();
      io.progress('waiting for its turn');
    }
    if (disruption.type === 'install' && disruption.install.kind === 'cluster' && clusters.length > 0 && !admission) {
      await this.repairs.waitForRepairs(disruption.install, this.cluster(disruption.install.name), io);
    }
    if (admission && disruption.type === 'install') {
      const { budget } = this.cluster(disruption.install.name);
      await io.hold([budget.afterIntroductions()]);
      const claim = budget.admission(io.id, admission.isFirstRole, () => admission.isPossible());
      claims.push({ ...claim, refusal: () => admission.refusal() });
    }
    claims.push(this.parallel.claim(hostname));

    await this.holdOrRecheck(claims, disruption, io);
    for (const cluster of clusters) {
      await cluster.assess(FRESH_MS);
      cluster.budget.requireRoom(hostname, this.capacityIn(cluster, hostname), excused(cluster));
    }
    return isLimited;
  }

  urgencyOf(id: string): Urgency {
    const install = this.workspace.infra.installs.get(id);
    return install?.kind === 'cluster' ? this.repairs.urgencyOf(install, this.cluster(install.name)) : undefined;
  }

  notePlanned(disruption: Disruption): void {
    const outage = describeOutage(this.workspace.infra, disruption);
    if (outage) this.workspace.events.warn(outage);
    if (disruption.type !== 'evict' && pausesTraffic(disruption)) this.balancers.assumeBack(disruption.server);
  }

  async drain(disruption: Disruption, io: Io): Promise<boolean> {
    const due = drainOf(disruption);
    if (!due || this.harmless.has(disruption)) return false;
    await io.caughtUp();
    await drain(this.workspace, due.server, io, due);
    return true;
  }

  async recover(disruption: Disruption, io: Io): Promise<void> {
    const limits = this.entered.get(disruption);
    if (!limits || disruption.type === 'evict' || downtimeOf(disruption) !== undefined) return;
    const { server } = disruption;
    const isLeaving = disruption.type === 'uninstall' && disruption.whole !== undefined;
    if (isLeaving || (disruption.type === 'work' && !disruption.repairs)) return;
    // The unit has waited for the health of its own package.
    const own = 'install' in disruption ? installPlace(disruption.install) : undefined;
    const wereHealthy = this.clustersNamed(limits.clusters).filter(({ budget }) => !budget.down.has(server.hostname));
    const clusters = wereHealthy.filter(({ place }) => place !== own);
    const places = limits.taskservs.map(installPlace).filter((place) => place !== own);
    await recover(this.workspace, server, { clusters, places, hasDrained: drainOf(disruption) !== undefined }, io);
  }

  async recoverFromFailure(disruption: Disruption, io: Io): Promise<void> {
    const server = disruption.type === 'evict' ? disruption.drains : disruption.server;
    // A server that has begun to lose its packages stays out of service.
    if (server && disruption.type !== 'uninstall') await undrainOrWarn(this.workspace, server, io);
  }

  ended(id: string, how: Ending, disruption: Disruption | undefined): void {
    this.repairs.noteEnded(id);
    this.balancers.noteJoined();
    for (const { budget } of this.clusters.values()) budget.introductions.delete(id);
    const install = this.workspace.infra.installs.get(id);
    if (install && !install.absent && disruption?.type !== 'uninstall') {
      const budget = this.budgetOf(install);
      // This install failed before it could decide. Stop the rollout, so that the others do not move to a version that
      // it lacks. `server replace` goes on, since its new server must rejoin.
      if (how === 'undecided' && !this.options.replacing) budget.fail(id);
      // Stop the rollout after a failed repair too. It holds no claim, so nothing else reports its failure.
      if (how === 'failed' && disruption?.type === 'work') budget.fail(id);
      if (how === 'changed') budget.markUp(install.server.hostname);
      if (how === 'changed' || how === 'unchanged') budget.awaited.delete(install.server.hostname);
    }
    if (disruption && how === 'changed') this.noteAvailability(disruption);
  }

  /** Notes who is down, or up again, after a change that is no install. */
  private noteAvailability(disruption: Disruption): void {
    if (disruption.type === 'evict') {
      this.cluster(disruption.cluster).budget.markUp(disruption.hostname);
      return;
    }
    const { hostname } = disruption.server;
    const downtime = downtimeOf(disruption);
    if (disruption.type === 'replace') this.replaced.add(hostname);
    if (disruption.type === 'work' && disruption.repairs) this.budgetOf(disruption.repairs).markUp(hostname);
    if (disruption.type === 'service' && disruption.install.kind === 'cluster') {
      const budget = this.budgetOf(disruption.install);
      if (downtime === undefined) budget.markUp(hostname);
      else budget.markDown(hostname, downtime);
    } else if (disruption.type !== 'service' && downtime !== undefined) {
      for (const { budget } of this.clustersNamed(this.entered.get(disruption)?.clusters ?? []))
        budget.markDown(hostname, downtime);
    }
  }

  /** The change's share of each limit that it counts against. */
  private async claimsOf(
    disruption: ServerDisruption,
    limits: RolloutLimits,
    excused: (cluster: GuardedCluster) => string[],
    stepId: string,
  ): Promise<Claim[]> {
    const { hostname } = disruption.server;
    const leavesTraffic = pausesTraffic(disruption) && !this.harmless.has(disruption);
    return [
      ...this.clustersNamed(limits.clusters).map((cluster) =>
        cluster.budget.change(stepId, hostname, this.capacityIn(cluster, hostname), () => excused(cluster)),
      ),
      ...limits.taskservs.map((install) => this.taskservs.claim(install, stepId)),
      ...this.clustersNamed(limits.stopping).map((cluster) =>
        this.limitFor(cluster.cluster.name, this.capacityIn(cluster, hostname)).claim(hostname),
      ),
      ...(leavesTraffic ? await this.balancers.claims(disruption.server, stepId) : []),
      ...(limits.isPaced ? [this.globalLimit().claim(hostname)] : []),
    ];
  }

  /** The members that do not count as unavailable for this change. */
  private excusedIn(cluster: GuardedCluster, disruption: ServerDisruption, arriving: string[]): string[] {
    const { down, awaited } = cluster.budget;
    if (this.harmless.has(disruption) || this.repairs.runsNothingIn(cluster, disruption.server))
      return [...down.keys(), ...awaited.keys()];
    return [...arriving, ...this.waitingBehind(cluster, disruption.server.hostname)];
  }

  private capacityIn({ cluster }: GuardedCluster, hostname: string): number {
    return clusterCapacity(cluster, hostname, this.options.maxUnavailable);
  }

  /** Waits for the claims. Before a refusal stands, it checks the members again, since one may have come back. */
  private async holdOrRecheck(claims: Claim[], disruption: Disruption, io: Io): Promise<void> {
    try {
      await io.hold(claims);
    } catch (error) {
      if (!hasCode(error, 'too_many_unavailable', 'no_leader')) throw error;
      const maxAgeMs = io.access.waits ? RECHECK_MS : 0;
      await Promise.all(this.clustersToLock(disruption).map((cluster) => cluster.assess(maxAgeMs)));
      await io.hold(claims);
    }
  }

  private limitsOf(disruption: ServerDisruption): RolloutLimits {
    const { server, type } = disruption;
    const host = this.workspace.hosts.of(server);
    // A restart counts against all clusters that a silent server lists, since the fault may be on our side.
    const countsAll = type === 'restart' && host.isUnreachable;
    const installs = isBlank(this.workspace, server) ? [] : server.installs;
    const listed = installs.filter(({ kind, absent }) => kind === 'cluster' && !absent);
    const hosted = this.clustersNamed(namesOf(listed.filter(({ standsAlone }) => !standsAlone)))
      .filter((each) => countsAll || (isInstalled(host.record(each.place)) && !each.hasEvicted(server)))
      .map(({ cluster, hasRoster }) => ({ name: cluster.name, hasRoster }));
    return limitsOf(disruption, hosted, this.options.maxUnavailable);
  }

  /** The clusters whose members must be locked and checked first. */
  private clustersToLock(disruption: Disruption): GuardedCluster[] {
    if (disruption.type === 'evict') return this.clustersNamed([disruption.cluster]);
    const joined = disruption.type === 'install' && disruption.admission ? [disruption.install.name] : [];
    return this.clustersNamed([...this.limitsOf(disruption).clusters, ...joined]);
  }

  /** The servers that are on their way in, and that this change only introduces. It must not wait for them. */
  private introducedBy(disruption: InstallDisruption, clusters: GuardedCluster[]): string[] {
    const arriving = [...clusters.flatMap(({ budget }) => [...budget.awaited.keys()]), ...this.replaced];
    return arriving.filter((hostname) => disruption.introduces(hostname));
  }

  private waitingBehind({ cluster, place }: GuardedCluster, hostname: string): string[] {
    const { hosts, driver } = this.workspace;
    const isBeingRepaired = ({ id, server }: Install): boolean =>
      driver.upstream.includes(id) && hosts.of(server).record(place)?.state === 'started';
    return waitingBehind(cluster, hostname, isBeingRepaired);
  }

  private async enterEviction({ cluster: name, hostname, isDead, isForced }: Eviction, io: Io): Promise<void> {
    const guarded = this.cluster(name);
    const { budget } = guarded;
    const capacity = isForced ? Infinity : this.capacityIn(guarded, hostname);
    if (isDead) budget.markDown(hostname, 'is gone');
    await io.hold([budget.eviction(io.id, hostname, capacity)]);
    await guarded.assess(FRESH_MS);
    if (!isDead) budget.requireRoom(hostname, capacity, []);
  }

  private budgetOf({ kind, name }: Install): Budget {
    return kind === 'cluster' ? this.cluster(name).budget : this.taskservs.budgetOf(name);
  }

  private limitFor(key: string, capacity: number): Limit {
    return this.paces.get(key, () => new Limit(capacity));
  }

  private globalLimit(): Limit {
    return this.paces.get('', () => {
      const present = [...this.workspace.infra.servers.values()].filter(({ absent }) => !absent);
      return new Limit(capacityOf(this.options.maxUnavailable ?? '100%', present.length));
    });
  }

  private cluster(name: string): GuardedCluster {
    return this.clusters.get(name) as GuardedCluster;
  }

  private clustersNamed(names: string[]): GuardedCluster[] {
    return names.map((name) => this.cluster(name));
  }
}
