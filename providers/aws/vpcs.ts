import type { Filter } from '@aws-sdk/client-ec2';
import { ApiError, failedAs } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudResource } from '../../src/providers/cloud/cloud.js';
import { expectRange } from '../../src/providers/cloud/shared.js';
import { filters, resource, tagged, type Ec2Api, type Request } from './api.js';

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
        make: async () => (await this.api.once((ec2, options) => ec2.createVpc(input, options))).Vpc?.VpcId ?? '',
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
      const { Vpcs: [vpc] = [] } = await this.api.soon(() =>
        this.api.repeat((ec2, options) => ec2.describeVpcs({ VpcIds: [id] }, options)),
      );
      const blocks = (vpc?.CidrBlockAssociationSet ?? []).filter(
        (block) => block.CidrBlockState?.State === 'associated',
      );
      return [...new Set([vpc, ...blocks].flatMap((each) => each?.CidrBlock ?? []))];
    });
  }

  async list(Filters: Filter[]): Promise<Vpc[]> {
    const pages = await this.api.pages(
      (NextToken) => (ec2, options) => ec2.describeVpcs({ Filters, NextToken }, options),
    );
    return pages
      .flatMap((page) => page.Vpcs ?? [])
      .map((raw) => ({ ...resource(raw.VpcId, raw.Tags), range: raw.CidrBlock ?? '' }));
  }

  async release(): Promise<void> {
    const { shared } = this.context;
    await shared.sweep('internet gateway', await this.gateways(), async ({ id: InternetGatewayId }) => {
      const VpcId = (await this.gateways()).find(({ id }) => id === InternetGatewayId)?.vpcId;
      if (VpcId) {
        const Filters = filters({ 'vpc-id': VpcId });
        const { Subnets = [] } = await this.api.repeat((ec2, options) => ec2.describeSubnets({ Filters }, options));
        if (Subnets.length > 0) throw new ApiError('busy', `${VpcId} still has subnets`);
        await this.api
          .repeat((ec2, options) => ec2.detachInternetGateway({ InternetGatewayId, VpcId }, options))
          .catch((error: unknown) => {
            // A repeated call finds it detached. If it is not, the deletion says so.
            if (!failedAs(error, 'refused')) throw error;
          });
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
      make: async () =>
        (await this.api.once((ec2, options) => ec2.createInternetGateway(input, options))).InternetGateway
          ?.InternetGatewayId ?? '',
      remove: (mine) => this.removeGateway(mine),
    });
    if (gateway.vpcId !== VpcId) {
      await this.ensure((ec2, options) => ec2.attachInternetGateway({ InternetGatewayId: gateway.id, VpcId }, options));
    }
    return gateway;
  }

  /** In the VPC's main table, which needs no removal. A default route that someone has set there stays. */
  private async route(vpc: Vpc, gateway: Gateway): Promise<void> {
    const Filters = filters({ 'vpc-id': vpc.id, 'association.main': 'true' });
    const table = await this.api.soon(async () => {
      const { RouteTables: [main] = [] } = await this.api.repeat((ec2, options) =>
        ec2.describeRouteTables({ Filters }, options),
      );
      if (!main) throw new ApiError('missing', `${vpc.id} has no main route table`);
      return main;
    });
    const present = table.Routes?.find((route) => route.DestinationCidrBlock === EVERYWHERE);
    const input = { RouteTableId: table.RouteTableId, DestinationCidrBlock: EVERYWHERE, GatewayId: gateway.id };
    if (!present) await this.ensure((ec2, options) => ec2.createRoute(input, options));
    // A killed `destroy` leaves a route to the gateway that it deleted.
    else if (present.GatewayId?.startsWith('igw-') && present.GatewayId !== gateway.id) {
      await this.ensure((ec2, options) => ec2.replaceRoute(input, options));
    }
  }

  private async ensure(request: Request<unknown>): Promise<void> {
    try {
      await this.api.soon(() => this.api.repeat(request));
    } catch (error) {
      if (!failedAs(error, 'exists')) throw error;
    }
  }

  private async gateways(): Promise<Gateway[]> {
    const Filters = this.api.ofInfra;
    const { InternetGateways = [] } = await this.api.repeat((ec2, options) =>
      ec2.describeInternetGateways({ Filters }, options),
    );
    return this.context.shared.own(
      InternetGateways.map((raw) => ({
        ...resource(raw.InternetGatewayId, raw.Tags),
        vpcId: raw.Attachments?.[0]?.VpcId,
      })),
    );
  }

  private remove({ id }: { id: string }): Promise<unknown> {
    return this.api.repeat((ec2, options) => ec2.deleteVpc({ VpcId: id }, options));
  }

  private removeGateway({ id }: { id: string }): Promise<unknown> {
    return this.api.repeat((ec2, options) => ec2.deleteInternetGateway({ InternetGatewayId: id }, options));
  }
}
