import pLimit from 'p-limit';
import { ProvisioningError } from '../base/errors/error.js';
import type { Balancer, Balancers } from './balancers.js';

/** The middleware around an account's balancers: one list for all who ask, made when it is first needed. */
export class BalancerAccount {
  private latest: Promise<Balancer[]> | undefined;
  private readonly lists = pLimit(1);

  constructor(readonly provider: Balancers) {}

  /** As of the last change or `refresh`. */
  all(): Promise<Balancer[]> {
    return this.latest ?? this.refresh();
  }

  /** Throws where two have this name. */
  async named(name: string): Promise<Balancer | undefined> {
    const twins = (await this.all()).filter((balancer) => balancer.name === name);
    if (twins.length < 2) return twins[0];
    const message = `There is more than one load balancer ${name}: ${twins.map(({ id }) => id).join(', ')}`;
    throw new ProvisioningError('duplicate_resource', message, {
      hint: 'Delete the one that is not in use at the provider, or take its provisioning labels off.',
    });
  }

  refresh(): Promise<Balancer[]> {
    this.latest = this.lists(() => this.provider.list());
    return this.latest;
  }

  async change(work: (balancers: Balancers) => Promise<void>): Promise<void> {
    try {
      await work(this.provider);
    } finally {
      this.latest = undefined;
    }
  }
}
