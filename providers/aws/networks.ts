import type { Filter } from '@aws-sdk/client-ec2';
import { ProvisioningError } from '../../src/base/errors/error.js';
import { contains, formatRange, overlaps, parseRange } from '../../src/providers/cloud/addresses.js';
import type { CloudContext, Network, CloudSpec, CloudResource } from '../../src/providers/cloud/cloud.js';
import { onlyMatch } from '../../src/providers/cloud/networks.js';
import pLimit from 'p-limit';
import { filters, resource, tagged, type Ec2Api } from './api.js';
import { Vpcs, type Vpc } from './vpcs.js';

interface Subnet extends CloudResource {
  vpcId: string;
  zone: string;
  range: string;
  isDefault: boolean;
}

export interface Placed extends Network {
  vpcId: string;
}

/** Who needs a subnet: a server, or a load balancer. */
type Joiner = Pick<CloudSpec, 'hostname' | 'zone' | 'network_private_ip'>;

const SUBNET_PREFIX = 24;

/** A server joins a subnet, which lies in one zone. A wider range is cut into /24s as servers need them. */
export class Networks {
  readonly vpcs: Vpcs;
  private readonly cuts = pLimit(1);

  constructor(
    private readonly api: Ec2Api,
    private readonly context: CloudContext,
  ) {
    this.vpcs = new Vpcs(api, context);
  }

  async provide(spec: Joiner): Promise<Placed> {
    const { range, existing } = this.context.settings.network ?? {};
    if (!range) return this.existing(existing, spec);
    const subnet = await this.own(await this.vpcs.provide(range), spec);
    return { id: subnet.id, vpcId: subnet.vpcId, range: subnet.range };
  }

  async release(): Promise<void> {
    const subnets = await this.subnets(this.api.ofInfra);
    await this.context.shared.sweep('subnet', subnets, ({ id }) => this.api.repeat('deleteSubnet', { SubnetId: id }));
    await this.vpcs.release();
  }

  private async own(vpc: Vpc, { hostname, zone, network_private_ip: address }: Joiner): Promise<Subnet> {
    const { owner, shared } = this.context;
    const prefix = Math.max(SUBNET_PREFIX, parseRange(vpc.range)!.prefix);
    const fixed = address && formatRange(parseRange(`${address}/${prefix}`)!);
    const title = `subnet ${fixed || `in ${zone}`}`;
    // The block is chosen from the same list that lacked the subnet. If another run is faster, EC2 reports a conflict.
    let CidrBlock = fixed;
    const find = async (): Promise<Subnet[]> => {
      const inVpc = await this.subnets(filters({ 'vpc-id': vpc.id }));
      const found = inVpc.filter((each) => (fixed ? each.range === fixed : each.zone === zone)).slice(0, 1);
      if (found.length === 0 && !fixed) CidrBlock = this.freeBlock(vpc, prefix, inVpc, zone);
      return found;
    };
    const make = async (): Promise<string> => {
      const TagSpecifications = tagged('subnet', owner.name(zone), owner.labels());
      const input = { VpcId: vpc.id, CidrBlock, AvailabilityZone: zone, TagSpecifications };
      const { Subnet } = await this.api.soon(() => this.api.once('createSubnet', input));
      return Subnet?.SubnetId ?? '';
    };
    const subnet = await shared.memo.get(title, () => this.cuts(() => shared.findOrMake({ title, find, make })));
    if (subnet.zone === zone) return subnet;
    const message = `${address} is in the subnet ${subnet.range} of ${subnet.zone}, and ${hostname} is in ${zone}`;
    throw new ProvisioningError('network_differs', message, {
      hint: 'Give each zone a /24 of its own, in a wider range.',
    });
  }

  /** A block for a new subnet. It avoids blocks that hold a fixed address if it can, since those may be in another zone. */
  private freeBlock(vpc: Vpc, prefix: number, subnets: Subnet[], zone: string): string {
    const whole = parseRange(vpc.range)!;
    const size = 1n << BigInt(32 - prefix);
    const free = Array.from({ length: 2 ** (prefix - whole.prefix) }, (_, index) =>
      formatRange({ ...whole, prefix, first: whole.first + BigInt(index) * size }),
    ).filter((block) => !subnets.some(({ range }) => overlaps(range, block)));
    const isSpokenFor = (block: string): boolean =>
      this.context.declared.some(({ privateIp = '' }) => contains(block, privateIp));
    const block = free.findLast((each) => !isSpokenFor(each)) ?? free[0];
    if (block) return block;
    throw new ProvisioningError('network_full', `${vpc.range} has no room for a subnet in ${zone}`, {
      hint: 'Each zone takes a /24, so servers in several zones need a wider range, such as a /16.',
    });
  }

  /** A subnet by its id, or one in the VPC of that id or name. With no name, the default VPC's. */
  private async existing(name: string | undefined, { zone, network_private_ip: address }: Joiner): Promise<Placed> {
    const subnets = await this.context.shared.memo.get('existing subnets', async () => {
      if (name?.startsWith('subnet-')) return this.subnets(filters({ 'subnet-id': name }));
      if (!name) return (await this.subnets([])).filter(({ isDefault }) => isDefault);
      const vpcs = await this.vpcs.list(filters({ [/^vpc-[0-9a-f]+$/.test(name) ? 'vpc-id' : 'tag:Name']: name }));
      return this.subnets(filters({ 'vpc-id': onlyMatch(name, vpcs).id }));
    });
    const [subnet, second] = subnets.filter(
      (each) => each.zone === zone && (!address || contains(each.range, address)),
    );
    if (subnet && !second) return { id: subnet.id, vpcId: subnet.vpcId };
    const network = name ? `The network ${name}` : 'The default VPC';
    const message = `${network} has ${subnet ? 'several subnets' : 'no subnet'} in ${zone}${address ? ` for ${address}` : ''}`;
    const hint = subnet
      ? 'network_private_ip, or the id of a subnet as network.existing, picks one.'
      : 'network.range makes one.';
    throw new ProvisioningError('unknown_network', message, { hint });
  }

  private async subnets(Filters: Filter[]): Promise<Subnet[]> {
    return (await this.api.list('describeSubnets', { Filters }, (page) => page.Subnets))
      .map((raw) => ({
        ...resource(raw.SubnetId, raw.Tags),
        vpcId: raw.VpcId ?? '',
        zone: raw.AvailabilityZone ?? '',
        range: raw.CidrBlock ?? '',
        isDefault: !!raw.DefaultForAz,
      }))
      .sort((a, b) => a.range.localeCompare(b.range, 'en', { numeric: true }));
  }
}
