import { isDeepStrictEqual } from 'node:util';
import { ProvisioningError } from '../../src/base/errors/error.js';
import type { BalancerObjection, BalancerSpec } from '../../src/providers/balancers.js';
import { contains } from '../../src/providers/cloud/addresses.js';
import { ApiError, failedAs, unlessMissing } from '../../src/providers/cloud/api-error.js';
import { networkObjections } from '../../src/providers/cloud/balancer-network.js';
import type { CloudBalancer, CloudBalancers, WantedBalancer } from '../../src/providers/cloud/balancers.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import { PRIVATE_RANGES } from '../../src/providers/cloud/check.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import type { Move } from '../../src/providers/cloud/converge.js';
import { LABEL } from '../../src/providers/cloud/labels.js';
import { editsOf, firstOf, type Repairs } from '../../src/providers/cloud/repairs.js';
import type { CloudscaleApi } from './api.js';
import { PartRepairs } from './balancer-repairs.js';
import { servicesOf, targetsOf, toPool } from './balancer-shapes.js';
import type * as Shape from './balancer-shapes.js';
import { FLAVOR } from './check.js';
import { Networks } from './networks.js';

interface Listed extends CloudBalancer {
  zone: string;
  status: string;
  parts: Shape.Parts;
}

const ROOT = '/load-balancers';
const WAIT: Move = { title: 'for cloudscale.ch to finish a change' };

export class Balancers implements CloudBalancers<Listed> {
  private readonly networks: Networks;

  constructor(
    private readonly api: CloudscaleApi,
    private readonly context: CloudContext,
    private readonly zones: () => Promise<string[]>,
  ) {
    this.networks = new Networks(api, context);
  }

  /** The parts are read without a filter on tags, since those that were added by hand have none. */
  async list(): Promise<Listed[]> {
    const balancers = this.context.shared.own(await this.api.ofInfra<Shape.RawBalancer>('load-balancers'));
    if (balancers.length === 0) return [];
    const [listeners, monitors] = await Promise.all([
      this.api.get<Shape.RawListener[]>(`${ROOT}/listeners`),
      this.api.get<Shape.RawMonitor[]>(`${ROOT}/health-monitors`),
    ]);
    // Pools are read last, or a listener that another run has just made could seem to have none.
    const pools = await this.api.get<Shape.RawPool[]>(`${ROOT}/pools`);
    pools.sort((a, b) => Date.parse(a.created_at) - Date.parse(b.created_at) || (a.uuid < b.uuid ? -1 : 1));
    const each = balancers.map(async (raw) => {
      const isPart = ({ load_balancer }: Shape.RawPart): boolean => load_balancer?.uuid === raw.id;
      const whole = await Promise.all(pools.filter(isPart).map((pool) => this.withMembers(pool, monitors)));
      return this.toListed(raw, { pools: whole.flat(), listeners: listeners.filter(isPart) });
    });
    return Promise.all(each);
  }

  async create({ name, zone = '', plan = FLAVOR, isPublic, labels }: WantedBalancer): Promise<string> {
    const subnet = await this.subnet(zone);
    return this.api.make('load-balancers', {
      name: this.context.owner.name(name),
      zone,
      flavor: plan,
      vip_addresses: isPublic ? undefined : [{ subnet }],
      tags: isPublic ? labels : { ...labels, [LABEL.private]: 'true' },
    });
  }

  nextChange(balancer: Listed, wanted: WantedBalancer): Move | undefined {
    const { id, plan, labels, status } = balancer;
    if (status === 'changing') return WAIT;
    if (wanted.plan !== plan) {
      const message = `cloudscale.ch cannot change the plan of the load balancer ${wanted.name} from ${plan}`;
      throw new ProvisioningError('not_supported', message, { hint: 'Leave `plan` out.' });
    }
    if (!isDeepStrictEqual(labels, wanted.labels)) {
      return { title: 'for its labels', run: () => this.write(id, 'PATCH', `/${id}`, { tags: wanted.labels }) };
    }
    const repair = firstOf(this.repairs(balancer, wanted));
    if (repair) return repair;
    if (isBroken(status, balancer.parts)) {
      const hint = 'Ask its support, or delete the balancer there. The same command then makes one with a new address.';
      throw new ApiError('failed', `cloudscale.ch reports an error of the load balancer ${wanted.name}`, { hint });
    }
    return balancer.address ? undefined : { title: 'for its address' };
  }

