// Reads the resources that make up one load balancer.
import type { Listener, LoadBalancer, TargetGroup } from '@aws-sdk/client-elastic-load-balancing-v2';
import { unlessMissing } from '../../../src/providers/cloud/api-error.js';
import type { CloudContext } from '../../../src/providers/cloud/cloud.js';
import { LABEL, type Labels } from '../../../src/providers/cloud/labels.js';
import { filters, resource, type Ec2Api } from '../api.js';
import type { Group } from '../group-rules.js';
import { instances } from '../instances.js';
import type { Server } from '../shapes.js';
import type { Vpcs } from '../vpcs.js';
import type { ElbApi } from './api.js';
import { balancerName, targetGroupPrefix } from './names.js';

export type Attributes = Record<string, string>;

interface Member {
  id: string;
  port: number | undefined;
  state: string | undefined;
}

/** The target group of one service. */
export interface Pool {
  arn: string;
  /** The port of the service, on the balancer. */
  port: number;
  raw: TargetGroup;
  attributes: Attributes;
  /** Without those that are on their way out. */
  members: Member[];
}

export interface Port {
  arn: string;
  raw: Listener;
  attributes: Attributes;
}

export interface Parts {
  name: string;
  securityGroup: Group;
  /** Those of its VPC. */
  ranges: string[];
  balancer?: { arn: string; raw: LoadBalancer; labels: Labels };
  listeners: Port[];
  pools: Pool[];
  /** The members of all pools. */
  servers: Server[];
  /** The names that it would use, and that something without its labels has. */
  takenNames: string[];
}

const MOST_ARNS = 20;
const MOST_FILTER_VALUES = 200;

export class PartsReader {
  constructor(
    private readonly ec2: Ec2Api,
    private readonly elb: ElbApi,
    private readonly context: CloudContext,
    private readonly vpcs: Vpcs,
  ) {}

  /** It starts again if a part is deleted meanwhile. */
  read(securityGroups: Group[]): Promise<Parts[]> {
    return this.elb.soon(async () => {
      const targetGroups = await this.elb.list('describeTargetGroups', {}, (page) => page.TargetGroups);
      return Promise.all(securityGroups.map((group) => this.parts(group, targetGroups)));
    });
  }

  /** Whatever has the balancer's name at AWS, whoever owns it. */
  async named(name: string): Promise<LoadBalancer | undefined> {
    const Names = [balancerName(this.context.owner, name)];
    return (await unlessMissing(this.elb.repeat('describeLoadBalancers', { Names })))?.LoadBalancers?.[0];
  }

  async isForeign(name: string): Promise<boolean> {
    const arn = (await this.named(name))?.LoadBalancerArn;
    return arn !== undefined && !(await this.ownLabels(name, [arn])).has(arn);
  }

  async servers(ids: string[]): Promise<Server[]> {
    const batches = chunks(ids, MOST_FILTER_VALUES).map((some) =>
      instances(this.ec2, filters({ 'instance-id': some })),
    );
    return (await Promise.all(batches)).flat();
  }

  private async parts(securityGroup: Group, allGroups: TargetGroup[]): Promise<Parts> {
    const name = securityGroup.labels[LABEL.balancer] ?? '';
    const prefix = targetGroupPrefix(this.context.owner, name);
    const groups = allGroups.filter(({ TargetGroupName }) => TargetGroupName?.startsWith(prefix));
    const raw = await this.named(name);
    const arn = raw?.LoadBalancerArn ?? '';
    const own = await this.ownLabels(name, [arn, ...groups.map(arnOf)].filter(Boolean));
    const labels = own.get(arn);
    const [ranges, listeners, pools] = await Promise.all([
      this.vpcs.ranges(securityGroup.vpcId),
      labels ? this.listeners(arn) : [],
      Promise.all(groups.filter((group) => own.has(arnOf(group))).map((group) => this.pool(group, prefix))),
    ]);
    const takenNames = groups.flatMap((group) => (own.has(arnOf(group)) ? [] : (group.TargetGroupName ?? [])));
    if (raw?.LoadBalancerName && !labels) takenNames.push(raw.LoadBalancerName);
    const servers = await this.servers(memberIds(pools));
    const balancer = raw && labels && { arn, raw, labels };
    return { name, securityGroup, ranges, balancer, listeners, pools, servers, takenNames };
  }

  /** By ARN, for those that belong to this balancer. */
  private async ownLabels(name: string, arns: string[]): Promise<Map<string, Labels>> {
    const batches = chunks(arns, MOST_ARNS).map((ResourceArns) => this.elb.repeat('describeTags', { ResourceArns }));
    const all = (await Promise.all(batches)).flatMap(({ TagDescriptions = [] }) => TagDescriptions);
    const own = this.context.shared.own(all.map(({ ResourceArn, Tags }) => resource(ResourceArn, Tags)));
    return new Map(own.filter(({ labels }) => labels[LABEL.balancer] === name).map(({ id, labels }) => [id, labels]));
  }

  private async listeners(LoadBalancerArn: string): Promise<Port[]> {
    const listeners = await this.elb.list('describeListeners', { LoadBalancerArn }, (page) => page.Listeners);
    const each = listeners.map(async (raw) => {
      const arn = raw.ListenerArn ?? '';
      if (raw.Protocol !== 'TCP') return { arn, raw, attributes: {} };
      const { Attributes } = await this.elb.repeat('describeListenerAttributes', { ListenerArn: arn });
      return { arn, raw, attributes: resource(arn, Attributes).labels };
    });
    return Promise.all(each);
  }

  private async pool(raw: TargetGroup, prefix: string): Promise<Pool> {
    const arn = arnOf(raw);
    const [{ Attributes }, { TargetHealthDescriptions = [] }] = await Promise.all([
      this.elb.repeat('describeTargetGroupAttributes', { TargetGroupArn: arn }),
      this.elb.repeat('describeTargetHealth', { TargetGroupArn: arn }),
    ]);
    const members = TargetHealthDescriptions.filter(
      ({ TargetHealth: health }) => health?.State !== 'draining' && health?.Reason !== 'Target.NotRegistered',
    ).map(({ Target, TargetHealth }) => ({ id: Target?.Id ?? '', port: Target?.Port, state: TargetHealth?.State }));
    const port = parseInt(raw.TargetGroupName?.slice(prefix.length) ?? '');
    return { arn, port, raw, attributes: resource(arn, Attributes).labels, members };
  }
}

export function memberIds(pools: Pool[]): string[] {
  return [...new Set(pools.flatMap(({ members }) => members.map(({ id }) => id)))];
}

export function forwardsTo({ raw }: Port, pool: Pool): boolean {
  const [action, second] = raw.DefaultActions ?? [];
  const groups = action?.ForwardConfig?.TargetGroups ?? [action];
  return raw.Protocol === 'TCP' && !second && groups.length === 1 && groups[0]?.TargetGroupArn === pool.arn;
}

const arnOf = ({ TargetGroupArn }: TargetGroup): string => TargetGroupArn ?? '';

function chunks<Item>(items: Item[], size: number): Item[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, index) =>
    items.slice(index * size, (index + 1) * size),
  );
}
