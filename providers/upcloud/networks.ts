import { ProvisioningError } from '../../src/base/errors/error.js';
import { overlaps } from '../../src/providers/cloud/addresses.js';
import { unlessMissing } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudSpec, Network } from '../../src/providers/cloud/cloud.js';
import { existingNetwork, expectRange, expectZone } from '../../src/providers/cloud/networks.js';
import { labelList, listed, type Labelled, type Listed, type UpCloudApi } from './api.js';

interface RawNetwork extends Labelled {
  name: string;
  type: string;
  zone: string;
  ip_networks: { ip_network: { address: string }[] };
}

export class Networks {
  constructor(
    private readonly api: UpCloudApi,
    private readonly context: CloudContext,
  ) {}

  async provide({ zone }: Pick<CloudSpec, 'zone'>): Promise<Network | undefined> {
    const { range, existing } = this.context.settings.network ?? {};
    if (range) return this.own(range, zone);
    if (!existing) return undefined;
    const here = await this.context.shared.memo.get(`networks in ${zone}`, () => this.list({ zone }));
    return { id: existingNetwork(existing, here).id };
  }

  ranges(id: string): Promise<string[]> {
    return this.context.shared.memo.get(`ranges of ${id}`, async () => {
      const reply = await unlessMissing(this.api.get<{ network: RawNetwork }>(`/network/${id}`));
      return reply?.network.ip_networks.ip_network.map(({ address }) => address) ?? [];
    });
  }

  async release(): Promise<void> {
    await this.context.shared.sweep('network', await this.list(this.api.ofInfra), (network) => this.remove(network));
  }

  private async own(range: string, zone: string): Promise<Network> {
    const { owner, shared } = this.context;
    const ip_networks = { ip_network: [{ address: range, family: 'IPv4', dhcp: 'yes', dhcp_default_route: 'no' }] };
    const body = { name: owner.name('network'), zone, ip_networks, labels: labelList(owner.labels()) };
    const network = await shared.once({
      title: 'private network',
      find: async () => {
        const own = shared.own(await this.list(this.api.ofInfra));
        if (own.length === 0 && shared.onlyLooks) await this.expectFreeRange(range, zone);
        return own;
      },
      make: () => this.api.make('/network', 'network', body),
      remove: (mine) => this.remove(mine),
    });
    expectRange(network.ip_networks.ip_network[0]?.address, range);
    expectZone(network.zone, zone);
    return { id: network.id, range };
  }

  /**
   * All infras of an account share one address space, and UpCloud refuses a network that overlaps another.
   * It does not say whether that reaches beyond a zone, so an overlap elsewhere is only warned of.
   */
  private async expectFreeRange(range: string, zone: string): Promise<void> {
    const { owner, operator, accountName } = this.context;
    for (const other of await this.list({})) {
      const taken = other.ip_networks.ip_network.find(({ address }) => overlaps(address, range));
      if (!taken || owner.owns(other.labels)) continue;
      const message = `${range} overlaps ${taken.address} of the network "${other.name}" in ${other.zone}`;
      if (other.zone === zone) {
        const hint = `Choose another providers.${accountName}.network.range, or join that network with network.existing.`;
        throw new ProvisioningError('network_overlaps', message, { hint });
      }
      operator.warn(`${message}, so UpCloud may refuse it`);
    }
  }

  /** The list also holds UpCloud's own public and utility networks. */
  private async list(query: Record<string, string>): Promise<Listed<RawNetwork>[]> {
    return (await this.api.list<RawNetwork>('/network', 'network', query))
      .filter(({ type }) => type === 'private')
      .map(listed);
  }

  private remove({ id }: { id: string }): Promise<unknown> {
    return this.api.call('DELETE', `/network/${id}`);
  }
}
