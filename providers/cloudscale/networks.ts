import { ProvisioningError } from '../../src/base/errors/error.js';
import { suggest } from '../../src/base/errors/suggest.js';
import { contains } from '../../src/providers/cloud/addresses.js';
import type { CloudContext, Network, NewServer } from '../../src/providers/cloud/cloud.js';
import { existingNetwork, expectRange } from '../../src/providers/cloud/shared.js';
import type { CloudscaleApi, Tagged } from './api.js';

interface RawNetwork extends Tagged {
  name: string;
  zone: { slug: string };
  subnets: { uuid: string; cidr: string }[];
}

/** A server joins a subnet, so that is the id handed out. */
export class Networks {
  constructor(
    private readonly api: CloudscaleApi,
    private readonly context: CloudContext,
  ) {}

  async provide(spec: NewServer['spec']): Promise<Network | undefined> {
    const { range, existing } = this.context.settings.network ?? {};
    if (range) return this.own(range, spec.zone);
    return existing ? this.existing(existing, spec) : undefined;
  }

  /** A network takes its subnets along. */
  async release(): Promise<void> {
    const networks = await this.api.ofInfra('networks');
    await this.context.shared.sweep('network', networks, ({ id }) => this.api.remove('networks', id));
  }

  private async own(range: string, zone: string): Promise<Network> {
    const { owner, shared } = this.context;
    const tags = owner.labels();
    const network = await shared.once({
      title: 'private network',
      find: async () => shared.own(await this.api.ofInfra<RawNetwork>('networks')),
      make: () =>
        this.api.make('networks', { name: owner.name('network'), zone, auto_create_ipv4_subnet: false, tags }),
      remove: ({ id }) => this.api.remove('networks', id),
    });
    if (network.zone.slug !== zone) {
      throw new ProvisioningError(
        'network_differs',
        `The network is in ${network.zone.slug}, and does not reach ${zone}`,
        {
          hint: 'Put the servers of another zone on an account of their own.',
        },
      );
    }
    const subnet = await shared.once({
      title: 'subnet',
      find: async () => {
        const { subnets } = await this.api.get<RawNetwork>(`/networks/${network.id}`);
        return subnets.map(({ uuid, cidr }) => ({ id: uuid, cidr }));
      },
      make: () => this.api.make('subnets', { network: network.id, cidr: range, tags }),
      remove: ({ id }) => this.api.remove('subnets', id),
    });
    expectRange(subnet.cidr, range);
    return { id: subnet.id, range };
  }

  private async existing(wanted: string, { zone, network_private_ip: address }: NewServer['spec']): Promise<Network> {
    const all = await this.context.shared.memo.get('networks', () => this.api.get<RawNetwork[]>('/networks'));
    const here = all.filter((network) => network.zone.slug === zone);
    const matches = here.filter(({ uuid, name }) => wanted === name || wanted === uuid);
    const network = existingNetwork(
      wanted,
      matches,
      suggest(
        wanted,
        here.map(({ name }) => name),
      ),
    );
    const subnet = network.subnets.find(({ cidr }) => !address || contains(cidr, address));
    if (subnet) return { id: subnet.uuid };
    throw new ProvisioningError(
      'network_differs',
      `The network ${wanted} has no subnet${address ? ` for ${address}` : ''}`,
    );
  }
}
