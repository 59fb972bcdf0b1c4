// Limits how many targets of a load balancer are out at once.
import { Memo } from '../base/memo.js';
import { balancersOf, type LoadBalancer } from '../config/settings/balancers.js';
import type { Server } from '../config/settings/infra.js';
import type { Claim } from '../engine/graph/step.js';
import { trafficStepId } from '../hosts/traffic.js';
import type { Workspace } from '../hosts/workspace.js';
import { findTarget } from '../providers/balancers.js';
import { Budget } from './budget.js';
import { capacityOf, type Share } from './shares.js';
import type { Disruption } from '../engine/disruption.js';
import { drainOf, pausesTraffic } from './rules.js';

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

  /** A server serves again once it has joined, or has come back from a change that took it out. */
  noteChanged(stepId: string, disruption: Disruption | undefined): void {
    const back = disruption && pausesTraffic(disruption) ? drainOf(disruption)?.server.hostname : undefined;
    for (const { down } of this.assessed) {
      for (const hostname of down.keys())
        if (hostname === back || stepId === trafficStepId(hostname)) down.delete(hostname);
    }
  }

  /** Where no target serves, nothing can be lost, and so none counts as down. */
  private async assess(declared: LoadBalancer): Promise<Budget> {
    const { fleet, driver } = this.workspace;
    const budget = new Budget(`the load balancer ${declared.name}`);
    const balancer = await fleet.balancerOf(declared);
    for (const server of declared.targets) {
      const machine = fleet.knownMachine(server);
      const target = balancer && machine && findTarget(balancer, machine);
      // In a plan, a server that would have joined by now is still out.
      if (driver.upstream.pending(trafficStepId(server.hostname)) || server.maintenance) continue;
      if (!target) budget.down.set(server.hostname, 'gets no traffic');
      else if (target.isHealthy === false) budget.down.set(server.hostname, "fails the balancer's checks");
    }
    if (budget.down.size === declared.targets.length) budget.down.clear();
    this.assessed.push(budget);
    return budget;
  }
}
