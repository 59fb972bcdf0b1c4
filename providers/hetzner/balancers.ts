import { isDeepStrictEqual } from 'node:util';
import { ProvisioningError } from '../../src/base/errors/error.js';
import {
  isSameTarget,
  type BalancerObjection,
  type BalancerSpec,
  type BalancerTarget,
} from '../../src/providers/balancers.js';
import { ApiError, failedAs, unlessMissing } from '../../src/providers/cloud/api-error.js';
import type { CloudBalancers, WantedBalancer } from '../../src/providers/cloud/balancers.js';
import type { CloudContext, Network } from '../../src/providers/cloud/cloud.js';
import type { Move } from '../../src/providers/cloud/converge.js';
import { LABEL, withLabels } from '../../src/providers/cloud/labels.js';
import type { Price } from '../../src/providers/provider.js';
import type { HetznerApi } from './api.js';
import type { BalancerOffers } from './balancer-offers.js';
import {
  ALGORITHM,
  describeTarget,
  serviceEdits,
  toBalancer,
  toRawService,
  toService,
  toTarget,
  type HetznerBalancer,
  type RawBalancer,
  type RawTarget,
} from './balancer-shapes.js';
import type { Networks } from './networks.js';

const pathOf = ({ id }: HetznerBalancer): string => `/load_balancers/${id}`;

export class Balancers implements CloudBalancers<HetznerBalancer> {
  constructor(
    private readonly api: HetznerApi,
    private readonly context: CloudContext,
    private readonly networks: Networks,
    private readonly offers: BalancerOffers,
  ) {}

  async list(): Promise<HetznerBalancer[]> {
    const balancers = await this.api.ofInfra<RawBalancer>('load_balancers');
    const network = balancers.length > 0 ? await this.networks.find() : undefined;
    return balancers.map((raw) => toBalancer(raw, network?.id));
  }

  /** Bare, since only a later call can choose its private address. A private one gets services once it is closed. */
  async create(wanted: WantedBalancer): Promise<string> {
    const { zone = '', isPublic } = wanted;
    // Find out now that the network does not fit, before there is something to pay for.
    await this.network(zone);
    const plan = wanted.plan ?? (await this.offers.plan(wanted))?.name;
    if (!plan) throw new ProvisioningError('unknown_zone', `Hetzner has no load balancers in ${zone}`);
    const name = this.context.owner.name(wanted.name);
    const labels = withLabels(wanted.labels, { [LABEL.private]: isPublic ? undefined : 'true' });
    const body = { name, labels, location: zone, load_balancer_type: plan, algorithm: { type: ALGORITHM } };
    try {
      return await this.api.make('load_balancer', body);
    } catch (error) {
      if (!failedAs(error, 'exists')) throw error;
      const message = `POST /load_balancers at Hetzner failed: the project has a load balancer named ${name} that is not this account's`;
      throw new ApiError('exists', message, { hint: 'Rename or delete that one at Hetzner.' });
    }
  }

  async nextChange(balancer: HetznerBalancer, wanted: WantedBalancer): Promise<Move | undefined> {
    const { onlyTarget, targets } = wanted;
    let move: Move | undefined;
    if (!onlyTarget) move = await this.nextSetting(balancer, wanted);
    else if (targets.some((each) => isSameTarget(each, onlyTarget))) move = await this.nextEntry(balancer, onlyTarget);
    else move = this.nextExit(balancer, onlyTarget);
    return move ?? this.runningAction(balancer);
  }

  nextRemoval(balancer: HetznerBalancer): Move {
    return { title: 'to be deleted', run: () => unlessMissing(this.api.call('DELETE', pathOf(balancer))) };
  }

  objections(spec: BalancerSpec): Promise<BalancerObjection[]> {
    return this.offers.objections(spec);
  }

  price(spec: BalancerSpec): Promise<Price | undefined> {
    return this.offers.price(spec);
  }

  /** In an order that Hetzner accepts: the public side closes only on a network, and with no target reached in public. */
  private async nextSetting(balancer: HetznerBalancer, wanted: WantedBalancer): Promise<Move | undefined> {
    const { raw, isPublic } = balancer;
    if (!isDeepStrictEqual(raw.labels, wanted.labels)) {
      return { title: 'for its labels', run: () => this.api.call('PUT', pathOf(balancer), { labels: wanted.labels }) };
    }
    const selector = raw.targets.find(({ type }) => type === 'label_selector');
    if (selector) return this.removal(balancer, selector);
    const link = await this.nextLink(balancer);
    if (link) return link;
    const exposed = raw.targets.find(({ type, use_private_ip }) => type === 'server' && !use_private_ip);
    if (exposed) return this.rerouting(balancer, exposed);
    if (raw.public_net.enabled !== isPublic) {
      if (isPublic) return this.move(balancer, 'for its public interface', 'enable_public_interface');
      return this.move(balancer, 'to close its public interface', 'disable_public_interface');
    }
    if (raw.algorithm.type !== ALGORITHM) {
      return this.move(balancer, 'for its algorithm', 'change_algorithm', { type: ALGORITHM });
    }
    return this.nextService(balancer, wanted) ?? (balancer.address ? undefined : { title: 'for its address' });
  }

