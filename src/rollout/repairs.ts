// Exceptions to max_unavailable: members that are down go first, and a change that takes nothing down is never refused.
import type { Install, Server } from '../config/settings/infra.js';
import type { Disruption, Urgency } from '../engine/disruption.js';
import type { Io } from '../engine/unit.js';
import { checkHealth } from '../hosts/health.js';
import type { Workspace } from '../hosts/workspace.js';
import { installPlace } from '../remote/runner/place.js';
import { isInstalled } from '../remote/runner/record.js';
import type { GuardedCluster } from './guarded-cluster.js';

export class Repairs {
  private readonly endedSteps = new Set<string>();

  constructor(
    private readonly workspace: Workspace,
    /** With --max-unavailable the operator accepts that more is down, so the roles keep their order while they can. */
    private readonly keepsOrder: boolean,
  ) {}

  noteEnded(id: string): void {
    this.endedSteps.add(id);
  }

  urgencyOf(member: Install, guarded: GuardedCluster): Urgency {
    if (!this.awaitsRepair(member, guarded)) return undefined;
    return this.firstAwaitingRepair(guarded)?.role === member.role && !this.keepsOrder ? 'now' : 'when-stuck';
  }

  /** Has a healthy member wait for those that are down, unless they wait for it. */
  async waitForRepairs(member: Install, guarded: GuardedCluster, io: Io): Promise<void> {
    if (this.keepsOrder) return;
    const admits = (): boolean => guarded.budget.down.has(member.server.hostname) || !this.firstAwaitingRepair(guarded);
    await io.hold([{ admits, isPreference: true }]);
  }

  /** True for a change that interrupts nothing, or whose own package is down. `clusters` are those that it counts against. */
  async takesNothingDown(disruption: Disruption, clusters: GuardedCluster[]): Promise<boolean> {
    if (disruption.type === 'install' && disruption.isHarmless) return true;
    if (!('install' in disruption)) return false;
    const { server, install } = disruption;
    const hasOtherMemberDown = ({ budget }: GuardedCluster): boolean =>
      budget.down.size > 0 && !budget.down.has(server.hostname);
    if (!clusters.some(hasOtherMemberDown)) return false;
    const place = installPlace(install);
    const record = this.workspace.hosts.of(server).record(place);
    if (!record || !isInstalled(record)) return false;
    return (await checkHealth(this.workspace, server, place, record)) !== undefined;
  }

  /** True for a member whose role has no checks and no services, where other roles have checks. */
  runsNothingIn({ cluster, place, hasRoster }: GuardedCluster, server: Server): boolean {
    const record = this.workspace.hosts.of(server).record(place);
    if (hasRoster || !record || !cluster.package?.manifest.health?.length) return false;
    return record.checks.length === 0 && Object.keys(record.services).length === 0;
  }

  /** In the order of roles. */
  private firstAwaitingRepair(guarded: GuardedCluster): Install | undefined {
    if (guarded.budget.down.size === 0) return undefined;
    return guarded.cluster.members.find((member) => this.awaitsRepair(member, guarded));
  }

  /** A member whose last change failed is left out, since an earlier role may have to change back first. */
  private awaitsRepair({ id, server }: Install, { budget, place }: GuardedCluster): boolean {
    const { hosts, driver } = this.workspace;
    const isDown = budget.down.has(server.hostname) && hosts.of(server).record(place)?.state === 'done';
    return isDown && driver.upstream.includes(id) && !this.endedSteps.has(id);
  }
}
