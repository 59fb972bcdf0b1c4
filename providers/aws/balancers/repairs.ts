// Compares the parts of a load balancer with what is wanted. The same comparison gives the hand edits and the next writes.
import { isDeepStrictEqual } from 'node:util';
import { ProvisioningError } from '../../../src/base/errors/error.js';
import type { BalancerService } from '../../../src/providers/balancers.js';
import type { WantedBalancer } from '../../../src/providers/cloud/balancers.js';
import type { Move } from '../../../src/providers/cloud/converge.js';
import { LABEL, type Labels, type Owner } from '../../../src/providers/cloud/labels.js';
import { describeRules, type Rule } from '../../../src/providers/cloud/rules.js';
import { tags, type Ec2Api } from '../api.js';
import { allow, ANY, revoke, toRaw, without } from '../group-rules.js';
import type { Networks } from '../networks.js';
import type { Server } from '../shapes.js';
import type { ElbApi } from './api.js';
import { balancerName, targetGroupName } from './names.js';
import { forwardsTo, memberIds, type Attributes, type Parts, type Pool } from './parts.js';
import { healthCheck, isUp, LISTENER_ATTRIBUTES, POOL_ATTRIBUTES } from './shapes.js';

export interface Tools {
  ec2: Ec2Api;
  elb: ElbApi;
  owner: Owner;
  networks: Networks;
}

interface Repair extends Move {
  /** What is wrong, where the balancer's services and targets do not show it. */
  edit?: string;
}

type Repairs = Generator<Repair, void, void>;
type Made = NonNullable<Parts['balancer']>;

const EVERYWHERE = '0.0.0.0/0';

export class Comparison {
  private readonly targetIds: string[];

  /** `servers` are those of the wanted targets. */
  constructor(
    private readonly tools: Tools,
    private readonly parts: Parts,
    private readonly wanted: WantedBalancer,
    private readonly servers: Server[],
  ) {
    this.targetIds = wanted.targets.flatMap(({ id }) => id ?? []);
  }

  edits(): string[] {
    return [...this.repairs(), ...this.leftovers()].flatMap(({ edit }) => edit ?? []);
  }

  /**
   * All the writes that can be made now, as one move, since a look takes a dozen requests.
   * A new way for traffic is whole before an old one goes.
   */
  nextMove(): Move | undefined {
    const repairs = [...this.repairs()];
    if (repairs.length === 0 && isUp(this.parts) && !this.wanted.onlyTarget) repairs.push(...this.leftovers());
    if (repairs.length === 0) return undefined;
    return {
      title: repairs.map(({ title }) => title).join(', and '),
      async run() {
        for (const { run } of repairs) await run?.();
      },
    };
  }

  private *repairs(): Repairs {
    const { balancer } = this.parts;
    if (this.wanted.onlyTarget) return yield* this.oneTarget();
    if (!balancer) yield write('to be made', () => this.makeBalancer());
    yield* this.rules();
    for (const service of this.wanted.services) yield* this.pool(service);
    if (!balancer || !isUp(this.parts)) return;
    yield* this.labels(balancer);
    yield* this.securityGroup(balancer);
    yield* this.zones(balancer);
    for (const service of this.wanted.services) yield* this.listener(balancer, service);
  }

  /** It touches nothing else, so that no other fault keeps a server from being taken out. */
  private *oneTarget(): Repairs {
    const { balancer, pools } = this.parts;
    const isAdded = this.targetIds.some((id) => this.isAsked(id));
    if (isAdded) {
      if (!balancer || pools.length === 0) {
        throw new ProvisioningError('balancer_missing', `the load balancer ${this.wanted.name} is only half made`);
      }
      yield* this.zones(balancer);
    }
    for (const pool of pools) yield* this.members(pool);
  }

  private async makeBalancer(): Promise<void> {
    const { elb, owner, networks } = this.tools;
    const { name, zone = '', isPublic, labels } = this.wanted;
    const Name = this.free(balancerName(owner, name));
    const subnet = await networks.provide({ hostname: name, zone });
    // A network balancer that is made without a security group can never get one.
    const input = { Name, Subnets: [subnet.id], SecurityGroups: [this.parts.securityGroup.id] };
    const Scheme = isPublic ? 'internet-facing' : 'internal';
    await elb.soon(() => elb.once('createLoadBalancer', { ...input, Type: 'network', Scheme, Tags: ownTags(labels) }));
  }

  private wantedRules(): Rule[] {
    const { isPublic, services } = this.wanted;
    const rules: Rule[] = this.parts.ranges.map((source) => ({ protocol: ANY, source }));
    if (!isPublic) return rules;
    for (const { port } of services) rules.push({ protocol: 'tcp', ports: [port, port], source: EVERYWHERE });
    // ICMP lets a client's network say that a packet was too large.
    return [...rules, { protocol: 'icmp', source: EVERYWHERE }];
  }

