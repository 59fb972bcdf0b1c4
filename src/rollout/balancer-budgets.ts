// Limits how many targets of a load balancer are out at once.
import { Memo } from '../base/memo.js';
import { balancersOf, type LoadBalancer } from '../config/settings/balancers.js';
import { serverStepId, type Server } from '../config/settings/infra.js';
import type { Claim } from '../engine/graph/step.js';
import { servingPlaces, trafficStepId } from '../hosts/traffic.js';
import type { Workspace } from '../hosts/workspace.js';
import { findTarget } from '../providers/balancers.js';
import { Budget } from './budget.js';
import { capacityOf, type Share } from './shares.js';
import { isInstalled } from '../remote/runner/record.js';

export class BalancerBudgets {
  private readonly budgets = new Memo<Promise<Budget>>();
  private readonly assessed: Budget[] = [];

  constructor(
    private readonly workspace: Workspace,
    private readonly flag: Share | undefined,
  ) {}

  /** For a change that takes the server out of its balancers, and puts it back. */
  claims(server: Server, stepId: string): Promise<Claim[]> {
    const claim = async (balancer: LoadBalancer): Promise<Claim> => {
      const budget = await this.budgets.get(balancer.name, () => this.assess(balancer));
      const capacity = capacityOf(this.flag ?? balancer.settings.max_unavailable ?? 1, balancer.targets.length);
      return budget.change(stepId, server.hostname, capacity);
    };
    return Promise.all(balancersOf(this.workspace.infra, server).map(claim));
  }

  /** A plan takes it that a server which it would have restarted or replaced is back. */
  assumeBack({ hostname }: Server): void {
    for (const budget of this.assessed) budget.markUp(hostname);
  }

  /** Takes note of the servers that have joined since they were counted as down. */
  noteJoined(): void {
    const { infra, hosts, driver } = this.workspace;
    const hasJoined = (hostname: string): boolean =>
      hosts.of(infra.servers.get(hostname) as Server).hasJoined ||
      driver.upstream.pending(trafficStepId(hostname)) !== undefined;
    for (const budget of this.assessed) {
      for (const hostname of budget.down.keys()) if (hasJoined(hostname)) budget.markUp(hostname);
    }
  }

  /** Where no target serves, nothing can be lost, and so none counts as down. */
  private async assess(declared: LoadBalancer): Promise<Budget> {
    const { fleet } = this.workspace;
    const budget = new Budget(`the load balancer ${declared.name}`);
    const balancer = await fleet.balancerOf(declared);
    const present = declared.targets.filter(({ maintenance }) => !maintenance);
    let isServing = false;
    for (const server of present) {
      const machine = fleet.knownMachine(server);
      const target = balancer && machine && findTarget(balancer, machine);
      if (target && target.isHealthy !== false) isServing = true;
      else if (target) budget.markDown(server.hostname, "fails the balancer's checks");
      else if (machine && !(await this.isNew(server))) budget.markDown(server.hostname, 'gets no traffic');
    }
    if (!isServing) for (const { hostname } of present) budget.markUp(hostname);
    this.assessed.push(budget);
    this.noteJoined();
    return budget;
  }

  /** True for a server that has never had all of its packages, and so has never served. */
  private async isNew(server: Server): Promise<boolean> {
    const { hosts, driver } = this.workspace;
    if (driver.upstream.decided(serverStepId(server.hostname))?.action === 'create') return true;
    const host = hosts.of(server);
    if (!host.records && (await host.reach())) return false;
    return !servingPlaces(server).every((place) => isInstalled(host.record(place)));
  }
}
