import type { IpPermission } from '@aws-sdk/client-ec2';
import { failedAs } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { LABEL, shortDigest } from '../../src/providers/cloud/labels.js';
import { Memo } from '../../src/base/memo.js';
import { ANYWHERE, describeRules, type Rule } from '../../src/providers/cloud/rules.js';
import { resource, tagged, type Ec2Api } from './api.js';
import { PUBLIC_LABEL, type Server } from './shapes.js';
import type { Vpcs } from './vpcs.js';

interface Group extends CloudResource {
  vpcId: string | undefined;
  rules: Rule[];
}

const ANY = '-1';
const OPEN = ANYWHERE.map((source) => ({ protocol: ANY, source }));

/**
 * Servers with the same rules share one group. A group guards both sides, so each also lets the whole VPC in,
 * and a server with no `firewall` gets one that lets everybody in, as at the other clouds.
 */
export class SecurityGroups {
  private readonly lists = new Memo();

  constructor(
    private readonly api: Ec2Api,
    private readonly context: CloudContext,
    private readonly vpcs: Vpcs,
  ) {}

  async read(server: Server): Promise<Rule[] | undefined> {
    const groups = await this.appliedTo(server);
    const inside = await this.vpcs.ranges(server.vpcId);
    const rules = groups
      .flatMap((group) => group.rules)
      .filter((rule) => rule.protocol !== ANY || !inside.includes(rule.source));
    return groups.length === 0 || describeRules(rules) === describeRules(OPEN) ? undefined : rules;
  }

  async write(server: Server, rules: Rule[] | undefined): Promise<void> {
    const own = (await this.appliedTo(server)).map(({ id }) => id);
    const others = server.securityGroupIds.filter((id) => !own.includes(id));
    // An adopted server goes back to the groups that it came with, and is not thrown open.
    const goesBack = !rules && !(PUBLIC_LABEL in server.labels) && others.length > 0;
    const Groups = goesBack ? others : [await this.provide(server.vpcId, rules), ...others];
    await this.api.soon(() => this.api.repeat('modifyInstanceAttribute', { InstanceId: server.id, Groups }));
  }

  /** The id of a group with exactly these rules. */
  provide(VpcId: string, rules: Rule[] | undefined): Promise<string> {
    const { owner, shared } = this.context;
    const digest = shortDigest(describeRules(rules));
    const GroupName = `provisioning-${owner.name(digest)}`;
    const TagSpecifications = tagged('security-group', GroupName, owner.labels({ [LABEL.rules]: digest }));
    const input = { VpcId, GroupName, Description: 'Managed by provisioning', TagSpecifications };
    const find = async (): Promise<Group[]> =>
      (await this.list()).filter(({ vpcId, labels }) => vpcId === VpcId && labels[LABEL.rules] === digest);
    const make = async (): Promise<string> =>
      (await this.api.soon(() => this.api.once('createSecurityGroup', input))).GroupId ?? '';
    return shared.memo.get(`${GroupName} in ${VpcId}`, async () => {
      const inside = (await this.vpcs.ranges(VpcId)).map((source) => ({ protocol: ANY, source }));
      for (let attempts = 1; ; attempts++) {
        const group = await shared.findOrMake({ title: `security group for ${describeRules(rules)}`, find, make });
        try {
          await this.setRules(group, [...inside, ...(rules ?? OPEN)]);
          this.lists.clear();
          return group.id;
        } catch (error) {
          // Read the group again, since another run, or a call whose reply was lost, has changed some of its rules.
          if (!failedAs(error, 'exists', 'missing') || attempts === 5) throw error;
          await this.context.waiter.sleep(1000 * attempts);
        }
      }
    });
  }

  async release(): Promise<void> {
    await this.context.shared.sweep('security group', await this.list(), ({ id }) =>
      this.api.repeat('deleteSecurityGroup', { GroupId: id }),
    );
  }

  private async setRules({ id: GroupId, rules: present }: Group, wanted: Rule[]): Promise<void> {
    const without = (rules: Rule[], others: Rule[]): IpPermission[] =>
      rules.filter((rule) => !others.some((other) => describeRules([other]) === describeRules([rule]))).map(toRaw);
    const lacking = without(wanted, present);
    const surplus = without(present, wanted);
    if (lacking.length > 0) {
      await this.api.repeat('authorizeSecurityGroupIngress', { GroupId, IpPermissions: lacking });
    }
    if (surplus.length > 0) {
      await this.api.repeat('revokeSecurityGroupIngress', { GroupId, IpPermissions: surplus });
    }
  }

  private async appliedTo({ securityGroupIds }: Server): Promise<Group[]> {
    const own = await this.lists.get(securityGroupIds.join(), () => this.list());
    return own.filter(({ id }) => securityGroupIds.includes(id));
  }

  private async list(): Promise<Group[]> {
    const Filters = this.api.ofInfra;
    const groups = await this.api.list('describeSecurityGroups', { Filters }, (page) => page.SecurityGroups);
    return this.context.shared.own(
      groups.map((raw) => ({
        ...resource(raw.GroupId, raw.Tags),
        vpcId: raw.VpcId,
        rules: (raw.IpPermissions ?? []).flatMap(fromRaw),
      })),
    );
  }
}

function toRaw({ protocol, ports, source }: Rule): IpPermission {
  const isV6 = source.includes(':');
  const [FromPort, ToPort] = ports ?? (protocol === 'icmp' ? [-1, -1] : []);
  return {
    IpProtocol: protocol === 'icmp' && isV6 ? 'icmpv6' : protocol,
    FromPort,
    ToPort,
    ...(isV6 ? { Ipv6Ranges: [{ CidrIpv6: source }] } : { IpRanges: [{ CidrIp: source }] }),
  };
}

function fromRaw({ IpProtocol = ANY, FromPort = 0, ToPort = 0, IpRanges = [], Ipv6Ranges = [] }: IpPermission): Rule[] {
  const protocol = ['icmpv6', '58'].includes(IpProtocol) ? 'icmp' : IpProtocol;
  const ports: Rule['ports'] = ['tcp', 'udp'].includes(protocol) ? [FromPort, ToPort] : undefined;
  const sources = [...IpRanges.map(({ CidrIp }) => CidrIp), ...Ipv6Ranges.map(({ CidrIpv6 }) => CidrIpv6)];
  return sources.flatMap((source) => (source ? [{ protocol, ports, source }] : []));
}
