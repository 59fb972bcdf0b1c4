// A balancer's address is its DNS name. A floating address has no label or name, and is made by a call of its own,
// so one whose reply is lost could never be told from somebody else's.
import { isDeepStrictEqual } from 'node:util';
import { ProvisioningError } from '../../src/base/errors/error.js';
import type { BalancerObjection, BalancerSpec } from '../../src/providers/balancers.js';
import { contains } from '../../src/providers/cloud/addresses.js';
import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import { networkObjections } from '../../src/providers/cloud/balancer-network.js';
import type { CloudBalancer, CloudBalancers, WantedBalancer } from '../../src/providers/cloud/balancers.js';
import { unlessOffered } from '../../src/providers/cloud/catalogue.js';
import type { CloudContext } from '../../src/providers/cloud/cloud.js';
import type { Move } from '../../src/providers/cloud/converge.js';
import { editsOf, firstOf } from '../../src/providers/cloud/repairs.js';
import { labelList, listed, type UpCloudApi } from './api.js';
import { PartRepairs } from './balancer-repairs.js';
import {
  addressesOf,
  backendName,
  backendProperties,
  frontOf,
  newFrontend,
  servicesOf,
  type RawBalancer,
} from './balancer-shapes.js';
import type { Catalogue } from './catalogue.js';
import { Networks } from './networks.js';

interface Listed extends CloudBalancer {
  state: string;
  repairs: PartRepairs;
}

const ROOT = '/load-balancer';
const DELETING: Move = { title: 'for UpCloud to finish deleting it' };

export class Balancers implements CloudBalancers<Listed> {
  private readonly networks: Networks;

  constructor(
    private readonly api: UpCloudApi,
    private readonly context: CloudContext,
    private readonly catalogue: Catalogue,
  ) {
    this.networks = new Networks(api, context);
  }

  async list(): Promise<Listed[]> {
    const all = await this.api.pages<RawBalancer>(ROOT, undefined, this.api.ofInfra);
    const own = all.filter((raw) => this.context.owner.owns(listed(raw).labels));
    return Promise.all(own.map((raw) => this.toListed(raw)));
  }

  async create({ name, zone = '', plan, isPublic, services, labels }: WantedBalancer): Promise<string> {
    const network = await this.networks.provide({ zone });
    if (!network) {
      const message = `A load balancer needs a private network, and the account ${this.context.accountName} has none`;
      throw new ProvisioningError('unknown_network', message, { hint: 'Give the account a `network`.' });
    }
    const { uuid } = await this.api.send<RawBalancer>('POST', ROOT, {
      name: this.context.owner.name(name),
      zone,
      plan: plan ?? (await this.defaultPlan()),
      configured_status: 'started',
      labels: labelList(labels),
      networks: [
        ...(isPublic ? [{ name: 'public', type: 'public', family: 'IPv4' }] : []),
        { name: 'private', type: 'private', family: 'IPv4', uuid: network.id },
      ],
      frontends: services.map((service) => newFrontend(service, isPublic ? 'public' : 'private')),
      backends: services.map((each) => ({ name: backendName(each), members: [], properties: backendProperties(each) })),
      resolvers: [],
    });
    return uuid;
  }

  /** UpCloud takes changes in any state, and carries them out on its way back to `running`. */
  nextChange(balancer: Listed, wanted: WantedBalancer): Move | undefined {
    const { id, state } = balancer;
    if (state.startsWith('delete-')) return DELETING;
    const patch = (title: string, body: object): Move => ({
      title,
      run: () => this.api.call('PATCH', `${ROOT}/${id}`, body),
    });
    if (!isDeepStrictEqual(balancer.labels, wanted.labels)) {
      return patch('for its labels', { labels: labelList(wanted.labels) });
    }
    if (balancer.plan !== wanted.plan) return patch(`for the plan ${wanted.plan}`, { plan: wanted.plan });
    const repair = nextRepair(balancer, wanted);
    if (repair) return repair;
    return state === 'running' && balancer.address ? undefined : { title: `to run (its state is ${state})` };
  }

  nextRemoval({ id, state }: Listed): Move {
    if (state.startsWith('delete-')) return DELETING;
    return { title: 'to be deleted', run: () => unlessMissing(this.api.call('DELETE', `${ROOT}/${id}`)) };
  }

  async objections({ zone, plan }: BalancerSpec): Promise<BalancerObjection[]> {
    const [zones, plans] = await Promise.all([this.catalogue.zones(), this.catalogue.balancerPlans()]);
    const names = plans.map(({ name }) => name);
    const objections: BalancerObjection[] = [];
    for (const each of unlessOffered('plan', plan, names, 'UpCloud')) objections.push({ ...each, key: 'plan' });
    for (const each of unlessOffered('zone', zone, zones, 'UpCloud')) objections.push({ ...each, key: 'zone' });
    if (zone === undefined || !zones.includes(zone)) return objections;
    const provide = (readOnly: CloudContext): Promise<unknown> => new Networks(this.api, readOnly).provide({ zone });
    return [...objections, ...(await networkObjections(this.context, provide))];
  }

  /** The smallest with more than one node, since a single node is down during maintenance. */
  private async defaultPlan(): Promise<string> {
    const [plan] = (await this.catalogue.balancerPlans())
      .filter(({ server_number }) => server_number > 1)
      .sort((a, b) => a.server_number - b.server_number || a.per_server_max_sessions - b.per_server_max_sessions);
    if (plan) return plan.name;
    const message = 'UpCloud offers no load balancer plan that stays up during maintenance';
    throw new ProvisioningError('no_capacity', message, { hint: 'Give the balancer a `plan`.' });
  }

  private async toListed(raw: RawBalancer): Promise<Listed> {
    const { id, labels, zone, plan, operational_state: state } = listed(raw);
    const offer = (await this.catalogue.balancerPlans()).find(({ name }) => name === plan);
    const repairs = new PartRepairs(this.api, raw, offer?.per_server_max_sessions);
    const services = servicesOf(raw);
    const addresses = addressesOf(raw);
    const front = frontOf(raw);
    const networkIds = raw.networks.flatMap(({ type, uuid }) => (type === 'private' && uuid ? uuid : []));
    return {
      ...{ id, labels, zone, plan, state, repairs, services },
      isPublic: front?.type === 'public',
      address: front?.dns_name || undefined,
      // The whole network, since nothing promises that its nodes keep their addresses.
      sources: (await Promise.all(networkIds.map((each) => this.networks.ranges(each)))).flat(),
      targets: addresses.map((address) => ({ address })),
      edits: editsOf(repairs.all(services, addresses)),
      isUnfinished: state !== 'running',
    };
  }
}

function nextRepair({ repairs, sources }: Listed, wanted: WantedBalancer): Move | undefined {
  const addresses = wanted.targets.flatMap(({ address }) => address ?? []);
  if (!wanted.onlyTarget) return firstOf(repairs.all(wanted.services, addresses));
  const { address } = wanted.onlyTarget;
  if (!address || !addresses.includes(address)) return firstOf(repairs.removing(address));
  // UpCloud takes any address as a member, and does not tell whether it answers.
  if (sources.length > 0 && !sources.some((range) => contains(range, address))) {
    const message = `The load balancer ${wanted.name} is on the network ${sources.join(', ')}, and does not reach ${address}`;
    throw new ProvisioningError('network_differs', message, { hint: 'A balancer cannot move to another network.' });
  }
  return firstOf(repairs.adding(address));
}
