import { ProvisioningError } from '../../src/base/errors/error.js';
import { ApiError } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudServer, CloudSpec, Network, ProgressCheck } from '../../src/providers/cloud/cloud.js';
import { existingNetwork, expectRange } from '../../src/providers/cloud/networks.js';
import pLimit from 'p-limit';
import type { HetznerApi, Labelled, Listed } from './api.js';
import type { Catalogue } from './catalogue.js';

interface RawNetwork extends Labelled {
  ip_range: string;
  subnets: { network_zone: string }[];
  servers: number[];
}

export class Networks {
  private readonly joins = pLimit(1);

  constructor(
    private readonly api: HetznerApi,
    private readonly context: CloudContext,
    private readonly catalogue: Catalogue,
  ) {}

  async provide({ zone }: CloudSpec): Promise<Network | undefined> {
    const { range, existing } = this.context.settings.network ?? {};
    if (!range && !existing) return undefined;
    const networkZone = await this.catalogue.networkZone(zone);
    if (!networkZone) throw new ProvisioningError('unknown_zone', `There is no zone "${zone}" at Hetzner`);
    const network = range ? await this.own(range, networkZone) : await this.existing(existing ?? '');
    if (network.subnets.some((subnet) => subnet.network_zone === networkZone)) return { id: network.id, range };
    const message = `The network ${network.name} does not reach ${zone} (${networkZone})`;
    const hint = 'A network spans one network zone. Put servers elsewhere on an account of their own.';
    throw new ProvisioningError('network_differs', message, { hint });
  }

  /** One at a time: Hetzner refuses changes to a network while another is under way, and each try costs budget. */
  join(server: CloudServer, { id }: Network, ip: string | undefined): Promise<ProgressCheck> {
    const attach = (): Promise<ProgressCheck> =>
      this.api.act(`/servers/${server.id}`, 'attach_to_network', { network: Number(id), ip });
    return this.joins(() => this.context.waiter.retry(['busy'], attach));
  }

  async release(): Promise<void> {
    await this.context.shared.sweep('network', await this.api.ofInfra<RawNetwork>('networks'), async ({ id }) => {
      const { network } = await this.api.get<{ network: RawNetwork }>(`/networks/${id}`);
      // Refuse while servers are on it, since Hetzner would silently disconnect them.
      if (network.servers.length > 0) throw new ApiError('busy', `the servers ${network.servers.join(', ')} are on it`);
      await this.api.call('DELETE', `/networks/${id}`);
    });
  }

  private async own(range: string, networkZone: string): Promise<Listed<RawNetwork>> {
    const { owner, shared } = this.context;
    const subnets = [{ type: 'cloud', network_zone: networkZone, ip_range: range }];
    const network = await shared.once({
      title: 'private network',
      find: async () => shared.own(await this.api.ofInfra<RawNetwork>('networks')),
      make: () =>
        this.api.make('network', { name: owner.name('network'), ip_range: range, subnets, labels: owner.labels() }),
      remove: ({ id }) => this.api.call('DELETE', `/networks/${id}`),
    });
    expectRange(network.ip_range, range);
    return network;
  }

  private existing(wanted: string): Promise<Listed<RawNetwork>> {
    return this.context.shared.memo.get('existing network', async () =>
      existingNetwork(wanted, await this.api.all<RawNetwork>('networks')),
    );
  }
}