  /** Its parts go with it. */
  nextRemoval({ id, status }: Listed): Move {
    if (status === 'changing') return WAIT;
    return { title: 'to be deleted', run: () => this.write(id, 'DELETE', `/${id}`) };
  }

  async objections({ zone }: BalancerSpec): Promise<BalancerObjection[]> {
    const [unknown] = unlessOffered('zone', zone, await this.zones(), 'cloudscale.ch');
    if (unknown) return [{ ...unknown, key: 'zone' }];
    if (zone === undefined) return [];
    return networkObjections(this.context, (readOnly) => new Networks(this.api, readOnly).provide({ zone }));
  }

  /** Nothing, if the pool has gone since it was listed. */
  private async withMembers(raw: Shape.RawPool, monitors: Shape.RawMonitor[]): Promise<Shape.Pool[]> {
    const members = await unlessMissing(this.api.get<Shape.RawMember[]>(`${ROOT}/pools/${raw.uuid}/members`));
    const monitor = monitors.find(({ pool }) => pool.uuid === raw.uuid);
    return members ? [toPool(raw, monitor, members)] : [];
  }

  private async toListed(raw: Shape.RawBalancer & CloudResource, parts: Shape.Parts): Promise<Listed> {
    const { id, labels, status } = raw;
    const zone = raw.zone.slug;
    const addressOf = (version: number): string | undefined =>
      raw.vip_addresses?.find((each) => each.version === version)?.address;
    const services = servicesOf(parts);
    const targets = targetsOf(parts);
    const isWhole = (port: number): boolean =>
      parts.listeners.some(({ protocol_port }) => protocol_port === port) &&
      parts.pools.some(({ service, monitor }) => service?.port === port && monitor);
    const lacksParts = services.length === 0 || !services.every(({ port }) => isWhole(port));
    return {
      ...{ id, labels, zone, status, parts, services, targets },
      plan: raw.flavor.slug,
      isPublic: !(LABEL.private in labels) && !PRIVATE_RANGES.some((range) => contains(range, addressOf(4) ?? '')),
      address: addressOf(4),
      ipv6: addressOf(6),
      // The API does not tell which addresses of the network it connects from.
      sources: await this.networks.ranges(zone),
      edits: editsOf(this.repairs({ id, zone, parts }, { services, targets })),
      isUnfinished: status === 'changing' || isBroken(status, parts) || lacksParts || !addressOf(4),
    };
  }

  private repairs(
    { id, zone, parts }: Pick<Listed, 'id' | 'zone' | 'parts'>,
    { services, targets, onlyTarget }: Pick<WantedBalancer, 'services' | 'targets' | 'onlyTarget'>,
  ): Repairs {
    const repairs = new PartRepairs(parts, {
      balancerId: id,
      tags: this.context.owner.labels(),
      write: (method, path, body) => this.write(id, method, path, body),
      subnetOf: (address) => this.subnet(zone, address),
    });
    const addresses = targets.flatMap(({ address }) => address ?? []);
    if (!onlyTarget) return repairs.all(services, addresses);
    const { address } = onlyTarget;
    return address && addresses.includes(address) ? repairs.adding(address) : repairs.removing(address);
  }

  private async subnet(zone: string, address?: string): Promise<string> {
    const network = await this.networks.provide({ zone, network_private_ip: address });
    if (network) return network.id;
    const message = `A load balancer needs a private network, and the account ${this.context.accountName} has none`;
    throw new ProvisioningError('unknown_network', message, { hint: 'Give the account a `network`.' });
  }

  /** Errors have no codes, so a refusal counts as busy if another run's change is under way. */
  private async write(id: string, method: 'POST' | 'PATCH' | 'DELETE', path: string, body?: object): Promise<void> {
    try {
      await this.api.call(method, ROOT + path, body);
    } catch (error) {
      if (method === 'DELETE' && failedAs(error, 'missing')) return;
      if (!failedAs(error, 'refused')) throw error;
      const now = await unlessMissing(this.api.get<Shape.RawBalancer>(`${ROOT}/${id}`));
      throw now?.status === 'changing' ? new ApiError('busy', error.message) : error;
    }
  }
}

/** What `error` means is not documented. While targets are down, it may say no more than that. */
function isBroken(status: string, { pools }: Shape.Parts): boolean {
  return status === 'error' && !pools.some(({ members }) => members.some((each) => each.monitor_status === 'down'));
}