  private *rules(): Repairs {
    const { ec2 } = this.tools;
    const group = this.parts.securityGroup;
    const lacking = without(this.wantedRules(), group.rules);
    if (lacking.length > 0) {
      const text = describe(lacking);
      yield write(`to let in ${text}`, () => allow(ec2, group.id, lacking), `it does not let in ${text}`);
    }
    if (!group.outbound.some(({ protocol, source }) => protocol === ANY && source === EVERYWHERE)) {
      const input = { GroupId: group.id, IpPermissions: [toRaw({ protocol: ANY, source: EVERYWHERE })] };
      const open = (): Promise<unknown> => ec2.once('authorizeSecurityGroupEgress', input);
      yield write('for a way to its targets', open, 'its security group limits what goes out');
    }
  }

  private *pool(service: BalancerService): Repairs {
    const { elb } = this.tools;
    const { port } = service;
    const pool = this.poolOf(service);
    if (!pool) return yield write(`for the target group of port ${port}`, () => this.makePool(service));
    const TargetGroupArn = pool.arn;
    const check = healthCheck(service);
    if (Object.entries(check).some(([key, value]) => !isDeepStrictEqual(Reflect.get(pool.raw, key), value))) {
      yield write(
        `for the health check of port ${port}`,
        () => elb.repeat('modifyTargetGroup', { TargetGroupArn, ...check }),
        `the health check of port ${port} has other settings`,
      );
    }
    const Attributes = tags(POOL_ATTRIBUTES);
    yield* attributes(`target group of port ${port}`, pool.attributes, POOL_ATTRIBUTES, () =>
      elb.repeat('modifyTargetGroupAttributes', { TargetGroupArn, Attributes }),
    );
    yield* this.members(pool);
  }

  private makePool(service: BalancerService): Promise<unknown> {
    const { elb, owner } = this.tools;
    const { name } = this.wanted;
    return elb.once('createTargetGroup', {
      Name: this.free(targetGroupName(owner, name, service)),
      Protocol: 'TCP',
      Port: service.targetPort,
      VpcId: this.parts.securityGroup.vpcId,
      TargetType: 'instance',
      ...healthCheck(service),
      Tags: tags(owner.labels({ [LABEL.balancer]: name })),
    });
  }

  private *members({ arn: TargetGroupArn, port, raw, members }: Pool): Repairs {
    const { elb } = this.tools;
    const targetPort = raw.Port;
    const lacking = this.targetIds.filter(
      (id) =>
        this.isAsked(id) &&
        this.canJoin(id) &&
        !members.some((member) => member.id === id && member.port === targetPort),
    );
    if (lacking.length > 0) {
      const Targets = lacking.map((Id) => ({ Id, Port: targetPort }));
      yield write(
        `for ${raw.TargetGroupName} to take ${lacking.join(', ')}`,
        () => elb.repeat('registerTargets', { TargetGroupArn, Targets }),
        `port ${port} does not lead to ${lacking.join(', ')}`,
      );
    }
    const surplus = members.filter(
      (member) => !this.targetIds.includes(member.id) || (this.isAsked(member.id) && member.port !== targetPort),
    );
    if (surplus.length > 0) {
      const Targets = surplus.map((member) => ({ Id: member.id, Port: member.port }));
      const names = Targets.map(({ Id, Port }) => `${Id}:${Port}`).join(', ');
      yield write(
        `for ${raw.TargetGroupName} to let go of ${names}`,
        () => elb.repeat('deregisterTargets', { TargetGroupArn, Targets }),
        `port ${port} also leads to ${names}`,
      );
    }
  }

  private isAsked(id: string): boolean {
    const { onlyTarget } = this.wanted;
    return !onlyTarget || onlyTarget.id === id;
  }

  /** AWS registers only an instance that runs. A stopped target joins a new service once it has been started. */
  private canJoin(id: string): boolean {
    const isNew = !memberIds(this.parts.pools).includes(id);
    return isNew || this.servers.some((server) => server.id === id && server.state === 'running');
  }

  private *labels({ arn, labels }: Made): Repairs {
    const { elb } = this.tools;
    const ResourceArns = [arn];
    const Tags = tags(this.wanted.labels).filter(({ Key, Value }) => labels[Key] !== Value);
    const TagKeys = Object.keys(labels).filter((key) => !(key in this.wanted.labels));
    if (Tags.length > 0) yield write('to get labels', () => elb.repeat('addTags', { ResourceArns, Tags }));
    if (TagKeys.length > 0) yield write('to lose labels', () => elb.repeat('removeTags', { ResourceArns, TagKeys }));
  }

  private *securityGroup({ arn: LoadBalancerArn, raw }: Made): Repairs {
    const { elb } = this.tools;
    const groups = raw.SecurityGroups ?? [];
    const { id } = this.parts.securityGroup;
    if (!groups.includes(id)) {
      yield write(
        'for its security group',
        () => elb.soon(() => elb.repeat('setSecurityGroups', { LoadBalancerArn, SecurityGroups: [id, ...groups] })),
        'its security group has been taken off',
      );
    }
  }

