import { ProvisioningError } from '../../base/errors/error.js';
import type { Cloud, CloudContext, Groups, Network, CloudSpec, CloudResource } from './cloud.js';
import { hostnameOf, type Inventory } from './inventory.js';
import { LABEL, labelValue } from './labels.js';
import { freeFor } from './subnet.js';

/** No cloud keeps more than these for itself at the start of a range. */
const RESERVED = 4n;

/** Chooses a new server's private address, and the group that keeps it away from its peers. */
export class Placement {
  private readonly chosenAddresses = new Map<string, string>();
  private readonly chosenGroups = new Map<string, string>();

  constructor(
    private readonly cloud: Cloud,
    private readonly context: CloudContext,
    private readonly inventory: Inventory,
  ) {}

  /** Undefined lets the provider choose. If any server has a fixed address, this chooses, or the provider might take that one. */
  address({ hostname, network_private_ip }: CloudSpec, network: Network | undefined): string | undefined {
    if (network_private_ip) return network_private_ip;
    const range = network?.range;
    const fixed = this.context.declared.flatMap(({ privateIp }) => privateIp || []);
    if (!range || fixed.length === 0) return undefined;
    this.chosenAddresses.delete(hostname);
    const others = this.inventory.known().filter((server) => hostnameOf(server) !== hostname);
    const taken = new Set([...fixed, ...this.chosenAddresses.values(), ...others.map(({ privateIp }) => privateIp)]);
    const address = freeFor(hostname, range, taken, RESERVED);
    if (!address) throw new ProvisioningError('network_full', `${range} has no address left for ${hostname}`);
    this.chosenAddresses.set(hostname, address);
    return address;
  }

  /** A server can be in one group only, so its first cluster decides. A full group is followed by another. */
  async group({ hostname, clusterNames: [cluster], zone }: CloudSpec): Promise<string | undefined> {
    const { groups } = this.cloud;
    if (cluster === undefined || !groups) return undefined;
    for (let number = 1; ; number++) {
      const group = await this.numberedGroup(groups, `${cluster}-${number}`, zone);
      if (this.members(group, hostname) >= groups.limit) continue;
      this.chosenGroups.set(hostname, group.id);
      return group.id;
    }
  }

  /** Counts the group's servers, with those that this run is about to create. */
  private members(group: CloudResource, besides: string): number {
    const present = this.inventory.known().filter(({ groupId }) => groupId === group.id);
    const coming = [...this.chosenGroups].filter(([, id]) => id === group.id).map(([hostname]) => hostname);
    return new Set([...present.map(hostnameOf), ...coming].filter((hostname) => hostname !== besides)).size;
  }

  private numberedGroup(groups: Groups, title: string, zone: string): Promise<CloudResource> {
    const { owner, shared } = this.context;
    const value = labelValue(`${title}-${zone}`);
    return shared.once({
      title: `placement group ${value}`,
      find: async () => shared.own(await groups.list()).filter(({ labels }) => labels[LABEL.cluster] === value),
      make: () => groups.create({ name: owner.name(value), zone, labels: owner.labels({ [LABEL.cluster]: value }) }),
      remove: (group) => groups.remove(group),
    });
  }
}
