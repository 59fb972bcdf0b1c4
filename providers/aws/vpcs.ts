import type { Filter } from '@aws-sdk/client-ec2';
import { ApiError, tolerate } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { expectRange } from '../../src/providers/cloud/networks.js';
import { filters, resource, tagged, type Ec2Api } from './api.js';

export interface Vpc extends CloudResource {
  range: string;
}

interface Gateway extends CloudResource {
  vpcId: string | undefined;
}

const EVERYWHERE = '0.0.0.0/0';

/** The infra's own VPC, with a gateway to the internet and a route through it. */
export class Vpcs {
  constructor(
    private readonly api: Ec2Api,
    private readonly context: CloudContext,
  ) {}

  provide(range: string): Promise<Vpc> {
    const { owner, shared } = this.context;
    const input = { CidrBlock: range, TagSpecifications: tagged('vpc', owner.name('network'), owner.labels()) };
    return shared.memo.get('routed VPC', async () => {
      const vpc = await shared.findOrMake({
        title: 'VPC',
        find: async () => shared.own(await this.list(this.api.ofInfra)),
        make: async () => (await this.api.once('createVpc', input)).Vpc?.VpcId ?? '',
        remove: (mine) => this.remove(mine),
      });
      expectRange(vpc.range, range);
      if (!shared.onlyLooks) await this.route(vpc, await this.gateway(vpc));
      return vpc;
    });
  }

  /** All of its IPv4 ranges. */
  ranges(id: string): Promise<string[]> {
    return this.context.shared.memo.get(`ranges of ${id}`, async () => {
      const vpc = (await this.api.soon(() => this.api.repeat('describeVpcs', { VpcIds: [id] }))).Vpcs?.[0];
      const blocks = (vpc?.CidrBlockAssociationSet ?? []).filter(
        (block) => block.CidrBlockState?.State === 'associated',
      );
      return [...new Set([vpc, ...blocks].flatMap((each) => each?.CidrBlock ?? []))];
    });
  }

  async list(Filters: Filter[]): Promise<Vpc[]> {
    const vpcs = await this.api.list('describeVpcs', { Filters }, (page) => page.Vpcs);
    return vpcs.map((raw) => ({ ...resource(raw.VpcId, raw.Tags), range: raw.CidrBlock ?? '' }));
  }

  async release(): Promise<void> {
    const { shared } = this.context;
    await shared.sweep('internet gateway', await this.gateways(), async ({ id: InternetGatewayId }) => {
      const VpcId = (await this.gateways()).find(({ id }) => id === InternetGatewayId)?.vpcId;
      if (VpcId) {
        const Filters = filters({ 'vpc-id': VpcId });
        const { Subnets = [] } = await this.api.repeat('describeSubnets', { Filters });
        if (Subnets.length > 0) throw new ApiError('busy', `${VpcId} still has subnets`);
        // A repeated call is refused, since the gateway is detached by then. If it is not, its deletion fails.
        await tolerate(this.api.repeat('detachInternetGateway', { InternetGatewayId, VpcId }), 'refused');
      }
      await this.removeGateway({ id: InternetGatewayId });
    });
    await shared.sweep('VPC', await this.list(this.api.ofInfra), (vpc) => this.remove(vpc));
  }

  private async gateway({ id: VpcId }: Vpc): Promise<Gateway> {
    const { owner, shared } = this.context;
    const input = { TagSpecifications: tagged('internet-gateway', owner.name('gateway'), owner.labels()) };
    const gateway = await shared.findOrMake({
      title: 'internet gateway',
      find: () => this.gateways(),
      make: async () => (await this.api.once('createInternetGateway', input)).InternetGateway?.InternetGatewayId ?? '',
      remove: (mine) => this.removeGateway(mine),
    });
    if (gateway.vpcId !== VpcId) {
      await this.ensure(() => this.api.repeat('attachInternetGateway', { InternetGatewayId: gateway.id, VpcId }));
    }
    return gateway;
  }

  /** Adds a default route to the VPC's main table, which goes with the VPC. One that someone else has set stays. */
  private async route(vpc: Vpc, gateway: Gateway): Promise<void> {
    const Filters = filters({ 'vpc-id': vpc.id, 'association.main': 'true' });
    const table = await this.api.soon(async () => {
      const main = (await this.api.repeat('describeRouteTables', { Filters })).RouteTables?.[0];
      if (!main) throw new ApiError('missing', `${vpc.id} has no main route table`);
      return main;
    });
    const present = table.Routes?.find((route) => route.DestinationCidrBlock === EVERYWHERE);
    const input = { RouteTableId: table.RouteTableId, DestinationCidrBlock: EVERYWHERE, GatewayId: gateway.id };
    if (!present) {
      await this.ensure(() => this.api.repeat('createRoute', input));
    } else if (present.GatewayId?.startsWith('igw-') && present.GatewayId !== gateway.id) {
      // A killed `destroy` leaves a route to the gateway that it deleted.
      await this.ensure(() => this.api.repeat('replaceRoute', input));
    }
  }

  /** Sends a request about something just made. Another run may have been first, which is as good. */
  private ensure(send: () => Promise<unknown>): Promise<unknown> {
    return tolerate(this.api.soon(send), 'exists');
  }

  private async gateways(): Promise<Gateway[]> {
    const Filters = this.api.ofInfra;
    const { InternetGateways = [] } = await this.api.repeat('describeInternetGateways', { Filters });
    return this.context.shared.own(
      InternetGateways.map((raw) => ({
        ...resource(raw.InternetGatewayId, raw.Tags),
        vpcId: raw.Attachments?.[0]?.VpcId,
      })),
    );
  }

  private remove({ id }: { id: string }): Promise<unknown> {
    return this.api.repeat('deleteVpc', { VpcId: id });
  }

  private removeGateway({ id }: { id: string }): Promise<unknown> {
    return this.api.repeat('deleteInternetGateway', { InternetGatewayId: id });
  }
}