  /** A target gets no traffic unless the balancer has a subnet in its zone. */
  private *zones({ arn: LoadBalancerArn, raw }: Made): Repairs {
    const { elb } = this.tools;
    const zones = raw.AvailabilityZones ?? [];
    const outside = this.servers.find(({ zone }) => !zones.some(({ ZoneName }) => ZoneName === zone));
    if (outside) {
      const Subnets = [...zones.flatMap(({ SubnetId }) => SubnetId ?? []), outside.subnetId];
      yield write(
        `to reach ${outside.zone}`,
        () => elb.repeat('setSubnets', { LoadBalancerArn, Subnets }),
        `it does not reach ${outside.zone}`,
      );
    }
  }

  private *listener({ arn: LoadBalancerArn }: Made, service: BalancerService): Repairs {
    const { elb } = this.tools;
    const { port: Port } = service;
    const pool = this.poolOf(service);
    if (!pool) return;
    const DefaultActions = [{ Type: 'forward' as const, TargetGroupArn: pool.arn }];
    const input = { Port, Protocol: 'TCP' as const, DefaultActions };
    const listener = this.parts.listeners.find(({ raw }) => raw.Port === Port);
    if (!listener) {
      const make = (): Promise<unknown> => elb.once('createListener', { LoadBalancerArn, ...input });
      return yield write(`to listen on port ${Port}`, make, `it does not listen on port ${Port}`);
    }
    const ListenerArn = listener.arn;
    if (!forwardsTo(listener, pool)) {
      yield write(
        `for port ${Port} to lead to its target group`,
        () => elb.repeat('modifyListener', { ListenerArn, ...input }),
        `port ${Port} does not pass plain TCP to its target group`,
      );
    }
    const Attributes = tags(LISTENER_ATTRIBUTES);
    yield* attributes(`listener of port ${Port}`, listener.attributes, LISTENER_ATTRIBUTES, () =>
      elb.repeat('modifyListenerAttributes', { ListenerArn, Attributes }),
    );
  }

  private *leftovers(): Repairs {
    const { ec2, elb } = this.tools;
    const { services } = this.wanted;
    for (const { arn: ListenerArn, raw } of this.parts.listeners) {
      if (services.some(({ port }) => port === raw.Port)) continue;
      const close = (): Promise<unknown> => elb.repeat('deleteListener', { ListenerArn });
      yield write(`to close port ${raw.Port}`, close, `it also listens on port ${raw.Port}`);
    }
    for (const pool of this.parts.pools) {
      if (services.some((service) => this.poolOf(service) === pool)) continue;
      yield { ...poolRemoval(elb, pool), edit: `its target group ${pool.raw.TargetGroupName} is not in use` };
    }
    const group = this.parts.securityGroup;
    const surplus = without(group.rules, this.wantedRules());
    if (surplus.length > 0) {
      const text = describe(surplus);
      yield write(`to shut out ${text}`, () => revoke(ec2, group.id, surplus), `it also lets in ${text}`);
    }
  }

  private poolOf({ port, targetPort }: BalancerService): Pool | undefined {
    return this.parts.pools.find((pool) => pool.port === port && pool.raw.Port === targetPort);
  }

  /** AWS answers a create with the resource that has the name and the same settings, even if it is someone else's. */
  private free(name: string): string {
    if (this.parts.takenNames.includes(name)) throw nameTaken(name);
    return name;
  }
}

export function nameTaken(name: string): ProvisioningError {
  return new ProvisioningError('name_taken', `AWS has ${name} already, without this infra's labels`, {
    hint: 'Delete it at AWS, or give the load balancer another name.',
  });
}

export function poolRemoval(elb: ElbApi, { arn: TargetGroupArn, raw }: Pool): Move {
  const remove = (): Promise<unknown> => elb.repeat('deleteTargetGroup', { TargetGroupArn });
  return write(`for the target group ${raw.TargetGroupName} to go`, remove);
}

export function write(title: string, send: () => Promise<unknown>, edit?: string): Repair {
  return { title, edit, run: async () => void (await send()) };
}

/** EC2's word for every protocol is -1. */
function describe(rules: Rule[]): string {
  return describeRules(rules.map((rule) => (rule.protocol === ANY ? { ...rule, protocol: 'everything' } : rule)));
}

function* attributes(part: string, present: Attributes, wanted: Attributes, send: () => Promise<unknown>): Repairs {
  const wrong = Object.keys(wanted).filter((key) => present[key] !== wanted[key]);
  if (wrong.length === 0) return;
  const values = wrong.map((key) => `${key}=${present[key] ?? ''}`).join(', ');
  yield write(`for the attributes of the ${part}`, send, `the ${part} has ${values}`);
}

/** Until it is made, a balancer is listed with the labels of its security group, which say more than it needs. */
function ownTags(labels: Labels): ReturnType<typeof tags> {
  const keys: string[] = [LABEL.format, LABEL.infra, LABEL.account, LABEL.balancer, LABEL.protect];
  return tags(labels).filter(({ Key }) => keys.includes(Key));
}
