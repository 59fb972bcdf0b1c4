import { ProvisioningError } from '../../src/base/errors/error.js';
import { contains } from '../../src/providers/cloud/addresses.js';
import type { CloudContext, Network, CloudSpec } from '../../src/providers/cloud/cloud.js';
import { existingNetwork, expectRange, expectZone } from '../../src/providers/cloud/networks.js';
import { resource, type CloudscaleApi, type Tagged } from './api.js';

interface RawNetwork extends Tagged {
  name: string;
  zone: { slug: string };
  subnets: { uuid: string; cidr: string }[];
}

type Place = Pick<CloudSpec, 'zone' | 'network_private_ip'>;

/** A server joins a subnet, not a network, so `provide` returns the id of a subnet. */
export class Networks {
  constructor(
    private readonly api: CloudscaleApi,
    private readonly context: CloudContext,
  ) {}

  async provide(spec: Place): Promise<Network | undefined> {
    const { range, existing } = this.context.settings.network ?? {};
    if (range) return this.own(range, spec.zone);
    return existing ? this.existing(existing, spec) : undefined;
  }

  /** The ranges of the account's network. It makes nothing. */
  async ranges(zone: string): Promise<string[]> {
    const { range, existing } = this.context.settings.network ?? {};
    if (range) return [range];
    if (!existing) return [];
    const networks = (await this.inZone(zone)).filter(({ uuid, name }) => existing === uuid || existing === name);
    return networks.flatMap(({ subnets }) => subnets.map(({ cidr }) => cidr));
  }

  /** Deleting a network deletes its subnets too. */
  async release(): Promise<void> {
    const networks = await this.api.ofInfra('networks');
    await this.context.shared.sweep('network', networks, ({ id }) => this.api.call('DELETE', `/networks/${id}`));
  }

  private async own(range: string, zone: string): Promise<Network> {
    const { owner, shared } = this.context;
    const tags = owner.labels();
    const network = await shared.once({
      title: 'private network',
      find: async () => shared.own(await this.api.ofInfra<RawNetwork>('networks')),
      make: () =>
        this.api.make('networks', { name: owner.name('network'), zone, auto_create_ipv4_subnet: false, tags }),
      remove: ({ id }) => this.api.call('DELETE', `/networks/${id}`),
    });
    expectZone(network.zone.slug, zone);
    const subnet = await shared.once({
      title: 'subnet',
      find: async () => {
        const { subnets } = await this.api.get<RawNetwork>(`/networks/${network.id}`);
        return subnets.map(({ uuid, cidr }) => ({ id: uuid, cidr }));
      },
      make: () => this.api.make('subnets', { network: network.id, cidr: range, tags }),
      remove: ({ id }) => this.api.call('DELETE', `/subnets/${id}`),
    });
    expectRange(subnet.cidr, range);
    return { id: subnet.id, range };
  }

  private async existing(wanted: string, { zone, network_private_ip: address }: Place): Promise<Network> {
    const network = existingNetwork(wanted, (await this.inZone(zone)).map(resource));
    const subnet = network.subnets.find(({ cidr }) => !address || contains(cidr, address));
    if (subnet) return { id: subnet.uuid };
    const message = `The network ${wanted} has no subnet${address ? ` for ${address}` : ''}`;
    throw new ProvisioningError('network_differs', message);
  }

  private async inZone(zone: string): Promise<RawNetwork[]> {
    const all = await this.context.shared.memo.get('networks', () => this.api.get<RawNetwork[]>('/networks'));
    return all.filter((network) => network.zone.slug === zone);
  }
}