  /** The plan changes after old services go and before new ones come, so that a smaller or a larger one fits. */
  private nextService(balancer: HetznerBalancer, { services, plan }: WantedBalancer): Move | undefined {
    const surplus = balancer.services.find(({ port }) => !services.some((service) => service.port === port));
    if (surplus) {
      return this.move(balancer, `to close port ${surplus.port}`, 'delete_service', { listen_port: surplus.port });
    }
    if (plan !== undefined && plan !== balancer.plan) {
      return this.move(balancer, `for the plan ${plan}`, 'change_type', { load_balancer_type: plan });
    }
    for (const service of services) {
      const current = balancer.raw.services.find(({ listen_port }) => listen_port === service.port);
      const body = toRawService(service, current);
      if (!current) return this.move(balancer, `to open port ${service.port}`, 'add_service', body);
      if (serviceEdits(current).length > 0 || !isDeepStrictEqual(toService(current), toService(body))) {
        return this.move(balancer, `to change port ${service.port}`, 'update_service', body);
      }
    }
    return undefined;
  }

  private async nextLink(balancer: HetznerBalancer): Promise<Move | undefined> {
    const [link] = balancer.raw.private_net;
    const network = await this.network(balancer.zone);
    if (!link) return { title: 'to join the network', run: () => this.networks.joinBalancer(balancer.id, network) };
    if (String(link.network) === network.id) return undefined;
    // A move would cut off its targets, or change the address of a private one.
    if (!balancer.isPublic || balancer.raw.targets.some(({ use_private_ip }) => use_private_ip)) {
      const message = `The load balancer ${balancer.raw.name} serves the network ${link.network}, not ${network.id}`;
      const hint = "Go back to the account's earlier `network`, or delete the balancer so that it is made anew.";
      throw new ProvisioningError('network_differs', message, { hint });
    }
    return this.move(balancer, `to leave the network ${link.network}`, 'detach_from_network', {
      network: link.network,
    });
  }

  private async nextEntry(balancer: HetznerBalancer, target: BalancerTarget): Promise<Move | undefined> {
    const current = balancer.raw.targets.find((each) => isSameTarget(toTarget(each), target));
    if (current?.use_private_ip) return undefined;
    const link = await this.nextLink(balancer);
    if (link) return link;
    if (current) return this.rerouting(balancer, current);
    return this.move(balancer, `to add the server ${target.id}`, 'add_target', privateTarget(Number(target.id)));
  }

  /** A selector that matches the server goes too, or the server would still get connections. */
  private nextExit(balancer: HetznerBalancer, target: BalancerTarget): Move | undefined {
    const matches = (each: RawTarget): boolean => isSameTarget(toTarget(each), target);
    const current = balancer.raw.targets.find((each) => matches(each) || each.targets?.some(matches));
    return current && this.removal(balancer, current);
  }

  private removal(balancer: HetznerBalancer, target: RawTarget): Move {
    return this.move(balancer, `to remove ${describeTarget(target)}`, 'remove_target', keyOf(target));
  }

  /** Hetzner cannot change a target. Both calls are one move, since a look between them would take it for unwanted. */
  private rerouting(balancer: HetznerBalancer, target: RawTarget): Move {
    const path = pathOf(balancer);
    return {
      title: `to reach ${describeTarget(target)} over the network`,
      run: async () => {
        await this.api.actAndWait(path, 'remove_target', keyOf(target));
        const body = privateTarget(Number(target.server?.id));
        return this.context.waiter.retry(['busy'], () => this.api.act(path, 'add_target', body));
      },
    };
  }

  /** The list shows a change as soon as it is accepted. Its action may be that of a lost reply or of another run. */
  private async runningAction(balancer: HetznerBalancer): Promise<Move | undefined> {
    const path = `${pathOf(balancer)}/actions`;
    const { actions } = await this.api.get<{ actions: { command: string }[] }>(path, { status: 'running' });
    return actions[0] && { title: `for ${actions[0].command}` };
  }

  private async network(zone: string): Promise<Network> {
    const network = await this.networks.provide({ zone });
    if (network) return network;
    throw new ProvisioningError('unknown_network', 'A load balancer at Hetzner needs an account with a `network`');
  }

  private move(balancer: HetznerBalancer, title: string, action: string, body?: object): Move {
    return { title, run: () => this.api.act(pathOf(balancer), action, body) };
  }
}

const privateTarget = (id: number): RawTarget => ({ type: 'server', server: { id }, use_private_ip: true });

/** What names a target in a request. */
const keyOf = (target: RawTarget): object => ({ type: target.type, [target.type]: target[target.type] });
