import type { BalancerObjection, BalancerSpec } from '../../../src/providers/balancers.js';
import { ApiError } from '../../../src/providers/cloud/api-error.js';
import type { CloudBalancers, WantedBalancer } from '../../../src/providers/cloud/balancers.js';
import { unlessOffered } from '../../../src/providers/cloud/catalogue.js';
import type { CloudContext } from '../../../src/providers/cloud/cloud.js';
import type { Move } from '../../../src/providers/cloud/converge.js';
import { LABEL } from '../../../src/providers/cloud/labels.js';
import { filters, tagged, type Ec2Api } from '../api.js';
import type { Catalogue } from '../catalogue.js';
import { listGroups } from '../group-rules.js';
import type { Networks } from '../networks.js';
import { PUBLIC_LABEL } from '../shapes.js';
import { elbApi } from './api.js';
import { balancerName } from './names.js';
import { memberIds, PartsReader, type Parts } from './parts.js';
import { Comparison, nameTaken, poolRemoval, write, type Tools } from './repairs.js';
import { isUp, toListed, ZONE_LABEL, type Listed } from './shapes.js';

/**
 * Network load balancers. Each is found by its security group, which is made first and deleted last.
 * EC2 can list those by label, so an infra with no balancer needs one request, and no further client or right.
 */
export class NetworkBalancers implements CloudBalancers<Listed> {
  private readonly tools: Tools;
  private readonly reader: PartsReader;

  constructor(
    ec2: Ec2Api,
    private readonly context: CloudContext,
    networks: Networks,
    private readonly catalogue: Catalogue,
  ) {
    const elb = elbApi(context);
    this.tools = { ec2, elb, owner: context.owner, networks };
    this.reader = new PartsReader(ec2, elb, context, networks.vpcs);
  }

  async list(): Promise<Listed[]> {
    const { ec2 } = this.tools;
    const own = this.context.shared.own(await listGroups(ec2, ec2.ofInfra));
    const groups = own.filter(({ labels }) => LABEL.balancer in labels);
    if (groups.length === 0) return [];
    return (await this.reader.read(groups)).map((parts) => this.withEdits(parts));
  }

  async create({ name, zone = '', isPublic }: WantedBalancer): Promise<string> {
    const { ec2, owner, networks } = this.tools;
    if (await this.reader.isForeign(name)) throw nameTaken(balancerName(owner, name));
    const { vpcId: VpcId } = await networks.provide({ hostname: name, zone });
    const GroupName = `provisioning-${owner.name('balancer', name)}`;
    const labels = owner.labels({ [LABEL.balancer]: name, [ZONE_LABEL]: zone, [PUBLIC_LABEL]: String(isPublic) });
    const TagSpecifications = tagged('security-group', GroupName, labels);
    const input = { VpcId, GroupName, Description: 'Managed by provisioning', TagSpecifications };
    const { GroupId = '' } = await ec2.soon(() => ec2.once('createSecurityGroup', input));
    return GroupId;
  }

  async nextChange({ parts }: Listed, wanted: WantedBalancer): Promise<Move | undefined> {
    const ids = wanted.targets.flatMap(({ id }) => id ?? []);
    const members = memberIds(parts.pools);
    const joining = await this.reader.servers(ids.filter((id) => !members.includes(id)));
    const servers = [...parts.servers.filter(({ id }) => ids.includes(id)), ...joining];
    const move = new Comparison(this.tools, parts, wanted, servers).nextMove();
    if (move || isUp(parts) || wanted.onlyTarget) return move;
    return this.setUp(parts);
  }

  async nextRemoval({ parts: { balancer, pools, securityGroup } }: Listed): Promise<Move> {
    const { ec2, elb } = this.tools;
    if (balancer) {
      return write('to be deleted', () => elb.repeat('deleteLoadBalancer', { LoadBalancerArn: balancer.arn }));
    }
    // They outlast the balancer, and keep its groups and its subnets in use.
    const Filters = filters({ 'group-id': securityGroup.id });
    const { NetworkInterfaces = [] } = await ec2.repeat('describeNetworkInterfaces', { Filters });
    if (NetworkInterfaces.length > 0) return { title: `for the network interfaces in ${securityGroup.id} to go` };
    if (pools[0]) return poolRemoval(elb, pools[0]);
    return write('for its security group to go', () =>
      ec2.repeat('deleteSecurityGroup', { GroupId: securityGroup.id }),
    );
  }

  async objections({ name, zone }: BalancerSpec): Promise<BalancerObjection[]> {
    const region = `AWS in ${await this.tools.ec2.region()}`;
    const offered = unlessOffered('zone', zone, await this.catalogue.zones(), region);
    const objections = offered.map((objection): BalancerObjection => ({ ...objection, key: 'zone' }));
    if (await this.reader.isForeign(name)) {
      const { message, hint } = nameTaken(balancerName(this.tools.owner, name));
      objections.push({ key: 'provider', message, hint });
    }
    return objections;
  }

  /** It takes minutes, in which only the state is asked for. */
  private setUp({ name, balancer }: Parts): Move {
    const { Code, Reason = 'it gives no reason' } = balancer?.raw.State ?? {};
    if (Code === 'failed') {
      throw new ApiError('failed', `AWS could not set up the load balancer ${name}: ${Reason}`, {
        hint: 'Delete it at AWS. The same command then makes it again.',
      });
    }
    const isOver = async (): Promise<boolean> => (await this.reader.named(name))?.State?.Code !== Code;
    return { title: 'for AWS to set it up', run: () => Promise.resolve(isOver) };
  }

  /** Its edits are what is left to repair if its own services and targets are the wanted ones. */
  private withEdits(parts: Parts): Listed {
    const listed = toListed(parts);
    const asItIs = { ...listed, name: parts.name, protect: false };
    return { ...listed, edits: new Comparison(this.tools, parts, asItIs, parts.servers).edits() };
  }
}
