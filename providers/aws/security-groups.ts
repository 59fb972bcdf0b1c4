import { failedAs } from '../../src/providers/cloud/api-error.js';
import type { CloudContext } from '../../src/providers/cloud/cloud.js';
import { LABEL, shortDigest } from '../../src/providers/cloud/labels.js';
import { Memo } from '../../src/base/memo.js';
import { ANYWHERE, describeRules, type Rule } from '../../src/providers/cloud/rules.js';
import { tagged, type Ec2Api } from './api.js';
import { allow, ANY, listGroups, revoke, without, type Group } from './group-rules.js';
import { PUBLIC_LABEL, type Server } from './shapes.js';
import type { Vpcs } from './vpcs.js';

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
      const wanted = [...inside, ...(rules ?? OPEN)];
      for (let attempts = 1; ; attempts++) {
        const group = await shared.findOrMake({ title: `security group for ${describeRules(rules)}`, find, make });
        try {
          await allow(this.api, group.id, without(wanted, group.rules));
          await revoke(this.api, group.id, without(group.rules, wanted));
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

  private async appliedTo({ securityGroupIds }: Server): Promise<Group[]> {
    const own = await this.lists.get(securityGroupIds.join(), () => this.list());
    return own.filter(({ id }) => securityGroupIds.includes(id));
  }

  /** Without those of load balancers, which go with their balancer. */
  private async list(): Promise<Group[]> {
    const own = this.context.shared.own(await listGroups(this.api, this.api.ofInfra));
    return own.filter(({ labels }) => !(LABEL.balancer in labels));
  }
}
