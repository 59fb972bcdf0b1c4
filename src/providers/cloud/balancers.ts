// The load balancers that all clouds share: ownership, twins, and one write at a time until all is as wanted.
import pLimit, { type LimitFunction } from 'p-limit';
import { ProvisioningError } from '../../base/errors/error.js';
import { Memo } from '../../base/memo.js';
import type { Balancer, BalancerObjection, Balancers, BalancerSpec, BalancerTarget } from '../balancers.js';
import { isSameTarget } from '../balancers.js';
import type { Price } from '../provider.js';
import type { CloudContext, CloudResource } from './cloud.js';
import { converge, type Move } from './converge.js';
import { LABEL, withLabels, type Labels } from './labels.js';

/** Its name and `protect` are in its labels. */
export interface CloudBalancer extends CloudResource, Omit<Balancer, 'name' | 'protect'> {}

export interface WantedBalancer extends BalancerSpec {
  /** All of its labels. */
  labels: Labels;
  /** Those of every service. */
  targets: BalancerTarget[];
  /** Set where just this target is added or removed. The others stay as they are: another run may be half through one. */
  onlyTarget?: BalancerTarget;
}

/** The calls of one cloud's API. The middleware looks again after each move. */
export interface CloudBalancers<Listed extends CloudBalancer = CloudBalancer> {
  /** Everything that carries the infra's label, and maybe more. Parts that have lost their balancer count as an unfinished one. */
  list(): Promise<Listed[]>;
  /** Makes the balancer, or its first part, with its labels in the same call. Returns the id. */
  create(wanted: WantedBalancer): Promise<string>;
  /** The next write that brings it closer to what is wanted, or a wait. Undefined once it is there, and serves. */
  nextChange(balancer: Listed, wanted: WantedBalancer): Move | undefined | Promise<Move | undefined>;
  /** The next write of its deletion, or a wait. It stays in the list until its last part is gone. */
  nextRemoval(balancer: Listed): Move | Promise<Move>;
  objections?(spec: BalancerSpec): Promise<BalancerObjection[]>;
  price?(spec: BalancerSpec): Promise<Price | undefined>;
}

const nameOf = ({ labels }: CloudBalancer): string => labels[LABEL.balancer] ?? '';

const toBalancer = (listed: CloudBalancer): Balancer => ({
  ...listed,
  name: nameOf(listed),
  protect: listed.labels[LABEL.protect] === 'true',
});

export class SharedBalancers implements Balancers {
  private readonly writes = new Memo<LimitFunction>();
  /** By name: the one that `put` settled on. A twin that another run has yet to withdraw gets no change. */
  private readonly ids = new Map<string, string>();

  constructor(
    private readonly cloud: CloudBalancers,
    private readonly context: Pick<CloudContext, 'owner' | 'shared' | 'waiter'>,
  ) {}

  async list(): Promise<Balancer[]> {
    return (await this.own()).map(toBalancer);
  }

  async put(spec: BalancerSpec, timeoutMs: number): Promise<void> {
    const { name } = spec;
    const kept = await this.context.shared.findOrMake({
      title: `load balancer ${name}`,
      find: () => this.named(name),
      make: () => this.cloud.create(this.wanted(spec, {}, [])),
      remove: ({ id }) => this.remove(name, timeoutMs, (balancer) => balancer.id === id),
      withdrawalMs: timeoutMs,
    });
    this.ids.set(name, kept.id);
    await this.change(name, timeoutMs, (balancer) => {
      const { zone, isPublic, labels, targets } = balancer;
      return this.wanted({ ...spec, zone, isPublic, plan: spec.plan ?? balancer.plan }, labels, targets);
    });
  }

  addTarget(name: string, target: Required<BalancerTarget>, timeoutMs: number): Promise<void> {
    return this.changeTargets(name, target, timeoutMs, (targets) => [...without(targets, target), target]);
  }

  removeTarget(name: string, target: BalancerTarget, timeoutMs: number): Promise<void> {
    return this.changeTargets(name, target, timeoutMs, (targets) => without(targets, target));
  }

  delete(name: string, timeoutMs: number): Promise<void> {
    return this.inTurn(name, () => this.remove(name, timeoutMs, () => true));
  }

  async objections(spec: BalancerSpec): Promise<BalancerObjection[]> {
    return (await this.cloud.objections?.(spec)) ?? [];
  }

  async price(spec: BalancerSpec): Promise<Price | undefined> {
    const price = await this.cloud.price?.(spec);
    return price && { ...price, monthly: Math.round(price.monthly * 100) / 100 };
  }

  private changeTargets(
    name: string,
    onlyTarget: BalancerTarget,
    timeoutMs: number,
    edit: (targets: BalancerTarget[]) => BalancerTarget[],
  ): Promise<void> {
    return this.change(name, timeoutMs, (balancer) => ({
      ...this.wanted(toBalancer(balancer), balancer.labels, edit(balancer.targets)),
      onlyTarget,
    }));
  }

  /** What is wanted is worked out at each look, so that a target which another run has just added stays. */
  private change(name: string, timeoutMs: number, want: (balancer: CloudBalancer) => WantedBalancer): Promise<void> {
    const next = async (): Promise<Move | undefined> => {
      const found = await this.named(name);
      const balancer = found.find(({ id }) => id === this.ids.get(name)) ?? found[0];
      if (!balancer) throw new ProvisioningError('balancer_missing', `the load balancer ${name} no longer exists`);
      return this.cloud.nextChange(balancer, want(balancer));
    };
    return this.inTurn(name, () => this.converge(name, timeoutMs, next));
  }

  private remove(name: string, timeoutMs: number, isDoomed: (balancer: CloudBalancer) => boolean): Promise<void> {
    return this.converge(name, timeoutMs, async () => {
      const balancer = (await this.named(name)).find(isDoomed);
      return balancer && { on: balancer.id, ...(await this.cloud.nextRemoval(balancer)) };
    });
  }

  private converge(name: string, timeoutMs: number, next: () => Promise<Move | undefined>): Promise<void> {
    return converge(this.context.waiter, { hostname: `the load balancer ${name}`, timeoutMs, next });
  }

  /** One job at a time for each balancer, since clouds refuse or lose changes that overlap. */
  private inTurn(name: string, job: () => Promise<void>): Promise<void> {
    return this.writes.get(name, () => pLimit(1))(job);
  }

  private wanted(spec: BalancerSpec, labels: Labels, targets: BalancerTarget[]): WantedBalancer {
    const { name, zone, plan, isPublic, services, protect } = spec;
    const own = {
      ...this.context.owner.labels({ [LABEL.balancer]: name }),
      [LABEL.protect]: protect ? 'true' : undefined,
    };
    return { name, zone, plan, isPublic, services, protect, targets, labels: withLabels(labels, own) };
  }

  private async own(): Promise<CloudBalancer[]> {
    return this.context.shared.own(await this.cloud.list()).filter((balancer) => nameOf(balancer) !== '');
  }

  private async named(name: string): Promise<CloudBalancer[]> {
    return (await this.own()).filter((balancer) => nameOf(balancer) === name);
  }
}

const without = (targets: BalancerTarget[], target: BalancerTarget): BalancerTarget[] =>
  targets.filter((each) => !isSameTarget(each, target));
