import { ProvisioningError } from '../../src/base/errors/error.js';
import { formatAddress, parseRange } from '../../src/providers/cloud/addresses.js';
import { ApiError } from '../../src/providers/cloud/api-error.js';
import type { CloudContext, CloudServer, CloudSpec, Network, ProgressCheck } from '../../src/providers/cloud/cloud.js';
import { existingNetwork, expectRange } from '../../src/providers/cloud/networks.js';
import pLimit from 'p-limit';
import { hasCode, type HetznerApi, type Labelled, type Listed } from './api.js';
import type { Catalogue } from './catalogue.js';

interface RawNetwork extends Labelled {
  ip_range: string;
  subnets: { network_zone: string }[];
  servers: number[];
  load_balancers?: number[];
}

/** How many addresses a balancer asks for before it takes any. */
const BALANCER_TRIES = 20;

export class Networks {
  private readonly joins = pLimit(1);

  constructor(
    private readonly api: HetznerApi,
    private readonly context: CloudContext,
    private readonly catalogue: Catalogue,
  ) {}

  async provide({ zone }: Pick<CloudSpec, 'zone'>): Promise<Network | undefined> {
    const { range, existing } = this.context.settings.network ?? {};
    if (!range && !existing) return undefined;
    const networkZone = await this.catalogue.networkZone(zone);
    if (!networkZone) throw new ProvisioningError('unknown_zone', `There is no zone "${zone}" at Hetzner`);
    const network = range ? await this.own(range, networkZone) : await this.existing(existing ?? '');
    if (reaches(network, networkZone)) return { id: network.id, range };
    const message = `The network ${network.name} does not reach ${zone} (${networkZone})`;
    const hint = 'A network spans one network zone. Put servers elsewhere on an account of their own.';
    throw new ProvisioningError('network_differs', message, { hint });
  }

  /** The account's network, if it is there. Nothing is made. */
  async find(): Promise<Listed<RawNetwork> | undefined> {
    const { shared, settings } = this.context;
    const { range, existing } = settings.network ?? {};
    if (!range && !existing) return undefined;
    const network = await shared.memo.get('found network', async () => {
      if (range) return shared.own(await this.api.ofInfra<RawNetwork>('networks'))[0];
      return (await this.api.all<RawNetwork>('networks')).find(({ id, name }) => existing === id || existing === name);
    });
    if (!network) shared.memo.forget('found network');
    return network;
  }

  join(server: CloudServer, network: Network, ip: string | undefined): Promise<ProgressCheck> {
    return this.attach(`/servers/${server.id}`, network, ip);
  }

  /** In our own range it asks for an address, since Hetzner would give the lowest, which a server may be meant to have. */
  async joinBalancer(id: string, network: Network): Promise<ProgressCheck> {
    const path = `/load_balancers/${id}`;
    const fixed = this.context.declared.map(({ privateIp }) => privateIp);
    for (const ip of network.range ? balancerAddresses(network.range, fixed) : []) {
      try {
        return await this.attach(path, network, ip);
      } catch (error) {
        if (!hasCode(error, 'ip_not_available')) throw error;
      }
    }
    return this.attach(path, network, undefined);
  }

  async release(): Promise<void> {
    await this.context.shared.sweep('network', await this.api.ofInfra<RawNetwork>('networks'), async ({ id }) => {
      const { network } = await this.api.get<{ network: RawNetwork }>(`/networks/${id}`);
      // Refuse while servers or balancers are on it, since Hetzner would silently disconnect them.
      if (network.servers.length > 0) throw new ApiError('busy', `the servers ${network.servers.join(', ')} are on it`);
      const { load_balancers: balancers = [] } = network;
      if (balancers.length > 0) throw new ApiError('busy', `the load balancers ${balancers.join(', ')} are on it`);
      await this.api.call('DELETE', `/networks/${id}`);
    });
  }

  /** One at a time: Hetzner refuses changes to a network while another is under way, and each try costs budget. */
  private attach(path: string, { id }: Network, ip: string | undefined): Promise<ProgressCheck> {
    const attach = (): Promise<ProgressCheck> => this.api.act(path, 'attach_to_network', { network: Number(id), ip });
    return this.joins(() => this.context.waiter.retry(['busy'], attach));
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

export function reaches({ subnets }: Pick<RawNetwork, 'subnets'>, networkZone: string): boolean {
  return subnets.some((subnet) => subnet.network_zone === networkZone);
}

/** Down from a little below the middle: people number servers from the bottom, and the tool uses the upper half. */
function balancerAddresses(range: string, fixed: (string | undefined)[]): string[] {
  const { first, last } = parseRange(range)!;
  const addresses: string[] = [];
  for (let each = (first + last) / 2n - 8n; each > first + 1n && addresses.length < BALANCER_TRIES; each--) {
    if (!fixed.includes(formatAddress(each))) addresses.push(formatAddress(each));
  }
  return addresses;
}
